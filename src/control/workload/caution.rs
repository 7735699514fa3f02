//! The safety margin, steered by how well the promise has been kept.
//!
//! Real traffic has heavier tails than any model here. So the margin is an account: it grows with each
//! late message and shrinks with each punctual one, in such a ratio that it rests where a set part of
//! the promise's allowance is used. That holds whatever the traffic's distribution is.

use super::arrivals::Sample;
use super::backlog::Backlog;
use crate::control::evidence::Evidence;
use crate::control::rules::Promise;
use crate::units::{MINUTE, Rate, Seconds};

/// Standard deviations a tick.
const LARGEST_STEP: f64 = 1.0;

/// Where the margin starts: the promised percentile of an error with exponential tails, which is 1.6
/// standard deviations for 95% and 2.8 for 99%.
pub fn neutral(promise: &Promise) -> f64 {
    (-(2.0 * promise.allowance()).ln() / std::f64::consts::SQRT_2).max(0.0)
}

/// `answerable` is false when no count would have helped, so that lateness says nothing about the margin.
pub fn steer(evidence: &Evidence, promise: &Promise, samples: &[Sample], backlog: &Backlog, answerable: bool) -> f64 {
    let tuning = evidence.tuning;
    let neutral = neutral(promise);
    let earlier = evidence.memory.learnt.caution.unwrap_or(neutral);
    let sent: Vec<f64> = evidence.seen.traffic.iter().filter_map(|minute| minute.sent).collect();
    let usual = Rate::of(sent.iter().sum(), MINUTE * sent.len() as f64);
    let mut step = 0.0;
    if answerable && usual > Rate::ZERO {
        // A reading stands for the tick before it: if the oldest message is overdue, so were all that
        // fell due in that time.
        let elapsed = evidence.since_learnt().min(evidence.tick);
        let due = arrived_between(evidence, samples, promise.max_wait + elapsed, promise.max_wait);
        let late = if backlog.has_waited(promise.max_wait) { due } else { 0.0 };
        step = (late / (tuning.allowance_used * promise.allowance()) - due) / (usual * tuning.relaxation);
    }
    (earlier + step.min(LARGEST_STEP)).clamp(neutral - tuning.caution_below, neutral + tuning.caution_above)
}

fn arrived_between(evidence: &Evidence, samples: &[Sample], oldest: Seconds, youngest: Seconds) -> f64 {
    let overlap = |sample: &Sample| evidence.age(sample.from).min(oldest) - evidence.age(sample.to).max(youngest);
    samples.iter().map(|sample| sample.rate * overlap(sample).max(Seconds::ZERO)).sum()
}
