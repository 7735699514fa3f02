//! A queue right now, as far as its source can be believed.

use super::figure::Figure;
use super::sample::{Prefetch, Processes};
use crate::units::Seconds;

/// A sample that has been checked against the tasks and the past.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Reading {
    /// The messages that are due, and that the source knows no worker to have begun.
    pub waiting: f64,
    /// True if the source stopped counting, so that any number more may be waiting.
    pub is_capped: bool,
    /// Those of the waiting messages that the source reports as prefetched. No new task can take them.
    pub prefetched: f64,
    /// The messages that are handed out. The kind of figure says how this number bounds the running jobs.
    pub in_flight: Figure,
    pub prefetch: Prefetch,
    /// The most jobs that may be running, for all that the source can tell.
    pub most_jobs: f64,
    /// True if the source shows neither the running jobs nor that any begin, so that an empty queue says nothing about them.
    pub is_blind: bool,
    /// The messages in flight that are no jobs and need a task all the same, such as orphans, which only a worker puts back.
    pub stranded: f64,
    /// The messages that are not due yet.
    pub delayed: f64,
    /// The longest wait of a waiting message, where the source knows it exactly.
    pub oldest_wait: Option<Seconds>,
    /// A lower bound on the longest wait, where that is all that the source knows.
    pub least_oldest_wait: Seconds,
    /// The source's own guess at the service time.
    pub service_time: Option<Seconds>,
    /// The most jobs that the queue lets run at once.
    pub job_limit: Option<f64>,
    pub processes: Option<Processes>,
    /// The greatest age that these figures may have.
    pub lag: Seconds,
    /// The time for which a failed message stays in flight.
    pub visibility_timeout: Seconds,
    /// True if messages begin in order only within their group.
    pub has_groups: bool,
    /// True if a job that is cut off is not delivered again.
    pub loses_cut_jobs: bool,
    /// True if the source has never had a trace of the queue, so that its name may be wrong.
    pub never_seen: bool,
}

impl Reading {
    /// Returns true if the messages in flight are exactly the running jobs.
    pub fn counts_jobs(&self) -> bool {
        self.in_flight.exact().is_some()
    }

    /// Returns true if every running job is among the messages in flight.
    pub fn shows_jobs(&self) -> bool {
        self.in_flight.upper_bound().is_some()
    }

    pub fn is_empty(&self) -> bool {
        self.waiting + self.in_flight.or_zero() + self.stranded == 0.0
    }
}
