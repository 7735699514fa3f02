//! Running many statements within a reading's time, so that a slow one costs only itself.
//!
//! Each first gets a moment on the one connection. Those that need more then share a few connections and the time that is left.

use std::time::Duration;

use futures::{StreamExt, stream};
use tokio::time::{Instant, timeout_at};

use super::session::{Fields, Session, Statement};
use crate::brokers::login::Login;
use crate::failure::{Answer, Failure, FailureKind};

/// A statement's first try, and the most that it ever gets.
pub const MOMENT: Duration = Duration::from_millis(150);
const LONGEST: Duration = Duration::from_millis(1500);
const CONNECTIONS: usize = 4;
/// Of a reading's time, this is kept for the last answers to arrive.
const RESERVE: Duration = Duration::from_millis(300);

pub struct Rounds<'a> {
    pub session: Session,
    pub login: &'a Login,
    pub schema: Option<&'a str>,
    pub deadline: Instant,
}

pub fn is_slow<T>(answer: &Answer<T>) -> bool {
    answer
        .as_ref()
        .is_err_and(|failure| failure.kind == FailureKind::Deferred)
}

fn no_time() -> Failure {
    Failure::new(
        FailureKind::Deferred,
        "slow queries in this database left no time for it",
    )
}

impl Rounds<'_> {
    /// As much of this as the reading has left.
    pub fn allow(&self, time: Duration) -> Answer<Duration> {
        let left = self
            .deadline
            .saturating_duration_since(Instant::now() + RESERVE);
        if left.is_zero() {
            Err(no_time())
        } else {
            Ok(time.min(left))
        }
    }

    pub async fn briefly(&self, statement: Statement<'_>) -> Answer<Vec<Fields>> {
        self.session.rows(statement, self.allow(MOMENT)?).await
    }

    /// In the order of their importance.
    pub async fn patiently(&self, statements: &[Statement<'_>]) -> Vec<Answer<Vec<Fields>>> {
        let run = async |(index, statement): (usize, &Statement<'_>)| {
            if index == 0 {
                return self.session.rows(*statement, self.allow(LONGEST)?).await;
            }
            self.allow(LONGEST)?;
            Session::open(self.login, self.schema)
                .await?
                .rows(*statement, self.allow(LONGEST)?)
                .await
        };
        let in_time = async |item| {
            timeout_at(self.deadline - RESERVE / 2, run(item))
                .await
                .unwrap_or_else(|_| Err(no_time()))
        };
        stream::iter(statements.iter().enumerate().map(in_time))
            .buffered(CONNECTIONS)
            .collect()
            .await
    }
}
