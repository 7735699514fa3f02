//! From snapshots to counts. A live tick and `explain` both decide through [`plan`].

use super::allocate::{Decision, Limits, Request, Work, allocate, as_one, needs_protection_count};
use super::capacity::{concurrency, in_use};
use super::demand::{demand, weights};
use super::doubt::Doubt;
use super::estimate::{Workload, estimate};
use super::memory::{Memory, Point};
use super::observation::{Observation, Reading, Tasks};
use super::reason::Reason;
use super::reconcile::{Reconciled, reconcile};
use super::rules::Rules;
use super::snapshot::{Snapshot, Target};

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
    /// The concurrency that the entry or the workers state.
    pub stated_concurrency: Option<u32>,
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

/// Reconciles, estimates and finds the demand, for each tier.
fn assess(snapshot: &Snapshot) -> Assessed {
    let limits = Limits::of(snapshot);
    let tasks = as_one(snapshot);
    let hands_off = snapshot.dry_run || snapshot.is_paused();
    let whole = snapshot.whole();
    let last = snapshot.tiers.len() - 1;
    let guess = whole.rules.first_concurrency();
    let unread = |index: usize| Observation {
        now: snapshot.now,
        rules: &snapshot.tiers[index].rules,
        reading: Reading::default(),
        tasks,
        concurrency: whole.memory.concurrency().unwrap_or(guess),
        least: limits.least(),
        pace: snapshot.pace,
        outlook: snapshot.tiers[index].outlook,
        cutoff: snapshot.cutoff,
        load_ahead: 0.0,
        waiting_ahead: 0.0,
        is_whole: index == last,
        may_have_parked: false,
        in_charge: !hands_off
            && tasks.running < limits.most().min(limits.bounds.max)
            && !whole.memory.pool_was_short,
        memory: &snapshot.tiers[index].memory,
    };
    let reconciled = |index: usize| match &snapshot.tiers[index].sample {
        Some(sample) => reconcile(sample, &unread(index)),
        None => Reconciled {
            reading: None,
            memory: snapshot.tiers[index].memory.clone(),
            doubts: Vec::new(),
        },
    };
    let readings = Vec::from_iter((0..=last).map(reconciled));

    // Only all queues together show what a task holds.
    let of_whole = readings[last].reading.map(|reading| {
        let unread = Observation {
            memory: &readings[last].memory,
            ..unread(last)
        };
        in_use::observe(unread, reading)
    });
    let concurrency = of_whole
        .as_ref()
        .map_or(unread(last).concurrency, concurrency::learn);
    let stated_concurrency = of_whole
        .as_ref()
        .map_or(whole.memory.stated_concurrency, concurrency::stated);

    let mut tiers: Vec<TierPlan> = Vec::new();
    for (
        index,
        Reconciled {
            reading,
            memory,
            mut doubts,
        },
    ) in readings.into_iter().enumerate()
    {
        let memory = memory.with_desired(snapshot.now, tasks.desired);
        let ahead = tiers
            .last()
            .and_then(|tier| tier.work.as_ref())
            .map(|work| &work.workload);
        let seen = reading.map(|reading| {
            let unread = Observation {
                concurrency,
                load_ahead: ahead.and_then(Workload::smoothed_load).unwrap_or(0.0),
                waiting_ahead: ahead.map_or(0.0, |workload| workload.waiting),
                memory: &memory,
                ..unread(index)
            };
            in_use::observe(unread, reading)
        });
        doubts.extend(
            seen.filter(|seen| seen.is_whole)
                .and_then(|seen| concurrency::doubt(&seen)),
        );
        let work = seen.map(|seen| {
            let workload = estimate(&seen);
            Work {
                reading: seen.reading,
                demand: demand(&seen, &workload),
                workload,
            }
        });
        let lateness = work.as_ref().and_then(|work| work.workload.lateness);
        if lateness.is_some_and(|lateness| lateness.is_unknown) {
            doubts.push(Doubt::WaitsUnknown);
        }
        tiers.push(TierPlan {
            work,
            memory,
            stated_concurrency,
            doubts,
        });
    }
    allow_for_weights(snapshot, &mut tiers);
    Assessed {
        limits,
        tasks,
        tiers,
    }
}

fn allow_for_weights(snapshot: &Snapshot, tiers: &mut [TierPlan]) {
    let [
        earlier @ ..,
        TierPlan {
            work: Some(whole), ..
        },
    ] = tiers
    else {
        return;
    };
    for (tier, plan) in snapshot.tiers.iter().zip(earlier) {
        let share = tier.sample.as_ref().and_then(|sample| sample.crew.share);
        if let Some((share, work)) = share.zip(plan.work.as_mut()) {
            weights::allow_for(
                share,
                &tier.rules,
                &work.workload,
                &whole.workload,
                &mut work.demand,
            );
        }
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
    let working = work.workload.quiet_for.is_none() || work.reading.most_jobs > 0.0;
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
            .and_then(|work| {
                Some(
                    work.workload
                        .concurrency
                        .tasks(work.workload.smoothed_load()?),
                )
            })
            .filter(|_| rules.promise().is_some());
        let earlier = self.tiers[..self.tiers.len() - 1]
            .iter()
            .filter_map(|tier| Some(tier.work.as_ref()?.demand.needed));
        let lasting = (earlier.fold(needed, u32::max) + held).max(self.limits.bounds.min);
        let carried = load
            .unwrap_or(0)
            .min(self.tasks.desired)
            .min(self.limits.most());
        if desired > self.tasks.desired {
            desired
        } else {
            desired.min(lasting).max(carried)
        }
    }

    /// Returns each tier's memory for the next tick. `desired` is the count that this one has left.
    pub fn next_memories(&self, snapshot: &Snapshot, desired: u32) -> Vec<Memory> {
        let is_short =
            |reason: &Reason| matches!(reason, Reason::PoolShare { .. } | Reason::PoolFull { .. });
        let next = |(index, tier): (usize, &TierPlan)| {
            let mut memory = tier.memory.clone().with_desired(snapshot.now, desired);
            memory.pool_was_short = self.decision.reasons.iter().any(is_short);
            // A tick that is delivered twice is remembered once.
            if let Some(work) = tier
                .work
                .as_ref()
                .filter(|_| !memory.is_repeat(snapshot.now))
            {
                self.remember_stops(&mut memory, snapshot, index, &work.workload, desired);
                self.remember_estimates(&mut memory, snapshot, index, work, desired);
            }
            memory
        };
        self.tiers.iter().enumerate().map(next).collect()
    }

    fn remember_stops(
        &self,
        memory: &mut Memory,
        snapshot: &Snapshot,
        index: usize,
        workload: &Workload,
        desired: u32,
    ) {
        let current = self.tasks.desired;
        let before = snapshot.tiers[index].memory.last_desired.unwrap_or(current);
        let stopped = before.saturating_sub(current) + current.saturating_sub(desired);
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
    }

    fn remember_estimates(
        &self,
        memory: &mut Memory,
        snapshot: &Snapshot,
        index: usize,
        work: &Work,
        desired: u32,
    ) {
        let workload = &work.workload;
        let is_whole = index + 1 == self.tiers.len();
        let max_wait = snapshot.tiers[index]
            .rules
            .promise()
            .map(|promise| promise.max_wait);
        memory.old_backlog = workload.backlog.beyond_memory(
            memory.watched_for(snapshot.now),
            max_wait.unwrap_or_default(),
        );
        memory.remember(Point {
            at: snapshot.now,
            waiting: workload.waiting,
            in_flight: work.reading.in_flight.or_zero(),
            saturated: workload.is_saturated.into(),
            busy: workload.busy,
            concurrency: workload.concurrency,
            running: self.tasks.running,
            desired,
            needed: if is_whole {
                self.decision.needed
            } else {
                work.demand.needed
            },
            service_time: workload.service_time,
            late: workload.lateness.map_or(0.0, |lateness| lateness.a_minute),
        });
        memory.load = workload.smoothed_load();
        memory.lagging_load = workload.load.map(|load| load.lagging);
        memory.usual_load = workload.remembered_load;
        memory.lateness = workload.lateness;
        memory.margin = workload.margin.map(|margin| margin.0);
        memory.startup_time = snapshot.pace.launch_time;
        memory.boot_time = workload.boot_time;
        memory.stated_concurrency = self.tiers[index].stated_concurrency;
        memory.excess = workload.excess;
        if memory
            .limit
            .is_some_and(|limit| limit.is_proven() || workload.limit.is_none())
        {
            memory.limited_until = Some(snapshot.now);
        }
        memory.limit = workload.limit;
    }
}
