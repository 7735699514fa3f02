//! The figures that one tick works out and hands to the next.

use serde::{Deserialize, Serialize};

use super::sample::Cohort;
use crate::units::{Rate, Seconds};

/// The waiting messages by age, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Backlog(pub Vec<Cohort>);

/// The messages in flight beyond one for each worker.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Excess {
    pub prefetched: f64,
    pub parked: f64,
}

/// The mean of the busy workers over `span`, which grows up to a day.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct UsualLoad {
    pub workers: f64,
    pub span: Seconds,
}

/// The messages that are late, as of one tick.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Lateness {
    /// The waiting messages that are past the promise.
    pub overdue: f64,
    /// The waiting messages that have been counted as late, though some may seem younger now.
    pub counted: f64,
    /// True if more may be late inside the workers' batches, where no figure tells them from jobs.
    pub is_unknown: bool,
    /// The messages that will be overdue before the next tick, if the backlog came all at once.
    pub soon_overdue: f64,
    /// The messages a minute that became late since the last tick.
    pub per_minute: f64,
}

/// Something outside the workers that bounds the throughput, as far as it has been measured.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Bottleneck {
    pub phase: Phase,
    /// The tasks that are taken to be enough for `throughput`.
    pub tasks: f64,
    pub throughput: Rate,
    /// The cost of a message for tasks that nothing holds back.
    pub cost: Seconds,
    /// The moment after which minutes are compared with these figures.
    pub set_at: i64,
    /// The moment at which the next trial begins, or the current one began.
    pub trial_at: i64,
    /// The pause before that trial.
    pub pause: Seconds,
}

/// How far the search for a bottleneck has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// Tasks do less than they did. Jobs may just have become longer.
    #[default]
    Suspected,
    /// A trial has brought nothing and is taken back. If less gets done then, there is no bottleneck after all.
    TakenBack,
    /// The count falls for as long as the throughput holds up.
    Retreating,
    /// Fewer tasks would do less.
    Settled,
}

impl Bottleneck {
    /// Returns true if a trial has brought nothing.
    pub fn is_proven(self) -> bool {
        self.phase != Phase::Suspected
    }
}
