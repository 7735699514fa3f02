//! The verdict on a dry run.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use super::readiness::{self, Concurrency, Promised};
use crate::aws::Aws;
use crate::cli::online::past::{Past, by_the_minute};
use crate::cli::online::replay::workers_concurrency;
use crate::cloudwatch::counters::Origin;
use crate::config::{ServiceConfig, Tier};
use crate::formats::state;
use crate::scaler::TargetState;
use crate::series::Range;

/// On a dry run.
#[derive(Serialize)]
pub struct Verdict {
    pub proposed_task_hours: f64,
    pub actual_task_hours: f64,
    pub proposed_dollars: Option<f64>,
    /// In which it would have run fewer tasks than did run, while messages were late.
    pub minutes_fewer_while_late: usize,
    pub ready: bool,
    pub verdict: String,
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

fn minutes((start, end): (i64, i64)) -> Range {
    Range {
        start: start / 60 * 60,
        end,
        period: 60,
    }
}

impl DryRun<'_> {
    fn origin<'a>(&'a self, tier: &'a Tier) -> Origin<'a> {
        Origin {
            tier,
            account: self.service.account.as_deref(),
            namespace: self.namespace,
        }
    }

    /// For each minute in which the queue was read. Where the scaler stored no workers, SQS's messages in flight stand in.
    async fn busy(
        &self,
        tier: &Tier<'_>,
        past: &Past,
        proposed: &BTreeMap<i64, f64>,
        times: (i64, i64),
    ) -> anyhow::Result<BTreeMap<i64, f64>> {
        let query = state::query(
            self.namespace,
            state::metric(tier, state::BUSY),
            minutes(times),
        );
        let stored = by_the_minute(self.aws, vec![query]).await?.remove(0);
        if !stored.is_empty() || !self.config.source().keeps_history() {
            return Ok(stored.into_iter().collect());
        }
        let in_flight = BTreeMap::from_iter(
            past.minutes
                .iter()
                .filter_map(|minute| Some((minute.start, minute.in_flight?))),
        );
        Ok(proposed
            .keys()
            .map(|&at| (at, in_flight.get(&at).copied().unwrap_or(0.0)))
            .collect())
    }

    /// Judges the dry run from `start` to `end`, in seconds since 1970.
    pub async fn verdict(&self, start: i64, end: i64) -> anyhow::Result<Verdict> {
        let times = (start, end);
        let hours = (end - start) as f64 / 3600.0;
        let last = self.config.last_tier();
        let whole = Past::read(self.aws, self.origin(&last), minutes(times)).await?;
        let queries = [state::DESIRED, state::LATE]
            .map(|name| state::query(self.namespace, state::metric(&last, name), minutes(times)));
        let mut stored = by_the_minute(self.aws, queries.into()).await?;
        let actual = stored.remove(0);
        let late = BTreeMap::from_iter(stored.remove(0));
        let allowance = last
            .rules
            .promise()
            .map_or(1.0, |promise| promise.allowance());
        let late_minutes = Vec::from_iter(
            whole
                .minutes
                .iter()
                .filter(|minute| {
                    late.get(&minute.start)
                        .is_some_and(|&late| late > allowance * minute.sent.unwrap_or(0.0))
                })
                .map(|minute| minute.start),
        );
        let (tier, bounds) = (self.config.last_tier(), self.config.whole_bounds());
        // Version 0.2 stored only the need.
        let queries = [state::NEEDED, state::PROPOSED]
            .map(|name| state::query(self.namespace, state::metric(&tier, name), minutes(times)));
        let proposed: BTreeMap<i64, f64> = by_the_minute(self.aws, queries.into())
            .await?
            .into_iter()
            .flatten()
            .collect();
        let minute = |&(at, ran): &(i64, f64)| readiness::Minute {
            ran,
            proposed: proposed.get(&at).map_or(ran, |tasks| {
                tasks.clamp(bounds.min.into(), bounds.max.into())
            }),
            is_at_maximum: proposed.get(&at) >= Some(&bounds.max.into()),
            was_late: late_minutes.binary_search(&at).is_ok(),
        };
        let all = Vec::from_iter(actual.iter().map(minute));
        let task_hours = |of: fn(&readiness::Minute) -> f64| {
            all.iter().map(of).sum::<f64>() / all.len().max(1) as f64 * hours
        };
        let (ran, would) = (
            task_hours(|minute| minute.ran),
            task_hours(|minute| minute.proposed),
        );

        let mut queues = Vec::new();
        for tier in self.config.tiers() {
            let own = match tier.is_last() {
                true => None,
                false => Some(Past::read(self.aws, self.origin(&tier), minutes(times)).await?),
            };
            let past = own.as_ref().unwrap_or(&whole);
            let busy = self.busy(&tier, past, &proposed, times).await?;
            queues.push(Promised {
                queue: tier.promised_queue().map(|queue| queue.name.clone()),
                promise: tier.rules.promise().cloned().unwrap_or_default(),
                busy: actual.iter().map(|(at, _)| busy.get(at).copied()).collect(),
                messages: past.minutes.iter().filter_map(|minute| minute.sent).sum(),
            });
        }
        let (rules, now) = (&self.config.rules, Timestamp::now().as_second());
        let concurrency = Concurrency {
            stated: (!rules.finds_concurrency).then_some(rules.concurrency),
            workers_word: workers_concurrency(
                self.aws,
                self.config,
                self.service,
                self.log_group,
                now,
            )
            .await,
        };
        let (ready, advice) = readiness::judge(&all, &queues, concurrency);
        Ok(Verdict {
            proposed_task_hours: would,
            actual_task_hours: ran,
            proposed_dollars: self.price.map(|price| price * would),
            minutes_fewer_while_late: readiness::fewer_while_late(&all),
            ready,
            verdict: format!(
                "{advice} It proposed {:.1} tasks on average, where {:.1} ran.",
                would / hours,
                ran / hours
            ),
        })
    }
}
