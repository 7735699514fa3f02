//! One service's passage through one tick.

use jiff::Timestamp;

use super::cloud::Service;
use super::overflow::Pair;
use super::overrides::Overrides;
use super::record::{Action, RECORD_FORMAT, Record};
use super::situation::Situation;
use super::tracked::{Tracked, Worker};
use crate::config::ServiceConfig;
use crate::control::{
    Bounds, Claims, Decision, Depth, Memory, Observation, Outcome, Outlook, Pin, Reason, Tuning, bounds_at, step,
};
use crate::failure::{Answer, FailureKind, noted};

/// A scheduled minimum starts this many mean start-up times early, so that slow starters make it too.
const SCHEDULE_LEAD: f64 = 1.5;

pub struct Turn<'a> {
    pub config: &'a ServiceConfig,
    pub tracked: Tracked,
    pub now: i64,
    pub service: Option<Service>,
    /// That, and the service that it overflows to.
    pub parts: Vec<Service>,
    pair: Option<Pair>,
    /// One for each queue; `None` if any could not be read.
    pub depths: Option<Vec<Depth>>,
    pub metrics_read: bool,
    pub decided: Option<Decided>,
    pub action: Action,
    pub warnings: Vec<String>,
    pub errors: Vec<String>,
}

pub struct Decided {
    pub seen: Observation,
    pub outcome: Outcome,
    /// It replaces the tracked memory when the turn ends. Until then the step can be taken again.
    pub memory: Memory,
}

impl<'a> Turn<'a> {
    pub fn new(config: &'a ServiceConfig, mut tracked: Tracked, now: i64) -> Self {
        tracked.begin(now);
        let (action, warnings, errors) = (Action::Failed, Vec::new(), Vec::new());
        Self {
            config,
            tracked,
            now,
            service: None,
            parts: Vec::new(),
            pair: None,
            depths: None,
            metrics_read: true,
            decided: None,
            action,
            warnings,
            errors,
        }
    }

    /// Puts a failure on the record.
    pub fn noted<T>(&mut self, answer: Answer<T>) -> Option<T> {
        noted(&mut self.errors, answer)
    }

    /// For a look-up that can wait: finding no turn is then no error.
    pub fn unless_deferred<T>(&mut self, answer: Answer<T>) -> Option<T> {
        let deferred = answer.as_ref().is_err_and(|failure| failure.kind == FailureKind::Deferred);
        noted(if deferred { &mut self.warnings } else { &mut self.errors }, answer)
    }

    pub fn depth(&self) -> Option<Depth> {
        self.depths.as_ref()?.iter().copied().reduce(Depth::plus)
    }

    pub fn worker(&self) -> Worker {
        (self.service.as_ref().and_then(|service| service.task_definition.clone()), self.config.container.clone())
    }

    /// Takes in what was described, one answer for each of its targets.
    pub fn learn_parts(&mut self, parts: Vec<Answer<Service>>) {
        self.parts = self.noted(parts.into_iter().collect()).unwrap_or_default();
        self.errors.extend(self.parts.iter().filter_map(|part| part.doubt.clone()));
        self.service = self.parts.first().cloned();
    }

    pub fn decide(&mut self, mut claims: Claims) {
        let Some(Service { mut tasks, sizes, tags, .. }) = self.service.clone() else { return };
        let (config, outlook, now) = (self.config, self.outlook(), self.now);
        let (tracked, startup_time) = (&self.tracked, self.tracked.startup_time(&config.rules));
        if let (Some(second), [_, described]) = (&config.overflow, &self.parts[..]) {
            let pair = Pair::new(
                [tasks, described.tasks],
                [config.bounds, second.bounds],
                tracked.stuck,
                (&tracked.memory, startup_time, now),
            );
            (tasks, self.pair) = (pair.as_one(), Some(pair));
        }
        let overrides = Overrides::read(&tags, config.whole_bounds().max, now);
        let within_sizes = |count: u32| sizes.map_or(count, |sizes| count.clamp(sizes.min, sizes.max));
        tasks.paused_by_tag |= overrides.paused;
        claims.pin = overrides.pin.filter(|_| !config.is_lane).map(|pin| Pin { tasks: within_sizes(pin.tasks), ..pin });
        let lead = tracked.memory.tick(now) + startup_time * SCHEDULE_LEAD;
        let Bounds { min, max } = bounds_at(config.whole_bounds(), &config.schedules, now, lead);
        let stop = tracked.stop_facts.as_ref().filter(|(worker, _)| *worker == self.worker());
        self.conclude(Observation {
            tasks,
            bounds: Bounds { min: within_sizes(min), max: within_sizes(max) },
            depth: self.depth(),
            traffic: tracked.traffic.clone(),
            metrics_read: self.metrics_read,
            launch_time: tracked.launch_time,
            outlook,
            stop: stop.map(|&(_, facts)| facts).unwrap_or_default(),
            dry_run: config.dry_run,
            claims,
        });
        self.errors.extend(overrides.faults);
        self.tracked.stuck = self.pair.is_some_and(|pair| pair.stuck);
    }

    /// What this lane, with those before it, asks of the next.
    pub fn claims(&self) -> Option<Claims> {
        let (Decided { outcome, .. }, queue) = (self.decided.as_ref()?, self.config.promised_queue()?);
        let queue = match outcome.decision.reasons.last() {
            Some(Reason::Queue { queue, .. }) => queue,
            _ => &queue.name,
        };
        let ahead = outcome.workload.arrivals.unwrap_or_default().rate;
        Some(Claims { ahead, neediest: Some((queue.clone(), outcome.decision.desired)), ..Claims::default() })
    }

    /// For each target whose count is to change: from what, and to what.
    pub fn changes(&self) -> Vec<(&'a ServiceConfig, u32, u32)> {
        let decision = self.decided.as_ref().map(|decided| &decided.outcome.decision);
        let is_paused = |decision: &&Decision| matches!(decision.reasons.last(), Some(Reason::Paused { .. }));
        let Some(decision) =
            decision.filter(|decision| !(is_paused(decision) || self.config.dry_run || self.config.is_lane))
        else {
            return Vec::new();
        };
        let counts = self.pair.map_or([decision.desired; 2], |pair| pair.split(decision));
        let changes = self
            .config
            .targets()
            .zip(&self.parts)
            .zip(counts)
            .map(|((target, part), to)| (target, part.tasks.desired, to));
        changes.filter(|(_, from, to)| from != to).collect()
    }

    fn outlook(&mut self) -> Outlook {
        let (rules, tracked) = (&self.config.rules, &mut self.tracked);
        let startup_time = tracked.startup_time(rules);
        let promise = rules.promise().filter(|promise| promise.forecast);
        let Some((promise, history)) = promise.zip(tracked.history.as_mut()) else { return Outlook::default() };
        history.learn(self.now, &tracked.traffic);
        history.outlook(promise, &Tuning::default(), tracked.memory.tick(self.now), startup_time, self.now)
    }

    /// Decides again, with one more fact.
    pub fn reconsider(&mut self, learn: impl FnOnce(&mut Observation)) {
        if let Some(Decided { mut seen, .. }) = self.decided.take() {
            learn(&mut seen);
            self.conclude(seen);
        }
    }

    fn conclude(&mut self, seen: Observation) {
        let (outcome, memory) =
            step(&self.config.rules, &Tuning::default(), self.tracked.memory.clone(), &seen, self.now);
        self.action = if outcome.decision.desired == seen.tasks.desired { Action::Held } else { Action::Proposed };
        self.decided = Some(Decided { seen, outcome, memory });
    }

    /// The desired count before the tick, and the one decided on.
    pub fn counts(&self) -> Option<(u32, u32)> {
        self.decided.as_ref().map(|decided| (decided.seen.tasks.desired, decided.outcome.decision.desired))
    }

    pub fn held_by(&self, reason: &Reason) -> bool {
        self.decided.as_ref().is_some_and(|decided| decided.outcome.decision.reasons.last() == Some(reason))
    }

    pub fn finish(mut self) -> (Tracked, Record) {
        let stored = self.decided.map(|Decided { seen, outcome, memory }| {
            let before = std::mem::replace(&mut self.tracked.memory, memory);
            (outcome.decision.clone(), Situation::new(&self.config.rules, &before, &seen, outcome, self.now))
        });
        let (decision, situation) = stored.unzip();
        let reasons = decision.iter().flat_map(|decision| &decision.reasons);
        let mut warnings: Vec<String> = reasons.filter(|reason| reason.is_warning()).map(Reason::to_string).collect();
        warnings.append(&mut self.warnings);
        warnings.extend(self.tracked.unmetered_queue.as_ref().map(|queue| {
            format!(
                "CloudWatch shows no metrics for queue {queue}, so depth alone decides. \
                 Another account's queue needs cross-account observability."
            )
        }));
        if let Some(second) = self.config.overflow.as_ref().filter(|_| self.tracked.stuck) {
            warnings.push(format!("The service's tasks are not starting, so {} runs them.", second.id));
        }
        let record = Record {
            format: RECORD_FORMAT,
            version: env!("CARGO_PKG_VERSION").into(),
            time: Timestamp::from_second(self.now).unwrap_or_default(),
            cluster: self.config.id.cluster.clone(),
            service: self.config.id.name.clone(),
            queue: self.config.promised_queue().map(ToString::to_string),
            earlier_queues: Vec::new(),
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
