//! A service's memory as CloudWatch custom metrics. Their names and meanings are a stored format.

use super::packed;
use crate::config::{ServiceConfig, Tier, limits};
use crate::control::{
    MAX_CONCURRENCY, MAX_TASKS, Memory, Minute, Pace, Point, Rules, Sample, Tasks, WINDOW,
    Workload, follow, smoothing,
};
use crate::metrics::{Datum, Metric, Query, Range, Series, Statistic};
use crate::units::Seconds;

/// A minute, less the seconds by which an invocation may come early.
pub const MINUTE: i64 = 55;

pub const WAITING: &str = "WaitingMessages";
pub const BUSY: &str = "BusyWorkers";
pub const DESIRED: &str = "DesiredTasks";
pub const NEEDED: &str = "NeededTasks";
pub const SERVICE_TIME: &str = "ServiceTime";
pub const STARTUP_TIME: &str = "StartupTime";
/// The margin.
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
    let (id, is_counter) = (&tier.config.id, [SENT, DONE].contains(&name));
    let queue = tier
        .promised_queue()
        .filter(|_| !tier.is_last())
        .map(|queue| ("Queue", queue.name.clone()));
    let mode = (dry_run && !is_counter).then(|| ("Mode", "dry-run".into()));
    Metric::new(
        name,
        [
            ("Cluster", id.cluster.clone()),
            ("Service", id.name.clone()),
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
        .take_while(|minute| !tier.config.source_keeps_history() && now - minute.end() < 120);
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

/// Of a tick that could not read the queue, there is only the count.
pub fn data(tier: &Tier, at: i64, desired: u32, found: Option<(&Workload, &Memory)>) -> Vec<Datum> {
    let mut values = vec![(DESIRED, Some(f64::from(desired)))];
    if let Some((workload, memory)) = found {
        let max_wait = tier
            .rules
            .promise()
            .map(|promise| promise.max_wait.max(Seconds(1.0)));
        // A single reading could meet the same phase of the traffic every time.
        let minute = Point::merged(
            &memory.points[memory
                .points
                .partition_point(|point| at - point.at >= MINUTE)..],
        );
        let found = memory
            .concurrency
            .believed
            .filter(|&jobs| jobs > 1 && tier.rules.finds_concurrency && tier.is_last());
        values.extend([
            (WAITING, Some(workload.waiting)),
            (BUSY, minute.map(|point| point.busy)),
            (NEEDED, minute.map(|point| f64::from(point.needed))),
            (SERVICE_TIME, workload.service_time.map(|time| time.0)),
            (STARTUP_TIME, memory.startup_time.map(|time| time.0)),
            (CAUTION, workload.margin.map(|margin| margin.0)),
            (ARRIVAL_RATE, workload.arrival_rate().map(|rate| rate.0)),
            (CONCURRENCY, found.map(f64::from)),
            (
                LATE,
                minute
                    .filter(|_| max_wait.is_some())
                    .map(|point| point.late),
            ),
            (
                WAIT_VS_PROMISE,
                max_wait.map(|max_wait| 100.0 * (workload.backlog.oldest_wait() / max_wait)),
            ),
        ]);
    }
    // Rounded, because CloudWatch also refuses what is nearly, but not quite, zero.
    let datum = |(name, value): (_, Option<f64>)| {
        let value = value.filter(|value| is_sane(value.abs()))?;
        // A dry run's verdict and a backtest need its history.
        let fine = tier.config.essential_metrics
            && !tier.config.dry_run
            && ![DESIRED, LATE].contains(&name);
        let (name, at) = if fine {
            (
                packed::NAME,
                packed::slot(at, STATE.iter().position(|&own| own == name)?),
            )
        } else {
            (name, at)
        };
        Some(Datum {
            metric: metric(tier, name),
            at,
            value: (value * 1e6).round() / 1e6,
            fine,
        })
    };
    values.into_iter().filter_map(datum).collect()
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
        .chain([(LATE, hour)]);
    ranges
        .map(|(name, range)| query(namespace, metric(tier, name), range))
        .collect()
}

/// Given the answers to [`queries`]: where minutes of the last hour have a count and nothing else, the rest may be packed.
pub fn packed_query(namespace: &str, tier: &Tier, series: &[Series], now: i64) -> Option<Query> {
    let [desired, waiting, ..] = series else {
        return None;
    };
    let hour = Range::last(WINDOW, 60, now);
    // One such minute is the lower end of a first step.
    let lacking = desired
        .iter()
        .filter(|&&(minute, _)| minute >= hour.start)
        .count()
        .saturating_sub(waiting.len());
    (lacking > usize::from(!tier.config.essential_metrics)).then(|| {
        query(
            namespace,
            metric(tier, packed::NAME),
            Range { period: 1, ..hour },
        )
    })
}

/// What the target and the queue themselves say. State that contradicts it is left out.
pub struct Live<'a> {
    pub tasks: Tasks,
    pub sample: Option<Sample>,
    pub minutes: &'a [Minute],
}

impl Live<'_> {
    /// The running count is not stored, so it is taken to be what the tick before had `asked` for. But with a message waiting
    /// for each worker, too few busy ones mean that tasks were missing, unless workers stand idle beside a backlog even now.
    fn running_then(&self, rules: &Rules, asked: u32, waiting: f64, busy: f64) -> u32 {
        let workers = rules.workers(self.tasks.running);
        let idles = |sample: &Sample| {
            sample.delivery.fifo
                || (sample.waiting.or_zero() >= workers && sample.in_flight() < workers / 2.0)
        };
        let tasks_start = self.tasks.running * 2 > self.tasks.desired;
        let all_busy = waiting >= rules.workers(asked)
            && !(tasks_start && self.sample.as_ref().is_some_and(idles));
        if all_busy {
            rules.tasks(busy).min(asked)
        } else {
            asked
        }
    }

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

/// From the answers to [`queries`].
pub fn recall(
    config: &ServiceConfig,
    series: &[Series],
    packed: &Series,
    live: &Live,
    now: i64,
) -> Memory {
    let mut memory = Memory::default();
    let [desired, by_minute @ .., late] = series else {
        return memory;
    };
    let merged: Vec<Series> = by_minute
        .iter()
        .enumerate()
        .map(|(index, series)| packed::merge(series, packed, index))
        .collect();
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
    let found = concurrency
        .last()
        .map(|&(_, jobs)| jobs as u32)
        .filter(|jobs| (1..=MAX_CONCURRENCY).contains(jobs));
    memory.concurrency.believed = found.filter(|_| config.rules.finds_concurrency);
    let rules = &Rules {
        concurrency: memory
            .concurrency
            .believed
            .unwrap_or(config.rules.concurrency),
        ..config.rules.clone()
    };
    let counts = desired
        .iter()
        .filter(|&&(minute, count)| minute <= now && (0.0..=MAX_TASKS.into()).contains(&count));
    let most_tasks = counts
        .clone()
        .map(|&(_, count)| count as u32)
        .fold(live.tasks.running.max(config.whole_bounds().max), u32::max);
    let (most_waiting, most_busy) = (live.most_waiting(), rules.workers(most_tasks));

    for &(minute, count) in counts {
        // CloudWatch keeps only the minute, but a schedule fires at about the same second of each.
        let (at, desired) = (minute + now.rem_euclid(60), count.round() as u32);
        let value = |series: &Series, range: std::ops::RangeInclusive<f64>| {
            let index = series
                .binary_search_by_key(&minute, |&(start, _)| start)
                .ok()?;
            Some(series[index].1).filter(|value| range.contains(value))
        };
        let read = (
            value(waiting, 0.0..=most_waiting),
            value(busy, 0.0..=most_busy),
            value(needed, 0.0..=MAX_TASKS.into()),
        );
        let (Some(waiting), Some(busy), Some(needed)) = read else {
            memory.saw_desired(at, desired);
            continue;
        };
        let running =
            live.running_then(rules, memory.last_desired.unwrap_or(desired), waiting, busy);
        let service_time = value(service_time, limits::SERVICE_TIME).map(Seconds);
        let busy = busy.min(rules.workers(running));
        let stopped = memory
            .last_desired
            .unwrap_or(desired)
            .saturating_sub(desired);
        memory
            .stops
            .add(at.min(now), stopped, (busy, running), None);
        // A tick of this very minute is not this one again, since its state takes a while to become readable.
        memory.points.push(Point {
            at: at.min(now - 10),
            waiting,
            busy,
            running,
            desired,
            needed: needed as u32,
            service_time,
            late: value(late, 0.0..=1e12).unwrap_or(0.0),
        });
        memory.saw_desired(at, desired);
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
            follow(
                memory.lagging_load.unwrap_or(load),
                load,
                Seconds(60.0),
                smoothing(rules, reaction_time, service_time),
            )
        });
    }
    memory
}
