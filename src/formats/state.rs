//! A service's memory as CloudWatch custom metrics. Their names and meanings are a stored format.

use super::packed::{self, PackedMinute, Second};
use crate::config::{ServiceConfig, Tier, limits};
use crate::control::{
    Concurrency, MAX_CONCURRENCY, MAX_TASKS, Memory, Minute, Pace, Point, Sample, Tasks, WINDOW,
    Work, smoothing,
};
use crate::metrics::{Datum, Metric, Query, Statistic};
use crate::series::{Range, Series};
use crate::units::{Seconds, follow};

use crate::last::ONCE_A_MINUTE;

pub const WAITING: &str = "WaitingMessages";
pub const BUSY: &str = "BusyWorkers";
pub const DESIRED: &str = "DesiredTasks";
pub const NEEDED: &str = "NeededTasks";
pub const SERVICE_TIME: &str = "ServiceTime";
pub const STARTUP_TIME: &str = "StartupTime";
/// The margin. Only the scaler reads it, so since version 0.5 it is always packed.
pub const CAUTION: &str = "Caution";
/// The smoothed load, over the service time.
pub const ARRIVAL_RATE: &str = "ArrivalRate";
/// Where the configuration states none, and it has been found to be above 1.
pub const CONCURRENCY: &str = "Concurrency";
/// The longest wait, in percent of `max_wait`. It is for the dashboard only.
pub const WAIT_VS_PROMISE: &str = "WaitVsPromise";
/// The messages that became late in a minute. A minute without a point was not seen.
pub const LATE: &str = "LateMessages";
/// A broker's messages in each minute. SQS keeps its own.
pub const SENT: &str = "SentMessages";
pub const DONE: &str = "DoneMessages";
/// The count that a dry run would have set.
pub const PROPOSED: &str = "ProposedTasks";

/// In the order of their seconds in the packed form. The count always has a metric of its own.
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

/// Anyone can write to a metric, and one bad value makes CloudWatch refuse a whole batch.
pub fn is_sane(value: f64) -> bool {
    (0.0..=1e12).contains(&value)
}

/// A dry run keeps its state apart, but a broker's counters go on through its end.
pub fn metric(tier: &Tier, name: &'static str) -> Metric {
    metric_of_mode(tier, name, tier.config.dry_run)
}

pub fn metric_of_mode(tier: &Tier, name: &'static str, dry_run: bool) -> Metric {
    let (id, is_counter) = (&tier.config.address, [SENT, DONE].contains(&name));
    let queue = tier
        .promised_queue()
        .filter(|_| !tier.is_last())
        .map(|queue| ("Queue", queue.name.clone()));
    let mode = (dry_run && !is_counter).then(|| ("Mode", "dry-run".into()));
    Metric::new(
        name,
        [
            ("Cluster", id.scope().into()),
            ("Service", id.name().into()),
        ]
        .into_iter()
        .chain(queue)
        .chain(mode),
    )
}

/// The last minutes of a broker's counters. Each is written twice, so that a lost tick leaves no gap.
pub fn counters(tier: &Tier, minutes: &[Minute], now: i64) -> Vec<Datum> {
    let newest = minutes
        .iter()
        .rev()
        .take_while(|minute| !tier.config.source().keeps_history() && now - minute.end() < 120);
    let values = newest.flat_map(|minute| {
        [(SENT, minute.sent), (DONE, minute.done)].map(|(name, value)| (minute.start, name, value))
    });
    let datum = |(at, name, value): (_, _, Option<f64>)| {
        Some(Datum {
            metric: metric(tier, name),
            at,
            value: value.filter(|&value| is_sane(value))?,
            fine: false,
        })
    };
    values.filter_map(datum).collect()
}

pub fn proposal(tier: &Tier, at: i64, tasks: u32) -> Datum {
    Datum {
        metric: metric(tier, PROPOSED),
        at,
        value: tasks.into(),
        fine: false,
    }
}

/// Returns what a tick stores. Of one that could not read the queue, there is only the count.
pub fn data(tier: &Tier, at: i64, desired: u32, found: Option<(&Work, &Memory)>) -> Vec<Datum> {
    // Values are rounded, because CloudWatch also refuses what is nearly, but not quite, zero.
    let datum = |name, at, value: f64| {
        is_sane(value.abs()).then(|| Datum {
            metric: metric(tier, name),
            at,
            value: (value * 1e6).round() / 1e6,
            fine: name == packed::NAME,
        })
    };
    let mut data = Vec::from_iter(datum(DESIRED, at, desired.into()));
    let Some((
        Work {
            workload, demand, ..
        },
        memory,
    )) = found
    else {
        return data;
    };
    // A single tick could meet the same phase of the traffic every time.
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
        (STARTUP_TIME, memory.startup_time.map(|time| time.0)),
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
        data.extend(match value {
            Some(value) if !is_packed && name != CAUTION => datum(name, at, value),
            Some(value) if second < Second::Concurrency as usize => {
                datum(packed::NAME, packed::slot(at, second), value)
            }
            _ => None,
        });
    }
    let is_counted = workload.lateness.is_some_and(|late| !late.is_unknown);
    data.extend(datum(LATE, at, minute.late).filter(|_| is_counted));
    let learnt = packed::values(&minute, memory).into_iter();
    data.extend(
        learnt.filter_map(|(second, value)| datum(packed::NAME, packed::slot(at, second), value)),
    );
    data
}

/// A doubled tick writes a minute twice. The maximum of the two errs towards more tasks.
pub fn query(namespace: &str, metric: Metric, range: Range) -> Query {
    Query {
        namespace: namespace.into(),
        metric,
        statistic: Statistic::Maximum,
        range,
        account: None,
    }
}

pub fn queries(namespace: &str, tier: &Tier, now: i64) -> Vec<Query> {
    let longest_cooldown = tier
        .rules
        .scale_out_cooldown
        .max(tier.rules.scale_in_cooldown)
        .0 as i64;
    let (hour, counts) = (
        Range::last(WINDOW, 60, now),
        Range::last(WINDOW.max(longest_cooldown + 120), 60, now),
    );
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
    /// About a second's worth of the quota.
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
    /// A message that waited in the last hour is still there, or is gone. The factor is for the minutes
    /// that are not counted yet.
    fn most_waiting(&self) -> f64 {
        let gone: f64 = self.minutes.iter().filter_map(|minute| minute.done).sum();
        let there = self.sample.as_ref().map_or(f64::INFINITY, |sample| {
            sample.waiting.or_zero() + sample.in_flight() + sample.paused
        });
        100.0 * (there + gone + 100.0)
    }
}

/// Returns the memory that the answers to [`queries`] hold.
pub fn recall(config: &ServiceConfig, series: &[Series], present: &Present, now: i64) -> Memory {
    let mut memory = Memory::default();
    let [desired, by_minute @ .., late, packed] = series else {
        return memory;
    };
    let each = by_minute.iter().enumerate();
    let merged = Vec::from_iter(each.map(|(second, series)| packed::merge(series, packed, second)));
    let [
        waiting,
        busy,
        needed,
        service_time,
        startup_time,
        margin,
        rate,
        concurrency,
    ] = &merged[..]
    else {
        return memory;
    };

    let rules = &config.rules;
    let is_count = |&&(minute, count): &&(i64, f64)| {
        minute <= now && (0.0..=MAX_TASKS.into()).contains(&count)
    };
    let counts = desired.iter().filter(is_count);
    let most_tasks = counts.clone().map(|&(_, count)| count as u32).fold(
        present.tasks.running.max(config.whole_bounds().max),
        u32::max,
    );
    let most_waiting = present.most_waiting();
    for &(minute, count) in counts {
        // CloudWatch keeps only the minute, but a schedule fires at about the same second of each.
        let at = minute + now.rem_euclid(60);
        let desired = count.round() as u32;
        let packed = PackedMinute {
            series: packed,
            start: minute,
        };
        let value = |series: &Series, range: std::ops::RangeInclusive<f64>| {
            let index = series
                .binary_search_by_key(&minute, |&(start, _)| start)
                .ok()?;
            Some(series[index].1).filter(|value| range.contains(value))
        };
        let learnt = packed
            .value(Second::Concurrency, MAX_CONCURRENCY.into())
            .filter(|&jobs| jobs > 0.0);
        let found =
            value(concurrency, 1.0..=MAX_CONCURRENCY.into()).filter(|_| rules.finds_concurrency);
        let concurrency = Concurrency(learnt.or(found).unwrap_or(rules.concurrency.into()));
        let most_busy = concurrency.workers(most_tasks);
        let read = (
            value(waiting, 0.0..=most_waiting),
            value(busy, 0.0..=most_busy),
            value(needed, 0.0..=MAX_TASKS.into()),
        );
        let (Some(waiting), Some(busy), Some(needed)) = read else {
            memory.saw_desired(at, desired);
            continue;
        };

        let asked = memory.last_desired.unwrap_or(desired);
        let (running, in_flight, saturated) =
            match packed.value(Second::RunningTasks, MAX_TASKS.into()) {
                Some(running) => (
                    running as u32,
                    packed.value(Second::InFlight, most_waiting).unwrap_or(0.0),
                    packed.value(Second::Saturated, 1.0).unwrap_or(0.0),
                ),
                // Up to version 0.4, these three were not stored. Tasks that were asked for and never ran would
                // look like a ceiling, so no more are believed than were busy then or run now.
                None => (
                    asked.min(concurrency.tasks(busy).max(present.tasks.running)),
                    busy,
                    f64::from(waiting >= concurrency.0),
                ),
            };
        let service_time = value(service_time, limits::SERVICE_TIME).map(Seconds);
        memory.stops.add(
            at.min(now),
            asked.saturating_sub(desired),
            (busy, running),
            None,
        );
        memory.points.push(Point {
            // A tick of this very minute is not this one again, since its state takes a while to become readable.
            at: at.min(now - 10),
            waiting,
            in_flight,
            saturated,
            busy,
            concurrency,
            running,
            desired,
            needed: needed as u32,
            service_time,
            late: value(late, 0.0..=1e12).unwrap_or(0.0),
        });
        memory.saw_desired(at, desired);
        packed.recall(&mut memory, most_busy, most_waiting);
        memory.startup_time = value(startup_time, limits::STARTUP_TIME)
            .map(Seconds)
            .or(memory.startup_time);
        memory.margin = value(margin, -100.0..=100.0).or(memory.margin);
        let load = value(rate, 0.0..=1e12)
            .zip(service_time)
            .map(|(rate, service_time)| rate * service_time.0);
        memory.load = load.filter(|&load| load <= 10.0 * most_busy);

        // The second smoothing is not stored, since it follows from the first.
        let reaction_time = Pace::new(rules, None, &memory, now).reaction_time(rules.tuning);
        memory.lagging_load = memory.load.zip(service_time).map(|(load, service_time)| {
            let smoothing = smoothing(rules, reaction_time, service_time);
            follow(
                memory.lagging_load.unwrap_or(load),
                load,
                Seconds(60.0),
                smoothing,
            )
        });
    }
    memory
}
