//! The second step: what the work on one tier is like.

mod backlog;
mod exposure;
mod lateness;
mod load;
mod margin;
mod present;
mod waits;

use super::capacity::counted::{self, CountedMinute};
use super::capacity::{boot, cost, excess, in_use};
use super::ceiling::{self, Ceiling};
use super::concurrency::Concurrency;
use super::learnt::{Backlog, Bottleneck, Excess, Lateness, UsualLoad};
use super::minute::{COUNTERS_LAG, Minute};
use super::observation::Observation;
use super::point::{Point, points_of};
use crate::units::{Rate, Seconds};
pub use exposure::Exposure;
pub use load::{Load, smoothing};
pub use margin::Margin;
use present::Present;

/// A source whose oldest message is no older than this has no backlog.
const NO_WAIT: Seconds = Seconds(1.0);
/// A minute's arrivals explain the backlog that a tick sees if they come to this share of it.
const EXPLAINED_SHARE: f64 = 0.5;

/// A tier's estimates. Its loads and busy workers are tasks in use, times the concurrency.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Workload {
    pub concurrency: Concurrency,
    /// The messages that no worker has begun, and the same messages by age.
    pub waiting: f64,
    pub backlog: Backlog,
    pub excess: Excess,
    /// True if enough messages wait to keep every task in use.
    pub is_saturated: bool,
    pub busy: f64,
    /// The cost of a message, times the concurrency.
    pub service_time: Option<Seconds>,
    pub boot_time: Seconds,
    /// True if tasks are running but take no messages yet.
    pub tasks_are_loading: bool,
    /// The load, which is known once the service time is.
    pub load: Option<Load>,
    /// The usual load as it is remembered, and as it is used.
    pub remembered_load: UsualLoad,
    pub usual_load: f64,
    /// The lateness and the margin, which only a tier with a promise has.
    pub lateness: Option<Lateness>,
    pub margin: Option<Margin>,
    /// True if the ticks show a backlog only because they come just after a sender that runs once a minute.
    pub empties_between_ticks: bool,
    /// The time since the last sign of a message. It is `None` while there is a message.
    pub quiet_for: Option<Seconds>,
    pub ceiling: Option<Ceiling>,
    pub bottleneck: Option<Bottleneck>,
    pub exposure: Exposure,
}

impl Workload {
    pub fn smoothed_load(&self) -> Option<f64> {
        self.load.map(|load| load.smoothed)
    }

    pub fn arrival_rate(&self) -> Option<Rate> {
        Some(Rate::of(self.smoothed_load()?, self.service_time?))
    }

    /// Returns the tasks that give every message a worker. More cannot help.
    pub fn tasks_for_all_messages(&self) -> u32 {
        self.concurrency.tasks(self.busy + self.waiting)
    }
}

pub fn estimate(observation: &Observation) -> Workload {
    let reading = &observation.reading;
    let concurrency = observation.concurrency;
    let promise = observation.rules.promise();
    let minutes = counted::minutes(observation);
    let tasks_are_loading = boot::are_loading(observation);
    let bottleneck = ceiling::bottleneck(observation, &minutes);
    let ceiling = ceiling::find(observation, bottleneck, tasks_are_loading);
    let proven = bottleneck.filter(|bottleneck| bottleneck.is_proven());
    let cost = cost_of_a_message(observation, &minutes, proven);

    let excess = excess::measure(observation);
    let tasks_in_use = in_use::tasks(observation, excess, cost, tasks_are_loading);
    let useful_tasks = proven.map_or(f64::INFINITY, |bottleneck| bottleneck.tasks);
    // The policies by depth go by the visible messages alone.
    let prefetched = if promise.is_some() {
        excess.prefetched
    } else {
        0.0
    };
    let present = Present {
        waiting: reading.waiting + prefetched,
        prefetched,
        busy: tasks_in_use.min(useful_tasks) * concurrency.0,
        service_time: cost.map(|cost| cost * concurrency.0),
    };

    let backlog = waits::backlog(observation, present);
    let remembered_load = UsualLoad::updated(observation, present);
    let usual_load = remembered_load.to_go_by(observation, present.service_time);
    let margin = promise.map(|promise| match ceiling {
        // More spare workers would not have helped a message that is late under a ceiling.
        Some(_) => Margin::remembered(observation, promise),
        None => Margin::updated(observation, promise, &backlog, present, usual_load),
    });
    let is_empty = reading.is_empty() && present.busy == 0.0;
    Workload {
        concurrency,
        waiting: present.waiting,
        excess,
        is_saturated: observation.is_saturated()
            || (prefetched >= 1.0 && !observation.parking.is_likely)
            || (!reading.shows_jobs() && present.waiting > 0.0),
        busy: present.busy,
        service_time: present.service_time,
        boot_time: boot::learn(observation),
        tasks_are_loading,
        load: Load::measure(observation, present),
        remembered_load,
        usual_load,
        lateness: promise.map(|promise| lateness::count(observation, promise, &backlog, present)),
        margin,
        empties_between_ticks: empties_between_ticks(observation),
        quiet_for: is_empty.then(|| quiet_for(observation)),
        backlog,
        ceiling,
        bottleneck,
        exposure: exposure::measure(observation, present.service_time),
    }
}

/// Returns the cost to go by. A `proven` bottleneck gives it, since tasks that are held back would measure as ever
/// slower, and so ask for ever more.
fn cost_of_a_message(
    observation: &Observation,
    minutes: &[CountedMinute],
    proven: Option<Bottleneck>,
) -> Option<Seconds> {
    match proven {
        Some(Bottleneck {
            tasks, throughput, ..
        }) if throughput > Rate::ZERO => Some(Seconds(tasks / throughput.0)),
        Some(Bottleneck { cost, .. }) => (cost > Seconds::ZERO).then_some(cost),
        None => cost::find(observation, minutes),
    }
}

/// Returns true if the backlog that the ticks see is gone between them.
///
/// With one tick a minute, each tick meets the same phase of a sender that runs once a minute. The source's own look at
/// the oldest message falls at another moment, and gives that away when it finds none between two ticks with a backlog.
fn empties_between_ticks(observation: &Observation) -> bool {
    let had_backlog = |points: &[Point]| points.iter().all(|point| point.waiting > 0.0);
    let emptied = |minute: &Minute| {
        minute.oldest_age.is_some_and(|age| age <= NO_WAIT)
            && minute.sent >= Some(observation.reading.waiting * EXPLAINED_SHARE)
            && points_of(&observation.memory.points, minute).is_some_and(had_backlog)
    };
    !observation.pace.has_several_ticks_a_minute() && observation.recent_minutes().any(emptied)
}

/// Returns the time for which the readings have been empty. Short jobs can come and go between readings, so the counters
/// have a say too.
fn quiet_for(observation: &Observation) -> Seconds {
    let memory = observation.memory;
    // Traffic in each of the newest counted minutes has hardly ended in those that are not counted yet.
    let mut counted = memory
        .counted_minutes()
        .rchunks_exact(observation.tuning.least_cases);
    if let Some(newest @ [.., last]) = counted.next()
        && newest.iter().all(|minute| minute.done > Some(0.0))
        && observation.age(last.end()) <= COUNTERS_LAG
    {
        return Seconds::ZERO;
    }
    let empty_for = observation.held_for(observation.unbroken(), |point| {
        point.waiting + point.busy == 0.0
    });
    memory
        .last_done_at()
        .map_or(empty_for, |at| empty_for.min(observation.age(at)))
}
