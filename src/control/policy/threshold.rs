//! The `threshold` policy: a step out above one depth, a step in below another.

use serde::{Deserialize, Serialize};

use super::{Proposal, paced_by_cooldown};
use crate::control::{Depth, Reason, SAME_TICK, Situation};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Threshold {
    /// Visible messages.
    pub above: f64,
    /// Visible messages; at most `above`.
    pub below: f64,
    /// Tasks; at least 1.
    pub step: u32,
}

impl Threshold {
    pub fn propose(&self, situation: &Situation, depth: &Depth) -> Proposal {
        let Situation { tasks, recent, estimate, .. } = situation;
        let messages = estimate.smoothed_waiting.round();
        // A step is relative, so unlike a count it would add up if a tick came twice. With nothing
        // remembered, tasks that are still starting are the only trace of the first delivery.
        let just_stepped = match recent.since_scale_out {
            Some(since) => since < SAME_TICK,
            None => recent.watched_for == 0.0 && tasks.running < tasks.desired,
        };
        let (at_least, keep) = if messages > self.above && !just_stepped {
            let more = tasks.desired.saturating_add(self.step);
            (more, more)
        } else if messages < self.below || (messages == 0.0 && depth.is_empty()) {
            (0, tasks.desired.saturating_sub(self.step))
        } else {
            (0, tasks.desired)
        };
        let reason = Reason::Threshold { messages, above: self.above, below: self.below, tasks: keep };
        paced_by_cooldown(situation, at_least, keep, reason)
    }
}
