//! The third step: the tasks that one queue's policy calls for, and no more than can be put to use.

mod band;
mod by_depth;
mod deadline;
pub mod erlang;
mod trial;
mod wait;
pub mod weights;

use super::capacity::boot;
use super::ceiling::Ceiling;
use super::estimate::Workload;
use super::memory::{LONGEST_SPAN, SAME_TICK, TICK_JITTER};
use super::minute::COUNTERS_LAG;
use super::observation::Observation;
use super::reason::{Reason, Stall};
use super::rules::Policy;
use crate::units::Seconds;
pub use band::Demand;

pub fn demand(seen: &Observation, workload: &Workload) -> Demand {
    let mut demand = match (&seen.rules.policy, workload.load.zip(workload.service_time)) {
        (Policy::Wait(promise), Some((load, service_time))) => {
            wait::demand(seen, workload, promise, load, service_time)
        }
        (Policy::Wait(promise), None) => trial::without_cost(seen, workload, promise),
        (&Policy::Backlog { per_task }, _) => by_depth::backlog(seen, workload, per_task),
        (&Policy::Threshold { above, below, step }, _) => {
            by_depth::threshold(seen, workload, above, below, step)
        }
    };
    if let Some(promise) = seen.rules.promise() {
        trial::overrule(seen, workload, promise, &mut demand);
    }
    if seen.reading.never_seen {
        // What only a pin or a schedule asked for is not held.
        let unasked = if seen.tasks.desired > seen.least {
            seen.tasks.desired
        } else {
            0
        };
        demand.needed = seen
            .memory
            .points
            .last()
            .map_or(unasked, |point| point.needed);
        demand.reasons.push(Reason::QueueNotFound);
    }
    let mut most = u32::MAX;
    if let Some(Ceiling {
        stall,
        tasks,
        retry_in,
        ..
    }) = workload.ceiling
    {
        most = tasks;
        // A ceiling that is only provisional is worth telling while it holds the count back.
        let is_provisional = matches!(stall, Stall::Loading | Stall::Slowdown);
        if !is_provisional || demand.wanted > tasks {
            demand.reasons.push(match stall {
                Stall::FewGroups { .. } => Reason::FewGroups { tasks },
                _ => Reason::Stalled { stall, retry_in },
            });
        }
    }
    demand.patience = demand.patience.min(LONGEST_SPAN);
    demand.wanted = demand.wanted.min(most);
    demand.needed = demand.needed.min(most).max(demand.wanted);
    // A task that is stopped may be one of the few that have loaded.
    if boot::are_loading(seen) && workload.limit.is_none_or(|limit| !limit.is_proven()) {
        demand.needed = demand.needed.max(seen.tasks.desired);
    }
    demand.keep = demand.needed;
    if let Some(promise) = seen.rules.promise() {
        let waited = workload.backlog.oldest_wait();
        demand.urgency = waited
            / seen
                .allowed_wait(promise.max_wait, waited)
                .max(Seconds(1.0));
    }

    let lately = seen
        .memory
        .points
        .iter()
        .rev()
        .take_while(|point| seen.age(point.at) <= demand.patience + TICK_JITTER);
    let peak = lately
        .map(|point| point.needed)
        .max()
        .unwrap_or(0)
        .min(seen.tasks.desired);
    demand.keep_at_least(
        peak,
        Reason::Patience {
            tasks: peak,
            span: demand.patience,
        },
    );
    last_task(seen, workload, &mut demand);
    demand
}

/// When a service goes to zero tasks, and when it comes back.
fn last_task(seen: &Observation, workload: &Workload, demand: &mut Demand) {
    // With time to start a task on sight of a message, nothing is gained by having one ready.
    let can_react = seen
        .rules
        .promise()
        .is_some_and(|promise| promise.max_wait >= seen.pace.startup_time + seen.pace.tick);
    let is_empty = workload.quiet_for.is_some() && (can_react || seen.reading.delayed == 0.0);
    if seen.tasks.desired == 0 {
        if !is_empty && demand.wanted == 0 {
            (demand.wanted, demand.keep) = (1, demand.keep.max(1));
            demand.reasons.push(Reason::Wake);
        }
        return;
    }
    let idle_time = match seen.rules.promise() {
        // A worker that deletes on receipt shows its job only when the counters come.
        Some(promise) if can_react => promise.service_time.unwrap_or_default().min(COUNTERS_LAG),
        // So many messages would have to wake the service that they alone break the promise.
        Some(promise)
            if seen.outlook.waking_share
                > promise.allowance() * seen.rules.tuning.lateness_used =>
        {
            return demand.keep_at_least(
                1,
                Reason::LoneMessages {
                    share: seen.outlook.waking_share,
                },
            );
        }
        Some(_) => seen.rules.tuning.longest_idle,
        None => seen
            .rules
            .scale_in_cooldown
            .min(seen.rules.tuning.longest_idle),
    };
    // Counts are approximate, so it always takes a second empty reading.
    let (quiet_for, stays_for) = (
        workload.quiet_for.unwrap_or_default(),
        idle_time.max(SAME_TICK * 2.0),
    );
    if !is_empty || quiet_for + TICK_JITTER < stays_for {
        demand.keep_at_least(
            1,
            Reason::LastTask {
                quiet_for,
                stays_for,
            },
        );
    }
}
