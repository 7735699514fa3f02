//! The second step: what the work on one queue is like.

mod backlog;
mod exposure;
mod lateness;
mod load;
mod margin;
mod service_time;
mod stall;
mod work;

use super::memory::{Lateness, Point};
use super::minute::{COUNTERS_LAG, Minute, expected_jobs};
use super::observation::Observation;
use super::reason::Stall;
use crate::units::{MINUTE, Rate, Seconds};
pub use backlog::Backlog;
pub use exposure::Exposure;
use load::Load;
pub use load::{follow, smoothing};
pub use margin::Margin;
pub use stall::Ceiling;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Workload {
    /// Messages that no worker has begun, and the same by age.
    pub waiting: f64,
    pub backlog: Backlog,
    /// Workers that have a job.
    pub busy: f64,
    /// Fewer, where the jobs are only inferred.
    pub surely_busy: f64,
    /// Smoothed. It is known once the service time is.
    pub load: Option<f64>,
    /// The load, smoothed once more, and what the load is ahead of that beyond chance.
    pub lagging_load: Option<f64>,
    pub trend: f64,
    pub usual_load: f64,
    /// A worker's mean time for each message that gets done.
    pub service_time: Option<Seconds>,
    /// Only a promise has these two.
    pub lateness: Option<Lateness>,
    pub margin: Option<Margin>,
    /// The readings show a backlog, but only because they come just after a sender that runs once a minute.
    pub empties_between_ticks: bool,
    /// Since the last sign of a message; `None` while there is one.
    pub quiet_for: Option<Seconds>,
    pub ceiling: Option<Ceiling>,
    pub exposure: Exposure,
    /// Messages done, over the last hour.
    pub throughput: Rate,
}

impl Workload {
    pub fn arrival_rate(&self) -> Option<Rate> {
        Some(Rate::of(self.load?, self.service_time?))
    }
}

pub fn estimate(seen: &Observation) -> Workload {
    let (promise, reading, memory) = (seen.rules.promise(), &seen.reading, seen.memory);
    let mut workload = Workload {
        waiting: reading.waiting,
        ceiling: stall::find(seen, seen.pace.startup_time),
        ..Workload::default()
    };
    let known = promise.and_then(|promise| promise.service_time);
    let measured = known.or_else(|| service_time::measure(seen, seen.pace.tick));
    workload.service_time = match workload.ceiling {
        // Workers that get nothing done would measure as ever slower, and so ask for ever more.
        Some(Ceiling {
            stall: Stall::NoProgress | Stall::NotStarting { .. },
            ..
        }) => known.or(memory.service_time()).or(reading.timed),
        _ => measured,
    };
    workload.busy = busy(seen, &workload);
    workload.surely_busy = workload.busy
        * if reading.counted || reading.waiting > 0.0 {
            1.0
        } else {
            seen.rules.tuning.inferred_share
        };

    workload.usual_load = usual_load(seen, &workload);
    workload.backlog = Backlog::measure(seen, workload.busy, workload.service_time);
    if let Some(service_time) = workload.service_time {
        let Load {
            smoothed,
            lagging,
            trend,
        } = load::measure(seen, workload.busy, workload.surely_busy, service_time);
        (workload.load, workload.lagging_load, workload.trend) =
            (Some(smoothed), Some(lagging), trend);
    }
    workload.lateness = promise
        .map(|promise| lateness::count(seen, promise, &workload.backlog, workload.busy, measured));
    workload.empties_between_ticks = empties_between_ticks(seen);
    workload.margin = promise.map(|promise| {
        // At zero tasks, a late message stands for one job in a reaction time.
        let at_work = |service_time| {
            if workload.busy > 0.0 {
                workload.busy
            } else {
                service_time / seen.reaction_time()
            }
        };
        let weight = workload
            .service_time
            .filter(|_| workload.ceiling.is_none())
            .map(|time| at_work(time) / workload.usual_load);
        margin::steer(seen, promise, &workload.backlog, weight)
    });
    workload.quiet_for =
        (reading.waiting + workload.busy + reading.taken.unwrap_or(0.0) + reading.stranded == 0.0)
            .then(|| quiet_for(seen));
    (workload.exposure, workload.throughput) = exposure::measure(seen, workload.service_time);
    workload
}

/// Where the source cannot count the jobs, a backlog means that every worker has one.
fn busy(seen: &Observation, workload: &Workload) -> f64 {
    let (reading, workers) = (&seen.reading, seen.rules.workers(seen.tasks.running));
    let most = reading.taken.unwrap_or(workers).min(workers);
    reading.jobs.unwrap_or_else(|| match reading.waiting > 0.0 {
        true => most,
        false => expected_jobs(seen.minutes, workload.service_time)
            .unwrap_or(reading.taken.unwrap_or(0.0))
            .min(most),
    })
}

/// With one tick a minute, each reading meets the same phase of such a sender. The source's own look at the oldest
/// message falls at another moment, and gives that away when it finds none between two readings with a backlog.
fn empties_between_ticks(seen: &Observation) -> bool {
    let had_backlog = |points: &[Point]| points.iter().all(|point| point.waiting > 0.0);
    let emptied = |minute: &Minute| {
        minute.oldest_age.is_some_and(|age| age <= Seconds(1.0))
            && minute.sent >= Some(seen.reading.waiting / 2.0)
            && work::points_of(&seen.memory.points, minute).is_some_and(had_backlog)
    };
    !seen.pace.has_several_ticks_a_minute()
        && seen
            .minutes
            .iter()
            .rev()
            .take(seen.rules.tuning.recent_minutes)
            .any(emptied)
}

/// That of the last day, or else of the last hour.
fn usual_load(seen: &Observation, workload: &Workload) -> f64 {
    // A first figure from a few jobs may be several times too long.
    let done: f64 = seen.minutes.iter().filter_map(|minute| minute.done).sum();
    let is_firm = seen
        .rules
        .promise()
        .is_some_and(|promise| promise.service_time.is_some())
        || done >= seen.rules.tuning.measured_jobs
        || seen.memory.watched_for(seen.now) >= MINUTE * seen.rules.tuning.measured_minutes;
    let of_the_day = seen
        .outlook
        .usual
        .zip(workload.service_time.filter(|_| is_firm))
        .map(|(rate, service_time)| rate * service_time);
    let points = &seen.memory.points;
    of_the_day.unwrap_or_else(|| {
        (workload.busy + points.iter().map(|point| point.busy).sum::<f64>())
            / (points.len() + 1) as f64
    })
}

/// Since the first of the empty readings. Short jobs can come and go between readings, so the counters have a say too.
fn quiet_for(seen: &Observation) -> Seconds {
    let empty = seen
        .memory
        .unbroken(seen.now)
        .iter()
        .rev()
        .take_while(|point| point.waiting + point.busy == 0.0);
    let empty_for = empty
        .last()
        .map_or(Seconds::ZERO, |point| seen.age(point.at));
    let had_messages = |minute: &Minute| minute.done > Some(0.0);
    let counted = seen
        .minutes
        .iter()
        .rposition(|minute| minute.done.is_some())
        .map_or(0, |index| index + 1);
    let newest = seen.minutes[..counted]
        .rchunks_exact(seen.rules.tuning.flowing_minutes)
        .next();
    // Traffic in each of the newest minutes has hardly ended in those that are not counted yet.
    let flows = |minutes: &[Minute]| {
        minutes.iter().all(had_messages)
            && seen.age(minutes[minutes.len() - 1].end()) <= COUNTERS_LAG
    };
    if newest.is_some_and(flows) {
        return Seconds::ZERO;
    }
    let last = seen.minutes.iter().rfind(|minute| had_messages(minute));
    last.map_or(empty_for, |minute| empty_for.min(seen.age(minute.end())))
}
