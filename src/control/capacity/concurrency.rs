//! The messages that a full task holds.
//!
//! What the entry or the workers state is the first guess. Under a backlog, the messages in flight for each task bound it
//! from above. It is raised by what tasks have been seen to hold, as far as that cannot be parked or prefetched.

use super::output::{oldest_among, traffic};
use crate::control::concurrency::Concurrency;
use crate::control::doubt::Doubt;
use crate::control::figure::Figure;
use crate::control::memory::Point;
use crate::control::observation::Observation;
use crate::control::rules::MAX_CONCURRENCY;
use crate::control::sample::Prefetch;
use crate::control::tuning::Mechanism;
use crate::units::{MINUTE, Seconds, mean};

/// Returns the concurrency that the entry states, or else the one that the workers do.
pub fn stated(seen: &Observation) -> Option<u32> {
    if seen.rules.finds_concurrency {
        stated_by_workers(seen).or(seen.memory.stated_concurrency)
    } else {
        Some(seen.rules.concurrency)
    }
}

/// A task may run several processes, which shows only while no task is starting or stopping.
fn stated_by_workers(seen: &Observation) -> Option<u32> {
    let (processes, each) = seen.reading.processes?;
    let tasks = seen.tasks;
    let is_steady = tasks.running > 0
        && tasks.surplus == 0
        && tasks.rollout_age.is_none()
        && seen.most_tasks(seen.rules.tuning.longest_boot) == tasks.running;
    match seen.memory.stated_concurrency {
        _ if is_steady => Some(each * (processes / tasks.running).max(1)),
        Some(earlier) if earlier % each == 0 => Some(earlier),
        _ => Some(each),
    }
}

/// Returns the concurrency to go by. `seen` is of all the service's queues, with the concurrency of the last tick.
pub fn learn(seen: &Observation) -> Concurrency {
    let stated = stated(seen);
    let guess = match stated {
        Some(jobs) if stated != seen.memory.stated_concurrency => f64::from(jobs),
        _ => seen.concurrency.0,
    };
    let tuning = seen.rules.tuning;
    let is_telling = tuning.has(Mechanism::LearntConcurrency)
        && seen.reading.shows_jobs()
        && seen.tasks.running > 0
        && seen.tasks.rollout_age.is_none();
    if !is_telling {
        return Concurrency(guess);
    }

    let first_guess = stated.map_or(0.0, f64::from);
    let learnt = if seen.memory.limit.is_some_and(|limit| limit.is_proven()) {
        // A limit keeps tasks idle, which says nothing about what they can hold.
        let earlier = seen.memory.points.iter().map(|point| point.concurrency.0);
        earlier.fold(guess.max(first_guess), f64::max)
    } else if stated.is_some() && guess > first_guess && seen.may_have_parked {
        first_guess
    } else {
        let raised = guess.max(least(seen, stated));
        most(seen).map_or(raised, |most| raised.min(most))
    };
    let bounded = learnt.clamp(tuning.far_off.recip(), MAX_CONCURRENCY.into());
    Concurrency((bounded * 1000.0).round() / 1000.0)
}

/// Returns the jobs that each task is seen to run.
fn least(seen: &Observation, stated: Option<u32>) -> f64 {
    let tuning = seen.rules.tuning;
    // A stopped task may still be finishing its jobs.
    let tasks = f64::from(seen.most_tasks(MINUTE + seen.job_length() * tuning.beyond_chance));
    let in_flight = seen.reading.in_flight.or_zero();
    let service_times = seen
        .memory
        .points
        .iter()
        .filter_map(|point| point.service_time);
    let by_traffic = traffic(seen)
        .zip(service_times.reduce(Seconds::min))
        .map(|(rate, job)| rate * job);
    let had_backlog = seen.reading.waiting > 0.0
        || seen
            .lately(seen.recent())
            .any(|point| point.saturated > 0.0);

    // Beyond what is stated, messages in flight are taken for jobs only as far as the traffic explains them.
    let as_stated = in_flight.min(tasks * f64::from(stated.unwrap_or(0)));
    let jobs = match by_traffic {
        _ if seen.reading.counts_jobs() => in_flight,
        _ if stated.is_some() && (had_backlog || in_flight < as_stated + tuning.habit as f64) => {
            as_stated
        }
        None if stated.is_none() && had_backlog => in_flight,
        // A rise may be parked messages that pile up.
        None if stated.is_none() => {
            let so_far = seen.memory.points.iter().map(|point| point.in_flight);
            mean(so_far.chain([in_flight])).unwrap_or_default()
        }
        Some(jobs) if are_all_jobs(seen, jobs) && had_backlog => {
            in_flight.min(jobs * (1.0 + 2.0 * tuning.tolerance))
        }
        Some(jobs) if are_all_jobs(seen, jobs) => in_flight,
        _ => as_stated,
    };
    jobs / tasks
}

/// Returns true if no more messages are in flight than the `jobs` that the traffic keeps running, and none is too old for one.
fn are_all_jobs(seen: &Observation, jobs: f64) -> bool {
    let tuning = seen.rules.tuning;
    let lately = mean(seen.lately(seen.recent()).map(|point| point.in_flight)).unwrap_or(0.0);
    !seen.may_have_parked
        && !seen.has_message_older_than(oldest_among(jobs) * tuning.clear_factor)
        && seen.reading.in_flight.or_zero() <= jobs + tuning.chance_in(jobs)
        && lately <= jobs * (1.0 + 2.0 * tuning.tolerance)
}

/// Returns the messages in flight over the fewest tasks that have held as many, if their number is steady beside a backlog.
///
/// Tasks that were added since may be loading, or a limit may keep them idle.
fn most(seen: &Observation) -> Option<f64> {
    let tuning = seen.rules.tuning;
    // A task that polls in rounds holds all that it can only if a whole batch waits.
    let batch = match seen.reading.prefetch {
        Prefetch::Batches(size) if seen.rules.finds_concurrency => size,
        _ => 0.0,
    };
    let last_minute = seen.memory.covering(MINUTE, seen.now)?;
    let was_full = |point: &Point| point.saturated == 1.0 && point.waiting >= batch;
    if !seen.is_saturated()
        || seen.reading.waiting < batch
        || !last_minute.iter().all(was_full)
        || seen.reading.limit.is_some()
    {
        return None;
    }

    let readings = || {
        last_minute
            .iter()
            .map(|point| point.in_flight)
            .chain([seen.reading.in_flight.or_zero()])
    };
    let held = mean(readings())?;
    let is_near = |messages: f64| {
        messages * tuning.clear_factor > held && messages < held * tuning.clear_factor
    };
    let held_as_many = seen
        .memory
        .points
        .iter()
        .filter(|point| point.in_flight >= held * (1.0 - tuning.tolerance));
    let tasks = held_as_many
        .map(|point| point.running)
        .fold(seen.fewest_tasks(tuning.longest_boot), u32::min);
    // Where workers have hung, the last long jobs end one by one.
    let is_running_out = seen.reading.in_flight.or_zero()
        < last_minute[0].in_flight * (1.0 - tuning.tolerance)
        || held * tuning.far_off < f64::from(tasks) * seen.concurrency.0.min(tuning.far_off);
    (readings().all(is_near) && tasks > 0 && !is_running_out).then(|| held / f64::from(tasks))
}

/// Returns a warning if the entry's concurrency is clearly not what the tasks show.
pub fn doubt(seen: &Observation) -> Option<Doubt> {
    let stated = seen.rules.concurrency;
    if seen.rules.finds_concurrency {
        return None;
    }
    let learnt = seen.concurrency.0;
    let ratio = (learnt / f64::from(stated)).max(f64::from(stated) / learnt);
    let measured =
        (ratio >= seen.rules.tuning.clear_factor).then_some(learnt.round().max(1.0) as u32);
    if let Some(shown) = stated_by_workers(seen)
        .or(measured)
        .filter(|&jobs| jobs != stated)
    {
        return Some(Doubt::Concurrency {
            stated,
            seen: shown,
        });
    }

    let Figure::AtMost(in_flight) = seen.reading.in_flight else {
        return None;
    };
    let each = in_flight / f64::from(seen.tasks.running);
    let holds_many = seen.tasks.running > 0
        && seen.reading.waiting == 0.0
        && !seen.reading.is_pushed()
        && each >= (learnt + 1.0) * seen.rules.tuning.clear_factor;
    holds_many.then_some(Doubt::ManyInFlight { stated, each })
}
