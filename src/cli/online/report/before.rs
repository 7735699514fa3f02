//! The weeks before headroom took over, which a saving is measured against.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use super::baseline::Baseline;
use super::stored::{DAY, HOUR, KEPT, Reader};
use crate::aws::account::task_counts;
use crate::cli::online::past::by_the_hour;
use crate::cloudwatch::counters::SENT;
use crate::metrics::Metrics;
use crate::series::Range;

const LONGEST: i64 = 28 * DAY;

#[derive(Serialize)]
pub struct Before {
    pub start: Timestamp,
    pub hours: f64,
    pub messages: f64,
    pub task_hours: f64,
    #[serde(skip)]
    pub baseline: Baseline,
}

impl<M: Metrics> Reader<'_, M> {
    /// Returns up to four weeks before the takeover, if AWS counted the tasks in them.
    pub async fn before(&self, took_over: i64) -> anyhow::Result<Option<Before>> {
        let end = took_over / HOUR * HOUR;
        let range = Range {
            start: (end - LONGEST).max((self.now - KEPT) / HOUR * HOUR),
            end,
            period: HOUR,
        };
        if range.start >= end {
            return Ok(None);
        }
        let sources = task_counts(&self.config.address, range);
        let queries = sources.into_iter().map(|(_, query)| query).collect();
        let counts = by_the_hour(self.metrics, queries).await?;
        let tasks = counts
            .into_iter()
            .max_by_key(BTreeMap::len)
            .unwrap_or_default();
        let Some(&first) = tasks.keys().next() else {
            return Ok(None);
        };

        let queries = SENT.queries(self.origin(&self.config.last_tier()), range);
        let sent = by_the_hour(self.metrics, queries).await?;
        let messages_in = |hour: &i64| sent.iter().filter_map(|queue| queue.get(hour)).sum::<f64>();
        let samples = Vec::from_iter(
            tasks
                .iter()
                .map(|(hour, &count)| (messages_in(hour), count)),
        );
        let Some(baseline) = Baseline::fit(&samples) else {
            return Ok(None);
        };
        let hours = ((end - first) / HOUR) as f64;
        Ok(Some(Before {
            start: Timestamp::from_second(first)?,
            hours,
            messages: tasks.keys().map(messages_in).sum(),
            task_hours: tasks.values().sum::<f64>() / tasks.len() as f64 * hours,
            baseline,
        }))
    }
}
