//! The `wait` policy while the arrival rate or the service time is unknown.
//!
//! Nothing says how many tasks a backlog needs, so this searches: it doubles while messages keep
//! waiting, and gives each doubling a start-up time to show its effect.

use super::{Proposal, most_useful};
use crate::control::{Promise, Reason, Situation};

/// The search begins once this share of `max_wait` is in sight, which leaves time for several doublings.
const SHARE_OF_WAIT: f64 = 0.25;
/// Single readings are all there is to go on, so a scale-in waits for many.
const PATIENCE: f64 = 600.0;

pub fn propose(promise: &Promise, situation: &Situation, linger: f64) -> Proposal {
    let Situation { rules, tasks, estimate, recent, .. } = situation;
    let waiting = estimate.waiting.min(estimate.smoothed_waiting);
    let pressing = estimate.oldest_wait() + situation.reaction_time() >= promise.max_wait * SHARE_OF_WAIT;
    let clears_in_time = estimate.waiting <= -estimate.waiting_trend * (promise.max_wait - estimate.oldest_wait());
    let settled = match recent.since_scale_out {
        Some(since) => since >= estimate.startup_time && tasks.running * 2 > tasks.desired,
        None => tasks.running >= tasks.desired,
    };
    let at_least = if waiting >= 1.0 && pressing && !clears_in_time && settled {
        tasks.desired.saturating_mul(2).min(most_useful(situation))
    } else {
        0
    };
    let keep = if estimate.waiting > 0.0 {
        tasks.desired.min(most_useful(situation))
    } else {
        // Square-root staffing: two standard deviations above the workers seen at work.
        rules.tasks(estimate.busy + 2.0 * estimate.busy.sqrt())
    };
    let reason =
        Reason::FromDepth { rate_known: estimate.arrivals.is_some(), tasks: at_least.max(keep.min(tasks.desired)) };
    Proposal { at_least, keep, patience: PATIENCE, settling: 0.0, linger, reasons: vec![reason] }
}
