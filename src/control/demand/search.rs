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
    let tuning = rules.tuning;
    let pressing = waited + seen.reaction_time()
        >= (promise.max_wait * tuning.search_from).min(tuning.search_patience);
    let earlier = seen
        .memory
        .covering(MINUTE, seen.now)
        .map(|points| points[0]);
    let shrinking = earlier.map_or(Rate::ZERO, |point| {
        Rate::of(point.waiting - workload.waiting, seen.age(point.at))
    });
    let clears_in_time = workload.waiting
        <= shrinking.max(Rate::ZERO) * ((promise.max_wait - waited) * tuning.search_deadline);
    let settled = match seen.memory.scaled_out_at {
        Some(at) => seen.age(at) >= seen.pace.startup_time && tasks.running * 2 > tasks.desired,
        None => tasks.running >= tasks.desired,
    };
    let most_useful = rules.tasks(workload.busy + workload.waiting);
    let doubles = workload.waiting > 0.0 && pressing && !clears_in_time && settled;
    let wanted = if doubles {
        tasks.desired.saturating_mul(2).min(most_useful)
    } else {
        0
    };
    // What a pin or a schedule added was never needed.
    let last_needed = seen
        .memory
        .points
        .last()
        .map_or(u32::MAX, |point| point.needed);
    let needed = match (workload.waiting > 0.0, seen.reading.taken) {
        (true, _) => tasks.desired.min(most_useful),
        // Square-root staffing.
        (false, Some(_)) => rules.tasks(workload.busy + tuning.search_spare * workload.busy.sqrt()),
        // Only a backlog can show how many are busy, so they go a few at a time.
        (false, None) => {
            ((f64::from(tasks.desired) * (1.0 - tuning.search_step_in)) as u32).min(last_needed)
        }
    };
    let rate_known = seen.minutes.iter().any(|minute| minute.done.is_some());
    let reason = Reason::FromDepth {
        rate_known,
        tasks: wanted.max(needed.min(tasks.desired)),
    };
    Demand::new(wanted, needed, tuning.search_patience, vec![reason])
}
