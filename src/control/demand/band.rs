//! The band of counts that a policy is content with.

use crate::control::reason::Reason;
use crate::units::Seconds;

/// What a policy calls for. Between `wanted` and `keep` the count holds: that band is the hysteresis.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Demand {
    /// The count to scale out to.
    pub wanted: u32,
    /// The tasks that are worth keeping by this tick's reading.
    pub needed: u32,
    /// The count to scale in to, which takes in the needs of earlier ticks.
    pub keep: u32,
    /// The time for which an earlier tick's need still counts.
    pub stabilisation_window: Seconds,
    /// The longest wait, as a share of what is promised.
    pub urgency: f64,
    /// The waiting messages, smoothed, where the policy goes by that.
    pub smoothed_waiting: Option<f64>,
    pub reasons: Vec<Reason>,
}

impl Demand {
    /// Returns the count that this demand alone makes of the `current` one.
    pub fn count_from(&self, current: u32) -> u32 {
        current.min(self.keep).max(self.wanted)
    }

    pub(super) fn want_at_least(&mut self, tasks: u32, reason: Reason) {
        if self.wanted < tasks {
            self.wanted = tasks;
            self.needed = self.needed.max(tasks);
            self.keep = self.keep.max(tasks);
            self.reasons.push(reason);
        }
    }

    pub(super) fn keep_at_least(&mut self, tasks: u32, reason: Reason) {
        if self.keep < tasks {
            self.keep = tasks;
            self.reasons.push(reason);
        }
    }
}
