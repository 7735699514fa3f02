//! The trial of more tasks, where the model has nothing to go by or is proving wrong.
//!
//! While a pressing backlog is not clearing, the count grows by a step, and each step gets the time to show its effect.
//! The ceiling ends that growth once it brings no more done.

use super::band::Demand;
use crate::control::capacity::output::traffic;
use crate::control::estimate::Workload;
use crate::control::observation::Observation;
use crate::control::reason::Reason;
use crate::control::rules::Promise;
use crate::control::tuning::Mechanism;
use crate::units::{MINUTE, Rate, Seconds};

/// The `wait` policy while the cost of a message is unknown.
pub fn without_cost(seen: &Observation, workload: &Workload, promise: &Promise) -> Demand {
    let tuning = seen.rules.tuning;
    let desired = seen.tasks.desired;
    let useful = workload.concurrency.tasks(workload.busy + workload.waiting);
    let time_left = (promise.max_wait - workload.backlog.oldest_wait()) * tuning.catch_up;
    let grows = workload.waiting > 0.0
        && is_pressing(seen, promise, workload.backlog.oldest_wait())
        && !clears_within(seen, workload, time_left)
        && has_settled(seen, Seconds::ZERO);
    let wanted = if grows {
        step(desired, tuning.trial_step).min(useful)
    } else {
        0
    };

    let needed = if workload.waiting > 0.0 {
        desired.min(useful)
    } else if seen.reading.shows_jobs() {
        // Square-root staffing.
        workload
            .concurrency
            .tasks(workload.busy + tuning.trend_noise * workload.busy.sqrt())
    } else {
        // Only a backlog can show how many are busy, so they go a few at a time. What a pin added was never needed.
        let last_needed = seen
            .memory
            .points
            .last()
            .map_or(u32::MAX, |point| point.needed);
        ((f64::from(desired) / tuning.clear_factor) as u32).min(last_needed)
    };
    let reason = Reason::FromDepth {
        rate_known: seen
            .memory
            .minutes
            .iter()
            .any(|minute| minute.done.is_some()),
        tasks: wanted.max(needed.min(desired)),
    };
    Demand::new(wanted, needed, tuning.trial_every, vec![reason])
}

/// Raises the demand if the backlog is late and not clearing, or if messages wait and no task takes any.
pub fn overrule(seen: &Observation, workload: &Workload, promise: &Promise, demand: &mut Demand) {
    let tuning = seen.rules.tuning;
    let Some(last_minute) = seen.memory.covering(MINUTE, seen.now) else {
        return;
    };
    // No new task can take what a worker holds.
    let has_stood = workload.waiting > seen.reading.in_hand
        && last_minute.iter().all(|point| point.waiting > 0.0);
    if !has_stood || !tuning.has(Mechanism::Overdue) {
        return;
    }

    let waited = workload
        .backlog
        .oldest_wait()
        .max(beyond_the_cap(seen))
        .max(untouched_for(seen));
    let is_late = waited > seen.overdue_from(promise.max_wait);
    let none_is_taken = seen.tasks_holding_messages() == Some(0.0)
        && last_minute.iter().all(|point| point.in_flight == 0.0)
        && last_minute
            .iter()
            .all(|point| point.waiting <= workload.waiting);
    let time_allowed =
        (promise.max_wait + seen.reaction_time() + seen.job_length()) * tuning.trial_step;
    let is_stuck = none_is_taken && is_pressing(seen, promise, waited);
    if !(is_late || is_stuck) || clears_within(seen, workload, time_allowed) {
        return;
    }

    let desired = seen.tasks.desired;
    // A task for each message cannot be too many, unless the tasks take none.
    let useful = workload
        .concurrency
        .tasks(workload.busy + workload.waiting)
        .saturating_add(u32::from(is_stuck) * seen.tasks.running);
    let tasks = if has_settled(seen, MINUTE) && seen.tasks.running >= desired {
        step(desired, tuning.clear_factor).min(useful).max(desired)
    } else {
        desired
    };
    if tasks > demand.wanted {
        demand.wanted = tasks;
        demand.needed = demand.needed.max(tasks);
        demand.reasons.push(Reason::Overdue { waited, tasks });
    }
}

fn step(tasks: u32, factor: f64) -> u32 {
    (f64::from(tasks) * factor).ceil() as u32
}

/// Returns true if the backlog has waited for so long that the time left may be needed for several steps.
fn is_pressing(seen: &Observation, promise: &Promise, waited: Seconds) -> bool {
    let tuning = seen.rules.tuning;
    let patience = (promise.max_wait * tuning.far_off.recip()).min(tuning.trial_every);
    waited + seen.reaction_time() >= patience
}

fn clears_within(seen: &Observation, workload: &Workload, time: Seconds) -> bool {
    let earlier = seen
        .memory
        .covering(MINUTE + seen.reading.lag, seen.now)
        .and_then(<[_]>::first);
    earlier.is_some_and(|point| {
        let shrinking = Rate::of(point.waiting - workload.waiting, seen.age(point.at));
        shrinking > Rate::ZERO && shrinking * time >= workload.waiting
    })
}

/// Returns true if most tasks of the last scale-out have started, and have had `time` to show their effect.
fn has_settled(seen: &Observation, time: Seconds) -> bool {
    let tasks = seen.tasks;
    match seen.memory.scaled_out_at {
        Some(at) => {
            seen.age(at) >= seen.pace.startup_time + seen.reading.lag + time
                && tasks.running * 2 > tasks.desired
        }
        None => tasks.running >= tasks.desired,
    }
}

/// While a count is cut short, nothing shows that any message has begun in its turn.
fn beyond_the_cap(seen: &Observation) -> Seconds {
    let points = seen.memory.points.iter().rev();
    let capped =
        points.take_while(|point| seen.reading.is_capped && point.waiting >= seen.reading.waiting);
    capped
        .last()
        .map_or(Seconds::ZERO, |point| seen.age(point.at))
}

/// Returns the time for which messages have waited while none was in flight or done. The backlog's ages miss that, since
/// they suppose that tasks work as fast as a stated `service_time` says.
fn untouched_for(seen: &Observation) -> Seconds {
    if !seen.reading.shows_jobs() || traffic(seen) != Some(Rate::ZERO) {
        return Seconds::ZERO;
    }
    let points = seen.memory.unbroken(seen.now).iter().rev();
    let untouched = points.take_while(|point| point.waiting > 0.0 && point.in_flight == 0.0);
    untouched
        .last()
        .map_or(Seconds::ZERO, |point| seen.age(point.at))
}
