//! Runs many statements within a poll's time, so that a slow statement delays no others.
//!
//! Each statement first gets a short try on the main connection. Those that need longer then share a few connections
//! and the time that is left.

use std::time::Duration;

use futures::{StreamExt, stream};
use tokio::time::{Instant, timeout_at};

use super::session::{Fields, Session, Statement};
use crate::brokers::login::Login;
use crate::failure::{Answer, Failure, FailureKind};

/// The time limit of a statement's first try.
pub const SHORT_TRY: Duration = Duration::from_millis(150);
/// The time limit of a slow statement's second try.
const LONG_TRY: Duration = Duration::from_millis(1500);
const MAX_CONNECTIONS: usize = 4;
/// The part of a poll's time that is kept for the last answers to arrive.
const RESERVE: Duration = Duration::from_millis(300);

/// One poll's main connection, with what is needed to open more.
pub struct Runner<'a> {
    pub session: Session,
    pub login: &'a Login,
    pub schema: Option<&'a str>,
    pub deadline: Instant,
}

/// Returns true if a statement timed out, or was not run for lack of time.
pub fn is_out_of_time<T>(answer: &Answer<T>) -> bool {
    answer
        .as_ref()
        .is_err_and(|failure| failure.kind == FailureKind::Deferred)
}

fn out_of_time() -> Failure {
    Failure::new(
        FailureKind::Deferred,
        "slow queries in this database left no time for it",
    )
}

impl Runner<'_> {
    /// Returns as much of the `wanted` time as the poll has left, and fails if it has none.
    pub fn time_limit(&self, wanted: Duration) -> Answer<Duration> {
        let left = self
            .deadline
            .saturating_duration_since(Instant::now() + RESERVE);
        if left.is_zero() {
            Err(out_of_time())
        } else {
            Ok(wanted.min(left))
        }
    }

    /// Gives a statement a short try on the main connection.
    pub async fn run_short(&self, statement: Statement<'_>) -> Answer<Vec<Fields>> {
        self.session
            .rows(statement, self.time_limit(SHORT_TRY)?)
            .await
    }

    /// Gives each statement a long try, several at once. They begin in order, so the most important should come first.
    pub async fn run_long(&self, statements: &[Statement<'_>]) -> Vec<Answer<Vec<Fields>>> {
        let deadline = self.deadline - RESERVE / 2;
        let runs = statements
            .iter()
            .enumerate()
            .map(async |(index, &statement)| {
                let run = self.run_long_try(statement, index == 0);
                timeout_at(deadline, run)
                    .await
                    .unwrap_or_else(|_| Err(out_of_time()))
            });
        stream::iter(runs).buffered(MAX_CONNECTIONS).collect().await
    }

    /// Gives a statement a long try, on the main connection or on a new one.
    async fn run_long_try(
        &self,
        statement: Statement<'_>,
        uses_main_connection: bool,
    ) -> Answer<Vec<Fields>> {
        let limit = self.time_limit(LONG_TRY)?;
        if uses_main_connection {
            return self.session.rows(statement, limit).await;
        }
        let session = Session::open(self.login, self.schema).await?;
        // Connecting has used up some of the poll's time.
        session.rows(statement, self.time_limit(LONG_TRY)?).await
    }
}
