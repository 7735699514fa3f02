//! What a warm process knows of one service, and which reads are due.

use crate::control::Memory;
use crate::control::forecast::History;

/// A minute, less the seconds by which an invocation may come early.
pub const MINUTE: i64 = 55;
/// After a longer gap another process may have run a tick, so the state is read again.
const JUST_BEFORE: i64 = 90;

/// When something was last done. A time ahead of the clock is a clock that was set back, and is void.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Last(pub Option<i64>);

impl Last {
    pub fn due(self, every: i64, now: i64) -> bool {
        self.0.is_none_or(|at| !(0..every).contains(&(now - at)))
    }
}

#[derive(Default)]
pub struct Tracked {
    pub memory: Memory,
    pub history: Option<History>,
    /// `memory` holds what CloudWatch holds.
    pub recalled: bool,
    pub startup_time: Option<f64>,
    /// A task definition, which never changes, and its stop timeout.
    pub stop_timeout: Option<(String, f64)>,
    pub ticked: Last,
    pub wrote_state: Last,
    pub read_sent: Last,
    pub read_work: Last,
    pub tried_history: Last,
    pub tried_startup: Last,
    pub tried_stop_facts: Last,
    /// The start of the last minute whose wait was written.
    pub wrote_wait_for: Option<i64>,
    /// A queue that makes the workload's rates unknown.
    pub unmetered_queue: Option<String>,
    pub depth_failed: bool,
    /// Ticks in a row on which a change of count did not get through.
    pub unapplied: u32,
}

impl Tracked {
    pub fn begin(&mut self, now: i64) {
        self.recalled &= !self.ticked.due(JUST_BEFORE, now);
        self.ticked = Last(Some(now));
        self.memory.align(now);
    }
}
