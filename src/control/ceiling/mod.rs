//! How many tasks are worth running, where more would get no more done.
//!
//! A database, a limit on running jobs, a rate limit, FIFO groups, a pause, hung workers and a release that fails every
//! job are one case. Under a standing backlog, the count grows only as far as growth has brought more done:
//!
//! 1. While tasks do less than they used to, the count grows by one step at a time.
//! 2. If a clearly higher count did hardly more, there is a *limit*. New tasks first get the time to load.
//! 3. The count then falls to what the limit's throughput takes, and a step is tried ever less often.
//! 4. The limit follows the throughput, and is forgotten when the backlog has gone or a release comes.

mod limit;
mod retreat;
mod stretch;
mod suspicion;
mod trial;

use super::capacity::boot;
use super::capacity::output::Output;
use super::learnt::Limit;
use super::memory::remaining;
use super::minute::COUNTERS_LAG;
use super::observation::Observation;
use super::reason::Stall;
use super::tuning::Mechanism;
use crate::units::Seconds;
use limit::trial_count;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ceiling {
    pub stall: Stall,
    pub tasks: u32,
    /// `None` while a trial is on.
    pub retry_in: Option<Seconds>,
}

/// Returns the ceiling for this tick, and the limit to remember.
pub fn find(seen: &Observation, minutes: &[Output]) -> (Option<Ceiling>, Option<Limit>) {
    if !seen.rules.tuning.has(Mechanism::Ceiling) {
        return (None, None);
    }
    let limit = match seen.memory.limit {
        Some(limit) => limit.follow(seen, minutes),
        None => Limit::suspect(seen, minutes),
    };
    // The policies by depth set the count that they are told to, so only a proven limit holds them back.
    let has_promise = seen.rules.promise().is_some();
    let binding = limit.filter(|limit| has_promise || limit.is_proven());
    let under_limit = binding.map(|limit| Ceiling {
        stall: if limit.is_proven() {
            Stall::NoProgress
        } else {
            Stall::Slowdown
        },
        tasks: limit.most_tasks(seen),
        retry_in: (!limit.is_on_trial(seen)).then(|| Seconds::between(seen.now, limit.trial_at)),
    });
    let loading = until_tasks_work(seen).filter(|_| limit.is_none() && has_promise);
    let ceilings = [not_starting(seen), stated_limit(seen), under_limit, loading];
    let lowest = ceilings
        .into_iter()
        .flatten()
        .min_by_key(|ceiling| ceiling.tasks);
    (lowest, limit)
}

/// Beside tasks that take no messages, no more are added, unless to replace one that never will.
fn until_tasks_work(seen: &Observation) -> Option<Ceiling> {
    let tuning = seen.rules.tuning;
    let settled = seen.fewest_tasks(tuning.longest_boot);
    let step = trial_count(seen, seen.tasks_holding_messages()?) + tuning.habit as u32;
    boot::are_loading(seen).then(|| Ceiling {
        stall: Stall::Loading,
        tasks: seen.tasks.desired.max(settled + 1).max(step),
        retry_in: None,
    })
}

/// A queue that states its limit on running jobs needs no trial.
fn stated_limit(seen: &Observation) -> Option<Ceiling> {
    let reading = &seen.reading;
    let is_reached =
        |&jobs: &f64| reading.waiting > 0.0 && reading.waiting + reading.in_flight.or_zero() > jobs;
    let workers = reading.limit.filter(is_reached)?;
    Some(Ceiling {
        stall: Stall::FewGroups { workers },
        tasks: seen.concurrency.tasks(workers),
        retry_in: None,
    })
}

/// Tasks that are merely being replaced were running at an earlier tick.
fn not_starting(seen: &Observation) -> Option<Ceiling> {
    let tasks = seen.tasks;
    let tuning = seen.rules.tuning;
    if tasks.running >= tasks.desired {
        return None;
    }
    let launch_time = seen.pace.launch_time.unwrap_or(seen.pace.startup_time);
    let given = (launch_time.max(seen.pace.startup_time) * tuning.beyond_chance).max(COUNTERS_LAG);
    let points = seen.memory.covering(given, seen.now)?;
    let long_asked = points
        .iter()
        .map(|point| point.desired)
        .fold(tasks.desired, u32::min);
    let most_running = points[1..]
        .iter()
        .map(|point| point.running)
        .fold(tasks.running, u32::max);
    let missing = long_asked.saturating_sub(most_running);
    let retry_in = remaining(tuning.trial_every, seen.memory.scaled_out_at, seen.now);
    let step = if retry_in.is_some() {
        0
    } else {
        tuning.trial_tasks(tasks.desired)
    };
    tuning
        .are_too_many_missing(missing, long_asked)
        .then_some(Ceiling {
            stall: Stall::NotStarting { missing },
            tasks: tasks.desired.saturating_add(step),
            retry_in,
        })
}
