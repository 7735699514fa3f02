//! Reads what the scaler stored about one service: when it took over, its counts, its promises and its cuts.

use std::collections::BTreeMap;

use crate::cli::online::past::{by_the_minute, task_counts};
use crate::cloudwatch::counters::Origin;
use crate::config::{ServiceConfig, Tier};
use crate::control::Cuts;
use crate::failure::Answer;
use crate::formats::sparse::{self, Terms};
use crate::formats::state;
use crate::metrics::{Metrics, Query, Statistic};
use crate::series::{Range, Series};
use crate::units::Seconds;

pub const HOUR: i64 = 3600;
pub const DAY: i64 = 24 * HOUR;
/// The seconds for which CloudWatch keeps hourly values.
pub const KEPT: i64 = 454 * DAY;
/// A promise that was stored more than this many seconds before a period is not looked for.
const PROMISE_LOOK_BACK: i64 = 28 * DAY;
/// AWS's count of the tasks is used if it has at least this share of the minutes of the scaler's count.
const LEAST_COVERAGE: f64 = 0.95;

/// One service's metrics over the period of a report.
pub struct Reader<'a, M> {
    pub metrics: &'a M,
    pub config: &'a ServiceConfig,
    pub namespace: &'a str,
    /// The account that the service's target is in.
    pub account: Option<&'a str>,
    /// The minutes that were asked for. They are the same for all services, so that their queries can share a call.
    pub range: Range,
    pub now: i64,
}

/// A target's tasks by the minute.
pub struct TaskCounts {
    /// The desired count, in the minutes in which the scaler ran.
    pub desired: Series,
    /// The count that AWS recorded, if it has hardly any gap. It includes the tasks that are starting or leaving.
    pub recorded: Option<Series>,
}

/// The promises that a tier has had, by the minute from which each held.
pub struct Promises {
    stored: BTreeMap<i64, Terms>,
    /// The promise that is taken to have held before the first one that was stored.
    assumed: Terms,
}

impl Promises {
    pub fn at(&self, minute: i64) -> Terms {
        let newest = self.stored.range(..=minute).next_back();
        newest.map_or(self.assumed, |(_, &terms)| terms)
    }

    /// Returns the time from which promises were stored, and with them the cuts. Version 0.4 stored neither.
    pub fn stored_from(&self) -> i64 {
        // A first tick may also write the count of the minute before it.
        let first = self.stored.keys().next();
        first.map_or(i64::MAX, |minute| minute - 60)
    }
}

impl<M: Metrics> Reader<'_, M> {
    pub fn origin<'a>(&'a self, tier: &'a Tier) -> Origin<'a> {
        Origin {
            tier,
            account: self.account,
            namespace: self.namespace,
        }
    }

    /// Returns the query for one of a tier's metrics over the period.
    pub fn query(&self, tier: &Tier, name: &'static str, statistic: Statistic) -> Query {
        Query {
            statistic,
            ..state::query(self.namespace, state::metric(tier, name), self.range)
        }
    }

    /// Returns the first minute for which CloudWatch still has a tier's metric. It finds the day, and then the hour, since
    /// the quota counts every period that is asked for.
    pub async fn first_minute(&self, tier: &Tier<'_>, name: &'static str) -> Answer<Option<i64>> {
        let mut query = self.query(tier, name, Statistic::Maximum);
        query.range = Range::last(KEPT, DAY, self.now);
        let mut first = None;
        for finer in [HOUR, 60] {
            first = self
                .read(&query)
                .await?
                .first()
                .map(|&(at, _)| at)
                .or(first);
            // The period before is searched too, in case one that the metric covers only in part has no answer.
            let length = query.range.period;
            query.range = period_around(first.unwrap_or(self.now), length, finer);
            query.range.start -= length;
        }
        let minutes = by_the_minute(self.metrics, vec![query]).await?.remove(0);
        Ok(minutes.first().map(|&(minute, _)| minute).or(first))
    }

    async fn read(&self, query: &Query) -> Answer<Series> {
        let queries = std::slice::from_ref(query);
        self.metrics.read_metrics(queries).await.remove(0)
    }

    pub async fn task_counts(&self, target: &ServiceConfig) -> Answer<TaskCounts> {
        let sources = task_counts(target, self.namespace, self.range);
        let queries = sources.into_iter().map(|(_, query)| query).collect();
        let mut series = by_the_minute(self.metrics, queries).await?;
        let desired = series.pop().unwrap_or_default();
        // ECS reports nothing while a service is at zero.
        let covers_desired = |recorded: &Series| {
            let first = desired.first().map_or(i64::MIN, |&(at, _)| at);
            let minutes = recorded.iter().filter(|&&(at, _)| at >= first).count();
            minutes > 0 && minutes as f64 >= LEAST_COVERAGE * desired.len() as f64
        };
        let recorded = series
            .into_iter()
            .max_by_key(Vec::len)
            .filter(covers_desired);
        Ok(TaskCounts { desired, recorded })
    }

    /// Returns the desired count of the last day before the period on which the scaler ran.
    pub async fn earlier_count(&self) -> Answer<f64> {
        let mut query = self.query(&self.config.last_tier(), state::DESIRED, Statistic::Average);
        query.range = Range::last(KEPT, DAY, self.now);
        let days = self.read(&query).await?;
        let last = days.iter().rfind(|&&(day, _)| day < self.range.start);
        Ok(last.map_or(0.0, |&(_, count)| count))
    }

    /// Returns the promises of the period, with the one that held when it began.
    pub async fn promises(&self, tier: &Tier<'_>) -> Answer<Promises> {
        let first_hour = self.range.start / HOUR * HOUR;
        let mut earlier = self.query(tier, sparse::PROMISED_PERCENT, Statistic::Maximum);
        earlier.range = Range::last(PROMISE_LOOK_BACK, HOUR, first_hour - HOUR);
        let last_earlier = self.read(&earlier).await?.pop();
        let mut ranges = vec![Range {
            start: first_hour,
            ..self.range
        }];
        ranges.extend(last_earlier.map(|(at, _)| period_around(at, HOUR, 60)));

        let mut queries = Vec::new();
        for range in ranges {
            for name in [sparse::PROMISED_WAIT, sparse::PROMISED_PERCENT] {
                let query = self.query(tier, name, Statistic::Maximum);
                queries.push(Query { range, ..query });
            }
        }
        let mut stored = BTreeMap::new();
        for [waits, percents] in by_the_minute(self.metrics, queries).await?.as_chunks().0 {
            let waits = BTreeMap::from_iter(waits.iter().copied());
            for &(minute, percentile) in percents {
                // Anyone can write to a metric.
                if let Some(&wait) = waits.get(&minute)
                    && state::is_sane(wait)
                    && (0.0..100.0).contains(&percentile)
                {
                    let max_wait = Seconds(wait);
                    stored.insert(
                        minute,
                        Terms {
                            max_wait,
                            percentile,
                        },
                    );
                }
            }
        }
        let first = stored.values().next().copied();
        let assumed = first.unwrap_or(Terms::configured(tier));
        Ok(Promises { stored, assumed })
    }

    /// Returns the sum of the cuts that were stored in the period.
    pub async fn cuts(&self) -> Answer<Cuts> {
        let tier = self.config.last_tier();
        let expected = self.query(&tier, sparse::EXPECTED_CUTS, Statistic::Sum);
        // A point of this metric leaves the rest of its day unknown.
        let mut unknown = self.query(&tier, sparse::JOBS_AT_UNKNOWN_RISK, Statistic::Sum);
        unknown.range.start = self.range.start / DAY * DAY;
        let series = by_the_minute(self.metrics, vec![expected, unknown]).await?;
        let total = |series: &Series| series.iter().fold(0.0, |sum, &(_, jobs)| sum + jobs);
        Ok(Cuts {
            expected: total(&series[0]),
            jobs_at_unknown_risk: total(&series[1]),
        })
    }
}

/// Returns the day or hour of this `length` that `at` lies in, cut into periods of `finer` seconds.
fn period_around(at: i64, length: i64, finer: i64) -> Range {
    let start = at / length * length;
    Range {
        start,
        end: start + length,
        period: finer,
    }
}

impl TaskCounts {
    /// Returns the tasks of the minutes from `start` to `end`. A count stays while the scaler is down. So a minute without
    /// one has the count before it, or else the first that follows, or else `earlier`.
    pub fn by_the_minute(&self, start: i64, end: i64, earlier: f64) -> Series {
        let counts = self.recorded.as_ref().unwrap_or(&self.desired);
        let count_at = |minute: i64| {
            let newest = counts.partition_point(|&(at, _)| at <= minute);
            let point = counts.get(newest.saturating_sub(1));
            (minute, point.map_or(earlier, |&(_, count)| count))
        };
        (start / 60 * 60..end).step_by(60).map(count_at).collect()
    }
}
