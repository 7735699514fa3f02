//! The messages that a full task holds.
//!
//! What the entry or the workers state is the first guess. Under a backlog, the messages in flight for each task bound it
//! from above. It is raised by what tasks have been seen to hold, as far as that cannot be parked or prefetched.

use super::counted;
use super::parked::{has_message_older_than, oldest_among};
use crate::control::concurrency::Concurrency;
use crate::control::doubt::Doubt;
use crate::control::figure::Figure;
use crate::control::learnt::Bottleneck;
use crate::control::observation::Observation;
use crate::control::point::{Point, rounded};
use crate::control::rules::MAX_CONCURRENCY;
use crate::control::sample::Prefetch;
use crate::control::tuning::{Mechanism, Tuning};
use crate::units::{MINUTE, Seconds, mean};

/// The jobs that the throughput explains are a product of two measured figures, each of which may be off by a tolerance.
const MEASURED_FACTORS: f64 = 2.0;

/// Returns the concurrency that the entry states, or else the one that the workers do.
pub fn stated(observation: &Observation) -> Option<u32> {
    if observation.rules.finds_concurrency {
        stated_by_workers(observation).or(observation.memory.stated_concurrency)
    } else {
        Some(observation.rules.concurrency)
    }
}

/// Returns a task's concurrency by what its workers say. A task may run several processes, and their number shows only
/// while no task is starting or stopping.
fn stated_by_workers(observation: &Observation) -> Option<u32> {
    let processes = observation.reading.processes?;
    let tasks = observation.tasks;
    let is_steady = tasks.running > 0
        && tasks.surplus == 0
        && tasks.rollout_age.is_none()
        && observation.most_tasks(observation.tuning.longest_boot) == tasks.running;
    if is_steady {
        return Some(processes.task_concurrency(tasks.running));
    }
    match observation.memory.stated_concurrency {
        Some(earlier) if earlier % processes.concurrency == 0 => Some(earlier),
        _ => Some(processes.concurrency),
    }
}

/// Returns the concurrency to go by. The observation is of the whole tier, and has the last tick's concurrency.
pub fn learn(observation: &Observation) -> Concurrency {
    let memory = observation.memory;
    let tasks = observation.tasks;
    let tuning = observation.tuning;
    let stated = stated(observation);
    // A newly stated concurrency replaces what was learnt.
    let guess = match stated {
        Some(jobs) if stated != memory.stated_concurrency => f64::from(jobs),
        _ => observation.concurrency.0,
    };
    let can_learn = tuning.has(Mechanism::LearntConcurrency)
        && observation.reading.shows_jobs()
        && tasks.running > 0
        && tasks.rollout_age.is_none();
    if !can_learn {
        return Concurrency(guess);
    }

    let stated_jobs = stated.map_or(0.0, f64::from);
    let learnt = if memory.bottleneck.is_some_and(Bottleneck::is_proven) {
        // A bottleneck keeps tasks idle, which says nothing about what they can hold.
        let earlier = memory.points.iter().map(|point| point.concurrency.0);
        earlier.fold(guess.max(stated_jobs), f64::max)
    } else if stated.is_some() && guess > stated_jobs && observation.parking.is_likely {
        // Parked messages may have been taken for jobs.
        stated_jobs
    } else {
        let raised = guess.max(lower_bound(observation, stated));
        upper_bound(observation).map_or(raised, |bound| raised.min(bound))
    };
    let lowest = tuning.outlier_factor.recip();
    Concurrency(rounded(learnt.clamp(lowest, MAX_CONCURRENCY.into())))
}

/// Returns the jobs that each task is seen to run.
fn lower_bound(observation: &Observation, stated: Option<u32>) -> f64 {
    // A stopped task may still be finishing its jobs.
    let span = MINUTE + observation.last_service_time() * observation.tuning.sigmas;
    let tasks = f64::from(observation.most_tasks(span));
    let stated_workers = stated.map(|jobs| tasks * f64::from(jobs));
    certain_jobs(observation, stated_workers) / tasks
}

/// Returns the messages in flight that are taken for jobs. Beyond the stated workers, only the throughput can vouch for them.
fn certain_jobs(observation: &Observation, stated_workers: Option<f64>) -> f64 {
    let memory = observation.memory;
    let reading = &observation.reading;
    let tuning = observation.tuning;
    let in_flight = reading.in_flight.or_zero();
    if reading.counts_jobs() {
        return in_flight;
    }
    let mut recent = observation.points_within(observation.recent_span());
    let had_backlog = reading.waiting > 0.0 || recent.any(|point| point.saturated > 0.0);
    let as_stated = in_flight.min(stated_workers.unwrap_or(0.0));
    if stated_workers.is_some()
        && (had_backlog || in_flight < as_stated + tuning.least_cases as f64)
    {
        return as_stated;
    }

    let shortest = memory.service_times().reduce(Seconds::min);
    let explained = counted::throughput(observation).zip(shortest);
    match explained.map(|(throughput, service_time)| throughput * service_time) {
        Some(jobs) if !are_all_jobs(observation, jobs) => as_stated,
        Some(jobs) if had_backlog => in_flight.min(with_error(jobs, tuning)),
        Some(_) => in_flight,
        None if stated_workers.is_some() => as_stated,
        None if had_backlog => in_flight,
        // A rise may be parked messages that pile up, so only the mean is believed.
        None => {
            let earlier = memory.points.iter().map(|point| point.in_flight);
            mean(earlier.chain([in_flight])).unwrap_or_default()
        }
    }
}

/// Returns the most jobs that may be running where the throughput explains so many.
fn with_error(jobs: f64, tuning: &Tuning) -> f64 {
    jobs * (1.0 + MEASURED_FACTORS * tuning.tolerance)
}

/// Returns true if no more messages are in flight than the `jobs` that the throughput explains, and none is too old for a job.
fn are_all_jobs(observation: &Observation, jobs: f64) -> bool {
    let tuning = observation.tuning;
    let recent = observation.points_within(observation.recent_span());
    let usually_in_flight = mean(recent.map(|point| point.in_flight)).unwrap_or(0.0);
    !observation.parking.is_likely
        && !has_message_older_than(observation, oldest_among(jobs) * tuning.clear_factor)
        && observation.reading.in_flight.or_zero() <= jobs + tuning.noise(jobs)
        && usually_in_flight <= with_error(jobs, tuning)
}

/// Returns the messages in flight for each task, if their number has been steady beside a backlog for a minute.
fn upper_bound(observation: &Observation) -> Option<f64> {
    let memory = observation.memory;
    let reading = &observation.reading;
    let tuning = observation.tuning;
    // A task that polls in rounds holds all that it can only if a whole batch waits.
    let batch = match reading.prefetch {
        Prefetch::Batches(size) if observation.rules.finds_concurrency => size,
        _ => 0.0,
    };
    let last_minute = observation.covering(MINUTE)?;
    let is_full = observation.is_saturated() && reading.waiting >= batch;
    let was_full = |point: &Point| point.was_saturated() && point.waiting >= batch;
    if !is_full || !last_minute.iter().all(was_full) || reading.job_limit.is_some() {
        return None;
    }

    let in_flight = reading.in_flight.or_zero();
    let earlier = last_minute.iter().map(|point| point.in_flight);
    let mut counts = earlier.chain([in_flight]);
    let level = mean(counts.clone())?;
    let is_steady = counts
        .all(|count| count * tuning.clear_factor > level && count < level * tuning.clear_factor);
    // The fewest tasks that have held as many count, since those added later may be loading, or idle under a bottleneck.
    let held_as_many = |point: &&Point| point.in_flight >= level * (1.0 - tuning.tolerance);
    let running = memory
        .points
        .iter()
        .filter(held_as_many)
        .map(|point| point.running);
    let tasks = f64::from(running.fold(observation.fewest_tasks(tuning.longest_boot), u32::min));
    // Where workers have hung, the last long jobs end one by one.
    let is_running_out = in_flight < last_minute[0].in_flight * (1.0 - tuning.tolerance)
        || level * tuning.outlier_factor
            < tasks * observation.concurrency.0.min(tuning.outlier_factor);
    (is_steady && tasks > 0.0 && !is_running_out).then(|| level / tasks)
}

/// Returns a warning if the entry's concurrency is clearly not what the tasks show.
pub fn doubt(observation: &Observation, Concurrency(learnt): Concurrency) -> Option<Doubt> {
    let rules = observation.rules;
    let reading = &observation.reading;
    let tasks = observation.tasks;
    let tuning = observation.tuning;
    if rules.finds_concurrency {
        return None;
    }
    let stated = rules.concurrency;
    let differs = tuning.differ_clearly(learnt, stated.into());
    let measured = differs.then_some(learnt.round().max(1.0) as u32);
    if let Some(found) = stated_by_workers(observation).or(measured)
        && found != stated
    {
        return Some(Doubt::Concurrency { stated, found });
    }

    let Figure::AtMost(in_flight) = reading.in_flight else {
        return None;
    };
    let per_task = in_flight / f64::from(tasks.running);
    let holds_many = tasks.running > 0
        && reading.waiting == 0.0
        && reading.prefetch != Prefetch::Pushed
        && per_task >= (learnt + 1.0) * tuning.clear_factor;
    holds_many.then_some(Doubt::ManyInFlight { stated, per_task })
}
