//! What one tick has learnt and hands to the next. The steps that work these figures out import them from here.

use serde::{Deserialize, Serialize};

use super::sample::Cohort;
use crate::units::{Rate, Seconds};

/// The waiting messages by age, oldest first.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Backlog(pub Vec<Cohort>);

/// The messages in flight beyond one for each worker.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Excess {
    pub prefetched: f64,
    pub parked: f64,
}

/// The mean of the busy workers, over up to a day.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct UsualLoad {
    pub workers: f64,
    pub span: Seconds,
}

/// What so many tasks have got done under a backlog, at a time when more may not help.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Limit {
    pub phase: Phase,
    pub tasks: f64,
    pub throughput: Rate,
    /// The cost of a message for tasks that nothing holds back.
    pub cost: Seconds,
    /// Only minutes after this time are compared with these figures.
    pub set_at: i64,
    /// When the next trial begins, or the current one began.
    pub trial_at: i64,
    /// The time before that trial.
    pub pause: Seconds,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// Tasks do less than they did. Jobs may just have become longer.
    Suspected,
    /// A step has brought nothing and is taken back. If less gets done without it, there is no limit after all.
    TakenBack,
    /// The count falls for as long as the throughput holds up.
    Retreating,
    /// Fewer tasks would do less.
    Settled,
}

impl Limit {
    /// Returns true if a trial has brought nothing.
    pub fn is_proven(self) -> bool {
        self.phase != Phase::Suspected
    }
}
