//! How many look-ups a tick may make.

use crate::last::Last;

/// The seconds' worth of calls that a tick may spend on look-ups.
#[derive(Clone, Copy)]
pub struct Budget(f64);

impl Budget {
    /// For a process that has no later tick to leave anything to.
    pub const UNLIMITED: Self = Self(f64::INFINITY);

    /// Returns what has been saved up since the process's previous tick, which is a minute's worth at most.
    pub fn since(previous_tick: Last, now: i64) -> Self {
        let seconds = previous_tick.0.map_or(60, |at| now - at);
        Self(seconds.clamp(2, 60) as f64)
    }

    /// Returns as many of `due` as the budget allows at this rate. Those that were tried longest ago go first.
    pub fn choose<T>(self, mut due: Vec<T>, per_second: f64, tried: impl Fn(&T) -> Last) -> Vec<T> {
        due.sort_by_key(tried);
        due.truncate((self.0 * per_second) as usize);
        due
    }
}
