//! The trait that each kind of broker implements, and what a poll gives it.

use std::net::Ipv4Addr;
use std::time::Duration;

use async_trait::async_trait;
use tokio::time::Instant;

use super::access::Secrets;
use crate::failure::{Answer, Failure};
use crate::metrics::Metrics;
use crate::scaler::{SampleRequest, Samples};

/// The time that one poll of a broker may take. The tick waits no longer than this for a broker.
pub const TIME_LIMIT: Duration = Duration::from_secs(4);

/// The result of a poll, with an answer for each request. It fails as a whole only if the server cannot be used at all.
pub type Answers = Answer<Vec<Answer<Samples>>>;

/// Reads one broker, and keeps what must be remembered between polls. A reader never changes a queue.
#[async_trait(?Send)]
pub trait Reader {
    /// Samples the queues of each request.
    async fn read(&mut self, poll: &Poll<'_>, requests: &[&SampleRequest<'_>]) -> Answers;

    /// Returns the names of some of the broker's queues, to offer in place of a name that matches none.
    async fn known_queues(&mut self, poll: &Poll<'_>) -> Answer<Vec<String>>;

    /// Returns the worker processes that say where they run and which queues they take from.
    async fn workers(&mut self, _: &Poll<'_>) -> Answer<Vec<Worker>> {
        Ok(Vec::new())
    }

    /// Returns this reader if its workers show which host has which job.
    #[cfg(feature = "operator")]
    fn hosts(&mut self) -> Option<&mut dyn super::hosts::ShowsHosts> {
        None
    }

    /// Returns true if the broker may be polled only once a minute.
    fn is_polled_by_the_minute(&self) -> bool {
        false
    }
}

/// A worker process that is connected to a broker.
pub struct Worker {
    /// The host's name, as [`host_of`] shortens it.
    pub host: String,
    pub queues: Vec<String>,
    pub concurrency: Option<u32>,
}

/// Reduces a worker's host name or address to the part that tells which task it is in.
pub fn host_of(name: &str) -> String {
    const TASK_ID_DIGITS: usize = 32;
    if name.parse::<Ipv4Addr>().is_ok() {
        return format!("ip-{}", name.replace('.', "-"));
    }
    let host = name.split('.').next().unwrap_or(name);
    // The number after a Fargate task's id is that of one container, which ECS need not list.
    let is_task_id =
        |id: &&str| id.len() == TASK_ID_DIGITS && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    host.split('-')
        .next()
        .filter(is_task_id)
        .unwrap_or(host)
        .into()
}

/// One round of reading a broker. Each poll opens new connections, so none can have died while the process was frozen.
pub struct Poll<'a> {
    pub secrets: &'a dyn Secrets,
    pub metrics: Option<&'a dyn Metrics>,
    pub now: i64,
    pub deadline: Instant,
}

/// Turns an error into a failure that lists its causes, since the client libraries say only there what went wrong.
pub fn with_causes(error: &dyn std::error::Error) -> Failure {
    let causes = std::iter::successors(Some(error), |error| error.source());
    let messages: Vec<String> = causes.map(ToString::to_string).collect();
    Failure::other(messages.join(": "))
}

#[test]
fn a_host_is_reduced_to_what_names_its_task() {
    for (name, host) in [
        ("ip-10-0-1-5.eu-west-1.compute.internal", "ip-10-0-1-5"),
        ("10.0.1.5", "ip-10-0-1-5"),
        (
            "0f9de17a6465404e8b1b2356dc13c2f8-2750272591",
            "0f9de17a6465404e8b1b2356dc13c2f8",
        ),
        ("3f4e8a1c9b2d", "3f4e8a1c9b2d"),
        ("worker-1", "worker-1"),
    ] {
        assert_eq!(host_of(name), host);
    }
}
