//! One service's passage through one tick.

use jiff::Timestamp;

use super::tracked::Tracked;
use super::{Action, RECORD_FORMAT, Record, Service};
use crate::config::ServiceConfig;
use crate::control::estimate::{Estimate, Evidence};
use crate::control::{Decision, Depth, Reason, Situation, StopFacts, bounds_at, decide};
use crate::failure::{Answer, noted};

/// A scheduled minimum starts this many mean start-up times early, so that slow starters make it too.
const SCHEDULE_LEAD: f64 = 1.5;

pub struct Turn<'a> {
    pub config: &'a ServiceConfig,
    pub tracked: Tracked,
    pub now: i64,
    pub service: Option<Service>,
    /// One for each queue; `None` if any could not be read.
    pub depths: Option<Vec<Depth>>,
    pub metrics_read: bool,
    pub outcome: Option<(Situation, Decision)>,
    pub action: Action,
    pub errors: Vec<String>,
}

impl<'a> Turn<'a> {
    pub fn new(config: &'a ServiceConfig, mut tracked: Tracked, now: i64) -> Self {
        tracked.begin(now);
        let action = Action::Failed;
        Self {
            config,
            tracked,
            now,
            service: None,
            depths: None,
            metrics_read: true,
            outcome: None,
            action,
            errors: Vec::new(),
        }
    }

    /// Puts a failure on the record.
    pub fn noted<T>(&mut self, answer: Answer<T>) -> Option<T> {
        noted(&mut self.errors, answer)
    }

    pub fn decide(&mut self) {
        let Some(Service { tasks, .. }) = self.service else { return };
        let ServiceConfig { rules, bounds, schedules, .. } = self.config;
        let Tracked { memory, history, startup_time, .. } = &mut self.tracked;
        memory.saw_desired(self.now, tasks.desired);
        if let Some(history) = history {
            history.learn(self.now, &memory.traffic);
        }
        let depth = self.depths.as_ref().and_then(|depths| depths.iter().copied().reduce(Depth::plus));
        let paused = rules.paused || tasks.paused_by_tag;
        let estimate = Estimate::new(&Evidence {
            now: self.now,
            rules,
            tasks: &tasks,
            depth: depth.as_ref(),
            memory,
            history: history.as_ref().filter(|_| rules.promise().is_some_and(|promise| promise.forecast)),
            startup_time: *startup_time,
            hands_tied: paused
                || self.config.dry_run
                || tasks.desired >= bounds_at(*bounds, schedules, self.now, 0.0).max,
        });
        let situation = Situation {
            rules: rules.clone(),
            bounds: bounds_at(*bounds, schedules, self.now, estimate.tick + SCHEDULE_LEAD * estimate.startup_time),
            tasks,
            depth,
            metrics_read: self.metrics_read,
            estimate,
            recent: memory.recent(self.now),
            stop: StopFacts { timeout: self.known_stop_timeout(), protected_tasks: None },
        };
        self.conclude(situation);
    }

    pub fn reconsider(&mut self, learn: impl FnOnce(&mut StopFacts)) {
        if let Some((mut situation, _)) = self.outcome.take() {
            learn(&mut situation.stop);
            self.conclude(situation);
        }
    }

    fn conclude(&mut self, situation: Situation) {
        let decision = decide(&situation);
        self.action = if decision.desired == situation.tasks.desired { Action::Held } else { Action::Proposed };
        self.outcome = Some((situation, decision));
    }

    pub fn held_by(&self, reason: &Reason) -> bool {
        self.outcome.as_ref().is_some_and(|(_, decision)| decision.reasons.last() == Some(reason))
    }

    fn known_stop_timeout(&self) -> Option<f64> {
        let Some(current) = &self.service.as_ref()?.task_definition else {
            return Some(StopFacts::DEFAULT_TIMEOUT);
        };
        self.tracked.stop_timeout.as_ref().filter(|(definition, _)| definition == current).map(|&(_, timeout)| timeout)
    }

    pub fn finish(self) -> (Tracked, Record) {
        let (situation, decision) = self.outcome.unzip();
        let reasons = decision.iter().flat_map(|decision| &decision.reasons);
        let mut warnings: Vec<String> = reasons.filter(|reason| reason.is_warning()).map(Reason::to_string).collect();
        warnings.extend(self.tracked.unmetered_queue.as_ref().map(|queue| {
            format!(
                "CloudWatch shows no metrics for queue {queue}, so depth alone decides. \
                 Another account's queue needs cross-account observability."
            )
        }));
        let record = Record {
            format: RECORD_FORMAT,
            version: env!("CARGO_PKG_VERSION").into(),
            time: Timestamp::from_second(self.now).unwrap_or_default(),
            cluster: self.config.id.cluster.clone(),
            service: self.config.id.name.clone(),
            dry_run: self.config.dry_run,
            action: self.action,
            warnings,
            errors: self.errors,
            decision,
            situation,
        };
        (self.tracked, record)
    }
}
