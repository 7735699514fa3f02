//! What each kind of queue implements, and what it is given.

use std::time::Duration;

use async_trait::async_trait;
use secrecy::SecretString;
use tokio::time::Instant;

use crate::failure::{Answer, Failure};
use crate::metrics::{Query, Series};
use crate::scaler::Sample;

/// For one broker's whole reading. The other services' tick waits no longer than this for it.
pub const TIME_LIMIT: Duration = Duration::from_secs(4);

/// One for the queues of each service. It fails as a whole only if the server cannot be used at all.
pub type Samples = Answer<Vec<Answer<Sample>>>;

/// One broker, with what a process remembers of it. It only reads.
#[async_trait(?Send)]
pub trait Source {
    async fn read(&mut self, visit: &Visit<'_>, services: &[Vec<&str>]) -> Samples;

    /// Some of the queues that it has, in words, for when a name matches none.
    async fn known_queues(&mut self, visit: &Visit<'_>) -> Answer<Vec<String>>;

    /// Whether it may be asked only once a minute.
    fn is_polled_by_the_minute(&self) -> bool {
        false
    }
}

/// What a broker needs of AWS.
#[async_trait(?Send)]
pub trait Account {
    async fn secret(&self, name: &str) -> Answer<SecretString>;
    async fn metrics(&self, queries: &[Query]) -> Vec<Answer<Series>>;
}

/// One reading. It opens its own connections, so none can have died while the process was frozen.
pub struct Visit<'a> {
    pub account: &'a dyn Account,
    pub now: i64,
    pub deadline: Instant,
}

/// An error with its causes, which is where these libraries say what went wrong.
pub fn with_causes(error: &dyn std::error::Error) -> Failure {
    let causes = std::iter::successors(Some(error), |error| error.source());
    Failure::other(causes.map(ToString::to_string).collect::<Vec<_>>().join(": "))
}
