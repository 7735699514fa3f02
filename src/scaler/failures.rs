//! Messages that fail. They start on time, so no wait shows them, and yet the promise is not kept.

use crate::control::{Plan, Rules, Work};
use crate::formats::Failing;

/// Seconds over which failures are counted.
pub const SPAN: i64 = 900;
/// Fewer failures than this are chance.
const FEWEST: f64 = 5.0;

/// A delivery that fails may succeed next time, so those count only once they outnumber the messages done.
/// `dead` is the messages that reached the dead-letter queues within the span.
pub(super) fn find(plan: &Plan, rules: &Rules, dead: f64, now: i64) -> Option<Failing> {
    let lately = plan
        .whole()
        .memory
        .minutes
        .iter()
        .filter(|minute| now - minute.start <= SPAN);
    let done = lately
        .clone()
        .filter_map(|minute| minute.done)
        .fold(0.0, |total, done| total + done);
    let allowance = rules.promise().cloned().unwrap_or_default().allowance();
    if dead >= FEWEST && dead > allowance * (dead + done) {
        return Some(Failing {
            failed: dead,
            done,
            dead_lettered: true,
        });
    }
    let undone: f64 = lately
        .filter_map(|minute| Some(minute.received? - minute.done?))
        .sum();
    let Work {
        reading, workload, ..
    } = plan.whole().work.as_ref()?;
    // What workers still hold has not failed. Without a backlog they hold no more than a message each.
    let held = reading
        .in_flight
        .or_zero()
        .min(if workload.waiting > 0.0 { 10.0 } else { 1.0 } * workload.busy.max(1.0));
    let failed = undone - held;
    (failed >= FEWEST.max(done)).then_some(Failing {
        failed,
        done,
        dead_lettered: false,
    })
}
