//! The tasks that are in use now.
//!
//! Under a backlog, every ready task is. Otherwise they are the tasks that the messages in flight fill, less those that
//! the parked messages only seem to fill.

use super::counted;
use crate::control::learnt::Excess;
use crate::control::minute::Minute;
use crate::control::observation::Observation;
use crate::control::point::points_of;
use crate::control::tuning::Mechanism;
use crate::units::{MINUTE, Seconds, mean};

/// Returns the tasks that are in use, as a fraction.
pub fn tasks(
    observation: &Observation,
    excess: Excess,
    cost: Option<Seconds>,
    are_loading: bool,
) -> f64 {
    let Some(filled) = observation.filled_tasks() else {
        return tasks_with_hidden_jobs(observation, excess, cost);
    };
    // An earlier queue's backlog leaves some workers on the later queues' jobs, so only the whole tier's counts.
    // The policies by depth go by the counts as they are.
    let has_promise = observation.rules.promise().is_some();
    // It takes a minute to tell whether tasks are loading, and until then they may be if none holds a message.
    let may_be_loading = are_loading || (filled == 0.0 && observation.covering(MINUTE).is_none());
    if has_promise && observation.is_saturated() && observation.is_whole && !may_be_loading {
        return filled.max(observation.ready_tasks().into());
    }
    let excess_is_parked = excess.parked >= 1.0
        && excess.prefetched < 1.0
        && observation.tuning.has(Mechanism::Parked);
    if (observation.parking.is_likely || excess_is_parked)
        && let Some(jobs) = cost.and_then(|cost| jobs_among_parked(observation, cost))
    {
        return filled.min(jobs / observation.concurrency.0);
    }
    filled
}

/// Returns the tasks in use where the source does not show the running jobs. The throughput and a backlog are the signs then.
fn tasks_with_hidden_jobs(observation: &Observation, excess: Excess, cost: Option<Seconds>) -> f64 {
    let reading = &observation.reading;
    let ready = f64::from(observation.ready_tasks());
    let by_throughput = match (counted::throughput(observation), cost) {
        (Some(throughput), Some(cost)) => throughput * cost,
        _ => 0.0,
    };
    // A prefetched message shows only that its own task is in use.
    let by_backlog = if reading.waiting > reading.prefetched {
        ready
    } else {
        ready.min(reading.prefetched + excess.prefetched)
    };
    by_throughput
        .max(by_backlog)
        .min(observation.tasks.running.into())
}

/// Returns the running jobs while messages are parked. The counters give their level, minutes late, and the messages in
/// flight give only its change since.
fn jobs_among_parked(observation: &Observation, cost: Seconds) -> Option<f64> {
    let minutes = counted::newest_counters(observation);
    let level = counted::throughput(observation)? * cost * observation.concurrency.0;
    let mean_in_flight = |minute: &Minute| {
        let points = points_of(&observation.memory.points, minute)?;
        mean(points.iter().map(|point| point.in_flight))
    };
    let Some(in_flight_then) = mean(minutes.iter().filter_map(mean_in_flight)) else {
        return Some(level);
    };
    // While deliveries fail, parked messages go on piling up, and that part of the change is no rise in the jobs.
    let undone = minutes
        .iter()
        .filter_map(|minute| Some(minute.sent? - minute.done?));
    let middle = minutes[0].start.midpoint(minutes[minutes.len() - 1].end());
    let piled_up = mean(undone).unwrap_or(0.0).max(0.0) * (observation.age(middle) / MINUTE);
    let change = observation.reading.in_flight.or_zero() - in_flight_then;
    let rise = (change - piled_up).max(change.min(0.0));
    Some((level + rise).max(level / observation.tuning.clear_factor))
}
