//! The margin: how much this queue's traffic has shown that it needs beyond the model.
//!
//! It starts cautious, rises while messages are late and falls slowly all the time. So it comes to rest where a fixed part
//! of the allowed lateness is used, whatever makes them late: rushes, slow boots or a wrong service time.

use super::lateness::share_late_in_batches;
use super::present::Present;
use crate::control::learnt::Backlog;
use crate::control::observation::Observation;
use crate::control::rules::Promise;
use crate::control::tuning::{Mechanism, Tuning};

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

/// Returns the load of this moment, against the usual load.
pub(super) fn weight(seen: &Observation, now: Present, usual_load: f64) -> Option<f64> {
    let service_time = now.service_time?;
    // At zero tasks, a late message stands for one job in a reaction time.
    let at_work = if now.busy > 0.0 {
        now.busy
    } else {
        service_time / seen.reaction_time()
    };
    Some(at_work / usual_load)
}

/// `weight` is the load against the usual load, where this moment says anything about the margin.
pub(super) fn steer(
    seen: &Observation,
    promise: &Promise,
    backlog: &Backlog,
    now: Present,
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
    if !seen.in_charge || !tuning.has(Mechanism::Margin) || seen.memory.is_repeat(seen.now) {
        return earlier;
    }
    // A wait that is worked out from a few messages may be a message's time too short at either end.
    let doubt = match seen.reading.oldest_age {
        Some(_) => 0.0,
        None => (2.0 / backlog.messages().max(1.0)).min(tuning.far_off.recip()),
    };
    let is_late =
        backlog.has_waited(seen.overdue_from(promise.max_wait * (tuning.nearly_late - doubt)));
    // A wait that is far shorter than a tick may pass unseen, so what the backlog still has ahead of it counts too.
    let time_ahead = now.service_time.unwrap_or_default() * (now.waiting / now.busy.max(1.0));
    let will_be_late = promise.max_wait * 2.0 < seen.pace.tick
        && backlog.oldest_wait() + time_ahead > promise.max_wait;
    let share_late = if is_late || will_be_late {
        1.0
    } else {
        share_late_in_batches(backlog, now, promise.max_wait)
    };
    let late = share_late * weight.min(tuning.heaviest_moment) / promise.allowance();
    let step = (late - tuning.lateness_used)
        * (seen.age(last.at).min(seen.pace.tick) / tuning.margin_rise);
    Margin::of(earlier.learnt(promise, tuning) + step, promise, tuning)
}
