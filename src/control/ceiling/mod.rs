//! How many tasks are worth running, where more would get no more done.
//!
//! A database, a limit on running jobs, a rate limit, FIFO groups, a pause, hung workers and a release that fails every
//! job are one case: a *bottleneck*. Under a standing backlog, the count grows only as far as growth has brought more done.
//!
//! 1. While tasks do less than they used to, a bottleneck is suspected, and the count grows by one step at a time (`suspicion`).
//! 2. If a clearly higher count did hardly more, the bottleneck is proven. New tasks first get the time to load (`trial`).
//! 3. The count then falls to what the bottleneck's throughput takes, and a step is tried ever less often (`retreat`).
//! 4. The bottleneck follows the throughput, and is forgotten when the backlog has gone or a rollout comes (`bottleneck`).

mod backlog;
mod bottleneck;
mod retreat;
mod stretch;
mod suspicion;
mod trial;

use super::capacity::counted::CountedMinute;
use super::learnt::Bottleneck;
use super::memory::remaining;
use super::minute::COUNTERS_LAG;
use super::observation::Observation;
use super::reason::Stall;
use super::tuning::Mechanism;
use crate::units::Seconds;

/// The most tasks that are worth running on this tick, and why.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ceiling {
    pub stall: Stall,
    pub tasks: u32,
    /// The time until more tasks are tried. It is `None` during a trial, and where none is planned.
    pub retry_in: Option<Seconds>,
}

/// Returns the bottleneck as the newest minutes leave it, or `None` if there is no sign of one.
pub fn bottleneck(observation: &Observation, minutes: &[CountedMinute]) -> Option<Bottleneck> {
    if !observation.tuning.has(Mechanism::Ceiling) {
        return None;
    }
    match observation.memory.bottleneck {
        Some(bottleneck) => bottleneck.updated(observation, minutes),
        None => suspicion::suspect(observation, minutes),
    }
}

/// Returns the lowest of the ceilings that hold on this tick.
pub fn find(
    observation: &Observation,
    bottleneck: Option<Bottleneck>,
    are_loading: bool,
) -> Option<Ceiling> {
    if !observation.tuning.has(Mechanism::Ceiling) {
        return None;
    }
    // The policies by depth set the count that they are told to, so only what is proven holds them back.
    let has_promise = observation.rules.promise().is_some();
    let learnt = match bottleneck {
        Some(bottleneck) if has_promise || bottleneck.is_proven() => {
            Some(from_bottleneck(observation, bottleneck))
        }
        None if has_promise && are_loading => while_loading(observation),
        _ => None,
    };
    let ceilings = [
        while_not_starting(observation),
        from_job_limit(observation),
        learnt,
    ];
    ceilings
        .into_iter()
        .flatten()
        .min_by_key(|ceiling| ceiling.tasks)
}

fn from_bottleneck(observation: &Observation, bottleneck: Bottleneck) -> Ceiling {
    let until_trial = Seconds::between(observation.now, bottleneck.trial_at);
    Ceiling {
        stall: if bottleneck.is_proven() {
            Stall::NoProgress
        } else {
            Stall::Slowdown
        },
        tasks: bottleneck.most_tasks(observation),
        retry_in: (until_trial > Seconds::ZERO).then_some(until_trial),
    }
}

/// Returns the ceiling beside tasks that take no messages yet. It leaves room only to replace a task that never will,
/// and for a trial's step above the tasks that do work.
fn while_loading(observation: &Observation) -> Option<Ceiling> {
    let tuning = observation.tuning;
    let loaded = observation.fewest_tasks(tuning.longest_boot);
    let trial = tuning.trial_count(observation.filled_tasks()?) + tuning.least_cases as u32;
    Some(Ceiling {
        stall: Stall::Loading,
        tasks: observation.tasks.desired.max(loaded + 1).max(trial),
        retry_in: None,
    })
}

/// Returns the ceiling of a queue that states a limit on its running jobs and has reached it. That needs no trial.
fn from_job_limit(observation: &Observation) -> Option<Ceiling> {
    let reading = &observation.reading;
    let workers = reading.job_limit?;
    let is_reached =
        reading.waiting > 0.0 && reading.waiting + reading.in_flight.or_zero() > workers;
    is_reached.then_some(Ceiling {
        stall: Stall::FewGroups { workers },
        tasks: observation.concurrency.tasks(workers),
        retry_in: None,
    })
}

/// Returns the ceiling while tasks that were asked for long ago have not started. A few more are tried now and then.
fn while_not_starting(observation: &Observation) -> Option<Ceiling> {
    let tasks = observation.tasks;
    let pace = observation.pace;
    let tuning = observation.tuning;
    if tasks.running >= tasks.desired {
        return None;
    }
    let usual = pace.startup_time.max(pace.launch_time.unwrap_or_default());
    let points = observation.covering((usual * tuning.sigmas).max(COUNTERS_LAG))?;
    let desired = points.iter().map(|point| point.desired);
    let asked_throughout = desired.fold(tasks.desired, u32::min);
    // Tasks that are merely being replaced were running at an earlier tick.
    let running = points[1..].iter().map(|point| point.running);
    let missing = asked_throughout.saturating_sub(running.fold(tasks.running, u32::max));
    if !tuning.are_too_many_missing(missing, asked_throughout) {
        return None;
    }

    let retry_in = remaining(
        tuning.trial_pause,
        observation.memory.scaled_out_at,
        observation.now,
    );
    let retried = match retry_in {
        Some(_) => 0,
        None => tuning.retried_launches(tasks.desired),
    };
    Some(Ceiling {
        stall: Stall::NotStarting { missing },
        tasks: tasks.desired.saturating_add(retried),
        retry_in,
    })
}
