//! Policies: from a situation to the tasks that it calls for. Cooldowns, guards and bounds come after.

mod backlog;
mod deadlines;
mod from_depth;
mod threshold;
mod wait;

use serde::{Deserialize, Serialize};

use super::{Depth, Promise, Reason, Situation};
pub use backlog::Backlog;
pub use threshold::Threshold;

/// Seconds of an empty queue after which any service may go to zero.
pub const LONGEST_LINGER: f64 = 1800.0;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Policy {
    Wait(Promise),
    Backlog(Backlog),
    Threshold(Threshold),
}

/// Between `at_least` and `keep` the count holds: that band is the hysteresis.
pub struct Proposal {
    /// With fewer tasks, scale out to this.
    pub at_least: u32,
    /// With more tasks, scale in to this.
    pub keep: u32,
    /// Seconds for which an earlier, higher `keep` still counts.
    pub patience: f64,
    /// Seconds after a scale-out in which nothing is scaled in.
    pub settling: f64,
    /// Seconds of quiet before the last task goes.
    pub linger: f64,
    pub reasons: Vec<Reason>,
}

pub fn propose(situation: &Situation, depth: &Depth) -> Proposal {
    match &situation.rules.policy {
        Policy::Wait(promise) => wait::propose(promise, situation, depth),
        Policy::Backlog(backlog) => backlog.propose(situation, depth),
        Policy::Threshold(threshold) => threshold.propose(situation, depth),
    }
}

/// Tasks for the messages being worked on, and one worker for each that waits. More cannot help.
fn most_useful(situation: &Situation) -> u32 {
    situation.rules.tasks(situation.estimate.occupied + situation.estimate.waiting)
}

/// A proposal of a policy that has no promise, and so takes its patience from the cooldown alone.
fn paced_by_cooldown(situation: &Situation, at_least: u32, keep: u32, reason: Reason) -> Proposal {
    Proposal {
        at_least: at_least.min(most_useful(situation)),
        keep,
        patience: 0.0,
        settling: 0.0,
        linger: situation.rules.scale_in_cooldown.min(LONGEST_LINGER),
        reasons: vec![reason],
    }
}
