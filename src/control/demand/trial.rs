//! The trial of more tasks, where the model has nothing to go by or is proving wrong.
//!
//! While a pressing backlog is not clearing, the count grows by a step, and each step gets the time to show its effect.
//! The ceiling ends that growth once it brings no more done.

use super::band::Demand;
use crate::control::capacity::counted;
use crate::control::estimate::Workload;
use crate::control::observation::Observation;
use crate::control::reason::Reason;
use crate::control::rules::Promise;
use crate::control::tuning::Mechanism;
use crate::units::{MINUTE, Rate, Seconds};

/// Returns the demand of the `wait` policy while the cost of a message is unknown.
pub fn without_cost(observation: &Observation, workload: &Workload, promise: &Promise) -> Demand {
    let Observation { memory, tuning, .. } = *observation;
    let desired = observation.tasks.desired;
    let useful = workload.tasks_for_all_messages();
    let waited = workload.backlog.oldest_wait();
    let time_left = (promise.max_wait - waited) * tuning.catch_up;
    let grows = observation.waiting_for_any_task() > 0.0
        && is_pressing(observation, promise, waited)
        && !clears_within(observation, workload, time_left)
        && has_settled(observation, Seconds::ZERO);
    let wanted = if grows {
        tuning.trial_count(desired.into()).min(useful)
    } else {
        0
    };

    let needed = if workload.waiting > 0.0 {
        desired.min(useful)
    } else if observation.reading.shows_jobs() {
        // The spare workers grow with the square root of the busy ones.
        let spare = tuning.trend_noise * workload.busy.sqrt();
        workload.concurrency.tasks(workload.busy + spare)
    } else {
        // Only a backlog can show how many are busy, so tasks go a few at a time. What a pin added was never needed.
        let last_needed = memory.points.last().map_or(u32::MAX, |point| point.needed);
        last_needed.min((f64::from(desired) / tuning.clear_factor) as u32)
    };
    let reason = Reason::FromDepth {
        rate_known: !memory.counted_minutes().is_empty(),
        tasks: wanted.max(needed.min(desired)),
    };
    Demand {
        wanted,
        needed,
        stabilisation_window: tuning.trial_pause,
        reasons: vec![reason],
        ..Demand::default()
    }
}

/// Raises the demand if the backlog is late and not clearing, or if messages wait and no task takes any.
pub fn overrule(
    observation: &Observation,
    workload: &Workload,
    promise: &Promise,
    demand: &mut Demand,
) {
    let tuning = observation.tuning;
    let current = observation.tasks;
    let Some(last_minute) = observation.covering(MINUTE) else {
        return;
    };
    // No new task can take what a worker has prefetched.
    let has_standing_backlog = workload.waiting > observation.reading.prefetched
        && last_minute.iter().all(|point| point.waiting > 0.0);
    if !has_standing_backlog || !tuning.has(Mechanism::Overdue) {
        return;
    }

    let waited = longest_wait(observation, workload);
    let is_late = waited > observation.overdue_from(promise.max_wait);
    let none_is_taken = observation.filled_tasks() == Some(0.0)
        && last_minute
            .iter()
            .all(|point| point.in_flight == 0.0 && point.waiting <= workload.waiting);
    let is_stuck = none_is_taken && is_pressing(observation, promise, waited);
    let response_time =
        promise.max_wait + observation.reaction_time() + observation.last_service_time();
    if !(is_late || is_stuck)
        || clears_within(observation, workload, response_time * tuning.trial_step)
    {
        return;
    }

    let mut tasks = current.desired;
    if has_settled(observation, MINUTE) && current.running >= current.desired {
        // A worker for each message is enough, but tasks that take no message do not count towards that.
        let useless = if is_stuck { current.running } else { 0 };
        let useful = workload.tasks_for_all_messages().saturating_add(useless);
        tasks = tasks.max(tuning.clearly_more(tasks).min(useful));
    }
    demand.want_at_least(tasks, Reason::Overdue { waited, tasks });
}

/// Returns true if the backlog has waited for so long that the time left may be needed for several steps.
fn is_pressing(observation: &Observation, promise: &Promise, waited: Seconds) -> bool {
    let tuning = observation.tuning;
    let harmless_wait = (promise.max_wait * tuning.outlier_factor.recip()).min(tuning.trial_pause);
    waited + observation.reaction_time() >= harmless_wait
}

/// Returns true if the backlog will be gone within `time`, at the rate at which it shrank in the last minute.
fn clears_within(observation: &Observation, workload: &Workload, time: Seconds) -> bool {
    let Some([earlier, ..]) = observation.covering(MINUTE + observation.reading.lag) else {
        return false;
    };
    let shrinking = Rate::of(
        earlier.waiting - workload.waiting,
        observation.age(earlier.at),
    );
    shrinking > Rate::ZERO && shrinking * time >= workload.waiting
}

/// Returns true if most tasks of the last scale-out have started, and have had `time` to show their effect.
fn has_settled(observation: &Observation, time: Seconds) -> bool {
    let tasks = observation.tasks;
    let pace = observation.pace;
    let reading = &observation.reading;
    let missing = tasks.desired.saturating_sub(tasks.running);
    match observation.memory.scaled_out_at {
        Some(at) => {
            observation.age(at) >= pace.startup_time + reading.lag + time && missing < tasks.running
        }
        None => missing == 0,
    }
}

/// Returns the longest wait, including the two kinds that the backlog's ages miss.
fn longest_wait(observation: &Observation, workload: &Workload) -> Seconds {
    let reading = &observation.reading;
    let mut wait = workload.backlog.oldest_wait();
    // While the source stops counting at a cap, nothing shows that any message has begun in its turn.
    if reading.is_capped {
        let points = &observation.memory.points;
        wait = wait.max(observation.held_for(points, |point| point.waiting >= reading.waiting));
    }
    // The ages suppose that tasks work as fast as a stated `service_time` says, even while none is in flight or done.
    if reading.shows_jobs() && counted::throughput(observation) == Some(Rate::ZERO) {
        let points = observation.unbroken();
        wait = wait.max(observation.held_for(points, |point| {
            point.waiting > 0.0 && point.in_flight == 0.0
        }));
    }
    wait
}
