//! The last step: a count for every target of the fleet. Everything that joins or bounds is here.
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

mod budget;
mod guard;
mod holds;
mod idle;
mod overflow;
mod pool;
mod range;
mod remedies;
mod request;
mod share;

use std::iter::zip;

use super::reason::Reason;
use super::rules::Guard;
use super::snapshot::{Allotment, Override};
pub use budget::harmless_chance;
pub use guard::{lacks_stop_facts, needs_protection_count, unprotected_share};
use overflow::Pair;
pub use overflow::combined_tasks;
use range::Range;
pub use remedies::remedies;
pub use request::{Decision, Limits, QueueNeed, Request, TierPlan, Work};

/// Returns a decision for each request, in order.
pub fn allocate(requests: &[Request]) -> Vec<Decision> {
    // Each service is first decided as if it had no pool, which gives its claim on the pool.
    let mut decisions = Vec::from_iter(requests.iter().map(|request| decide(request, None)));
    let allotments = pool::share_out(requests, &decisions);
    for (index, (request, allotment)) in zip(requests, allotments).enumerate() {
        if allotment.is_some() {
            decisions[index] = decide(request, allotment);
        }
    }
    decisions
}

/// Returns one service's counts, given its part of its pool. This is the module's table, row by row.
fn decide(request: &Request, allotment: Option<Allotment>) -> Decision {
    let targets = &request.snapshot.targets;
    let current = request.tasks.desired;
    let mut decision = Decision {
        desired: current,
        needed: current,
        allotment,
        ..Decision::default()
    };
    if request.snapshot.is_paused() {
        let by_tag = !request.rules().paused;
        decision.reasons.push(Reason::Paused { by_tag });
        decision.counts = targets.iter().map(|target| target.tasks.desired).collect();
        return decision;
    }

    let scale_in_hold = holds::no_scale_in(request);
    let range = |index| range::find(request, index, scale_in_hold.is_some());
    let ranges = Vec::from_iter((0..targets.len()).map(range));
    if let Some(work) = request.work() {
        let owes_its_pool = follow_demand(request, work, &mut decision);
        if decision.desired > current {
            if let Some(reason) = holds::no_scale_out(request) {
                decision.at_most(current, reason);
            }
        } else if let Some(reason) = scale_in_hold {
            decision.at_least(current, reason);
        } else {
            restrain_scale_in(request, work, &ranges, owes_its_pool, &mut decision);
        }
    } else {
        decision.reasons.push(Reason::NoDepth);
    }
    apply_limits(request, &ranges, &mut decision);
    idle::stop_one(request, &mut decision);
    match Pair::new(request, &ranges) {
        Some(pair) => pair.divide(&mut decision),
        None => decision.counts = vec![decision.desired],
    }
    decision
}

/// Applies rows 1 and 2. Returns true if the service has tasks that it wants to keep, but that its pool needs elsewhere.
fn follow_demand(request: &Request, work: &Work, decision: &mut Decision) -> bool {
    let bounds = request.limits.bounds;
    let current = request.tasks.desired;
    decision.desired = work.demand.count_from(current);
    decision.needed = work.demand.needed.min(bounds.max);
    decision.reasons = work.demand.reasons.clone();
    if let Some(QueueNeed { queue, tasks }) = request.neediest.clone() {
        decision.at_least(tasks, Reason::Queue { queue, tasks });
    }
    if decision.desired > current {
        let tasks = guard::idle_while_leaving(request, &work.workload);
        let with_replacements = decision.desired.saturating_add(tasks);
        decision.at_least(with_replacements, Reason::Leaving { tasks });
    }

    let share = decision.allotment.map_or(u32::MAX, |part| part.share);
    let owes_its_pool = share < decision.desired.min(current);
    decision.at_most(share, Reason::PoolShare { tasks: share });
    // A scale-in that the minimum stops anyway should not be blamed on a cooldown or the guard.
    let tasks = bounds.min;
    decision.at_least(tasks.min(current), Reason::Minimum { tasks });
    owes_its_pool
}

/// Applies `max_scale_in` and the guard to a count that is not rising.
fn restrain_scale_in(
    request: &Request,
    work: &Work,
    ranges: &[Range],
    owes_its_pool: bool,
    decision: &mut Decision,
) {
    let tasks = holds::lowest_after_one_step(request);
    decision.at_least(tasks, Reason::MaxScaleIn { tasks });
    let unguarded = decision.desired;

    let keeps_occupied_tasks = match request.rules().guard {
        Guard::None => false,
        Guard::InFlight => true,
        // What a pool is owed is given back even in mid-job, as far as the guard allows.
        _ => !owes_its_pool,
    };
    if keeps_occupied_tasks {
        let tasks = guard::occupied(request, &work.workload);
        decision.at_least(tasks, Reason::GuardInFlight { tasks });
    }

    let floor = total_floor(request, ranges).min(request.tasks.desired);
    let mut keeping = ranges.iter().filter(|range| range.kept.tasks > 0);
    if floor > decision.desired
        && let Some(mut reason) = keeping.find_map(|range| range.kept.reason.clone())
    {
        if !matches!(reason, Reason::Paused { .. }) {
            decision.held = floor - unguarded;
        }
        if let Reason::GuardCuts { held, .. } = &mut reason {
            *held = decision.held;
        }
        decision.at_least(floor, reason);
    }
}

/// Applies rows 5 to 9.
fn apply_limits(request: &Request, ranges: &[Range], decision: &mut Decision) {
    let Limits { bounds, pin, cap } = request.limits;
    let floor = total_floor(request, ranges).max(bounds.min);
    decision.at_least(floor, Reason::Minimum { tasks: floor });
    decision.at_most(bounds.max, Reason::Maximum { tasks: bounds.max });
    if let Some(Override { tasks, until }) = pin {
        decision.at_least(tasks, Reason::Pinned { tasks, until });
    }
    if let Some(Override { tasks, until }) = cap {
        decision.at_most(tasks, Reason::Capped { tasks, until });
    }
    let tasks = ranges.iter().map(|range| range.most).sum();
    decision.at_most(tasks, Reason::Maximum { tasks });
    if let Some(Allotment { most, .. }) = decision.allotment {
        let room = most.saturating_sub(request.tasks.surplus);
        let tasks = room.max(request.tasks.desired);
        decision.at_most(tasks, Reason::PoolFull { tasks });
    }
}

/// Returns the lowest count that all targets' floors allow together.
fn total_floor(request: &Request, ranges: &[Range]) -> u32 {
    match Pair::new(request, ranges) {
        Some(pair) => pair.floors().iter().sum(),
        None => ranges[0].floor().min(ranges[0].most),
    }
}
