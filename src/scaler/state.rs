//! A service's memory as CloudWatch custom metrics. Their names and meanings are a stored format.

use super::cloud::{Datum, Metric, Query, Range, Series, Statistic};
use super::packed;
use crate::config::{ServiceConfig, limits};
use crate::control::{Depth, Learnt, MAX_TASKS, Memory, Minute, Outcome, Point, Tasks, WINDOW};
use crate::units::{Seconds, median};

pub const WAITING: &str = "WaitingMessages";
pub const BUSY: &str = "BusyWorkers";
pub const DESIRED: &str = "DesiredTasks";
pub const NEEDED: &str = "NeededTasks";
pub const SERVICE_TIME: &str = "ServiceTime";
pub const STARTUP_TIME: &str = "StartupTime";
pub const CAUTION: &str = "Caution";
/// These two are for the dashboard only. The second is the longest wait, in percent of `max_wait`.
pub const ARRIVAL_RATE: &str = "ArrivalRate";
pub const WAIT_VS_PROMISE: &str = "WaitVsPromise";

/// In the order of their seconds in the packed form. The count always has a metric of its own.
const STATE: [&str; 6] = [WAITING, BUSY, NEEDED, SERVICE_TIME, STARTUP_TIME, CAUTION];

/// Anyone can write to a metric, and one bad value makes CloudWatch refuse a whole batch.
pub fn is_sane(value: f64) -> bool {
    (0.0..=1e12).contains(&value)
}

pub fn metric(config: &ServiceConfig, name: &'static str) -> Metric {
    let mut dimensions = vec![("Cluster", config.id.cluster.clone()), ("Service", config.id.name.clone())];
    dimensions.extend(config.promised_queue().filter(|_| config.is_lane).map(|queue| ("Queue", queue.name.clone())));
    if config.dry_run {
        dimensions.push(("Mode", "dry-run".into()));
    }
    Metric { name, dimensions }
}

/// Of a tick that could not read the queue, there is only the count.
pub fn data(config: &ServiceConfig, at: i64, desired: u32, found: Option<(&Outcome, &Learnt)>) -> Vec<Datum> {
    let mut values = vec![(DESIRED, Some(f64::from(desired)))];
    if let Some((Outcome { decision, queue, workload, .. }, learnt)) = found {
        let max_wait = config.rules.promise().map(|promise| promise.max_wait.max(Seconds(1.0)));
        values.extend([
            (WAITING, Some(queue.waiting)),
            (BUSY, Some(queue.busy)),
            (NEEDED, Some(f64::from(decision.needed))),
            (SERVICE_TIME, learnt.service_time.map(|time| time.0)),
            (STARTUP_TIME, learnt.startup_time.map(|time| time.0)),
            (CAUTION, learnt.caution),
            (ARRIVAL_RATE, workload.arrivals.map(|arrivals| arrivals.rate.0)),
            (WAIT_VS_PROMISE, max_wait.map(|max_wait| 100.0 * (workload.backlog.oldest_wait() / max_wait))),
        ]);
    }
    // Rounded, because CloudWatch also refuses what is nearly, but not quite, zero.
    let datum = |(name, value): (_, Option<f64>)| {
        let value = value.filter(|value| is_sane(value.abs()))?;
        let fine = config.essential_metrics && name != DESIRED;
        let (name, at) = if fine {
            (packed::NAME, packed::slot(at, STATE.iter().position(|&own| own == name)?))
        } else {
            (name, at)
        };
        Some(Datum { metric: metric(config, name), at, value: (value * 1e6).round() / 1e6, fine })
    };
    values.into_iter().filter_map(datum).collect()
}

/// A doubled tick writes a minute twice. The maximum of the two errs towards more tasks.
pub fn query(namespace: &str, metric: Metric, range: Range) -> Query {
    Query { namespace: namespace.into(), metric, statistic: Statistic::Maximum, range, account: None }
}

pub fn queries(namespace: &str, config: &ServiceConfig, now: i64) -> Vec<Query> {
    let longest_cooldown = config.rules.scale_out_cooldown.max(config.rules.scale_in_cooldown).0 as i64;
    let (hour, counts) = (Range::last(WINDOW, 60, now), Range::last(WINDOW.max(longest_cooldown + 120), 60, now));
    let ranges = [(DESIRED, counts), (packed::NAME, Range { period: 1, ..hour })]
        .into_iter()
        .chain(STATE.map(|name| (name, hour)));
    ranges.map(|(name, range)| query(namespace, metric(config, name), range)).collect()
}

/// What ECS and SQS themselves say. State that contradicts it is left out.
pub struct Witness<'a> {
    pub tasks: Tasks,
    pub depth: Option<Depth>,
    pub traffic: &'a [Minute],
}

impl Witness<'_> {
    /// A message that waited in the last hour is still there, or is gone. The factor is for the minutes
    /// that are not counted yet.
    fn most_waiting(&self) -> f64 {
        let gone: f64 = self.traffic.iter().filter_map(|minute| minute.deleted).sum();
        self.depth.map_or(f64::INFINITY, |depth| 100.0 * (depth.visible as f64 + depth.in_flight as f64 + gone + 100.0))
    }
}

/// From the answers to [`queries`].
pub fn recall(config: &ServiceConfig, series: &[Series], witness: &Witness, now: i64) -> Memory {
    let mut memory = Memory::default();
    let [desired, packed, by_minute @ ..] = series else { return memory };
    let merged: Vec<Series> =
        by_minute.iter().enumerate().map(|(index, series)| packed::merge(series, packed, index)).collect();
    let [waiting, busy, needed, service_time, startup_time, caution] = &merged[..] else { return memory };
    let counts = desired.iter().filter(|&&(minute, count)| minute <= now && (0.0..=MAX_TASKS.into()).contains(&count));
    let most_tasks = counts
        .clone()
        .map(|&(_, count)| count as u32)
        .fold(witness.tasks.running.max(config.whole_bounds().max), u32::max);
    let (most_waiting, most_busy) = (witness.most_waiting(), config.rules.workers(most_tasks));
    let mut service_times = Vec::new();
    for &(minute, count) in counts {
        // CloudWatch keeps only the minute, but a schedule fires at about the same second of each.
        let (at, desired) = (minute + now.rem_euclid(60), count.round() as u32);
        let value = |series: &Series, range: std::ops::RangeInclusive<f64>| {
            let index = series.binary_search_by_key(&minute, |&(start, _)| start).ok()?;
            Some(series[index].1).filter(|value| range.contains(value))
        };
        let read =
            (value(waiting, 0.0..=most_waiting), value(busy, 0.0..=most_busy), value(needed, 0.0..=MAX_TASKS.into()));
        let (Some(waiting), Some(busy), Some(needed)) = read else {
            memory.saw_desired(at, desired);
            continue;
        };
        // The running count is not stored. With a message waiting for each worker it is the busy ones,
        // and otherwise it is taken to be what the tick before had asked for.
        let asked = memory.last_desired.unwrap_or(desired);
        let all_busy = waiting >= config.rules.workers(asked) && !witness.depth.is_some_and(|depth| depth.fifo);
        let running = if all_busy { config.rules.tasks(busy).min(asked) } else { asked };
        memory.remember(Point {
            at,
            waiting,
            busy: busy.min(config.rules.workers(running)),
            running,
            desired,
            needed: needed as u32,
        });

        let learnt = &mut memory.learnt;
        service_times.extend(value(service_time, limits::SERVICE_TIME));
        learnt.startup_time = value(startup_time, limits::STARTUP_TIME).map(Seconds).or(learnt.startup_time);
        learnt.caution = value(caution, -100.0..=100.0).or(learnt.caution);
    }
    // Nor are the parked messages stored: they are what was lately in flight beyond the busy workers.
    let beyond_busy = |point: &Point| {
        let minute = witness
            .traffic
            .iter()
            .find(|minute| point.waiting == 0.0 && (0..60).contains(&(point.at - minute.end())))?;
        Some(minute.in_flight? - point.busy)
    };
    memory.learnt.parked =
        median(memory.points.iter().rev().filter_map(beyond_busy).take(10).collect()).unwrap_or(0.0).max(0.0);
    memory.learnt.service_time = service_times.last().copied().map(Seconds);
    memory.learnt.usual_service_time = median(service_times).map(Seconds);
    memory
}
