//! A service's memory as CloudWatch custom metrics. Their names and meanings are a stored format.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::packed::{self, PackedMinute, Second};
use crate::config::{ServiceConfig, Tier, limits};
use crate::control::{
    Concurrency, MAX_CONCURRENCY, MAX_TASKS, Memory, Minute, Pace, Point, Sample, Tasks, WINDOW,
    Work, smoothing,
};
use crate::last::ONCE_A_MINUTE;
use crate::metrics::{Datum, Metric, Query, Statistic};
use crate::series::{Range, Series};
use crate::units::{MINUTE, Seconds, follow};

pub const WAITING: &str = "WaitingMessages";
pub const BUSY: &str = "BusyWorkers";
pub const DESIRED: &str = "DesiredTasks";
pub const NEEDED: &str = "NeededTasks";
pub const SERVICE_TIME: &str = "ServiceTime";
pub const STARTUP_TIME: &str = "StartupTime";
/// The metric of the margin. Only the scaler reads it, so since version 0.5 it is always packed.
pub const CAUTION: &str = "Caution";
/// The smoothed load, divided by the service time.
pub const ARRIVAL_RATE: &str = "ArrivalRate";
/// The learnt concurrency. It is written only if it is above 1 and the configuration states none.
pub const CONCURRENCY: &str = "Concurrency";
/// The longest wait, in percent of `max_wait`. It is for the dashboard only.
pub const WAIT_VS_PROMISE: &str = "WaitVsPromise";
/// The messages that became late in a minute. A minute without a point was not seen.
pub const LATE: &str = "LateMessages";
/// The messages sent to a broker's queue in each minute. SQS keeps such counters itself.
pub const SENT: &str = "SentMessages";
/// The messages done from a broker's queue in each minute.
pub const DONE: &str = "DoneMessages";
/// The count that a dry run would have set.
pub const PROPOSED: &str = "ProposedTasks";

/// The metrics that have a packed form, in the order of their seconds there. The desired count is never packed.
const STATE: [&str; 8] = [
    WAITING,
    BUSY,
    NEEDED,
    SERVICE_TIME,
    STARTUP_TIME,
    CAUTION,
    ARRIVAL_RATE,
    CONCURRENCY,
];

/// A value above this is neither written nor believed.
const LARGEST_VALUE: f64 = 1e12;
/// A stored margin outside this range is not believed.
const MARGINS: RangeInclusive<f64> = -100.0..=100.0;

/// Returns true if a value is fit to be written.
/// Anyone can write to a metric, and one bad value makes CloudWatch refuse a whole batch.
pub fn is_sane(value: f64) -> bool {
    (0.0..=LARGEST_VALUE).contains(&value)
}

/// Returns a tier's metric of this name, in the mode that the tier is configured for.
pub fn metric(tier: &Tier, name: &'static str) -> Metric {
    metric_of_mode(tier, name, tier.config.dry_run)
}

/// Returns a tier's metric of this name, for a dry run or for live scaling.
/// A dry run keeps its state apart, but both modes share a broker's counters.
pub fn metric_of_mode(tier: &Tier, name: &'static str, dry_run: bool) -> Metric {
    let address = &tier.config.address;
    let mut dimensions: Vec<(_, String)> = vec![
        ("Cluster", address.scope().into()),
        ("Service", address.name().into()),
    ];
    if !tier.is_last()
        && let Some(queue) = tier.promised_queue()
    {
        dimensions.push(("Queue", queue.name.clone()));
    }
    if dry_run && ![SENT, DONE].contains(&name) {
        dimensions.push(("Mode", "dry-run".into()));
    }
    Metric::new(name, dimensions)
}

/// Returns the data for the last minutes of a broker's counters.
/// Each minute is written twice, so that a lost tick leaves no gap.
pub fn counters(tier: &Tier, minutes: &[Minute], now: i64) -> Vec<Datum> {
    /// A minute is written for this many seconds after its end.
    const WRITTEN_FOR: i64 = 120;
    let mut data = Vec::new();
    if tier.config.source().keeps_history() {
        return data;
    }
    for minute in minutes
        .iter()
        .rev()
        .take_while(|minute| now - minute.end() < WRITTEN_FOR)
    {
        for (name, value) in [(SENT, minute.sent), (DONE, minute.done)] {
            if let Some(value) = value.filter(|&value| is_sane(value)) {
                data.push(Datum {
                    metric: metric(tier, name),
                    at: minute.start,
                    value,
                    fine: false,
                });
            }
        }
    }
    data
}

/// Returns the datum for the count that a dry run would have set.
pub fn proposal(tier: &Tier, at: i64, tasks: u32) -> Datum {
    Datum {
        metric: metric(tier, PROPOSED),
        at,
        value: tasks.into(),
        fine: false,
    }
}

/// Returns a datum with its value rounded, or `None` if the value is not fit to be written.
/// CloudWatch refuses a value that is nearly, but not quite, zero.
fn rounded_datum(tier: &Tier, name: &'static str, at: i64, value: f64) -> Option<Datum> {
    is_sane(value.abs()).then(|| Datum {
        metric: metric(tier, name),
        at,
        value: (value * 1e6).round() / 1e6,
        fine: name == packed::NAME,
    })
}

/// Returns what a tick stores. A tick that could not read the queue stores only the desired count.
pub fn data(tier: &Tier, at: i64, desired: u32, found: Option<(&Work, &Memory)>) -> Vec<Datum> {
    let datum = |name, value| rounded_datum(tier, name, at, value);
    let packed_datum =
        |second, value| rounded_datum(tier, packed::NAME, packed::slot(at, second), value);
    let mut data = Vec::from_iter(datum(DESIRED, desired.into()));
    let Some((
        Work {
            workload, demand, ..
        },
        memory,
    )) = found
    else {
        return data;
    };
    // The minute's ticks are merged, since a single tick could meet the same phase of the traffic every time.
    let first = memory
        .points
        .partition_point(|point| at - point.at >= ONCE_A_MINUTE);
    let Some(minute) = Point::merged(&memory.points[first..]) else {
        return data;
    };

    let has_promise = tier.rules.promise().is_some();
    let is_learnt = tier.rules.finds_concurrency && tier.is_last();
    let values = [
        (WAITING, Some(workload.waiting)),
        (BUSY, Some(minute.busy)),
        (NEEDED, Some(minute.needed.into())),
        (SERVICE_TIME, workload.service_time.map(|time| time.0)),
        (STARTUP_TIME, memory.launch_time.map(|time| time.0)),
        (CAUTION, workload.margin.map(|margin| margin.0)),
        (ARRIVAL_RATE, workload.arrival_rate().map(|rate| rate.0)),
        (
            CONCURRENCY,
            Some(minute.concurrency.0.round()).filter(|&jobs| is_learnt && jobs > 1.0),
        ),
        (
            WAIT_VS_PROMISE,
            has_promise.then_some(100.0 * demand.urgency),
        ),
    ];
    // A dry run's verdict and a backtest need its history.
    let is_packed = tier.config.essential_metrics && !tier.config.dry_run;
    for (second, (name, value)) in values.into_iter().enumerate() {
        let Some(value) = value else { continue };
        if !is_packed && name != CAUTION {
            data.extend(datum(name, value));
        } else if second < Second::Concurrency as usize {
            data.extend(packed_datum(second, value));
        }
    }
    if workload.lateness.is_some_and(|late| !late.is_unknown) {
        data.extend(datum(LATE, minute.late));
    }
    for (second, value) in packed::values(&minute, memory) {
        data.extend(packed_datum(second, value));
    }
    data
}

/// Returns the query for a stored metric.
/// A doubled tick writes a minute twice, and the maximum of the two errs towards more tasks.
pub fn query(namespace: &str, metric: Metric, range: Range) -> Query {
    Query {
        namespace: namespace.into(),
        metric,
        statistic: Statistic::Maximum,
        range,
        account: None,
    }
}

/// Returns the queries for a tier's memory, in the order in which [`recall`] expects their answers.
pub fn queries(namespace: &str, tier: &Tier, now: i64) -> Vec<Query> {
    let longest_cooldown = tier
        .rules
        .scale_out_cooldown
        .max(tier.rules.scale_in_cooldown)
        .0 as i64;
    let hour = Range::last(WINDOW, 60, now);
    let counts = Range::last(WINDOW.max(longest_cooldown + 120), 60, now);
    let ranges = [(DESIRED, counts)]
        .into_iter()
        .chain(STATE.map(|name| (name, hour)))
        .chain([(LATE, hour), (packed::NAME, Range { period: 1, ..hour })]);
    ranges
        .map(|(name, range)| query(namespace, metric(tier, name), range))
        .collect()
}

/// Shortens the read of `State` among a tier's [`queries`], where a tick recalls many tiers.
///
/// CloudWatch's quota counts every second of it, so the whole hour of 500 services would hold a new process up for 20 s.
/// The newest minute has all that was learnt, and older ones open as those of version 0.4 do.
pub fn ration(queries: &mut [Query], tier: &Tier, recalled_tiers: usize) {
    /// All tiers together read this many minutes, which is about a second's worth of the quota.
    const MINUTES_A_TICK: usize = 1500;
    const LEAST_MINUTES: usize = 5;
    let span = 60 * (MINUTES_A_TICK / recalled_tiers.max(1)).max(LEAST_MINUTES) as i64;
    for query in queries {
        // Essential metrics have no other copy of the hour.
        if query.metric.name == packed::NAME && !tier.config.essential_metrics {
            query.range.start = query.range.start.max(query.range.end - 60 - span);
        }
    }
}

/// What the target and the queue themselves say. State that contradicts it is left out.
pub struct Present<'a> {
    pub tasks: Tasks,
    pub sample: Option<Sample>,
    pub minutes: &'a [Minute],
}

impl Present<'_> {
    /// Returns the largest backlog that a stored minute is believed to have had.
    ///
    /// A message that waited in the last hour is still queued, or is done.
    fn most_waiting(&self) -> f64 {
        // These two allow for the minutes that are not counted yet.
        const SLACK_FACTOR: f64 = 100.0;
        const SLACK_MESSAGES: f64 = 100.0;
        let done: f64 = self.minutes.iter().filter_map(|minute| minute.done).sum();
        let queued = self.sample.as_ref().map_or(f64::INFINITY, |sample| {
            sample.waiting.or_zero() + sample.in_flight() + sample.paused
        });
        SLACK_FACTOR * (queued + done + SLACK_MESSAGES)
    }
}

/// Returns the memory that the answers to [`queries`] hold.
pub fn recall(config: &ServiceConfig, series: &[Series], present: &Present, now: i64) -> Memory {
    let mut memory = Memory::default();
    let [desired, state @ .., late, packed] = series else {
        return memory;
    };
    if state.len() != STATE.len() {
        return memory;
    }
    let counts: Vec<(i64, f64)> = desired
        .iter()
        .copied()
        .filter(|(minute, count)| *minute <= now && (0.0..=MAX_TASKS.into()).contains(count))
        .collect();
    let most_tasks_now = present.tasks.running.max(config.whole_bounds().max);
    let stored = StoredState {
        config,
        metrics: merge_with_packed(state, late, packed),
        packed,
        running_now: present.tasks.running,
        most_tasks: counts
            .iter()
            .map(|&(_, count)| count as u32)
            .fold(most_tasks_now, u32::max),
        most_waiting: present.most_waiting(),
        now,
    };
    for (minute, count) in counts {
        stored.recall_minute(&mut memory, minute, count.round() as u32);
    }
    memory
}

/// Returns the series of [`STATE`] and [`LATE`] by name, filled in with the minutes that only the packed metric has.
fn merge_with_packed(
    state: &[Series],
    late: &Series,
    packed: &Series,
) -> BTreeMap<&'static str, Series> {
    let mut metrics = BTreeMap::from([(LATE, late.clone())]);
    for (second, series) in state.iter().enumerate() {
        metrics.insert(STATE[second], packed::merge(series, packed, second));
    }
    metrics
}

/// A tier's stored metrics, with the limits beyond which their values are not believed.
struct StoredState<'a> {
    config: &'a ServiceConfig,
    metrics: BTreeMap<&'static str, Series>,
    packed: &'a Series,
    running_now: u32,
    most_tasks: u32,
    most_waiting: f64,
    now: i64,
}

impl StoredState<'_> {
    /// Adds one stored minute to the memory. Minutes must be added oldest first.
    fn recall_minute(&self, memory: &mut Memory, minute: i64, desired: u32) {
        let at = self.tick_time(minute);
        let previous_desired = memory.last_desired.unwrap_or(desired);
        let Some(point) = self.point(minute, desired, previous_desired) else {
            memory.saw_desired(at, desired);
            return;
        };
        let most_busy = point.concurrency.workers(self.most_tasks);
        let service_time = point.service_time;
        let stopped = previous_desired.saturating_sub(desired);
        memory
            .stops
            .add(at.min(self.now), stopped, point.busy, point.running, None);
        memory.points.push(point);
        memory.saw_desired(at, desired);

        self.packed_minute(minute)
            .recall(memory, most_busy, self.most_waiting);
        let startup_time = self.value(STARTUP_TIME, minute, limits::STARTUP_TIME);
        memory.launch_time = startup_time.map(Seconds).or(memory.launch_time);
        memory.margin = self.value(CAUTION, minute, MARGINS).or(memory.margin);
        memory.load = service_time.and_then(|time| self.load(minute, time, most_busy));
        memory.lagging_load = service_time.and_then(|time| self.lagging_load(memory, time));
    }

    /// Returns the likely time of a minute's tick.
    /// CloudWatch keeps only the minute, but a schedule fires at about the same second of each.
    fn tick_time(&self, minute: i64) -> i64 {
        minute + self.now.rem_euclid(60)
    }

    /// Returns a minute's point, or `None` if its backlog, busy workers or needed tasks are missing or not believed.
    fn point(&self, minute: i64, desired: u32, previous_desired: u32) -> Option<Point> {
        /// State takes a while to become readable, so a stored tick is at least this many seconds old.
        const LEAST_AGE: i64 = 10;
        let concurrency = self.concurrency(minute);
        let waiting = self.value(WAITING, minute, 0.0..=self.most_waiting)?;
        let busy = self.value(BUSY, minute, 0.0..=concurrency.workers(self.most_tasks))?;
        let needed = self.value(NEEDED, minute, 0.0..=MAX_TASKS.into())?;
        let mut point = Point {
            at: self.tick_time(minute).min(self.now - LEAST_AGE),
            waiting,
            busy,
            concurrency,
            desired,
            needed: needed as u32,
            service_time: self
                .value(SERVICE_TIME, minute, limits::SERVICE_TIME)
                .map(Seconds),
            late: self.value(LATE, minute, 0.0..=LARGEST_VALUE).unwrap_or(0.0),
            // Up to version 0.4, the next three were not stored, so they are estimated. Tasks that were asked for and
            // never ran would look like a ceiling, so no more are believed than were busy then or run now.
            running: previous_desired.min(concurrency.tasks(busy).max(self.running_now)),
            in_flight: busy,
            saturated: f64::from(waiting >= concurrency.0),
        };
        let packed = self.packed_minute(minute);
        if let Some(running) = packed.value(Second::RunningTasks, MAX_TASKS.into()) {
            point.running = running as u32;
            point.in_flight = packed
                .value(Second::InFlight, self.most_waiting)
                .unwrap_or(0.0);
            point.saturated = packed.value(Second::Saturated, 1.0).unwrap_or(0.0);
        }
        Some(point)
    }

    /// Returns a minute's concurrency from the packed metric, or else from its own metric or the configuration.
    fn concurrency(&self, minute: i64) -> Concurrency {
        let rules = &self.config.rules;
        let most = MAX_CONCURRENCY.into();
        let packed = self.packed_minute(minute).value(Second::Concurrency, most);
        let unpacked = self.value(CONCURRENCY, minute, 1.0..=most);
        Concurrency(match (packed, unpacked) {
            (Some(jobs), _) if jobs > 0.0 => jobs,
            (_, Some(jobs)) if rules.finds_concurrency => jobs,
            _ => rules.concurrency.into(),
        })
    }

    /// Returns a minute's smoothed load, unless it is far more than the workers could ever carry.
    fn load(&self, minute: i64, service_time: Seconds, most_busy: f64) -> Option<f64> {
        const MOST_OVERLOAD: f64 = 10.0;
        let load = self.value(ARRIVAL_RATE, minute, 0.0..=LARGEST_VALUE)? * service_time.0;
        (load <= MOST_OVERLOAD * most_busy).then_some(load)
    }

    /// Returns the lagging load after one more minute. It is not stored, since it follows from the load.
    fn lagging_load(&self, memory: &Memory, service_time: Seconds) -> Option<f64> {
        let rules = &self.config.rules;
        let load = memory.load?;
        let reaction_time = Pace::new(rules, None, memory, self.now).reaction_time(rules.tuning);
        let smoothing = smoothing(rules, reaction_time, service_time);
        let previous = memory.lagging_load.unwrap_or(load);
        Some(follow(previous, load, MINUTE, smoothing))
    }

    /// Returns a metric's value in a minute, if it has one within the `believed` range.
    fn value(&self, name: &str, minute: i64, believed: RangeInclusive<f64>) -> Option<f64> {
        let series = &self.metrics[name];
        let index = series
            .binary_search_by_key(&minute, |&(start, _)| start)
            .ok()?;
        let (_, value) = series[index];
        believed.contains(&value).then_some(value)
    }

    fn packed_minute(&self, start: i64) -> PackedMinute<'_> {
        PackedMinute {
            series: self.packed,
            start,
        }
    }
}
