//! A dry run's part of the report: its verdict, and the tasks that it proposed.

use jiff::Timestamp;
use serde::Serialize;

use crate::aws::Aws;
use crate::cli::online::past::by_the_minute;
use crate::cli::online::replay::workers_concurrency;
use crate::cli::readiness::{Candidate, DAY_MINUTES, Replayed};
use crate::config::ServiceConfig;
use crate::formats::state;
use crate::metrics::{Query, Statistic};
use crate::scaler::{Target, TargetState};
use crate::series::Range;
use crate::units::{HOUR, MINUTE, start_of};

#[derive(Serialize)]
pub struct Verdict {
    /// The task-hours of the counts that the scaler proposed, each a step from the other scaler's count.
    pub proposed_task_hours: f64,
    pub actual_task_hours: f64,
    pub proposed_dollars: Option<f64>,
    pub ready: bool,
    pub verdict: String,
    pub replay: Option<Replayed>,
}

/// A service that runs dry, and where its history is read.
pub struct DryRun<'a> {
    pub aws: &'a Aws,
    pub config: &'a ServiceConfig,
    pub service: &'a TargetState,
    pub namespace: &'a str,
    pub log_group: &'a str,
    /// The dollars that a task costs an hour, if that is known.
    pub price: Option<f64>,
}

impl DryRun<'_> {
    /// Judges the dry run from `start` to `end`, in seconds since 1970.
    pub async fn verdict(&self, start: i64, end: i64) -> anyhow::Result<Verdict> {
        let now = Timestamp::now().as_second();
        let candidate = Candidate {
            config: self.config,
            account: self.service.account.as_deref(),
            namespace: self.namespace,
            stop: self.aws.stopping(self.config, self.service).await?.facts,
            workers_concurrency: workers_concurrency(
                self.aws,
                self.config,
                self.service,
                self.log_group,
                now,
            )
            .await,
            day_minutes: DAY_MINUTES,
        };
        let readiness = candidate.judge(self.aws, start, end).await?;
        let [actual_task_hours, proposed_task_hours] = self.task_hours(start, end).await?;
        Ok(Verdict {
            proposed_task_hours,
            actual_task_hours,
            proposed_dollars: self.price.map(|price| price * proposed_task_hours),
            ready: readiness.ready,
            verdict: readiness.verdict,
            replay: readiness.replay,
        })
    }

    /// Returns the task-hours that ran and those that were proposed. Minutes without a count are taken at the mean.
    async fn task_hours(&self, start: i64, end: i64) -> anyhow::Result<[f64; 2]> {
        let range = Range {
            start: start_of(MINUTE, start),
            end,
            period: MINUTE.whole(),
        };
        let queries = [state::DESIRED, state::PROPOSED].map(|name| Query {
            statistic: Statistic::Average,
            ..state::query(
                self.namespace,
                state::metric(&self.config.last_tier(), name),
                range,
            )
        });
        let counts = by_the_minute(self.aws, queries.into()).await?;
        let hours = (end - start) as f64 / HOUR.0;
        Ok(std::array::from_fn(|index| {
            let sum = counts[index]
                .iter()
                .fold(0.0, |sum, (_, tasks)| sum + tasks);
            sum / counts[index].len().max(1) as f64 * hours
        }))
    }
}
