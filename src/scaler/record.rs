//! The last step of a tick: what was read, what was planned and what came of it, as a record.

use jiff::Timestamp;

use super::apply::Outcome;
use super::facts::Facts;
use super::failures;
use super::problems::Problems;
use super::service::{Service, Undescribed};
use crate::config::ServiceConfig;
use crate::control::{Decision, Plan, Reason, Snapshot};
use crate::failure::FailureKind;
use crate::formats::{Action, RECORD_FORMAT, Record, RecordedDecision, Situation};

/// Everything that one tick found and did for one service.
pub struct Ticked<'a> {
    pub service: &'a Service<'a>,
    pub snapshot: &'a Snapshot,
    pub plan: &'a Plan,
    pub outcome: &'a Outcome,
    pub facts: &'a Facts,
    pub problems: &'a Problems,
    /// The count that the previous tick left, if somebody else has changed it since.
    pub changed_from: Option<u32>,
    pub opens_minute: bool,
}

/// Returns the record of a service that got no plan.
pub fn of_undescribed(
    service: &Undescribed,
    problems: &Problems,
    opens_minute: bool,
    now: i64,
) -> Record {
    Record {
        action: Action::Failed,
        errors: problems.errors.clone(),
        opens_minute,
        ..blank(service.config, now)
    }
}

fn blank(config: &ServiceConfig, now: i64) -> Record {
    Record {
        format: RECORD_FORMAT,
        version: env!("CARGO_PKG_VERSION").into(),
        time: Timestamp::from_second(now).unwrap_or_default(),
        cluster: config.address.scope().into(),
        service: config.address.name().into(),
        owner: config.owner.clone(),
        dry_run: config.dry_run,
        ..Record::default()
    }
}

impl Ticked<'_> {
    pub fn record(&self) -> Record {
        let last = self.snapshot.tiers.len() - 1;
        let dead_letters = self
            .facts
            .counters()
            .map_or(0.0, |counters| counters.dead_letters);
        let failing = failures::find(
            self.plan,
            self.snapshot.rules(),
            dead_letters,
            self.snapshot.now,
        );
        let doubts = Vec::from_iter(self.plan.whole().doubts.iter().map(ToString::to_string));

        let mut warnings = self.advice();
        warnings.extend(doubts.clone());
        warnings.extend(self.problems.warnings.clone());
        let mut errors = self.problems.errors.clone();
        for failure in &self.outcome.failures {
            match failure.kind {
                FailureKind::Superseded => warnings.push(failure.message.clone()),
                _ => errors.push(failure.message.clone()),
            }
        }
        warnings.extend(failing.map(|failing| failing.to_string()));
        errors.extend(self.mistakes());

        let samples = self.service.samples.as_ref();
        Record {
            earlier_queues: (0..last).map(|tier| self.of_earlier_tier(tier)).collect(),
            action: self.outcome.action,
            warnings,
            errors,
            gaps: samples
                .map(|samples| samples.gaps.clone())
                .unwrap_or_default(),
            doubts,
            notes: self.service.overrides[0].notes.clone(),
            changed_from: self.changed_from,
            failing,
            opens_minute: self.opens_minute,
            ..self.of_tier(last, self.plan.decision.clone())
        }
    }

    fn of_tier(&self, tier: usize, decision: Decision) -> Record {
        Record {
            queue: self.snapshot.tiers[tier].queue.clone(),
            decision: Some(RecordedDecision::from(decision)),
            situation: Some(Situation::new(self.snapshot, self.plan, tier)),
            ..blank(self.service.config, self.snapshot.now)
        }
    }

    /// Returns the record of a tier before the last. Its decision is the count that this tier alone would ask for.
    fn of_earlier_tier(&self, tier: usize) -> Record {
        let mut decision = Decision {
            desired: self.plan.tasks.desired,
            ..Decision::default()
        };
        if let Some(work) = &self.plan.tiers[tier].work {
            decision.desired = work.demand.count_from(self.plan.tasks.desired);
            decision.needed = work.demand.needed;
            decision.reasons = work.demand.reasons.clone();
        }
        self.of_tier(tier, decision)
    }

    /// Returns what is wrong with the service's overrides or its agent.
    fn mistakes(&self) -> Vec<String> {
        let overrides = &self.service.overrides;
        let mut mistakes =
            Vec::from_iter(overrides.iter().flat_map(|target| target.faults.clone()));
        if self
            .plan
            .decision
            .reasons
            .contains(&Reason::AgentNotProtecting)
        {
            mistakes.push(Reason::AgentNotProtecting.to_string());
        }
        if overrides[1..]
            .iter()
            .any(|fallback| fallback.pin.or(fallback.cap).is_some())
        {
            mistakes.push(
                "a pin or cap on the overflow service is ignored; put it on the first service, where it binds both".into(),
            );
        }
        mistakes
    }

    /// Returns the reasons that are warnings, and what the reasons alone cannot say.
    fn advice(&self) -> Vec<String> {
        let mut advice = Vec::new();
        for reason in self
            .plan
            .decision
            .reasons
            .iter()
            .filter(|reason| reason.is_warning())
        {
            advice.push(reason.to_string());
            if let Reason::GuardCuts { .. } = reason {
                let mut known = self.facts.stops.iter().flat_map(|stops| &stops.stopping);
                advice.extend(known.find_map(|known| known.stopping.doubt.clone()));
            }
        }
        if let Some(pool) = &self.service.config.pool
            && let Some(member) = &pool.invalid_member
        {
            advice.push(format!(
                "Pool {} does not grow until {member} is corrected.",
                pool.name
            ));
        }
        for target in &self.service.targets {
            let tasks = target.tasks;
            if let Some(complaint) = &target.complaint
                && tasks.running < tasks.desired
            {
                advice.push(format!(
                    "{} of {} tasks are running. {complaint}",
                    tasks.running, tasks.desired
                ));
            }
        }
        advice.extend(
            self.facts
                .counters()
                .and_then(|counters| counters.gap.clone()),
        );
        advice
    }
}
