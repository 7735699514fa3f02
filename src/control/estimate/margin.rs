//! The margin: how much this queue's traffic has shown that it needs beyond the model.
//!
//! It rises while messages are late and falls slowly all the time. So it comes to rest where a fixed part of the
//! allowed lateness is used, whatever makes them late: rushes, slow boots or a wrong service time.

use super::backlog::Backlog;
use crate::control::observation::Observation;
use crate::control::rules::Promise;
use crate::units::Seconds;

/// The time in which it rises by 1, if just the allowed share of the messages is late. Shorter follows chance.
const RISE_TIME: Seconds = Seconds(4800.0);
/// The part of the allowed lateness at which it rests. The remainder is for the rush that has not come yet.
const USED: f64 = 0.4;
/// A message counts as late from this share of `max_wait`, since readings miss the peak of a wait.
const NEARLY_LATE: f64 = 0.95;
/// A late moment weighs as its load does against the usual load, up to this. One freak rush must not cost a day.
const HEAVIEST: f64 = 3.0;
/// How far it may rise above where it began, which bounds what a hopeless promise costs.
const HIGHEST: f64 = 5.0;

/// As the `Caution` metric stores it, where it begins higher for a higher percentile.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Margin(pub f64);

impl Margin {
    fn initial(promise: &Promise) -> Self {
        Self((-(2.0 * promise.allowance()).ln() / std::f64::consts::SQRT_2).max(0.0))
    }

    /// Since it began. This is what sizes the service.
    pub fn gained(self, promise: &Promise) -> f64 {
        (self.0 - Self::initial(promise).0).clamp(0.0, HIGHEST)
    }
}

/// `weight` is the load against the usual load, where this moment says anything about the margin.
pub fn steer(seen: &Observation, promise: &Promise, backlog: &Backlog, weight: Option<f64>) -> Margin {
    let initial = Margin::initial(promise);
    let earlier = seen.memory.margin.map_or(initial, Margin);
    let (Some(last), Some(weight)) = (seen.memory.points.last(), weight) else { return earlier };
    if !seen.in_charge || seen.memory.is_repeat(seen.now) {
        return earlier;
    }
    let is_late = backlog.has_waited(promise.max_wait * NEARLY_LATE);
    let late = if is_late { weight.min(HEAVIEST) / promise.allowance() } else { 0.0 };
    let step = (late - USED) * (seen.age(last.at).min(seen.pace.tick) / RISE_TIME);
    Margin(initial.0 + Margin(earlier.0 + step).gained(promise))
}
