//! The cost of a message: the time that tasks were in use, over the messages that they got done.
//!
//! It rests on the newest minutes, until those hold enough jobs or reach back to a clear change. Where the whole hour
//! holds too few jobs, the cost from before that hour fills in. Where the messages in flight cannot be taken for jobs,
//! only a backlog raises the cost, and it sinks slowly without one. So a cost that is too high brings about the backlog
//! that corrects it.

use super::counted::{CountedMinute, LEAST_MINUTES, newest_while};
use super::parked::{deliveries_failed_in, had_message_older_than};
use crate::control::memory::LONGEST_SPAN;
use crate::control::observation::Observation;
use crate::control::point::Point;
use crate::control::tuning::Mechanism;
use crate::units::{MINUTE, Seconds};

/// No job is measured as shorter than this, so that no rate becomes infinite.
pub const SHORTEST_JOB: Seconds = Seconds(0.001);
/// A job that has begun and not ended counts as this much of one, or a scale-out would look like a slowdown.
const UNFINISHED_JOB: f64 = 0.5;
/// A change of cost is looked for in this many times the recent minutes.
const SEARCHED_SPANS: usize = 2;

/// The tasks' time and the work that it bought, in one minute or summed over several.
#[derive(Clone, Copy, Default)]
struct Usage {
    /// The task-seconds that the ticks saw.
    observed: f64,
    /// The task-seconds that backlogs and the earlier cost confirm.
    confirmed: f64,
    done: f64,
    /// The rise in the running jobs.
    begun: f64,
}

impl Usage {
    fn sum(minutes: &[Self]) -> Self {
        minutes.iter().fold(Self::default(), |sum, minute| Self {
            observed: sum.observed + minute.observed,
            confirmed: sum.confirmed + minute.confirmed,
            done: sum.done + minute.done,
            begun: sum.begun + minute.begun,
        })
    }

    /// Returns the task-seconds to go by.
    fn seconds(self) -> f64 {
        self.observed.min(self.confirmed)
    }

    /// Returns the jobs' worth of work that was done, with that on the unfinished jobs.
    fn jobs(self) -> f64 {
        if self.done > 0.0 {
            (self.done + self.begun * UNFINISHED_JOB).max(self.done * UNFINISHED_JOB)
        } else {
            0.0
        }
    }

    /// Returns Poisson's log-likelihood of these jobs at their own rate, less the terms that no split of the minutes changes.
    fn likelihood(self) -> f64 {
        let jobs = self.jobs().max(f64::EPSILON);
        jobs * (jobs / self.seconds().max(f64::EPSILON)).ln()
    }
}

/// Returns the cost to go by. A stated `service_time` gives it, unless a backlog shows that it is clearly higher.
pub fn find(observation: &Observation, minutes: &[CountedMinute]) -> Option<Seconds> {
    let tuning = observation.tuning;
    let Some(service_time) = observation.rules.stated_service_time() else {
        return measure(observation, minutes);
    };
    let stated = observation.concurrency.cost(service_time);
    let under_backlog = newest_while(minutes, |minute| {
        minute.mean(|point| point.saturated) == 1.0
    });
    let done: f64 = under_backlog.iter().map(|minute| minute.done).sum();
    match measure(observation, under_backlog) {
        Some(cost) if done >= tuning.least_jobs && cost > stated * tuning.clear_factor => {
            Some(cost)
        }
        _ => Some(stated),
    }
}

/// Returns the cost that these minutes show, as far as they came after the last bottleneck.
fn measure(observation: &Observation, minutes: &[CountedMinute]) -> Option<Seconds> {
    let tuning = observation.tuning;
    let since = observation.memory.bottleneck_until.unwrap_or(i64::MIN);
    let mut usages = Vec::new();
    let mut done = 0.0;
    for minute in newest_while(minutes, |minute| minute.counters.start >= since) {
        if done >= tuning.measured_jobs && usages.len() >= tuning.measured_minutes {
            break;
        }
        if shows_cost(observation, minute) {
            done += minute.done;
            usages.push(usage_in(observation, minute));
        }
    }
    let total = Usage::sum(&usages);

    let Some(earlier) = earlier_cost(observation, since) else {
        return first_cost(observation, total);
    };
    if let Some(usage) = since_a_change(observation, &usages) {
        return Some(cost_of(observation, usage.seconds(), usage.jobs().max(1.0)));
    }
    // Where the minutes hold too few jobs, the earlier cost stands in for some more.
    let filled_in = (tuning.measured_jobs - total.jobs()).clamp(0.0, tuning.least_jobs);
    let seconds = total.seconds() + earlier.0 * filled_in;
    if total.done == 0.0 {
        return Some(Seconds(seconds / filled_in));
    }
    Some(cost_of(observation, seconds, total.jobs() + filled_in))
}

/// Returns the oldest cost since the moment `since`. A new service's oldest cost rests on its first few jobs, so there
/// it returns the source's present guess instead, if the source has one.
fn earlier_cost(observation: &Observation, since: i64) -> Option<Seconds> {
    let points = &observation.memory.points;
    let mut since_bottleneck = points.iter().filter(|point| point.at >= since);
    let oldest = since_bottleneck.find_map(|point| cost_at(observation, point))?;
    match observation.reading.service_time {
        Some(guess) if observation.age(points[0].at) < LONGEST_SPAN => {
            Some(observation.concurrency.cost(guess))
        }
        _ => Some(oldest),
    }
}

/// Returns false if the workers took nothing in a minute, or failed nearly every job. Neither says how long jobs are.
fn shows_cost(observation: &Observation, minute: &CountedMinute) -> bool {
    let took_nothing = minute.done == 0.0
        && minute.last().in_flight == 0.0
        && minute.last().saturated > 0.0
        && observation.reading.shows_jobs();
    let all_failed = match minute.counters.received {
        Some(received) => {
            deliveries_failed_in(observation, minute.counters)
                && minute.done <= received * observation.tuning.tolerance
        }
        None => {
            minute.done == 0.0
                && (observation.parking.deliveries_fail || all_jobs_ended(observation, minute))
        }
    };
    !took_nothing && !all_failed
}

/// Returns true if several jobs ran at a minute's start, and the ages at its end show that none of them still runs.
fn all_jobs_ended(observation: &Observation, minute: &CountedMinute) -> bool {
    minute.first().in_flight >= observation.tuning.least_cases as f64
        && minute.counters.longest_job.is_some_and(|age| age < MINUTE)
}

/// Returns task-seconds over jobs. Where jobs are so short that no tick caught one, the next tick is taken to catch one.
fn cost_of(observation: &Observation, seconds: f64, jobs: f64) -> Seconds {
    let one_sighting = observation.pace.tick.0 / observation.concurrency.0;
    Seconds(seconds.max(one_sighting) / jobs).max(observation.concurrency.cost(SHORTEST_JOB))
}

/// Returns the factor by which a point's jobs take more tasks today, where tasks have since been found to hold fewer.
fn correction(observation: &Observation, point: &Point) -> f64 {
    (point.concurrency.0 / observation.concurrency.0).max(1.0)
}

/// Returns the cost that an earlier tick went by, corrected for today's concurrency.
fn cost_at(observation: &Observation, point: &Point) -> Option<Seconds> {
    Some(point.cost()? * correction(observation, point))
}

fn usage_in(observation: &Observation, minute: &CountedMinute) -> Usage {
    let reading = &observation.reading;
    let tuning = observation.tuning;
    let concurrency = observation.concurrency;
    let running = minute.mean(|point| point.running.into());
    let saturated = minute.mean(|point| point.saturated);
    let in_use = minute.mean(|point| point.tasks_in_use() * correction(observation, point));
    let filled = minute.mean(|point| point.in_flight) / concurrency.0;
    // The minute's mean tasks are the sum of two parts: that of the time with a backlog, and that of the other time.
    let under_backlog = in_use.max(running.min(in_use / saturated.max(f64::EPSILON))) * saturated;
    let tasks = if reading.shows_jobs() {
        in_use.min(under_backlog + (1.0 - saturated) * filled)
    } else {
        under_backlog + (1.0 - saturated) * running
    };
    let observed = tasks * MINUTE.0;

    let is_overfull =
        filled > running * (1.0 + tuning.tolerance) && minute.mean(|point| point.waiting) < 1.0;
    let may_be_parked = !reading.counts_jobs()
        && tuning.has(Mechanism::Parked)
        && (is_overfull
            || observation.parking.is_likely
            || had_message_older_than(
                observation,
                tuning.longest_job_factor,
                minute.counters,
                minute.last(),
            ));
    let confirmed = match cost_at(observation, minute.first()) {
        Some(cost) if may_be_parked || !reading.shows_jobs() => {
            let at_earlier_cost = minute.done * cost.0 * tuning.unconfirmed_share;
            under_backlog * MINUTE.0 + (1.0 - saturated) * at_earlier_cost
        }
        _ => observed,
    };
    let begun = (minute.last().tasks_in_use() - minute.first().tasks_in_use()) * concurrency.0;
    Usage {
        observed,
        confirmed,
        done: minute.done,
        begun,
    }
}

/// Returns the usage since the likeliest change of cost, if there has clearly been one. `minutes` are newest first.
fn since_a_change(observation: &Observation, minutes: &[Usage]) -> Option<Usage> {
    let tuning = observation.tuning;
    if !tuning.has(Mechanism::ChangeOfCost) {
        return None;
    }
    let end = minutes
        .len()
        .saturating_sub(1)
        .min(tuning.measured_minutes * SEARCHED_SPANS);
    let likelihood = |split: usize| {
        Usage::sum(&minutes[..split]).likelihood() + Usage::sum(&minutes[split..]).likelihood()
    };
    let split = (LEAST_MINUTES..end)
        .filter(|&split| has_changed(observation, &minutes[..split], &minutes[split..]))
        .max_by(|&a, &b| likelihood(a).total_cmp(&likelihood(b)))?;
    // The change came within a minute, which is neither like the ones before it nor like those after.
    Some(Usage::sum(&minutes[..(split - 1).max(LEAST_MINUTES)]))
}

/// Returns true if the newer minutes did clearly more or less than the cost of the older ones explains.
fn has_changed(observation: &Observation, newer: &[Usage], older: &[Usage]) -> bool {
    let tuning = observation.tuning;
    let new = Usage::sum(newer);
    let old = Usage::sum(older);
    let jobs_per_second = old.jobs() / old.seconds();
    let expected = new.seconds() * jobs_per_second;
    if old.jobs() < tuning.least_jobs || !tuning.differ_clearly(expected, new.jobs()) {
        return false;
    }
    // Ticks may catch or miss a clump, so minutes scatter by more than Poisson's law says.
    let squared_error = |minute: &Usage| (minute.done - minute.seconds() * jobs_per_second).powi(2);
    let scatter = older.iter().map(squared_error).sum::<f64>() / older.len() as f64;
    let variance = (scatter * newer.len() as f64).max(expected).max(new.jobs()) + new.begun.abs();
    let sigmas = (new.jobs() - expected).abs() / (variance * (1.0 + expected / old.jobs())).sqrt();
    // One job that never ends says nothing about the others.
    let has_several_jobs = observation.reading.in_flight.or_zero() >= tuning.least_cases as f64
        || new.jobs() >= tuning.least_jobs;
    sigmas >= tuning.sigmas && has_several_jobs
}

/// Returns a cost where no earlier tick had one. Only here do the minutes count that no tick saw, since their messages in
/// flight are just an upper bound on the jobs.
fn first_cost(observation: &Observation, watched: Usage) -> Option<Seconds> {
    let memory = observation.memory;
    let concurrency = observation.concurrency;
    if let Some(service_time) = observation.reading.service_time {
        return Some(concurrency.cost(service_time));
    }
    let first_tick = memory.points.first().map_or(i64::MAX, |point| point.at);
    let running = f64::from(observation.tasks.running.max(1));
    let mut seconds = watched.seconds();
    let mut jobs = watched.jobs();
    for minute in &memory.minutes {
        if minute.end() <= first_tick
            && let (Some(in_flight), Some(done)) = (minute.in_flight, minute.done)
        {
            seconds += MINUTE.0 * running.min(in_flight / concurrency.0);
            jobs += done;
        }
    }
    (jobs >= 1.0).then(|| cost_of(observation, seconds, jobs))
}
