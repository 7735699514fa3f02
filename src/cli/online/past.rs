//! A workload's past, from CloudWatch.

use std::collections::BTreeMap;

use crate::aws::{Aws, account};
use crate::cloudwatch::counters::{COUNTERS, Origin, VISIBLE};
use crate::config::ServiceConfig;
use crate::control::Minute;
use crate::failure::Answer;
use crate::formats::state;
use crate::metrics::Metrics;
use crate::metrics::{Query, Statistic};
use crate::series::{Range, Series};
use crate::units::Seconds;

/// The moments in each minute at which a message is followed.
const SAMPLES: usize = 6;

pub struct Past {
    /// Oldest first.
    pub minutes: Vec<Minute>,
    /// The start of a minute to the messages that waited in it.
    visible: BTreeMap<i64, f64>,
    /// The start of a minute to the tasks that ran in it, and who recorded that.
    pub tasks: Option<(BTreeMap<i64, f64>, &'static str)>,
}

/// The messages that arrived in a minute and whose fate is known, and those among them that were late.
#[derive(Clone, Copy)]
pub struct Arrived {
    pub minute: i64,
    pub messages: f64,
    pub late: f64,
}

impl Past {
    pub async fn read(cloud: &impl Metrics, origin: Origin<'_>, range: Range) -> Answer<Self> {
        let lists: Vec<Vec<Query>> = COUNTERS
            .iter()
            .chain([&VISIBLE])
            .map(|field| field.queries(origin, range))
            .collect();
        let mut series = by_the_minute(cloud, lists.concat()).await?.into_iter();
        let mut past = Self {
            minutes: Vec::new(),
            visible: BTreeMap::new(),
            tasks: None,
        };
        for (field, queries) in COUNTERS.iter().zip(&lists) {
            for (start, value) in field.combine(
                origin.tier,
                &series.by_ref().take(queries.len()).collect::<Vec<_>>(),
            ) {
                (field.store)(Minute::entry(&mut past.minutes, start), value);
            }
        }
        past.visible = VISIBLE
            .combine(origin.tier, &series.collect::<Vec<_>>())
            .into_iter()
            .collect();
        Ok(past)
    }

    pub async fn with_tasks(
        mut self,
        cloud: &Aws,
        origin: Origin<'_>,
        range: Range,
    ) -> Answer<Self> {
        let (sources, queries): (Vec<_>, Vec<_>) =
            task_counts(origin.tier.config, origin.namespace, range)
                .into_iter()
                .unzip();
        let recorded = by_the_minute(cloud, queries)
            .await?
            .into_iter()
            .zip(sources)
            .filter(|(series, _)| !series.is_empty());
        self.tasks = recorded
            .max_by_key(|(series, _)| series.len())
            .map(|(series, source)| (series.into_iter().collect(), source));
        Ok(self)
    }

    /// Returns the messages that waited in the minute that begins at `start`, or 0 if that is unknown.
    pub fn waiting(&self, start: i64) -> f64 {
        self.visible.get(&start).copied().unwrap_or(0.0)
    }

    /// By Little's law, less the time that failed messages spent waiting for their next delivery.
    pub fn service_time(&self, concurrency: u32, visibility_timeout: u32) -> Option<Seconds> {
        let (mut held, mut at_most_busy, mut deleted, mut undeleted) = (0.0, 0.0, 0.0, 0.0);
        for minute in &self.minutes {
            let (Some(in_flight), Some(done)) = (minute.in_flight, minute.done) else {
                continue;
            };
            let workers = self
                .tasks
                .as_ref()
                .and_then(|(tasks, _)| Some(tasks.get(&minute.start)? * f64::from(concurrency)));
            held += in_flight * 60.0;
            at_most_busy += in_flight.min(workers.unwrap_or(f64::INFINITY)) * 60.0;
            deleted += done;
            undeleted += minute.received.map_or(0.0, |received| received - done);
        }
        // Workers may shorten the timeout of a message that failed, and then the correction overshoots.
        let working = Some(held - undeleted.max(0.0) * f64::from(visibility_timeout))
            .filter(|&working| working > 0.0);
        Some(working.unwrap_or(held).min(at_most_busy) / deleted)
            .filter(|seconds| seconds.is_normal())
            .map(Seconds)
    }

    /// Messages start in order. So one is late if, `max_wait` after it arrived, more are waiting than have arrived since.
    /// That holds whether it has started by now or not. One that is still waiting, and not yet late, is left out.
    pub fn arrived(&self, max_wait: Seconds) -> Vec<Arrived> {
        let mut total = 0.0;
        let known = self
            .minutes
            .iter()
            .filter_map(|minute| Some((minute, minute.sent?, *self.visible.get(&minute.start)?)));
        // At the end of each minute: the messages that had arrived, those that had started, and the oldest one's age.
        let ends: Vec<(f64, f64, f64, Option<Seconds>)> = known
            .clone()
            .map(|(minute, sent, waiting)| {
                total += sent;
                (
                    minute.end() as f64,
                    total,
                    total - waiting,
                    minute.oldest_age,
                )
            })
            .collect();
        let of_minute = |((minute, sent, _), end): ((&Minute, f64, f64), &(f64, f64, f64, _))| {
            let mut own = Arrived {
                minute: minute.start,
                messages: 0.0,
                late: 0.0,
            };
            for share in (0..SAMPLES).map(|sample| (sample as f64 + 0.5) / SAMPLES as f64) {
                let (place, due) = (
                    end.1 - sent * (1.0 - share),
                    minute.start as f64 + 60.0 * share + max_wait.0,
                );
                let next = ends.partition_point(|end| end.0 < due);
                let is_late = match (ends.get(next.wrapping_sub(1)), ends.get(next)) {
                    (Some(before), Some(after)) => {
                        let started =
                            before.2 + (after.2 - before.2) * ((due - before.0) / 60.0).min(1.0);
                        // SQS's own age runs on while a message is worked on, so it can only show that none was late.
                        let oldest = before
                            .3
                            .zip(after.3)
                            .map(|(before, after)| before.max(after));
                        place > started + 0.25 && oldest.is_none_or(|age| age > max_wait)
                    }
                    (Some(last), None) if place > last.2 => continue,
                    _ => false,
                };
                own.messages += sent / SAMPLES as f64;
                own.late += if is_late { sent / SAMPLES as f64 } else { 0.0 };
            }
            own
        };
        known.zip(&ends).map(of_minute).collect()
    }

    /// An estimate, from 0 to 1.
    pub fn on_time(&self, max_wait: Seconds) -> Option<f64> {
        let arrived = self.arrived(max_wait);
        let all: f64 = arrived.iter().map(|minute| minute.messages).sum();
        let late: f64 = arrived.iter().map(|minute| minute.late).sum();
        (all > 0.0).then(|| (1.0 - late / all).max(0.0))
    }
}

/// CloudWatch keeps single minutes for 15 days, five at a time for 63, and hours after that. Such a point is shared out
/// among its minutes.
pub async fn by_the_minute(cloud: &impl Metrics, queries: Vec<Query>) -> Answer<Vec<Series>> {
    let now = jiff::Timestamp::now().as_second();
    let [hours_end, fives_end] =
        [125, 29].map(|half_days| (now - half_days * 43_200) / 3600 * 3600);
    let parts = |query: &Query| {
        let Range { start, end, .. } = query.range;
        let ranges = [
            (3600, i64::MIN, hours_end),
            (300, hours_end, fives_end),
            (60, fives_end, i64::MAX),
        ];
        let ranges = ranges.map(|(period, from, to)| Range {
            start: (start / period * period).max(from),
            end: end.min(to),
            period,
        });
        ranges
            .into_iter()
            .filter(|range| range.start < range.end)
            .map(|range| Query {
                range,
                ..query.clone()
            })
            .collect::<Vec<_>>()
    };
    let (owners, parts): (Vec<usize>, Vec<Query>) = (queries.iter().enumerate())
        .flat_map(|(index, query)| parts(query).into_iter().map(move |part| (index, part)))
        .unzip();
    let mut series = vec![Series::new(); queries.len()];
    for ((answer, part), owner) in cloud
        .read_metrics(&parts)
        .await
        .into_iter()
        .zip(&parts)
        .zip(owners)
    {
        let minutes = part.range.period / 60;
        let divisor = if matches!(
            part.statistic,
            Statistic::Sum | Statistic::SampleCount | Statistic::Total
        ) {
            minutes as f64
        } else {
            1.0
        };
        series[owner].extend(answer?.into_iter().flat_map(|(start, value)| {
            (0..minutes).map(move |minute| (start + 60 * minute, value / divisor))
        }));
    }
    Ok(series)
}

/// The mean of each hour, by its start. CloudWatch keeps hours for 455 days.
pub async fn by_the_hour(
    cloud: &impl Metrics,
    queries: Vec<Query>,
) -> Answer<Vec<BTreeMap<i64, f64>>> {
    let hours = |(series, query): (Answer<Series>, &Query)| {
        let divisor = if query.statistic == Statistic::SampleCount {
            60.0
        } else {
            1.0
        };
        let mean = |points: &[(i64, f64)]| {
            points.iter().map(|point| point.1).sum::<f64>() / points.len() as f64 / divisor
        };
        Ok(series?
            .chunk_by(|a, b| a.0 / 3600 == b.0 / 3600)
            .map(|points| (points[0].0 / 3600 * 3600, mean(points)))
            .collect())
    };
    cloud
        .read_metrics(&queries)
        .await
        .into_iter()
        .zip(&queries)
        .map(hours)
        .collect()
}

/// From each source of [`task_counts`].
pub async fn hourly_tasks(
    cloud: &Aws,
    service: &ServiceConfig,
    namespace: &str,
    (start, end): (i64, i64),
) -> Answer<Vec<BTreeMap<i64, f64>>> {
    let queries = task_counts(service, namespace, Range::last(end - start, 3600, end));
    by_the_hour(cloud, queries.into_iter().map(|(_, query)| query).collect()).await
}

/// Of sources that reach equally far, the last is used.
pub fn task_counts(
    service: &ServiceConfig,
    namespace: &str,
    range: Range,
) -> Vec<(&'static str, Query)> {
    let own = state::query(
        namespace,
        state::metric(&service.last_tier(), state::DESIRED),
        range,
    );
    let mut sources = account::task_counts(&service.address, range);
    // The highest count of five minutes would overstate them.
    sources.push((
        "headroom's own metrics",
        Query {
            statistic: Statistic::Average,
            ..own
        },
    ));
    sources
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;
    use crate::config::testing::service;
    use crate::sim::tests::{played, scenario, workers};
    use crate::sim::{Plant, SimCloud, generated_day};

    #[test]
    fn the_share_on_time_is_estimated_to_within_two_points_for_short_jobs_and_long_and_five_from_old_data()
     {
        let days_ago = |days: i64| (jiff::Timestamp::now().as_second() / 86_400 - days) * 86_400;
        for (service_time, thinned, max_wait, tasks) in [
            (2.0, 1, 10, [2, 8, 16]),
            (10.0, 1, 60, [12, 28, 70]),
            (120.0, 6, 60, [55, 80, 160]),
            (600.0, 20, 300, [75, 110, 170]),
        ] {
            let (config, mut day) = (service(&format!("max_wait: {max_wait}")), generated_day(5));
            day.minutes.iter_mut().for_each(|count| *count /= thinned);
            for (tasks, (age, error)) in tasks
                .into_iter()
                .flat_map(|tasks| [(tasks, (2, 0.02)), (tasks, (20, 0.05))])
            {
                day.start = days_ago(age);
                let (range, queues) = (
                    Range::last(day.duration(), 60, day.start + day.duration()),
                    played(day.clone(), &config),
                );
                let cloud = SimCloud::new([Plant::with_tasks(
                    &scenario(&queues, &config, workers(service_time)),
                    tasks,
                )]);
                cloud.advance(86_400);
                let origin = Origin {
                    tier: &config.last_tier(),
                    account: None,
                    namespace: "",
                };
                let past = Past::read(&cloud, origin, range)
                    .now_or_never()
                    .unwrap()
                    .unwrap();
                let (estimate, truth) = (
                    past.on_time(queues[0].max_wait).unwrap(),
                    cloud.finish()[0].on_time,
                );
                assert!(
                    (estimate - truth).abs() < error,
                    "{service_time} s on {tasks} tasks, {age} days ago: {estimate} for {truth}"
                );
            }
        }
    }
}
