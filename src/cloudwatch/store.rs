//! CloudWatch custom metrics as a [`Store`]. [`state`] says how a memory is written as metrics.

use async_trait::async_trait;

use super::warm::{Left, Warm, WarmTier};
use super::{history, recall, stops};
use crate::config::ServiceConfig;
use crate::control::{Memory, Reason};
use crate::failure::Answer;
use crate::formats::sparse::{self, CutWrites, Terms};
use crate::formats::state;
use crate::metrics::{Datum, Metrics};
use crate::scaler::{HistoryRequest, LoadRequest, Loaded, SaveRequest, Store};
use crate::series::{Range, Series};

/// The seconds for which a pin can last at most.
const LONGEST_PIN: i64 = 30 * 86_400;

pub struct CloudWatchStore<'a> {
    metrics: &'a dyn Metrics,
    warm: &'a mut Warm,
}

impl<'a> CloudWatchStore<'a> {
    pub fn new(metrics: &'a dyn Metrics, warm: &'a mut Warm) -> Self {
        Self { metrics, warm }
    }

    /// Returns the counts that the previous tick left, if it is sure which tick that was.
    fn previous_counts(
        &self,
        config: &ServiceConfig,
        memory: &Memory,
        now: i64,
    ) -> Option<Vec<u32>> {
        let last_tick = &self.warm.last_tick;
        if let Some(left) = self.warm.left(config)
            && last_tick.was(left.at, now)
        {
            return Some(left.counts.clone());
        }
        // Only a minute's first tick stores its count, and a pair's is stored as one number.
        let stored = memory.points.last()?;
        let is_known = config.overflow.is_none() && last_tick.was_scheduled(stored.at, now);
        is_known.then(|| vec![stored.desired])
    }
}

#[async_trait(?Send)]
impl Store for CloudWatchStore<'_> {
    async fn load(&mut self, requests: &[LoadRequest<'_>], now: i64) -> Vec<Loaded> {
        let failures = recall::recall(self.metrics, self.warm, requests, now).await;
        let mut loaded = Vec::new();
        for (request, failures) in requests.iter().zip(failures) {
            let tiers = self.warm.service(request.config).tiers.iter();
            let memories = Vec::from_iter(tiers.map(|tier| tier.memory.clone()));
            loaded.push(Loaded {
                previous_counts: self.previous_counts(
                    request.config,
                    &memories[memories.len() - 1],
                    now,
                ),
                memories,
                failures,
            });
        }
        loaded
    }

    /// Keeps every tick's memories in this process, and writes those of a minute's first tick to CloudWatch.
    async fn save(&mut self, requests: &[SaveRequest<'_>], now: i64) -> Vec<Answer<()>> {
        for request in requests {
            let service = self.warm.service(request.config);
            for (tier, memory) in service.tiers.iter_mut().zip(request.memories) {
                tier.memory.clone_from(memory);
            }
            service.left = Some(Left {
                at: now,
                counts: request.counts.to_vec(),
                tasks: request.tasks(),
            });
            let mut reasons = request.plan.decision.reasons.iter();
            service.needs_past_stops |=
                reasons.any(|reason| matches!(reason, Reason::GuardCuts { .. }));
        }

        let mut lists = Vec::new();
        for request in requests {
            lists.push(data(
                request,
                &mut self.warm.service(request.config).tiers,
                now,
            ));
        }
        let written = self
            .metrics
            .write_metrics(&self.warm.namespace, &lists.concat())
            .await;
        stops::read_past(self.metrics, self.warm, requests, now).await;

        let mut written = written.into_iter();
        let mut answers = Vec::new();
        for (request, list) in requests.iter().zip(&lists) {
            let parts = Vec::from_iter(written.by_ref().take(list.len()));
            let answer: Answer<()> = parts.into_iter().collect();
            if request.opens_minute {
                let warm_tiers = &mut self.warm.service(request.config).tiers;
                for (warm_tier, tier) in warm_tiers.iter_mut().zip(request.tiers) {
                    warm_tier.stored_terms = answer.is_ok().then(|| Terms::configured(tier));
                }
            }
            if answer.is_err() {
                // The point that marks the day as unknown may be among those that were lost.
                for warm_tier in &mut self.warm.service(request.config).tiers {
                    warm_tier.cut_writes = CutWrites::default();
                }
            }
            answers.push(answer);
        }
        answers
    }

    async fn history(&self, requests: &[HistoryRequest<'_>], now: i64) -> Vec<Answer<Vec<Series>>> {
        history::read(self.metrics, &self.warm.namespace, requests, now).await
    }

    async fn last_counts(&self, services: &[&ServiceConfig], now: i64) -> Vec<Option<u32>> {
        let queries = Vec::from_iter(services.iter().map(|config| {
            let metric = state::metric(&config.last_tier(), state::DESIRED);
            state::query(
                &self.warm.namespace,
                metric,
                Range::last(LONGEST_PIN, 3600, now),
            )
        }));
        let answers = self.metrics.read_metrics(&queries).await;
        let last_count = |(config, hours): (&&ServiceConfig, Answer<Series>)| {
            let remembered = self.warm.left(config).map(|left| left.tasks);
            remembered.max(hours.ok().map(|hours| highest_of_last_two(&hours)))
        };
        services.iter().zip(answers).map(last_count).collect()
    }

    fn expects_tick_within(&self, seconds: i64, now: i64) -> bool {
        self.warm.last_tick.is_within(seconds, now)
    }
}

/// Returns the higher count of the last two hours that have one, since the newest hour may have only just begun.
fn highest_of_last_two(hours: &Series) -> u32 {
    let counts = hours.iter().rev().take(2).map(|&(_, count)| count as u32);
    counts.max().unwrap_or(0)
}

/// Returns the values that this tick writes for a service.
fn data(request: &SaveRequest, warm_tiers: &mut [WarmTier], now: i64) -> Vec<Datum> {
    let last = request.tiers.len() - 1;
    let cut_writes = &mut warm_tiers[last].cut_writes;
    let mut data = cut_writes.data(
        &request.tiers[last],
        request.cuts,
        request.opens_minute,
        now,
    );
    if !request.opens_minute {
        return data;
    }
    for (tier, warm_tier) in request.tiers.iter().zip(warm_tiers) {
        data.extend(sparse::promise(tier, warm_tier.stored_terms, now));
    }
    let plan = request.plan;
    let before = plan.tasks.desired;
    for ((tier, planned), memory) in request.tiers.iter().zip(&plan.tiers).zip(request.memories) {
        if request.desired != before && planned.memory.unbroken(now).is_empty() {
            // A cooldown is read back as a step in the series, so the step needs its lower end.
            data.extend(state::data(tier, now - 60, before, None));
        }
        let found = planned.work.as_ref().map(|work| (work, memory));
        data.extend(state::data(tier, now, request.desired, found));
        if tier.is_last() && request.config.dry_run {
            data.push(state::proposal(tier, now, plan.proposed(&tier.rules)));
        }
        data.extend(state::counters(tier, &memory.minutes, now));
    }
    data
}
