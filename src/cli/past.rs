//! A workload's past, from CloudWatch.

use std::collections::BTreeMap;

use crate::aws::Aws;
use crate::config::ServiceConfig;
use crate::control::{Memory, Minute};
use crate::failure::Answer;
use crate::scaler::traffic::FIELDS;
use crate::scaler::{Cloud, Metric, Query, Range, Series, Statistic, state};

pub struct Past {
    /// Oldest first.
    pub minutes: Vec<Minute>,
    /// The start of a minute to the tasks that ran in it, and who recorded that.
    pub tasks: Option<(BTreeMap<i64, f64>, &'static str)>,
}

impl Past {
    /// Task counts are looked for if `namespace`, the scaler's, is given.
    pub async fn read(
        aws: &Aws,
        service: &ServiceConfig,
        account: Option<&str>,
        namespace: Option<&str>,
        range: Range,
    ) -> Answer<Self> {
        let queries: Vec<Query> =
            FIELDS.iter().flat_map(|field| field.queries(&service.queues, account, range)).collect();
        let series: Vec<Series> = aws.read_metrics(&queries).await.into_iter().collect::<Answer<_>>()?;
        let mut memory = Memory::default();
        for (field, series) in FIELDS.iter().zip(series.chunks(service.queues.len())) {
            field.combine(series).into_iter().for_each(|(start, value)| (field.store)(memory.minute(start), value));
        }
        let mut past = Self { minutes: memory.traffic, tasks: None };
        if let Some(namespace) = namespace {
            let (sources, queries): (Vec<_>, Vec<_>) = task_counts(service, namespace, range).into_iter().unzip();
            let series: Vec<Series> = aws.read_metrics(&queries).await.into_iter().collect::<Answer<_>>()?;
            let fullest = series
                .into_iter()
                .zip(sources)
                .filter(|(series, _)| !series.is_empty())
                .max_by_key(|(series, _)| series.len());
            past.tasks = fullest.map(|(series, source)| (series.into_iter().collect(), source));
        }
        Ok(past)
    }

    /// By Little's law, less the time that failed messages spent waiting for their next delivery.
    pub fn service_time(&self, concurrency: u32, visibility_timeout: u32) -> Option<f64> {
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
        Some(working.unwrap_or(held).min(at_most_busy) / deleted).filter(|seconds| seconds.is_normal())
    }
}

/// Of sources that reach equally far, the last is used.
fn task_counts(service: &ServiceConfig, namespace: &str, range: Range) -> [(&'static str, Query); 3] {
    let dimensions = vec![("ClusterName", service.id.cluster.clone()), ("ServiceName", service.id.name.clone())];
    let ecs = |namespace, name| state::query(namespace, Metric { name, dimensions: dimensions.clone() }, range);
    [
        // Each running task reports one sample a minute.
        (
            "the samples of ECS's CPUUtilization",
            Query { statistic: Statistic::SampleCount, ..ecs("AWS/ECS", "CPUUtilization") },
        ),
        ("Container Insights", ecs("ECS/ContainerInsights", "RunningTaskCount")),
        ("headroom's own metrics", state::query(namespace, state::metric(service, state::DESIRED), range)),
    ]
}
