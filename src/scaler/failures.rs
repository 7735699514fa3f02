//! Messages that fail. They start on time, so no wait shows them, and yet the promise is not kept.

use super::seams::Counters;
use crate::control::{Memory, Plan, Rules};
use crate::formats::Failing;

/// Fewer failures than this are chance.
const FEWEST: f64 = 5.0;
/// The most messages that a worker takes from a backlog at once.
const LARGEST_BATCH: f64 = 10.0;

/// Returns the recent failures, if there are enough to report.
///
/// A delivery that fails may succeed next time, so deliveries count only once they outnumber the messages done.
pub fn find(plan: &Plan, rules: &Rules, dead_letters: f64, now: i64) -> Option<Failing> {
    let minutes = plan.whole().memory.minutes.iter();
    let recent = minutes.filter(|minute| now - minute.start <= Counters::FAILURE_SPAN);
    // An empty sum is minus zero, which a record would show.
    let done = recent.clone().filter_map(|minute| minute.done).sum::<f64>() + 0.0;
    let allowance = rules.promise().cloned().unwrap_or_default().allowance();
    if dead_letters >= FEWEST && dead_letters > allowance * (dead_letters + done) {
        return Some(Failing {
            failed: dead_letters,
            done,
            dead_lettered: true,
        });
    }

    let undone: f64 = recent
        .filter_map(|minute| Some(minute.received? - minute.done?))
        .sum();
    let work = plan.whole().work.as_ref()?;
    // What workers still hold has not failed. Without a backlog they hold no more than a message each.
    let batch = if work.workload.waiting > 0.0 {
        LARGEST_BATCH
    } else {
        1.0
    };
    let held = work
        .reading
        .in_flight
        .or_zero()
        .min(batch * work.workload.busy.max(1.0));
    let failed = undone - held;
    (failed >= FEWEST.max(done)).then_some(Failing {
        failed,
        done,
        dead_lettered: false,
    })
}

/// Returns true if, at one of the last ticks, over twice as many messages were in flight as there were workers.
pub fn is_piling_up(memory: &Memory) -> bool {
    const TICKS: usize = 8;
    memory.points.iter().rev().take(TICKS).any(|point| {
        point.saturated > 0.0 && point.in_flight > 2.0 * point.concurrency.workers(point.running)
    })
}
