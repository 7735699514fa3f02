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

mod guard;
mod holds;
mod overflow;
mod pool;
mod request;
mod share;
mod span;

use super::reason::Reason;
use super::rules::Guard;
use super::snapshot::{Allotment, Override};
pub use guard::{harmless_chance, needs_protection_count, remedies};
pub use overflow::as_one;
pub use request::{Decision, Limits, Request, Work};
use span::Span;

/// A decision for each request, in order.
pub fn allocate(requests: &[Request]) -> Vec<Decision> {
    let alone: Vec<Decision> = requests
        .iter()
        .map(|request| settle(request, None))
        .collect();
    let allotments = pool::share_out(requests, &alone);
    let decisions = requests.iter().zip(alone).zip(allotments);
    decisions
        .map(|((request, alone), allotment)| {
            if allotment.is_some() {
                settle(request, allotment)
            } else {
                alone
            }
        })
        .collect()
}

/// One service's counts, given its part of its pool. This is the module's table, row by row.
fn settle(request: &Request, allotment: Option<Allotment>) -> Decision {
    let (targets, Limits { bounds, pin, cap }, current) = (
        &request.snapshot.targets,
        request.limits,
        request.tasks.desired,
    );
    let mut decision = Decision {
        desired: current,
        needed: current,
        allotment,
        ..Decision::default()
    };
    if request.snapshot.is_paused() {
        decision.reasons.push(Reason::Paused {
            by_tag: !request.rules.paused,
        });
        decision.counts = targets.iter().map(|target| target.tasks.desired).collect();
        return decision;
    }

    let (spans, hold) = span::spans(request);
    match request.work {
        Some(work) => follow_demand(request, work, &spans, hold, &mut decision),
        None => decision.reasons.push(Reason::NoDepth),
    }
    let floor = overflow::floors(request, &spans)
        .iter()
        .sum::<u32>()
        .max(bounds.min);
    decision.at_least(floor, Reason::Minimum { tasks: floor });
    decision.at_most(bounds.max, Reason::Maximum { tasks: bounds.max });
    if let Some(Override { tasks, until }) = pin {
        decision.at_least(tasks, Reason::Pinned { tasks, until });
    }
    if let Some(Override { tasks, until }) = cap {
        decision.at_most(tasks, Reason::Capped { tasks, until });
    }
    let ceiling = spans.iter().map(|span| span.ceiling).sum();
    decision.at_most(ceiling, Reason::Maximum { tasks: ceiling });
    if let Some(Allotment { most, .. }) = allotment {
        let tasks = most.saturating_sub(request.tasks.surplus).max(current);
        decision.at_most(tasks, Reason::PoolFull { tasks });
    }
    decision.counts = match &spans[..] {
        [first, second] => overflow::counts(request, [first, second], &mut decision),
        _ => vec![decision.desired],
    };
    decision
}

/// Rows 1 to 4.
fn follow_demand(
    request: &Request,
    work: &Work,
    spans: &[Span],
    hold: Option<Reason>,
    decision: &mut Decision,
) {
    let (bounds, current, demand) = (request.limits.bounds, request.tasks.desired, &work.demand);
    (decision.needed, decision.reasons) = (demand.needed.min(bounds.max), demand.reasons.clone());
    decision.desired = demand.count_from(current);
    if let Some((queue, tasks)) = request.neediest {
        decision.at_least(
            tasks,
            Reason::Queue {
                queue: queue.into(),
                tasks,
            },
        );
    }
    if decision.desired > current {
        let tasks =
            guard::idle_while_leaving(request, &work.workload, &request.snapshot.targets[0]);
        decision.at_least(
            decision.desired.saturating_add(tasks),
            Reason::Leaving { tasks },
        );
    }
    let share = decision
        .allotment
        .map_or(u32::MAX, |allotment| allotment.share);
    let gives_back = share < decision.desired.min(current);
    decision.at_most(share, Reason::PoolShare { tasks: share });
    decision.at_least(
        bounds.min.min(current),
        Reason::Minimum { tasks: bounds.min },
    );

    if decision.desired > current {
        if let Some(reason) = holds::no_scale_out(request) {
            decision.at_most(current, reason);
        }
        return;
    }
    if let Some(reason) = hold {
        return decision.at_least(current, reason);
    }
    let slowest = holds::slowest_fall(request);
    decision.at_least(slowest, Reason::MaxScaleIn { tasks: slowest });

    let wanted = decision.desired;
    // What a pool is owed is given back even in mid-job, as far as the guard allows.
    if request.rules.guard == Guard::InFlight || (request.rules.guard != Guard::None && !gives_back)
    {
        let tasks = guard::occupied(request, &work.workload);
        decision.at_least(tasks, Reason::GuardInFlight { tasks });
    }
    let kept = overflow::floors(request, spans)
        .iter()
        .sum::<u32>()
        .min(current);
    let binding = spans
        .iter()
        .filter(|span| span.kept > 0)
        .find_map(|span| span.kept_for.clone());
    if let Some(mut reason) = binding.filter(|_| kept > decision.desired) {
        if !matches!(reason, Reason::Paused { .. }) {
            decision.held = kept - wanted;
        }
        if let Reason::GuardCuts { held, .. } = &mut reason {
            *held = decision.held;
        }
        decision.at_least(kept, reason);
    }
}
