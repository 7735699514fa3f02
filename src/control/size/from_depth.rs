//! The `wait` policy while the arrival rate or the service time is unknown.
//!
//! Nothing says how many tasks a backlog needs, so this searches: it doubles while messages keep
//! waiting, and gives each doubling a start-up time to show its effect.

use super::proposal::{LONGEST_LINGER, Proposal};
use crate::control::evidence::Evidence;
use crate::control::queue::Queue;
use crate::control::reason::Reason;
use crate::control::rules::Promise;
use crate::control::workload::Workload;
use crate::units::{Rate, Seconds};

/// Single readings are all there is to go on, so a scale-in waits for many, and so does a trend.
const WATCH: Seconds = Seconds(600.0);

pub fn propose(evidence: &Evidence, queue: &Queue, workload: &Workload, promise: &Promise) -> Proposal {
    let (rules, tasks) = (evidence.rules, evidence.seen.tasks);
    let waited = workload.backlog.oldest_wait();
    // A quarter of the promise leaves time for several doublings.
    let pressing = waited + workload.reaction_time >= (promise.max_wait * 0.25).min(WATCH);
    let shrinking = evidence.points.last().map(|last| Rate::of(last.waiting - queue.waiting, evidence.age(last.at)));
    // The window hides how much older than an hour a backlog is, so only half of the time left is counted on.
    let clears_in_time =
        queue.waiting <= shrinking.unwrap_or_default().max(Rate::ZERO) * ((promise.max_wait - waited) * 0.5);
    let settled = match evidence.memory.scaled_out_at {
        Some(at) => evidence.age(at) >= workload.startup_time && tasks.running * 2 > tasks.desired,
        None => tasks.running >= tasks.desired,
    };
    let most_useful = rules.tasks(queue.jobs + queue.waiting);
    let doubles = pressing && !clears_in_time && settled;
    let at_least = if doubles { tasks.desired.saturating_mul(2).min(most_useful) } else { 0 };
    let keep = match queue.waiting > 0.0 {
        true => tasks.desired.min(most_useful),
        // Square-root staffing: two standard deviations above the workers seen at work.
        false => rules.tasks(queue.busy + 2.0 * queue.busy.sqrt()),
    };
    let reason =
        Reason::FromDepth { rate_known: workload.arrivals.is_some(), tasks: at_least.max(keep.min(tasks.desired)) };
    let linger = if promise.max_wait >= workload.reaction_time { Seconds::ZERO } else { LONGEST_LINGER };
    Proposal { at_least, keep, patience: WATCH, linger, reasons: vec![reason] }
}
