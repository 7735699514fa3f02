//! CloudWatch's metrics, without its SDK.

use std::borrow::Cow;

use async_trait::async_trait;

use crate::failure::Answer;
use crate::series::{Range, Series};

/// CloudWatch, or the simulator's model of it. A list is answered by a list of the same length and order.
#[async_trait(?Send)]
pub trait Metrics {
    async fn read_metrics(&self, queries: &[Query]) -> Vec<Answer<Series>>;
    async fn write_metrics(&self, namespace: &str, data: &[Datum]) -> Vec<Answer<()>>;
}

/// Runs several lists of queries as one batch, and hands each list its own answers.
pub async fn read_together(
    metrics: &dyn Metrics,
    lists: Vec<Vec<Query>>,
) -> Vec<Vec<Answer<Series>>> {
    let lengths = Vec::from_iter(lists.iter().map(Vec::len));
    let queries = Vec::from_iter(lists.into_iter().flatten());
    if queries.is_empty() {
        return vec![Vec::new(); lengths.len()];
    }
    let mut answers = metrics.read_metrics(&queries).await.into_iter();
    let take = |length| answers.by_ref().take(length).collect();
    lengths.into_iter().map(take).collect()
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Metric {
    pub name: Cow<'static, str>,
    pub dimensions: Vec<(Cow<'static, str>, String)>,
}

impl Metric {
    pub fn new(
        name: &'static str,
        dimensions: impl IntoIterator<Item = (&'static str, String)>,
    ) -> Self {
        Self {
            name: name.into(),
            dimensions: dimensions
                .into_iter()
                .map(|(name, value)| (name.into(), value))
                .collect(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Statistic {
    Sum,
    Average,
    Maximum,
    SampleCount,
    /// The sum of a count whose minutes may each have been written twice: its average, times the period's minutes.
    Total,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Query {
    pub namespace: String,
    pub metric: Metric,
    pub statistic: Statistic,
    pub range: Range,
    /// The metric's account, if that is not the caller's.
    pub account: Option<String>,
}

/// One value to be written.
#[derive(Clone, Debug, PartialEq)]
pub struct Datum {
    pub metric: Metric,
    pub at: i64,
    pub value: f64,
    /// The value is kept by the second, and not by the minute.
    pub fine: bool,
}
