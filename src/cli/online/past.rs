//! A workload's past, from CloudWatch.

use std::collections::BTreeMap;

use crate::config::ServiceConfig;
use crate::control::{Minute, wait_at_end};
use crate::failure::Answer;
use crate::scaler::traffic::{FIELDS, VISIBLE};
use crate::scaler::{Cloud, Metric, Query, Range, Series, Statistic, state};
use crate::units::Seconds;

pub struct Past {
    /// Oldest first.
    pub minutes: Vec<Minute>,
    /// The start of a minute to the messages that waited in it.
    visible: BTreeMap<i64, f64>,
    /// The start of a minute to the tasks that ran in it, and who recorded that.
    pub tasks: Option<(BTreeMap<i64, f64>, &'static str)>,
}

/// The messages that started in a minute, and whether they were late.
#[derive(Clone, Copy)]
pub struct Starts {
    pub minute: i64,
    pub messages: f64,
    pub late: bool,
}

impl Past {
    /// Task counts are looked for if `namespace`, the scaler's, is given.
    pub async fn read(
        cloud: &impl Cloud,
        service: &ServiceConfig,
        account: Option<&str>,
        namespace: Option<&str>,
        range: Range,
    ) -> Answer<Self> {
        let fields = FIELDS.iter().chain([&VISIBLE]);
        let series =
            by_the_minute(cloud, fields.flat_map(|field| field.queries(&service.queues, account, range)).collect())
                .await?;
        let (stored, visible) = series.split_at(FIELDS.len() * service.queues.len());
        let mut past =
            Self { minutes: Vec::new(), visible: VISIBLE.combine(visible).into_iter().collect(), tasks: None };
        for (field, series) in FIELDS.iter().zip(stored.chunks(service.queues.len())) {
            for (start, value) in field.combine(series) {
                (field.store)(Minute::entry(&mut past.minutes, start), value);
            }
        }
        if let Some(namespace) = namespace {
            let (sources, queries): (Vec<_>, Vec<_>) = task_counts(service, namespace, range).into_iter().unzip();
            let series = by_the_minute(cloud, queries).await?;
            let recorded = series.into_iter().zip(sources).filter(|(series, _)| !series.is_empty());
            let fullest = recorded.max_by_key(|(series, _)| series.len());
            past.tasks = fullest.map(|(series, source)| (series.into_iter().collect(), source));
        }
        Ok(past)
    }

    /// By Little's law, less the time that failed messages spent waiting for their next delivery.
    pub fn service_time(&self, concurrency: u32, visibility_timeout: u32) -> Option<Seconds> {
        let (mut held, mut at_most_busy, mut deleted, mut undeleted) = (0.0, 0.0, 0.0, 0.0);
        for minute in &self.minutes {
            let (Some(in_flight), Some(done)) = (minute.in_flight, minute.deleted) else { continue };
            let workers =
                self.tasks.as_ref().and_then(|(tasks, _)| Some(tasks.get(&minute.start)? * f64::from(concurrency)));
            held += in_flight * 60.0;
            at_most_busy += in_flight.min(workers.unwrap_or(f64::INFINITY)) * 60.0;
            deleted += done;
            undeleted += minute.received.map_or(0.0, |received| received - done);
        }
        // Workers may shorten the timeout of a message that failed, and then the correction overshoots.
        let working = Some(held - undeleted.max(0.0) * f64::from(visibility_timeout)).filter(|&working| working > 0.0);
        Some(working.unwrap_or(held).min(at_most_busy) / deleted).filter(|seconds| seconds.is_normal()).map(Seconds)
    }

    /// SQS's own age runs on while a message is worked on. So the wait is found by counting the waiting
    /// messages back through the arrivals, and stands for all that started in its minute.
    pub fn starts(&self, max_wait: Seconds) -> impl Iterator<Item = Starts> {
        self.minutes.iter().enumerate().filter_map(move |(index, minute)| {
            let wait = wait_at_end(&self.minutes[..=index], *self.visible.get(&minute.start)?);
            let late = wait.min(minute.oldest_age.unwrap_or(wait)) > max_wait;
            Some(Starts { minute: minute.start, messages: minute.received.or(minute.deleted)?, late })
        })
    }

    /// An estimate, from 0 to 1.
    pub fn on_time(&self, max_wait: Seconds) -> Option<f64> {
        on_time(self.starts(max_wait))
    }
}

/// CloudWatch keeps single minutes for 15 days. Older points stand for five, and are shared out among them.
pub async fn by_the_minute(cloud: &impl Cloud, queries: Vec<Query>) -> Answer<Vec<Series>> {
    const COARSE: i64 = 300;
    let border = (jiff::Timestamp::now().as_second() - 29 * 43_200) / COARSE * COARSE;
    let parts = |query: &Query| {
        let Range { start, end, .. } = query.range;
        let ranges = [
            Range { start: start / COARSE * COARSE, end: end.min(border), period: COARSE },
            Range { start: start.max(border), end, period: 60 },
        ];
        ranges
            .into_iter()
            .filter(|range| range.start < range.end)
            .map(|range| Query { range, ..query.clone() })
            .collect::<Vec<_>>()
    };
    let (owners, parts): (Vec<usize>, Vec<Query>) = (queries.iter().enumerate())
        .flat_map(|(index, query)| parts(query).into_iter().map(move |part| (index, part)))
        .unzip();
    let mut series = vec![Series::new(); queries.len()];
    for ((answer, part), owner) in cloud.read_metrics(&parts).await.into_iter().zip(&parts).zip(owners) {
        let minutes = part.range.period / 60;
        let divisor =
            if matches!(part.statistic, Statistic::Sum | Statistic::SampleCount) { minutes as f64 } else { 1.0 };
        series[owner].extend(
            answer?
                .into_iter()
                .flat_map(|(start, value)| (0..minutes).map(move |minute| (start + 60 * minute, value / divisor))),
        );
    }
    Ok(series)
}

pub fn on_time(starts: impl Iterator<Item = Starts>) -> Option<f64> {
    let (all, late) = starts.fold((0.0, 0.0), |(all, late), starts| {
        (all + starts.messages, late + if starts.late { starts.messages } else { 0.0 })
    });
    (all > 0.0).then(|| 1.0 - late / all)
}

/// Of sources that reach equally far, the last is used.
pub fn task_counts(service: &ServiceConfig, namespace: &str, range: Range) -> Vec<(&'static str, Query)> {
    let own = ("headroom's own metrics", state::query(namespace, state::metric(service, state::DESIRED), range));
    if service.id.is_group() {
        let metric =
            Metric { name: "GroupTotalInstances", dimensions: vec![("AutoScalingGroupName", service.id.name.clone())] };
        return vec![("the group's metrics", state::query("AWS/AutoScaling", metric, range)), own];
    }
    let dimensions = vec![("ClusterName", service.id.cluster.clone()), ("ServiceName", service.id.name.clone())];
    let ecs = |namespace, name| state::query(namespace, Metric { name, dimensions: dimensions.clone() }, range);
    vec![
        // Each running task reports one sample a minute.
        (
            "the samples of ECS's CPUUtilization",
            Query { statistic: Statistic::SampleCount, ..ecs("AWS/ECS", "CPUUtilization") },
        ),
        ("Container Insights", ecs("ECS/ContainerInsights", "RunningTaskCount")),
        own,
    ]
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;
    use crate::config::testing::service;
    use crate::sim::tests::{played, scenario, workers};
    use crate::sim::{Plant, SimCloud, generated_day};

    #[test]
    fn the_share_on_time_is_estimated_to_within_two_points_for_short_jobs_and_long_and_five_from_old_data() {
        let days_ago = |days: i64| (jiff::Timestamp::now().as_second() / 86_400 - days) * 86_400;
        for (service_time, thinned, max_wait, tasks) in [
            (2.0, 1, 10, [5, 8, 16]),
            (10.0, 1, 60, [28, 40, 70]),
            (120.0, 6, 60, [55, 80, 160]),
            (600.0, 20, 300, [75, 110, 170]),
        ] {
            let (config, mut day) = (service(&format!("max_wait: {max_wait}")), generated_day(5));
            day.minutes.iter_mut().for_each(|count| *count /= thinned);
            for (tasks, (age, error)) in tasks.into_iter().flat_map(|tasks| [(tasks, (2, 0.02)), (tasks, (20, 0.05))]) {
                day.start = days_ago(age);
                let (range, queues) =
                    (Range::last(day.duration(), 60, day.start + day.duration()), played(day.clone(), &config));
                let cloud = SimCloud::new(
                    Plant::with_tasks(&scenario(&queues, &config, workers(service_time)), tasks),
                    &config,
                );
                cloud.advance(86_400);
                let past = Past::read(&cloud, &config, None, None, range).now_or_never().unwrap().unwrap();
                let (estimate, truth) =
                    (past.on_time(queues[0].max_wait).unwrap(), cloud.plant.into_inner().finish().on_time);
                assert!(
                    (estimate - truth).abs() < error,
                    "{service_time} s on {tasks} tasks, {age} days ago: {estimate} for {truth}"
                );
            }
        }
    }
}
