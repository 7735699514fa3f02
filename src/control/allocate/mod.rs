//! The third step: a count for every target of the fleet. Everything that joins or bounds is here.
//!
//! A later row wins over an earlier one. The manual's configuration page has the same table.
//!
//! | | Rule | It can |
//! |---|---|---|
//! | 1 | The demand of the neediest queue | raise or lower the count |
//! | 2 | The share of a pool that is short of tasks | lower it |
//! | 3 | Cooldowns, missing data, a rollout, and `max_scale_in` | keep it from moving |
//! | 4 | The guard | keep it from falling |
//! | 5 | `min_tasks`, and a scheduled minimum | raise it |
//! | 6 | `max_tasks`, and a scheduled maximum | lower it |
//! | 7 | A pin | raise it |
//! | 8 | A cap | lower it |
//! | 9 | The limit of a pool | keep it from rising |
//! | 10 | A pause | keep it from moving |

mod guard;
mod overflow;
mod pool;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::demand::Demand;
use super::estimate::Workload;
use super::memory::{Memory, SAME_TICK, TICK_JITTER, remaining};
use super::observation::{Reading, Tasks};
use super::reason::Reason;
use super::rules::{Bounds, Rules};
use crate::units::{MINUTE, Seconds};
pub use guard::{NEARLY_ALWAYS, StopFacts, needs_protection_count, remedies};
pub use pool::{Allotment, Pool};

/// A deployment that has not finished by now is stuck, and must not pin the bill.
const LONGEST_ROLLOUT: Seconds = Seconds(3600.0);

/// An ECS service or an Auto Scaling group.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target {
    pub tasks: Tasks,
    /// Its own, without schedules.
    pub bounds: Bounds,
    pub stop: StopFacts,
}

/// A pin or a cap.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Override {
    pub tasks: u32,
    pub until: Timestamp,
}

/// For all of a service's targets together.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    /// With the schedules that are open applied.
    pub bounds: Bounds,
    pub pin: Option<Override>,
    pub cap: Option<Override>,
}

/// One entry of the configuration, as this tick found it.
pub struct Request<'a> {
    pub now: i64,
    pub rules: &'a Rules,
    /// The service, and then the one that it overflows to. It is empty if either could not be described.
    pub targets: &'a [Target],
    pub limits: Limits,
    pub pool: Option<&'a Pool>,
    pub dry_run: bool,
    /// CloudWatch answered for the state and for the counters.
    pub metrics_read: bool,
    pub memory: &'a Memory,
    /// Of all its queues together; `None` if one could not be read.
    pub work: Option<(&'a Reading, &'a Workload, &'a Demand)>,
    /// Where each queue has a promise: the earlier one that needs most tasks, and how many.
    pub neediest: Option<(&'a str, u32)>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Decision {
    /// For all targets together.
    pub desired: u32,
    /// The tasks that were worth keeping.
    pub needed: u32,
    /// In the order in which they applied: the last one settled the count.
    pub reasons: Vec<Reason>,
    /// The count for each target. Records of version 0.2 lack it.
    #[serde(default)]
    pub counts: Vec<u32>,
    /// The tasks that only the guard keeps.
    #[serde(default)]
    pub held: u32,
    /// Its part of its pool.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allotment: Option<Allotment>,
}

impl Decision {
    fn at_least(&mut self, floor: u32, reason: Reason) {
        if self.desired < floor {
            self.desired = floor;
            self.reasons.push(reason);
        }
    }

    fn at_most(&mut self, ceiling: u32, reason: Reason) {
        if self.desired > ceiling {
            self.desired = ceiling;
            self.reasons.push(reason);
        }
    }
}

/// A decision for each request, in order. One whose targets are unknown gets none.
pub fn allocate(requests: &[Request]) -> Vec<Option<Decision>> {
    let alone: Vec<Option<Decision>> = requests.iter().map(|request| settle(request, None)).collect();
    let allotments = pool::share_out(requests, &alone);
    let decisions = requests.iter().zip(alone).zip(allotments);
    decisions
        .map(|((request, alone), allotment)| if allotment.is_some() { settle(request, allotment) } else { alone })
        .collect()
}

/// One service's count, given its part of its pool. This is the module's table, row by row.
pub fn settle(request: &Request, allotment: Option<Allotment>) -> Option<Decision> {
    let (first, Limits { bounds, pin, cap }) = (request.targets.first()?, request.limits);
    let current = request.tasks().desired;
    let mut decision = Decision { desired: current, needed: current, allotment, ..Decision::default() };
    if request.is_paused() {
        decision.reasons.push(Reason::Paused { by_tag: !request.rules.paused });
        decision.counts = request.targets.iter().map(|target| target.tasks.desired).collect();
        return Some(decision);
    }

    let mut floors: Vec<u32> = request.targets.iter().map(|target| target.tasks.desired).collect();
    if let Some((reading, workload, demand)) = request.work {
        (decision.needed, decision.reasons) = (demand.needed.min(bounds.max), demand.reasons.clone());
        decision.desired = demand.count_from(current);
        if let Some((queue, tasks)) = request.neediest {
            decision.at_least(tasks, Reason::Queue { queue: queue.into(), tasks });
        }
        if decision.desired > current {
            let tasks = guard::idle_while_leaving(request, first);
            decision.at_least(decision.desired.saturating_add(tasks), Reason::Leaving { tasks });
        }
        let share = allotment.map_or(u32::MAX, |allotment| allotment.share);
        let gives_back = share < decision.desired.min(current);
        decision.at_most(share, Reason::PoolShare { tasks: share });
        decision.at_least(bounds.min.min(current), Reason::Minimum { tasks: bounds.min });

        if decision.desired > current {
            if let Some(reason) = no_scale_out(request, current) {
                decision.at_most(current, reason);
            }
        } else if let Some(reason) = no_scale_in(request, reading, demand) {
            decision.at_least(current, reason);
        } else {
            let floor = slowest_fall(request, current);
            decision.at_least(floor, Reason::MaxScaleIn { tasks: floor });
            floors = guard::apply(request, reading, workload, gives_back, &mut decision);
        }
    } else {
        decision.reasons.push(Reason::NoDepth);
    }

    decision.at_least(bounds.min, Reason::Minimum { tasks: bounds.min });
    decision.at_most(bounds.max, Reason::Maximum { tasks: bounds.max });
    let mut most = bounds.max;
    if let Some(Override { tasks, until }) = pin {
        decision.at_least(tasks, Reason::Pinned { tasks, until });
        most = most.max(tasks);
    }
    if let Some(Override { tasks, until }) = cap {
        decision.at_most(tasks, Reason::Capped { tasks, until });
        most = most.min(tasks);
    }
    if let Some(tasks) = allotment.map(|allotment| allotment.most) {
        decision.at_most(tasks.max(current), Reason::PoolFull { tasks: tasks.max(current) });
    }
    overflow::split(request, &floors, most, &mut decision);
    Some(decision)
}

impl Request<'_> {
    pub fn tasks(&self) -> Tasks {
        Target::together(self.targets, self.memory, self.now)
    }

    fn is_paused(&self) -> bool {
        self.rules.paused || self.targets.first().is_some_and(|target| target.tasks.paused_by_tag)
    }
}

fn no_scale_out(request: &Request, current: u32) -> Option<Reason> {
    let cooldown = remaining(request.rules.scale_out_cooldown, request.memory.scaled_out_at, request.now);
    let reason = request.memory.is_repeat(request.now).then_some(Reason::Repeated);
    // A message at zero tasks waits for nothing.
    reason.or(cooldown.map(|left| Reason::ScaleOutCooldown { left })).filter(|_| current > 0)
}

/// The first reason to stop no task on this tick.
fn no_scale_in(request: &Request, reading: &Reading, demand: &Demand) -> Option<Reason> {
    let (memory, now, watched_for) = (request.memory, request.now, request.memory.watched_for(request.now));
    let never_seen =
        || memory.points.iter().all(|point| point.waiting + point.busy == 0.0) && memory.load.unwrap_or(0.0) < 1e-6;
    let last_change = memory.scaled_out_at.max(memory.scaled_in_at);
    let reasons = [
        memory.is_repeat(now).then_some(Reason::Repeated),
        (!request.metrics_read).then_some(Reason::NoMetrics),
        (reading.not_found && never_seen()).then_some(Reason::QueueNotFound),
        (watched_for + TICK_JITTER < demand.patience.max(MINUTE)).then_some(Reason::NoHistory { watched_for }),
        request.tasks().rollout_age.filter(|&age| age < LONGEST_ROLLOUT).map(|age| Reason::Rollout { age }),
        remaining(request.rules.scale_in_cooldown.max(SAME_TICK), last_change, now)
            .map(|left| Reason::ScaleInCooldown { left }),
    ];
    reasons.into_iter().flatten().next()
}

/// The lowest count that `max_scale_in` allows, counted from the highest of the last minute.
fn slowest_fall(request: &Request, current: u32) -> u32 {
    let Some(step) = request.rules.max_scale_in else { return 0 };
    let last_minute = request.memory.covering(MINUTE, request.now).unwrap_or_default();
    let highest = last_minute.iter().map(|point| point.desired).fold(current, u32::max);
    highest.saturating_sub(step.of(highest)).min(current)
}
