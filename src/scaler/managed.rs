//! One service during one tick: what was read, what the core made of it, and what came of that.

use jiff::Timestamp;

use super::cache::{Cache, Last, MINUTE, TierCache, Worker};
use super::cloud::Service;
use super::failures;
use super::overrides::Overrides;
use super::record::{Action, RECORD_FORMAT, Record};
use super::situation::Situation;
use crate::config::{ServiceConfig, Tier};
use crate::control::{
    Bounds, DEFAULT_STARTUP_TIME, Decision, Demand, Limits, Observation, Outlook, Override, Reading, Reason, Request,
    Rules, StopFacts, Target, Workload, bounds_at, demand, estimate,
};
use crate::failure::{Answer, FailureKind, noted};
use crate::source::{Context, Depth, Sample};

/// A scheduled minimum starts this many mean start-up times early, so that slow starters make it too.
const SCHEDULE_LEAD: f64 = 1.5;

pub struct Managed<'a> {
    pub config: &'a ServiceConfig,
    pub tiers: Vec<Tier<'a>>,
    pub cache: Cache,
    pub now: i64,
    /// The service, and the one that it overflows to. It is empty if either could not be described.
    pub services: Vec<Service>,
    pub sample: Option<Sample>,
    pub metrics_read: bool,
    /// The same as `services`, as the core sees them.
    pub targets: Vec<Target>,
    pub limits: Limits,
    pub overrides: Overrides,
    /// One for each tier; it is empty if a queue could not be read.
    pub assessed: Vec<Assessed>,
    changed_from: Option<u32>,
    pub decision: Option<Decision>,
    /// One for each tier, as they stood when the count was decided.
    situations: Vec<Situation>,
    /// This is the minute's first tick, which writes the state.
    pub opens_minute: bool,
    pub action: Action,
    pub warnings: Vec<String>,
    pub errors: Vec<String>,
}

pub struct Assessed {
    pub reading: Reading,
    pub outlook: Outlook,
    pub load_ahead: f64,
    pub in_charge: bool,
    pub workload: Workload,
    pub demand: Demand,
}

impl<'a> Managed<'a> {
    pub fn new(config: &'a ServiceConfig, cache: Option<Cache>, now: i64) -> Self {
        let (tiers, mut cache): (Vec<_>, _) = (config.tiers().collect(), cache.unwrap_or_default());
        cache.begin(tiers.len(), now);
        Self {
            config,
            tiers,
            opens_minute: cache.wrote_state.due(MINUTE, now),
            cache,
            now,
            services: Vec::new(),
            sample: None,
            metrics_read: true,
            targets: Vec::new(),
            limits: Limits { bounds: config.whole_bounds(), pin: None, cap: None },
            overrides: Overrides::default(),
            assessed: Vec::new(),
            changed_from: None,
            decision: None,
            situations: Vec::new(),
            action: Action::Failed,
            warnings: Vec::new(),
            errors: Vec::new(),
        }
    }

    /// Puts a failure on the record.
    pub fn noted<T>(&mut self, answer: Answer<T>) -> Option<T> {
        noted(&mut self.errors, answer)
    }

    /// For a look-up that can wait: finding no room in a rate limit is then no error.
    pub fn unless_deferred<T>(&mut self, answer: Answer<T>) -> Option<T> {
        let deferred = answer.as_ref().is_err_and(|failure| failure.kind == FailureKind::Deferred);
        noted(if deferred { &mut self.warnings } else { &mut self.errors }, answer)
    }

    /// Of a tier's queues together.
    pub fn depth(&self, tier: usize) -> Option<Depth> {
        self.sample.as_ref()?.depths[..self.tiers[tier].queues.len()].iter().copied().reduce(Depth::plus)
    }

    pub fn account(&self) -> Option<&str> {
        self.services.first()?.account.as_deref()
    }

    pub fn worker(&self, target: usize) -> Worker {
        (self.services[target].task_definition.clone(), self.config.container.clone())
    }

    /// What is known so far about stopping a target's tasks.
    pub fn stop_facts(&self, target: usize) -> StopFacts {
        let stop = &self.cache.stops[target];
        let facts = stop.facts.as_ref().filter(|(worker, _)| *worker == self.worker(target));
        let protected_tasks = stop.protected.map(|(tasks, ..)| tasks);
        facts.map_or(StopFacts::default(), |&(_, facts)| StopFacts { protected_tasks, ..facts })
    }

    /// Estimate and demand, for each tier.
    pub fn assess(&mut self) {
        if self.services.is_empty() {
            return;
        }
        self.read_limits();
        let (now, launch_time) = (self.now, self.cache.launch_time);
        let tasks = Target::together(&self.targets, &self.cache.whole().memory, now);
        let most = self.limits.cap.map_or(self.limits.bounds.max, |cap| cap.tasks.min(self.limits.bounds.max));
        let hands_off = self.config.dry_run || self.config.rules.paused || tasks.paused_by_tag;
        let in_charge = !hands_off && tasks.running < most && !self.cache.pool_was_short;
        self.changed_from =
            self.cache.whole().memory.last_desired.filter(|&last| last != tasks.desired && self.targets.len() == 1);
        let mut load_ahead = 0.0;
        for index in 0..self.tiers.len() {
            let (depth, rules) = (self.depth(index), &self.tiers[index].rules);
            let cache = &mut self.cache.tiers[index];
            cache.memory.saw_desired(now, tasks.desired);
            let Some(depth) = depth else { continue };
            let reading = cache.reader.reading(&depth, &Context { now, rules, tasks, memory: &cache.memory });
            let outlook = outlook(cache, rules, now);
            let (minutes, memory) = (&cache.reader.minutes, &cache.memory);
            let seen = Observation {
                now,
                rules,
                reading,
                minutes,
                tasks,
                launch_time,
                outlook,
                load_ahead,
                in_charge,
                memory,
            };
            let workload = estimate(&seen);
            let demand = demand(&seen, &workload);
            let assessed = Assessed { reading, outlook, load_ahead, in_charge, workload, demand };
            load_ahead = assessed.workload.load.unwrap_or(0.0);
            self.assessed.push(assessed);
        }
    }

    fn read_limits(&mut self) {
        let (config, now, memory) = (self.config, self.now, &self.cache.whole().memory);
        let mut overrides: Vec<Overrides> = self
            .services
            .iter()
            .map(|service| Overrides::read(&service.tags, config.whole_bounds().max, now))
            .collect();
        let target = |(index, own): (usize, &ServiceConfig)| {
            let mut tasks = self.services[index].tasks;
            tasks.paused_by_tag |= overrides[index].paused;
            Target { tasks, bounds: own.bounds, stop: self.stop_facts(index) }
        };
        self.targets = config.targets().enumerate().map(target).collect();

        let stated = config.rules.promise().and_then(|promise| promise.startup_time);
        let startup_time = stated.or(self.cache.launch_time).or(memory.startup_time).unwrap_or(DEFAULT_STARTUP_TIME);
        let lead = memory.tick(now) + startup_time * SCHEDULE_LEAD;
        let Bounds { min, max } = bounds_at(config.whole_bounds(), &config.schedules, now, lead);
        // A group refuses any count outside its own sizes.
        let fit = |count: u32| self.services[0].sizes.map_or(count, |sizes| count.clamp(sizes.min, sizes.max));
        let fitted = |own: Option<Override>| own.map(|own| Override { tasks: fit(own.tasks), ..own });
        let bounds = Bounds { min: fit(min), max: fit(max) };
        self.limits = Limits { bounds, pin: fitted(overrides[0].pin), cap: fitted(overrides[0].cap) };
        self.errors.extend(overrides.iter_mut().flat_map(|own| own.faults.drain(..)));
        self.overrides = overrides.swap_remove(0);
    }

    pub fn request(&self) -> Request<'_> {
        let (whole, earlier) = self.assessed.split_last().unzip();
        let desired = self.cache.whole().memory.last_desired.unwrap_or(0);
        let needs = earlier.unwrap_or_default().iter().zip(&self.config.queues);
        Request {
            now: self.now,
            rules: &self.config.rules,
            targets: &self.targets,
            limits: self.limits,
            pool: self.config.pool.as_ref(),
            dry_run: self.config.dry_run,
            metrics_read: self.metrics_read,
            memory: &self.cache.whole().memory,
            work: whole.map(|whole| (&whole.reading, &whole.workload, &whole.demand)),
            neediest: needs
                .map(|(tier, queue)| (queue.name.as_str(), tier.demand.count_from(desired)))
                .max_by_key(|need| need.1),
        }
    }

    /// Whether a scale-out is likely. It decides only the order of the calls.
    pub fn wants_more(&self) -> bool {
        let floor = self.limits.bounds.min.max(self.limits.pin.map_or(0, |pin| pin.tasks));
        let wanted =
            self.assessed.iter().map(|tier| tier.demand.wanted.min(self.limits.bounds.max)).fold(floor, u32::max);
        let desired =
            self.cache.whole().memory.last_desired.filter(|_| !self.targets.is_empty() && !self.config.dry_run);
        desired.is_some_and(|desired| wanted > desired)
    }

    pub fn decided(&mut self, decision: Option<Decision>) {
        let Some(decision) = decision else { return };
        self.situations = (0..self.tiers.len()).map(|tier| Situation::new(self, tier, &decision)).collect();
        let unchanged = self.targets.iter().map(|target| target.tasks.desired).eq(decision.counts.iter().copied());
        self.action = if unchanged { Action::Held } else { Action::Proposed };
        self.cache.pool_was_short =
            decision.reasons.iter().any(|reason| matches!(reason, Reason::PoolShare { .. } | Reason::PoolFull { .. }));
        self.decision = Some(decision);
    }

    /// For each target whose count is to change: from what, and to what.
    pub fn changes(&self) -> impl Iterator<Item = (&'a ServiceConfig, u32, u32)> {
        let counts = self.decision.iter().filter(|_| !self.config.dry_run).flat_map(|decision| &decision.counts);
        let all = self
            .config
            .targets()
            .zip(&self.targets)
            .zip(counts)
            .map(|((config, target), &to)| (config, target.tasks.desired, to));
        all.filter(|(_, from, to)| from != to)
    }

    pub fn finish(mut self) -> (Cache, Record) {
        let failing = failures::find(&self);
        self.explain_trouble();
        self.warnings.extend(failing.map(|failing| failing.to_string()));
        let blank = Record {
            format: RECORD_FORMAT,
            version: env!("CARGO_PKG_VERSION").into(),
            time: Timestamp::from_second(self.now).unwrap_or_default(),
            cluster: self.config.id.cluster.clone(),
            service: self.config.id.name.clone(),
            owner: self.config.owner.clone(),
            dry_run: self.config.dry_run,
            action: Action::Held,
            ..Record::default()
        };
        let name = |tier: &Tier| tier.promised_queue().map(ToString::to_string);
        let whole = self.situations.pop();
        let earlier =
            self.situations.into_iter().zip(self.assessed).zip(&self.tiers).map(|((situation, assessed), tier)| {
                let desired = assessed.demand.count_from(situation.tasks.desired);
                let decision = Decision {
                    desired,
                    needed: assessed.demand.needed,
                    reasons: assessed.demand.reasons,
                    ..Decision::default()
                };
                Record { queue: name(tier), decision: Some(decision), situation: Some(situation), ..blank.clone() }
            });
        let record = Record {
            queue: self.tiers.last().and_then(name),
            earlier_queues: earlier.collect(),
            action: self.action,
            warnings: self.warnings,
            errors: self.errors,
            gaps: self.sample.map(|sample| sample.gaps).unwrap_or_default(),
            notes: self.overrides.notes,
            changed_from: self.changed_from,
            failing,
            decision: self.decision,
            situation: whole,
            opens_minute: self.opens_minute,
            ..blank
        };
        self.cache.ticked = Last(Some(self.now));
        if self.opens_minute {
            self.cache.wrote_state = self.cache.ticked;
        }
        (self.cache, record)
    }

    /// Adds what the reasons alone cannot say: ECS's own words, and causes that lie in the configuration.
    fn explain_trouble(&mut self) {
        let mut warnings = Vec::new();
        for reason in self.decision.iter().flat_map(|decision| &decision.reasons) {
            match reason {
                Reason::AgentNotProtecting => self.errors.push(reason.to_string()),
                _ => warnings.extend(reason.is_warning().then(|| reason.to_string())),
            }
            if let Reason::GuardCuts { .. } = reason {
                warnings.extend(
                    self.services.iter().enumerate().find_map(|(index, _)| self.cache.stops[index].doubt.clone()),
                );
                warnings.extend(self.too_many_in_flight());
            }
        }
        for Service { tasks, event, .. } in self.services.iter().filter(|own| own.tasks.running < own.tasks.desired) {
            warnings.extend(
                event.as_ref().map(|event| {
                    format!("{} of {} tasks are running. ECS says: {event}", tasks.running, tasks.desired)
                }),
            );
        }
        warnings.extend(self.cache.whole().unmetered_queue.as_ref().map(|queue| {
            format!(
                "CloudWatch shows no metrics for queue {queue}, so depth alone decides. \
                 Another account's queue needs cross-account observability."
            )
        }));
        self.warnings.splice(..0, warnings);
    }

    fn too_many_in_flight(&self) -> Option<String> {
        let (taken, tasks) =
            (self.assessed.last()?.reading.taken?, self.targets.iter().map(|target| target.tasks.running).sum());
        failures::concurrency_doubt(taken, tasks, &self.config.rules)
    }
}

fn outlook(cache: &mut TierCache, rules: &Rules, now: i64) -> Outlook {
    let (Some(promise), Some(history)) = (rules.promise(), &mut cache.history) else { return Outlook::default() };
    history.learn(now, &cache.reader.minutes);
    let startup_time = promise.startup_time.or(cache.memory.startup_time).unwrap_or(DEFAULT_STARTUP_TIME);
    history.outlook(promise, cache.memory.tick(now), startup_time, now)
}
