//! How one service has fared.

use jiff::Timestamp;
use serde::Serialize;

use crate::aws::Aws;
use crate::cli::online::fargate::{self, SMALLEST_TASK};
use crate::cli::online::past::{Past, Starts, by_the_minute, on_time, task_counts};
use crate::cli::prices;
use crate::config::ServiceConfig;
use crate::scaler::{Cloud, Range, Series};

const HOUR: i64 = 3600;
/// As far back as CloudWatch keeps five-minute points.
const KEPT: i64 = 62 * 86_400;

#[derive(Serialize)]
pub struct Account {
    pub service: String,
    pub promise: Option<String>,
    /// Since headroom took over, as far as that lies in the period asked for.
    #[serde(flatten)]
    pub period: Period,
    /// As long again, up to when it took over.
    pub before: Option<Period>,
    /// Against the same hours at the earlier cost, net of headroom's own bill.
    pub saving: Option<f64>,
    pub own_bill: f64,
}

#[derive(Serialize)]
pub struct Period {
    pub start: Timestamp,
    pub hours: f64,
    pub messages: f64,
    /// An estimate; of the queue that fared worst, where each has a promise.
    pub on_time: Option<f64>,
    pub promise_kept: Option<bool>,
    /// The starts of the hours in which too many were late.
    pub late_hours: Vec<Timestamp>,
    pub task_hours: f64,
    pub dollars: f64,
    /// For each hour: the tasks' worth of work in flight, and the tasks.
    #[serde(skip)]
    pub timeline: Vec<(f64, f64)>,
}

pub async fn read(
    aws: &Aws,
    config: &ServiceConfig,
    (namespace, price): (&str, Option<f64>),
    since: i64,
    now: i64,
) -> anyhow::Result<Account> {
    let service = aws.services(&[config], now).await.remove(0)?;
    let size = match service.task_definition.as_ref().filter(|_| price.is_none()) {
        Some(definition) => aws.task_size(definition).await?,
        None => None,
    };
    let price = price.unwrap_or(fargate::task_hour(&size.unwrap_or(SMALLEST_TASK)));
    let queries = task_counts(config, namespace, Range::last(KEPT, 60, now)).into_iter().map(|(_, query)| query);
    let mut sources = by_the_minute(aws, queries.collect()).await?;
    let own = sources.pop().filter(|own| !own.is_empty() && !config.dry_run);
    let Some(own) = own else { anyhow::bail!("headroom has not scaled it yet") };
    // What AWS counted has the tasks that are starting and leaving too, and is the same measure before and after.
    let (took_over, counted) = (own[0].0, sources.into_iter().max_by_key(Vec::len).unwrap_or_default());
    let start = took_over.max(now - since);
    let counts =
        if counted.last().is_some_and(|last| last.0 > now - HOUR) && counted[0].0 <= start { &counted } else { &own };
    let account = service.account.as_deref();
    let period = Period::read(aws, config, account, (start, now), counts, price).await?;
    let earlier =
        counted.first().map(|first| first.0.max(took_over - (now - start))).filter(|&from| from + HOUR <= took_over);
    let before = match earlier {
        Some(from) => Some(Period::read(aws, config, account, (from, took_over), &counted, price).await?),
        None => None,
    };
    let own_bill = prices::headroom_hour(config) * period.hours;
    Ok(Account {
        service: config.id.to_string(),
        promise: config.rules.promise().map(|promise| match config.promised_queue() {
            Some(_) => "one for each queue".into(),
            None => format!("{}% within {}", promise.percentile, promise.max_wait),
        }),
        saving: before.as_ref().map(|before| before.dollars / before.hours * period.hours - period.dollars - own_bill),
        period,
        before,
        own_bill,
    })
}

impl Period {
    async fn read(
        aws: &Aws,
        config: &ServiceConfig,
        account: Option<&str>,
        (start, end): (i64, i64),
        tasks: &Series,
        price: f64,
    ) -> anyhow::Result<Self> {
        let (range, hours) = (Range::last(end - start, 60, end), (end - start) as f64 / HOUR as f64);
        let tasks: Vec<(i64, f64)> = tasks.iter().copied().filter(|(at, _)| (start..end).contains(at)).collect();
        let task_hours = tasks.iter().map(|point| point.1).sum::<f64>() / tasks.len().max(1) as f64 * hours;
        let (on_time, promise_kept, late_hours, timeline) = (None, None, Vec::new(), Vec::new());
        let mut period = Self {
            start: Timestamp::from_second(start)?,
            hours,
            messages: 0.0,
            on_time,
            promise_kept,
            late_hours,
            task_hours,
            dollars: task_hours * price,
            timeline,
        };
        let mut work = Vec::new();
        for mut part in config.lanes().chain([config.clone()]) {
            part.queues = part.promised_queue().map_or(part.queues.clone(), |queue| vec![queue.clone()]);
            let past = Past::read(aws, &part, account, None, range).await?;
            period.messages += past.minutes.iter().filter_map(|minute| minute.sent).sum::<f64>();
            work.push(hourly(
                past.minutes.iter().filter_map(|minute| Some((minute.start, minute.in_flight?))),
                start,
                end,
            ));
            if let Some(promise) = part.rules.promise() {
                period.judge(&past.starts(promise.max_wait).collect::<Vec<_>>(), promise.percentile / 100.0);
            }
        }
        let work_in = |hour: usize| work.iter().map(|queue| queue[hour]).sum::<f64>() / config.rules.workers(1);
        period.timeline = hourly(tasks.into_iter(), start, end)
            .into_iter()
            .enumerate()
            .map(|(hour, tasks)| (work_in(hour).min(tasks), tasks))
            .collect();
        Ok(period)
    }

    fn judge(&mut self, starts: &[Starts], promised: f64) {
        let Some(share) = on_time(starts.iter().copied()) else { return };
        self.on_time = Some(self.on_time.unwrap_or(1.0).min(share));
        self.promise_kept = Some(self.promise_kept.unwrap_or(true) && share >= promised);
        let hours = starts.chunk_by(|a, b| a.minute / HOUR == b.minute / HOUR);
        let late = hours.filter(|hour| on_time(hour.iter().copied()).is_some_and(|share| share < promised));
        self.late_hours.extend(late.filter_map(|hour| Timestamp::from_second(hour[0].minute / HOUR * HOUR).ok()));
        self.late_hours.sort();
        self.late_hours.dedup();
    }
}

/// The mean of each hour from `start`.
fn hourly(points: impl Iterator<Item = (i64, f64)>, start: i64, end: i64) -> Vec<f64> {
    let mut hours = vec![(0.0, 0.0_f64); ((end - start - 1).max(0) / HOUR + 1) as usize];
    for (at, value) in points {
        if let Some((sum, count)) = hours.get_mut(((at - start) / HOUR) as usize) {
            (*sum, *count) = (*sum + value, *count + 1.0);
        }
    }
    hours.into_iter().map(|(sum, count)| sum / count.max(1.0)).collect()
}
