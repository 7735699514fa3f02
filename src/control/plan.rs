//! From snapshots to counts. A live tick and `explain` both decide through [`plan`].

use super::allocate::{Decision, Limits, Request, Work, allocate, as_one, needs_protection_count};
use super::demand::{demand, weights};
use super::doubt::Doubt;
use super::estimate::estimate;
use super::memory::{Memory, Point};
use super::observation::{Observation, Tasks};
use super::reason::Reason;
use super::reconcile::{Context, Reconciled, reconcile};
use super::rules::Rules;
use super::snapshot::{Snapshot, Target, Tier};

#[derive(Clone, Debug)]
pub struct Plan {
    pub decision: Decision,
    pub limits: Limits,
    /// Of all targets as one, before the change.
    pub tasks: Tasks,
    pub tiers: Vec<TierPlan>,
    /// The earlier queue that needs most tasks, and how many.
    pub neediest: Option<(String, u32)>,
    /// It might scale in if more were known about stopping its tasks.
    pub lacks_stop_facts: bool,
}

#[derive(Clone, Debug)]
pub struct TierPlan {
    /// `None` if a queue could not be read.
    pub work: Option<Work>,
    /// The snapshot's, with the live count and the queue's counters taken in.
    pub memory: Memory,
    pub doubts: Vec<Doubt>,
}

/// A plan for each snapshot, in order.
pub fn plan(snapshots: &[Snapshot]) -> Vec<Plan> {
    let assessed: Vec<Assessed> = snapshots.iter().map(assess).collect();
    let requests: Vec<Request> = snapshots
        .iter()
        .zip(&assessed)
        .map(|(snapshot, own)| own.request(snapshot))
        .collect();
    let decisions = allocate(&requests);
    let asides = Vec::from_iter(requests.iter().map(|request| {
        (
            request
                .neediest
                .map(|(queue, tasks)| (queue.to_owned(), tasks)),
            lacks_stop_facts(request),
        )
    }));
    let plans = assessed.into_iter().zip(decisions).zip(asides);
    plans
        .map(
            |(
                (
                    Assessed {
                        limits,
                        tasks,
                        tiers,
                    },
                    decision,
                ),
                (neediest, lacks_stop_facts),
            )| Plan {
                decision,
                limits,
                tasks,
                tiers,
                neediest,
                lacks_stop_facts,
            },
        )
        .collect()
}

/// One service, before it meets the others.
struct Assessed {
    limits: Limits,
    tasks: Tasks,
    tiers: Vec<TierPlan>,
}

/// Reconcile, estimate and demand, for each tier.
fn assess(snapshot: &Snapshot) -> Assessed {
    let (now, pace, limits, tasks) = (
        snapshot.now,
        snapshot.pace,
        Limits::of(snapshot),
        as_one(snapshot),
    );
    let hands_off = snapshot.dry_run || snapshot.is_paused();
    let in_charge = !hands_off
        && tasks.running < limits.most().min(limits.bounds.max)
        && !snapshot.whole().memory.pool_was_short;
    let (mut load_ahead, mut waiting_ahead) = (0.0, 0.0);
    let of_tier = |(
        index,
        Tier {
            rules,
            sample,
            outlook,
            memory,
            ..
        },
    ): (usize, &Tier)| {
        let context = Context {
            now,
            rules,
            tasks,
            pace,
            memory,
            is_whole: index + 1 == snapshot.tiers.len(),
        };
        let unread = || Reconciled {
            reading: None,
            memory: memory.clone(),
            doubts: Vec::new(),
        };
        let Reconciled {
            reading,
            memory,
            doubts,
        } = sample
            .as_ref()
            .map_or_else(unread, |own| reconcile(own, &context));
        let memory = memory.with_desired(now, tasks.desired);
        let work = reading.map(|reading| {
            let (minutes, memory, outlook, least) =
                (&memory.minutes[..], &memory, *outlook, limits.least());
            let seen = Observation {
                now,
                rules,
                reading,
                minutes,
                tasks,
                least,
                pace,
                outlook,
                load_ahead,
                waiting_ahead,
                in_charge,
                memory,
            };
            let workload = estimate(&seen);
            (load_ahead, waiting_ahead) = (workload.load.unwrap_or(0.0), workload.waiting);
            Work {
                reading,
                demand: demand(&seen, &workload),
                workload,
            }
        });
        TierPlan {
            work,
            memory,
            doubts,
        }
    };
    let mut tiers = Vec::from_iter(snapshot.tiers.iter().enumerate().map(of_tier));
    if let [
        earlier @ ..,
        TierPlan {
            work: Some(whole), ..
        },
    ] = &mut tiers[..]
    {
        for (tier, plan) in snapshot.tiers.iter().zip(earlier) {
            if let Some((share, own)) = tier
                .sample
                .as_ref()
                .and_then(|own| own.crew.share)
                .zip(plan.work.as_mut())
            {
                weights::allow_for(
                    share,
                    &tier.rules,
                    &own.workload,
                    &whole.workload,
                    &mut own.demand,
                );
            }
        }
    }
    Assessed {
        limits,
        tasks,
        tiers,
    }
}

impl Assessed {
    fn request<'a>(&'a self, snapshot: &'a Snapshot) -> Request<'a> {
        let (whole, earlier) = self.tiers.split_last().expect("a service has a queue");
        let needs = earlier
            .iter()
            .zip(&snapshot.tiers)
            .filter_map(|(plan, tier)| {
                Some((
                    tier.queue.as_deref()?,
                    plan.work.as_ref()?.demand.count_from(self.tasks.desired),
                ))
            });
        Request {
            snapshot,
            rules: snapshot.rules(),
            limits: self.limits,
            tasks: self.tasks,
            memory: &whole.memory,
            work: whole.work.as_ref(),
            neediest: needs.max_by_key(|need| need.1),
        }
    }
}

fn lacks_stop_facts(request: &Request) -> bool {
    let (snapshot, Some(work)) = (request.snapshot, request.work) else {
        return false;
    };
    let may_hand_over = snapshot.targets[1..]
        .iter()
        .any(|second| second.tasks.desired > second.bounds.min);
    let may_fall = work.demand.keep.max(request.limits.bounds.min) < request.tasks.desired
        || snapshot.pool.is_some()
        || may_hand_over;
    let working = work.workload.quiet_for.is_none() || work.reading.unseen_jobs > 0.0;
    let lacks = |Target { tasks, stop, .. }: &Target| {
        tasks.running > 0
            && stop.protected_tasks.is_none()
            && needs_protection_count(request.rules, *stop)
    };
    may_fall && working && !snapshot.is_paused() && snapshot.targets.iter().any(lacks)
}

impl Plan {
    pub fn whole(&self) -> &TierPlan {
        &self.tiers[self.tiers.len() - 1]
    }

    /// What a dry run reports. It never gets to take its steps down, so this is where they would end.
    /// Nor does it get to fill the backlog that the policy leaves room for, so the load itself is the least.
    pub fn proposed(&self, rules: &Rules) -> u32 {
        let Decision {
            desired,
            needed,
            held,
            ..
        } = self.decision;
        let load = self
            .whole()
            .work
            .as_ref()
            .and_then(|work| work.workload.load)
            .filter(|_| rules.promise().is_some());
        let earlier = self.tiers[..self.tiers.len() - 1]
            .iter()
            .filter_map(|tier| Some(tier.work.as_ref()?.demand.needed));
        let lasting = (earlier.fold(needed, u32::max) + held).max(self.limits.bounds.min);
        let carried = rules
            .tasks(load.unwrap_or(0.0))
            .min(self.tasks.desired)
            .min(self.limits.most());
        if desired > self.tasks.desired {
            desired
        } else {
            desired.min(lasting).max(carried)
        }
    }

    /// Each tier's memory for the next tick. `desired` is the count that this one has left.
    pub fn next_memories(&self, snapshot: &Snapshot, desired: u32) -> Vec<Memory> {
        let is_short =
            |reason: &Reason| matches!(reason, Reason::PoolShare { .. } | Reason::PoolFull { .. });
        let next = |(index, tier): (usize, &TierPlan)| {
            let mut memory = tier.memory.clone().with_desired(snapshot.now, desired);
            memory.pool_was_short = self.decision.reasons.iter().any(is_short);
            // A tick that is delivered twice is remembered once.
            if let Some(Work {
                workload, demand, ..
            }) = tier
                .work
                .as_ref()
                .filter(|_| !memory.is_repeat(snapshot.now))
            {
                let point = Point {
                    at: snapshot.now,
                    waiting: workload.waiting,
                    busy: workload.busy,
                    running: self.tasks.running,
                    desired,
                    needed: if index + 1 == self.tiers.len() {
                        self.decision.needed
                    } else {
                        demand.needed
                    },
                    service_time: workload.service_time,
                    late: workload.lateness.map_or(0.0, |lateness| lateness.a_minute),
                };
                memory.remember(point);
                let before = snapshot.tiers[index]
                    .memory
                    .last_desired
                    .unwrap_or(self.tasks.desired);
                let stopped = before.saturating_sub(self.tasks.desired)
                    + self.tasks.desired.saturating_sub(desired);
                let timeout = snapshot.targets[0]
                    .stop
                    .timeout
                    .filter(|_| workload.exposure.time_left.is_some());
                let chance = timeout.map(|timeout| workload.exposure.chance(timeout));
                memory.stops.add(
                    snapshot.now,
                    stopped,
                    (workload.busy, self.tasks.running),
                    chance,
                );
                (memory.load, memory.lagging_load) = (workload.load, workload.lagging_load);
                memory.lateness = workload.lateness;
                (memory.margin, memory.startup_time) = (
                    workload.margin.map(|margin| margin.0),
                    snapshot.pace.launch_time,
                );
            }
            memory
        };
        self.tiers.iter().enumerate().map(next).collect()
    }
}
