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

/// The share of late messages that the tuning was chosen for.
const USUAL_ALLOWANCE: f64 = 0.05;
/// A wait that is worked out from counts may be too short by this many messages' time: one at either end.
const UNSEEN_MESSAGES: f64 = 2.0;
/// A `max_wait` that fits into a tick more often than this may pass unseen.
const WAITS_IN_A_TICK: f64 = 2.0;

/// The margin as it is stored, which is the learnt one plus an offset for the percentile.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Margin(pub f64);

impl Margin {
    /// Returns the offset that the stored format fixes: 1.63 for a promise of 95%, and 2.77 for 99%.
    fn offset(promise: &Promise) -> f64 {
        (-(2.0 * promise.allowance()).ln() / std::f64::consts::SQRT_2).max(0.0)
    }

    fn from_learnt(learnt: f64, promise: &Promise, tuning: &Tuning) -> Self {
        Self(Self::offset(promise) + learnt.clamp(tuning.lowest_margin, tuning.highest_margin))
    }

    fn learnt(self, promise: &Promise, tuning: &Tuning) -> f64 {
        (self.0 - Self::offset(promise)).clamp(tuning.lowest_margin, tuning.highest_margin)
    }

    /// Returns the margin by which spare workers are sized. It is above the learnt one for a promise stricter than 95%.
    pub fn for_sizing(self, promise: &Promise, tuning: &Tuning) -> f64 {
        self.learnt(promise, tuning)
            + tuning.strictness * (USUAL_ALLOWANCE / promise.allowance()).ln()
    }

    /// Returns the last tick's margin, or that of a new service.
    pub(super) fn remembered(observation: &Observation, promise: &Promise) -> Self {
        let tuning = observation.tuning;
        let first = Self::from_learnt(tuning.first_margin, promise, tuning);
        observation.memory.margin.map_or(first, Self)
    }

    /// Returns the remembered margin, moved by how late messages are on this tick.
    pub(super) fn updated(
        observation: &Observation,
        promise: &Promise,
        backlog: &Backlog,
        present: Present,
        usual_load: f64,
    ) -> Self {
        let Observation { memory, tuning, .. } = *observation;
        let earlier = Self::remembered(observation, promise);
        let (Some(last), Some(service_time)) = (memory.points.last(), present.service_time) else {
            return earlier;
        };
        if !observation.can_scale_out
            || !tuning.has(Mechanism::Margin)
            || memory.is_repeat(observation.now)
        {
            return earlier;
        }
        // A moment weighs as its load. At zero tasks, a late message stands for one job in a reaction time.
        let load = if present.busy > 0.0 {
            present.busy
        } else {
            service_time / observation.reaction_time()
        };
        let weight = (load / usual_load).min(tuning.heaviest_moment);
        let allowance_used =
            share_late(observation, promise, backlog, present) * weight / promise.allowance();
        let elapsed = observation.age(last.at).min(observation.pace.tick);
        let step = (allowance_used - tuning.lateness_used) * (elapsed / tuning.margin_rise);
        Self::from_learnt(earlier.learnt(promise, tuning) + step, promise, tuning)
    }
}

/// Returns the share of this moment's messages that are taken to be late.
fn share_late(
    observation: &Observation,
    promise: &Promise,
    backlog: &Backlog,
    present: Present,
) -> f64 {
    let tuning = observation.tuning;
    let max_wait = promise.max_wait;
    let error = match observation.reading.oldest_wait {
        Some(_) => 0.0,
        None => (UNSEEN_MESSAGES / backlog.messages().max(1.0)).min(tuning.outlier_factor.recip()),
    };
    let is_late =
        backlog.has_waited(observation.overdue_from(max_wait * (tuning.nearly_late - error)));
    // Where a late wait may pass unseen, the time that the backlog still has ahead of it counts too.
    let time_ahead =
        present.service_time.unwrap_or_default() * (present.waiting / present.busy.max(1.0));
    let will_be_late = max_wait * WAITS_IN_A_TICK < observation.pace.tick
        && backlog.oldest_wait() + time_ahead > max_wait;
    if is_late || will_be_late {
        1.0
    } else {
        share_late_in_batches(backlog, present, max_wait)
    }
}
