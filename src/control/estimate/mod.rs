//! The second step: what the work on one queue is like.

mod backlog;
mod exposure;
mod lateness;
mod load;
mod margin;
mod present;

use super::capacity::{boot, cost, in_use, output};
use super::ceiling::{self, Ceiling};
use super::concurrency::Concurrency;
use super::learnt::{Backlog, Excess, Limit, UsualLoad};
use super::memory::{Lateness, Point, points_of};
use super::minute::{COUNTERS_LAG, Minute};
use super::observation::Observation;
use super::rules::Promise;
use crate::units::{Rate, Seconds};
pub use exposure::Exposure;
pub use load::{Load, smoothing};
pub use margin::Margin;
use present::Present;

/// Loads and busy workers are tasks in use, times the concurrency.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Workload {
    pub concurrency: Concurrency,
    /// Messages that no worker has begun, and the same by age.
    pub waiting: f64,
    pub backlog: Backlog,
    pub excess: Excess,
    /// Enough messages wait to keep every task in use.
    pub is_saturated: bool,
    pub busy: f64,
    /// The cost of a message, times the concurrency.
    pub service_time: Option<Seconds>,
    pub boot_time: Seconds,
    /// It is known once the service time is.
    pub load: Option<Load>,
    /// The usual load as it is remembered, and as it is used.
    pub remembered_load: UsualLoad,
    pub usual_load: f64,
    /// Only a promise has these two.
    pub lateness: Option<Lateness>,
    pub margin: Option<Margin>,
    /// The ticks show a backlog, but only because they come just after a sender that runs once a minute.
    pub empties_between_ticks: bool,
    /// Since the last sign of a message; `None` while there is one.
    pub quiet_for: Option<Seconds>,
    pub ceiling: Option<Ceiling>,
    pub limit: Option<Limit>,
    pub exposure: Exposure,
    /// Messages done, over the last hour.
    pub throughput: Rate,
}

impl Workload {
    pub fn smoothed_load(&self) -> Option<f64> {
        self.load.map(|load| load.smoothed)
    }

    pub fn arrival_rate(&self) -> Option<Rate> {
        Some(Rate::of(self.smoothed_load()?, self.service_time?))
    }
}

pub fn estimate(seen: &Observation) -> Workload {
    let promise = seen.rules.promise();
    let minutes = output::minutes(seen);
    let (ceiling, limit) = ceiling::find(seen, &minutes);
    // Tasks that a limit holds back would measure as ever slower, and so ask for ever more.
    let proven = limit.filter(|limit| limit.is_proven());
    let cost = match proven {
        Some(limit) if limit.throughput > Rate::ZERO => {
            Some(Seconds(limit.tasks / limit.throughput.0))
        }
        Some(limit) => Some(limit.cost).filter(|&cost| cost > Seconds::ZERO),
        None => cost::find(seen, &minutes),
    };
    let service_time = cost.map(|cost| cost * seen.concurrency.0);

    let excess = in_use::excess(seen);
    let tasks_in_use =
        in_use::tasks(seen, excess, cost).min(proven.map_or(f64::INFINITY, |limit| limit.tasks));
    let busy = tasks_in_use * seen.concurrency.0;
    // The policies by depth are told a count of visible messages.
    let prefetched = if promise.is_some() {
        excess.prefetched
    } else {
        0.0
    };
    let waiting = seen.reading.waiting + prefetched;
    let present = Present {
        waiting,
        in_batches: prefetched,
        busy,
        service_time,
    };

    let backlog = Backlog::measure(seen, present);
    let remembered_load = UsualLoad::after(seen, present);
    let usual_load = remembered_load.to_go_by(seen, service_time);
    let margin = |promise: &Promise| {
        let weight = margin::weight(seen, present, usual_load).filter(|_| ceiling.is_none());
        margin::steer(seen, promise, &backlog, present, weight)
    };
    let (exposure, throughput) = exposure::measure(seen, service_time);
    Workload {
        concurrency: seen.concurrency,
        waiting,
        excess,
        is_saturated: seen.is_saturated()
            || (prefetched >= 1.0 && !seen.may_have_parked)
            || (!seen.reading.shows_jobs() && waiting > 0.0),
        busy,
        service_time,
        boot_time: boot::learn(seen),
        load: Load::measure(seen, present),
        remembered_load,
        usual_load,
        lateness: promise.map(|promise| lateness::count(seen, promise, &backlog, present)),
        margin: promise.map(margin),
        empties_between_ticks: empties_between_ticks(seen),
        quiet_for: (seen.reading.is_empty() && busy == 0.0).then(|| quiet_for(seen)),
        backlog,
        ceiling,
        limit,
        exposure,
        throughput,
    }
}

/// With one tick a minute, each tick meets the same phase of such a sender. The source's own look at the oldest
/// message falls at another moment, and gives that away when it finds none between two ticks with a backlog.
fn empties_between_ticks(seen: &Observation) -> bool {
    let had_backlog = |points: &[Point]| points.iter().all(|point| point.waiting > 0.0);
    let emptied = |minute: &Minute| {
        minute.oldest_age.is_some_and(|age| age <= Seconds(1.0))
            && minute.sent >= Some(seen.reading.waiting / 2.0)
            && points_of(&seen.memory.points, minute).is_some_and(had_backlog)
    };
    let mut recent = seen
        .memory
        .minutes
        .iter()
        .rev()
        .take(seen.rules.tuning.measured_minutes);
    !seen.pace.has_several_ticks_a_minute() && recent.any(emptied)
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
        .memory
        .minutes
        .iter()
        .rposition(|minute| minute.done.is_some())
        .map_or(0, |index| index + 1);
    let newest = seen.memory.minutes[..counted]
        .rchunks_exact(seen.rules.tuning.habit)
        .next();
    // Traffic in each of the newest minutes has hardly ended in those that are not counted yet.
    let flows = |minutes: &[Minute]| {
        minutes.iter().all(had_messages)
            && seen.age(minutes[minutes.len() - 1].end()) <= COUNTERS_LAG
    };
    if newest.is_some_and(flows) {
        return Seconds::ZERO;
    }
    let last = seen
        .memory
        .minutes
        .iter()
        .rfind(|minute| had_messages(minute));
    last.map_or(empty_for, |minute| empty_for.min(seen.age(minute.end())))
}
