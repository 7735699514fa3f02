//! What a tick needs of the world. AWS is one implementation, and the simulator another.

use std::borrow::Cow;

use crate::config::{Queue, ServiceConfig};
use crate::control::{Bounds, StopFacts, Tasks};
use crate::failure::Answer;
use crate::source::Sample;
use crate::units::Seconds;

/// A method that takes a list answers with a list of the same length and order. Batching, paging,
/// pacing and time-outs are the implementation's business. Where calls are scarce, what is asked for
/// first is served first.
pub trait Cloud {
    /// For the queues of each service, from SQS or from its broker.
    async fn samples(&self, services: &[&[Queue]], now: i64) -> Vec<Answer<Sample>>;
    async fn services(&self, services: &[&ServiceConfig], now: i64) -> Vec<Answer<Service>>;
    async fn read_metrics(&self, queries: &[Query]) -> Vec<Answer<Series>>;
    /// The time that some of the running tasks took to start, the newest task first.
    async fn startup_times(&self, service: &ServiceConfig) -> Answer<Vec<Seconds>>;
    /// All but the count of protected tasks, which changes from tick to tick. With them comes a sentence
    /// that names the container, where the stop timeout may be only a sidecar's.
    async fn stop_facts(&self, config: &ServiceConfig, service: &Service) -> Answer<(StopFacts, Option<String>)>;
    async fn protected_tasks(&self, service: &ServiceConfig) -> Answer<u32>;
    /// Fails as superseded if the count is seen to be no longer `from`.
    async fn set_desired(&self, service: &ServiceConfig, from: u32, to: u32) -> Answer<()>;
    async fn write_metrics(&self, namespace: &str, data: &[Datum]) -> Vec<Answer<()>>;
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Service {
    pub tasks: Tasks,
    /// A service under an external deployment controller may have none.
    pub task_definition: Option<String>,
    pub fargate: bool,
    /// A group's own minimum and maximum size.
    pub sizes: Option<Bounds>,
    /// Those whose keys begin with `headroom:`.
    pub tags: Vec<(String, String)>,
    pub account: Option<String>,
    /// Why it is unknown whether a rollout is under way. `tasks` then says that one has just begun.
    pub doubt: Option<String>,
    /// ECS's newest complaint about starting its tasks.
    pub event: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Metric {
    pub name: Cow<'static, str>,
    pub dimensions: Vec<(Cow<'static, str>, String)>,
}

impl Metric {
    pub fn new(name: &'static str, dimensions: impl IntoIterator<Item = (&'static str, String)>) -> Self {
        Self {
            name: name.into(),
            dimensions: dimensions.into_iter().map(|(name, value)| (name.into(), value)).collect(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Statistic {
    Sum,
    Average,
    Maximum,
    SampleCount,
    /// Of a count for each minute that may have been written twice: its average, times the period's minutes.
    Total,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Range {
    pub start: i64,
    pub end: i64,
    pub period: i64,
}

impl Range {
    /// The last `span` seconds, in whole periods, with the period that is under way.
    pub fn last(span: i64, period: i64, now: i64) -> Self {
        let floor = |time: i64| time - time.rem_euclid(period);
        Self { start: floor(now - span), end: floor(now) + period, period }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Query {
    pub namespace: String,
    pub metric: Metric,
    pub statistic: Statistic,
    pub range: Range,
    /// Set for a metric of another account.
    pub account: Option<String>,
}

/// (start of the period, value), oldest first.
pub type Series = Vec<(i64, f64)>;

#[derive(Clone, Debug, PartialEq)]
pub struct Datum {
    pub metric: Metric,
    pub at: i64,
    pub value: f64,
    /// It is kept by the second, and not by the minute.
    pub fine: bool,
}
