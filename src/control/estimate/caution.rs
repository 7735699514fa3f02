//! The safety margin, steered by how well the promise has been kept.
//!
//! Real traffic has heavier tails than any model here. So the margin grows with each late message and
//! shrinks with each punctual one, in such a ratio that it rests where a set part of the promise's
//! allowance is used. That holds whatever the traffic's distribution is.

use super::{Estimate, Evidence};
use crate::control::Promise;

/// Standard deviations by which the margin may fall below, and rise above, the one that it starts from.
/// The floor is for the burst that no quiet spell predicts.
const BELOW: f64 = 1.5;
const ABOVE: f64 = 3.0;
/// The part of the allowance to use. The rest is for surprises, and for the error in seeing lateness.
const TARGET: f64 = 0.6;
/// Seconds without a late message in which the margin shrinks by one standard deviation: slow
/// enough that a calm morning does not use up what the afternoon needs.
const RELAXATION: f64 = 21600.0;
/// No single tick moves the margin further than this.
const LARGEST_STEP: f64 = 0.5;

/// The promised percentile of an error with exponential tails: 1.6 for 95%, 2.8 for 99%, 4.4 for 99.9%.
fn textbook(promise: &Promise) -> f64 {
    (-(2.0 * promise.allowance()).ln() / std::f64::consts::SQRT_2).max(0.0)
}

fn within_limits(caution: f64, promise: &Promise) -> f64 {
    caution.clamp((textbook(promise) - BELOW).max(0.0), textbook(promise) + ABOVE)
}

pub fn current(evidence: &Evidence, promise: &Promise) -> f64 {
    let earlier = evidence.memory.before(evidence.now).iter().rev().find_map(|point| point.caution);
    within_limits(earlier.unwrap_or(textbook(promise)), promise)
}

pub fn update(evidence: &Evidence, promise: &Promise, estimate: &Estimate) -> f64 {
    let Some(last) = evidence.memory.unbroken(evidence.now).last() else {
        return estimate.caution;
    };
    let sent: Vec<f64> = evidence.memory.traffic.iter().filter_map(|minute| minute.sent).collect();
    let usual_rate = sent.iter().sum::<f64>() / (60.0 * sent.len() as f64);
    let Some(service_time) = estimate.service_time.filter(|_| usual_rate > 0.0) else {
        return estimate.caution;
    };
    if evidence.hands_tied || estimate.stall.is_some() {
        return estimate.caution;
    }
    // The message that is next stands for all that started since the last tick, and counts itself
    // if it became late in that time.
    let elapsed = evidence.age(last.at);
    let started = estimate.busy / service_time * elapsed;
    let just_late = f64::from(estimate.oldest_wait() < promise.max_wait + elapsed);
    // Ages are inferred, and peak between ticks: a wait past the plans' aim is taken for a late one.
    let late = if estimate.has_waited(promise.aim()) { started.max(just_late) } else { 0.0 };
    let step = (late / (TARGET * promise.allowance()) - started) / (usual_rate * RELAXATION);
    within_limits(estimate.caution + step.clamp(-LARGEST_STEP, LARGEST_STEP), promise)
}
