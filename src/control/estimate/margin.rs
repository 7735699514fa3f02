//! The margin: how much this queue's traffic has shown that it needs beyond the model.
//!
//! It starts cautious, rises while messages are late and falls slowly all the time. So it comes to rest where a fixed part
//! of the allowed lateness is used, whatever makes them late: rushes, slow boots or a wrong service time.

use super::backlog::Backlog;
use crate::control::observation::Observation;
use crate::control::rules::Promise;
use crate::control::tuning::Tuning;

/// As the `Caution` metric stores it, which is with an offset for the percentile.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Margin(pub f64);

impl Margin {
    fn offset(promise: &Promise) -> f64 {
        (-(2.0 * promise.allowance()).ln() / std::f64::consts::SQRT_2).max(0.0)
    }

    fn of(learnt: f64, promise: &Promise, tuning: &Tuning) -> Self {
        Self(Self::offset(promise) + learnt.clamp(tuning.lowest_margin, tuning.highest_margin))
    }

    fn learnt(self, promise: &Promise, tuning: &Tuning) -> f64 {
        (self.0 - Self::offset(promise)).clamp(tuning.lowest_margin, tuning.highest_margin)
    }

    /// It is higher for a stricter promise than 95%.
    pub fn for_sizing(self, promise: &Promise, tuning: &Tuning) -> f64 {
        self.learnt(promise, tuning) + tuning.strictness * (0.05 / promise.allowance()).ln()
    }
}

/// `weight` is the load against the usual load, where this moment says anything about the margin.
pub fn steer(
    seen: &Observation,
    promise: &Promise,
    backlog: &Backlog,
    weight: Option<f64>,
) -> Margin {
    let tuning = seen.rules.tuning;
    let earlier = seen
        .memory
        .margin
        .map_or(Margin::of(tuning.first_margin, promise, tuning), Margin);
    let (Some(last), Some(weight)) = (seen.memory.points.last(), weight) else {
        return earlier;
    };
    if !seen.in_charge || seen.memory.is_repeat(seen.now) {
        return earlier;
    }
    // A wait that is worked out from a few messages may be a few messages' time too short.
    let waiting = seen.reading.waiting.max(1.0);
    let doubt = if seen.reading.oldest_age.is_some() {
        0.0
    } else {
        (tuning.doubted_messages / waiting).min(tuning.most_doubt)
    };
    let nearly = tuning.nearly_late - doubt;
    let is_late = backlog.has_waited(promise.max_wait * nearly);
    let late = if is_late {
        weight.min(tuning.heaviest_moment) / promise.allowance()
    } else {
        0.0
    };
    let step = (late - tuning.lateness_used)
        * (seen.age(last.at).min(seen.pace.tick) / tuning.margin_rise);
    Margin::of(earlier.learnt(promise, tuning) + step, promise, tuning)
}
