//! The `wait` policy while the service time is unknown.
//!
//! Nothing says how many tasks a backlog needs, so this searches: it doubles while messages keep
//! waiting, and gives each doubling a start-up time to show its effect.

use super::band::Demand;
use crate::control::estimate::Workload;
use crate::control::observation::Observation;
use crate::control::reason::Reason;
use crate::control::rules::Promise;
use crate::units::{MINUTE, Rate};

pub fn demand(seen: &Observation, workload: &Workload, promise: &Promise) -> Demand {
    let (rules, tasks, waited) = (seen.rules, seen.tasks, workload.backlog.oldest_wait());
    // A quarter of the promise leaves time for several doublings.
    let pressing =
        waited + seen.pace.reaction_time() >= (promise.max_wait * 0.25).min(seen.rules.tuning.search_patience);
    let earlier = seen.memory.covering(MINUTE, seen.now).map(|points| points[0]);
    let shrinking = earlier.map_or(Rate::ZERO, |point| Rate::of(point.waiting - workload.waiting, seen.age(point.at)));
    // The window hides how much older than an hour a backlog is, so only half of the time left is counted on.
    let clears_in_time = workload.waiting <= shrinking.max(Rate::ZERO) * ((promise.max_wait - waited) * 0.5);
    let settled = match seen.memory.scaled_out_at {
        Some(at) => seen.age(at) >= seen.pace.startup_time && tasks.running * 2 > tasks.desired,
        None => tasks.running >= tasks.desired,
    };
    let most_useful = rules.tasks(workload.busy + workload.waiting);
    let doubles = workload.waiting > 0.0 && pressing && !clears_in_time && settled;
    let wanted = if doubles { tasks.desired.saturating_mul(2).min(most_useful) } else { 0 };
    // What a pin or a schedule added was never needed.
    let last_needed = seen.memory.points.last().map_or(u32::MAX, |point| point.needed);
    let needed = match (workload.waiting > 0.0, seen.reading.taken) {
        (true, _) => tasks.desired.min(most_useful),
        // Square-root staffing: two standard deviations above the workers seen at work.
        (false, Some(_)) => rules.tasks(workload.busy + 2.0 * workload.busy.sqrt()),
        // Only a backlog can show how many are busy, so a quarter goes at a time.
        (false, None) => (tasks.desired - tasks.desired.div_ceil(4)).min(last_needed),
    };
    let rate_known = seen.minutes.iter().any(|minute| minute.done.is_some());
    let reason = Reason::FromDepth { rate_known, tasks: wanted.max(needed.min(tasks.desired)) };
    Demand::new(wanted, needed, seen.rules.tuning.search_patience, vec![reason])
}
