//! One tick for every service: read, plan, apply, record. It knows the world only through its [`Seams`].

mod apply;
mod facts;
mod failures;
mod lookups;
mod problems;
mod read;
mod record;
mod seams;
mod service;
#[cfg(test)]
mod stories;

use std::borrow::Cow;
use std::collections::HashMap;

use crate::config::{ServiceConfig, ServiceKey};
use crate::control::{Memory, Plan, Snapshot, plan};
use crate::formats::Record;
use crate::last::{Last, ONCE_A_MINUTE};
use apply::Outcome;
use facts::{Facts, TierFacts};
use lookups::{Budget, Candidate};
pub use read::Read;
use record::Ticked;
pub use seams::*;
use service::FleetProblems;

/// A new process with at most this many services makes its look-ups before it first decides.
const FEW_SERVICES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Live,
    /// Decide, but set no count and save no memory.
    ReadOnly,
}

/// Runs ticks, and carries what it has looked up from one to the next.
pub struct Scaler {
    mode: Mode,
    /// The key and the facts of each service, in the order of the configuration that was last read.
    keys: Vec<ServiceKey>,
    facts: Vec<Facts>,
    previous_tick: Last,
}

/// The plans of a tick, with the snapshots that they were made from.
struct Planned<'a> {
    snapshots: Cow<'a, [Snapshot]>,
    plans: Vec<Plan>,
    /// The guards lack facts, whose look-up has been put off until after the changes.
    defers_guards: bool,
}

impl Scaler {
    pub fn new(mode: Mode) -> Self {
        Self {
            mode,
            keys: Vec::new(),
            facts: Vec::new(),
            previous_tick: Last::NEVER,
        }
    }

    /// Runs the first step of a tick. It changes nothing outside this process, so the result may be dropped.
    pub async fn read<'a>(
        &mut self,
        seams: &mut Seams<'_>,
        services: &'a [ServiceConfig],
        now: i64,
    ) -> Read<'a> {
        let is_new = self.keys.is_empty() && services.len() <= FEW_SERVICES;
        let looks_up_first = is_new || self.mode == Mode::ReadOnly;
        let budget = looks_up_first.then(|| Budget::since(Last::NEVER, now));
        self.follow_configuration(services, now);
        read::read(seams, services, &mut self.facts, budget, now).await
    }

    /// Runs the rest of the tick that was last read, and returns a record for each service in the configuration's order.
    ///
    /// A failure stays within its service's record.
    pub async fn act(&mut self, seams: &mut Seams<'_>, read: &Read<'_>) -> Vec<Record> {
        let now = read.now;
        let budget = Budget::since(self.previous_tick, now);
        self.previous_tick = Last::at(now);
        let opens_minute =
            Vec::from_iter(self.facts.iter_mut().map(|facts| open_minute(facts, now)));
        let mut problems = read.problems.clone();

        let planned = self.plan(seams, read, &mut problems, budget).await;
        let Planned {
            snapshots, plans, ..
        } = &planned;
        let outcomes = if self.mode == Mode::Live {
            let outcomes = apply::apply(seams.target, &read.services, plans).await;
            let memories = next_memories(&planned, &outcomes);
            let requests = self.save_requests(read, &planned, &outcomes, &memories, &opens_minute);
            let answers = seams.store.save(&requests, now).await;
            for (service, answer) in read.services.iter().zip(answers) {
                problems[service.place].note(answer);
            }
            self.prepare_next_tick(seams, read, &planned, &memories, &mut problems, budget)
                .await;
            outcomes
        } else {
            let pairs = read.services.iter().zip(plans);
            pairs
                .map(|(service, plan)| Outcome::unapplied(service, plan))
                .collect()
        };

        let mut records = vec![Record::default(); self.facts.len()];
        for (index, service) in read.services.iter().enumerate() {
            let ticked = Ticked {
                service,
                snapshot: &snapshots[index],
                plan: &plans[index],
                outcome: &outcomes[index],
                facts: &self.facts[service.place],
                problems: &problems[service.place],
                changed_from: read.changed_from[index],
                opens_minute: opens_minute[service.place],
            };
            records[service.place] = ticked.record();
        }
        for service in &read.undescribed {
            let place = service.place;
            records[place] =
                record::of_undescribed(service, &problems[place], opens_minute[place], now);
        }
        records
    }

    /// Puts the facts into the configuration's order. A service that is no longer listed loses its own.
    fn follow_configuration(&mut self, services: &[ServiceConfig], now: i64) {
        let keys = Vec::from_iter(services.iter().map(ServiceConfig::key));
        if keys != self.keys {
            let mut known: HashMap<_, _> = self.keys.drain(..).zip(self.facts.drain(..)).collect();
            self.facts = keys
                .iter()
                .map(|key| known.remove(key).unwrap_or_default())
                .collect();
            self.keys = keys;
        }
        for (facts, service) in self.facts.iter_mut().zip(services) {
            facts
                .tiers
                .resize_with(service.tier_count(), TierFacts::default);
            facts.expire(now);
        }
    }

    /// Makes the plans. If a guard lacks a fact, it is looked up and they are made again, unless that would delay a scale-out.
    async fn plan<'a>(
        &mut self,
        seams: &Seams<'_>,
        read: &'a Read<'_>,
        problems: &mut FleetProblems,
        budget: Budget,
    ) -> Planned<'a> {
        let plans = plan(&read.snapshots);
        let lacks_facts = plans.iter().any(|plan| plan.lacks_stop_facts);
        // A fact that is looked up later is of use only if this process ticks again while the fact is fresh.
        let defers_guards = self.mode == Mode::Live
            && scales_out(&read.snapshots, &plans)
            && seams
                .store
                .expects_tick_within(lookups::PROTECTION_LIFETIME, read.now);
        if !lacks_facts || defers_guards {
            return Planned {
                snapshots: Cow::Borrowed(&read.snapshots),
                plans,
                defers_guards,
            };
        }

        let budget = match self.mode {
            Mode::Live => budget,
            Mode::ReadOnly => Budget::UNLIMITED,
        };
        let services = &read.services;
        lookups::for_guards(
            seams.target,
            services,
            &plans,
            &mut self.facts,
            problems,
            budget,
            read.now,
        )
        .await;
        let snapshots = Vec::from_iter(read.snapshots.iter().zip(services).map(
            |(snapshot, service)| {
                read::with_stop_facts(snapshot, service, &self.facts[service.place])
            },
        ));
        Planned {
            plans: plan(&snapshots),
            snapshots: Cow::Owned(snapshots),
            defers_guards: false,
        }
    }

    /// Returns what this tick leaves of each service, for the store.
    fn save_requests<'a>(
        &'a self,
        read: &'a Read<'_>,
        planned: &'a Planned<'_>,
        outcomes: &'a [Outcome],
        memories: &'a [Vec<Memory>],
        opens_minute: &[bool],
    ) -> Vec<SaveRequest<'a>> {
        let requests = read.services.iter().enumerate().map(|(index, service)| {
            let plan = &planned.plans[index];
            let outcome = &outcomes[index];
            let tiers = &self.facts[service.place].tiers;
            SaveRequest {
                config: service.config,
                tiers: &service.tiers,
                plan,
                memories: &memories[index],
                histories: tiers.iter().map(|tier| tier.history.as_ref()).collect(),
                counts: &outcome.counts,
                desired: outcome.desired(plan),
                cuts: plan.cuts(&planned.snapshots[index], &outcome.counts),
                opens_minute: opens_minute[service.place],
            }
        });
        requests.collect()
    }

    /// Makes the look-ups that no change had to wait for.
    async fn prepare_next_tick(
        &mut self,
        seams: &Seams<'_>,
        read: &Read<'_>,
        planned: &Planned<'_>,
        memories: &[Vec<Memory>],
        problems: &mut FleetProblems,
        budget: Budget,
    ) {
        let facts = &mut self.facts;
        if planned.defers_guards {
            lookups::for_guards(
                seams.target,
                &read.services,
                &planned.plans,
                facts,
                problems,
                budget,
                read.now,
            )
            .await;
        }
        let mut candidates = Vec::new();
        for ((service, snapshot), memories) in
            read.services.iter().zip(&read.snapshots).zip(memories)
        {
            for (tier, memory) in facts[service.place].tiers.iter_mut().zip(memories) {
                tier.is_piling_up = failures::is_piling_up(memory);
            }
            candidates.push(Candidate {
                service,
                memories,
                is_past_readable: snapshot.metrics_read,
            });
        }
        lookups::for_estimates(seams, &candidates, facts, problems, budget, read.now).await;
    }
}

/// Returns true if this is the service's first tick in a minute, and notes that.
fn open_minute(facts: &mut Facts, now: i64) -> bool {
    let opens_minute = facts.opened_minute.is_due(ONCE_A_MINUTE, now);
    if opens_minute {
        facts.opened_minute = Last::at(now);
    }
    opens_minute
}

/// Returns true if a plan raises the count of a target that is no dry run.
pub fn scales_out(snapshots: &[Snapshot], plans: &[Plan]) -> bool {
    snapshots.iter().zip(plans).any(|(snapshot, plan)| {
        let mut counts = snapshot.targets.iter().zip(&plan.decision.counts);
        !snapshot.dry_run && counts.any(|(target, &count)| count > target.tasks.desired)
    })
}

/// Returns the memories that each service's tiers take into the next tick.
fn next_memories(planned: &Planned, outcomes: &[Outcome]) -> Vec<Vec<Memory>> {
    let services = planned.snapshots.iter().zip(&planned.plans).zip(outcomes);
    services
        .map(|((snapshot, plan), outcome)| plan.next_memories(snapshot, outcome.desired(plan)))
        .collect()
}
