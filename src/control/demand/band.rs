//! What every policy gives.

use crate::control::reason::Reason;
use crate::units::Seconds;

/// Between `wanted` and `keep` the count holds: that band is the hysteresis.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Demand {
    /// With fewer tasks, scale out to this.
    pub wanted: u32,
    /// The tasks that are worth keeping by this tick's readings.
    pub needed: u32,
    /// The same, with the needs of the last ticks. With more tasks, scale in to this.
    pub keep: u32,
    /// For how long an earlier need still counts.
    pub patience: Seconds,
    /// The longest wait, as a share of what is promised.
    pub urgency: f64,
    /// The waiting messages, smoothed, where the policy goes by that.
    pub smoothed_waiting: Option<f64>,
    pub reasons: Vec<Reason>,
}

impl Demand {
    pub(super) fn new(wanted: u32, needed: u32, patience: Seconds, reasons: Vec<Reason>) -> Self {
        Self {
            wanted,
            needed,
            patience,
            reasons,
            ..Self::default()
        }
    }

    /// The count that this demand alone makes of the current one.
    pub fn count_from(&self, desired: u32) -> u32 {
        desired.min(self.keep).max(self.wanted)
    }

    pub(super) fn keep_at_least(&mut self, tasks: u32, reason: Reason) {
        if self.keep < tasks {
            self.keep = tasks;
            self.reasons.push(reason);
        }
    }
}
