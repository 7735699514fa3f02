//! What a policy hands on.

use crate::control::reason::Reason;
use crate::units::Seconds;

/// An empty queue keeps its last task for no longer than this.
pub const LONGEST_LINGER: Seconds = Seconds(1800.0);

/// Between `at_least` and `keep` the count holds: that band is the hysteresis.
pub struct Proposal {
    /// With fewer tasks, scale out to this.
    pub at_least: u32,
    /// With more tasks, scale in to this.
    pub keep: u32,
    /// How long an earlier, higher `keep` still counts.
    pub patience: Seconds,
    /// How long the queue must be quiet before the last task goes.
    pub linger: Seconds,
    pub reasons: Vec<Reason>,
}
