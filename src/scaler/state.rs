//! A service's memory as CloudWatch custom metrics. Their names and meanings are a stored format.

use super::{Datum, Metric, Query, Range, Series, Statistic};
use crate::config::ServiceConfig;
use crate::control::{Memory, Point, WINDOW};

pub const WAITING: &str = "WaitingMessages";
pub const BUSY: &str = "BusyWorkers";
pub const DESIRED: &str = "DesiredTasks";
pub const NEEDED: &str = "NeededTasks";
pub const ARRIVAL_RATE: &str = "ArrivalRate";
pub const SERVICE_TIME: &str = "ServiceTime";
pub const STARTUP_TIME: &str = "StartupTime";
pub const CAUTION: &str = "Caution";
/// For the dashboard only: the oldest message's age, in percent of `max_wait`.
pub const WAIT_VS_PROMISE: &str = "WaitVsPromise";

const STATE: [&str; 8] = [WAITING, BUSY, DESIRED, NEEDED, ARRIVAL_RATE, SERVICE_TIME, STARTUP_TIME, CAUTION];

/// Anyone can write to a metric, and one bad value makes CloudWatch refuse a whole batch.
pub fn is_sane(value: f64) -> bool {
    (0.0..=1e12).contains(&value)
}

pub fn metric(config: &ServiceConfig, name: &'static str) -> Metric {
    let mut dimensions = vec![("Cluster", config.id.cluster.clone()), ("Service", config.id.name.clone())];
    if config.dry_run {
        dimensions.push(("Mode", "dry-run".into()));
    }
    Metric { name, dimensions }
}

pub fn datum(config: &ServiceConfig, name: &'static str, at: i64, value: f64) -> Option<Datum> {
    // CloudWatch also refuses what is nearly, but not quite, zero.
    const NEGLIGIBLE: f64 = 1e-9;
    is_sane(value).then(|| Datum {
        metric: metric(config, name),
        at,
        value: if value < NEGLIGIBLE { 0.0 } else { value },
    })
}

pub fn data(config: &ServiceConfig, point: &Point) -> impl Iterator<Item = Datum> {
    let values = [
        Some(point.waiting),
        Some(point.busy),
        Some(f64::from(point.desired)),
        Some(f64::from(point.needed)),
        point.arrival_rate,
        point.service_time,
        point.startup_time,
        point.caution,
    ];
    STATE.into_iter().zip(values).filter_map(move |(name, value)| datum(config, name, point.at, value?))
}

/// A doubled tick writes a minute twice. The maximum of the two errs towards more tasks.
pub fn query(namespace: &str, metric: Metric, range: Range) -> Query {
    Query { namespace: namespace.into(), metric, statistic: Statistic::Maximum, range, account: None }
}

pub fn queries(namespace: &str, config: &ServiceConfig, now: i64) -> Vec<Query> {
    let longest_cooldown = config.rules.scale_out_cooldown.max(config.rules.scale_in_cooldown) as i64;
    let span = |name| if name == DESIRED { WINDOW.max(longest_cooldown + 120) } else { WINDOW };
    STATE.map(|name| query(namespace, metric(config, name), Range::last(span(name), 60, now))).into()
}

/// From the answers to [`queries`].
pub fn recall(series: &[Series], now: i64) -> Memory {
    let mut memory = Memory::default();
    let [waiting, busy, desired, needed, arrival_rate, service_time, startup_time, caution] = series else {
        return memory;
    };
    for &(minute, count) in desired.iter().filter(|&&(minute, count)| minute <= now && is_sane(count)) {
        // CloudWatch keeps only the minute, but a schedule fires at about the same second of each.
        let at = minute + now.rem_euclid(60);
        let value = |series: &Series| {
            let index = series.binary_search_by_key(&minute, |&(start, _)| start).ok()?;
            Some(series[index].1).filter(|&value| is_sane(value))
        };
        match (value(waiting), value(busy), value(needed)) {
            (Some(waiting), Some(busy), Some(needed)) => memory.remember(Point {
                at,
                waiting,
                busy,
                desired: count.round() as u32,
                needed: needed.round() as u32,
                arrival_rate: value(arrival_rate),
                service_time: value(service_time).filter(|&seconds| seconds > 0.0),
                startup_time: value(startup_time),
                caution: value(caution),
            }),
            _ => memory.saw_desired(at, count.round() as u32),
        }
    }
    memory
}
