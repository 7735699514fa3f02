//! The third step: the tasks that one tier's policy calls for, and no more than can be put to use.

mod band;
mod by_depth;
mod deadline;
pub mod erlang;
mod trial;
mod wait;
pub mod weights;

use super::ceiling::Ceiling;
use super::estimate::Workload;
use super::learnt::Bottleneck;
use super::memory::{LONGEST_SPAN, SHORTEST_TICK, TICK_JITTER};
use super::minute::COUNTERS_LAG;
use super::observation::Observation;
use super::reason::{Reason, Stall};
use super::rules::Policy;
use crate::units::Seconds;
pub use band::Demand;

/// The shortest wait that an urgency is a share of, since `max_wait` may be zero.
const SHORTEST_PROMISE: Seconds = Seconds(1.0);

pub fn demand(observation: &Observation, workload: &Workload) -> Demand {
    let mut demand = by_policy(observation, workload);
    if observation.reading.never_seen {
        demand.needed = needed_without_queue(observation);
        demand.reasons.push(Reason::QueueNotFound);
    }
    demand.needed = demand.needed.max(demand.wanted);
    if let Some(ceiling) = workload.ceiling {
        apply_ceiling(ceiling, &mut demand);
    }
    // A task that is stopped may be one of the few that have loaded.
    if workload.tasks_are_loading
        && !workload.bottleneck.is_some_and(Bottleneck::is_proven)
        && demand.needed < observation.tasks.desired
    {
        demand.needed = observation.tasks.desired;
        let reason = Reason::Stalled {
            stall: Stall::Loading,
            retry_in: None,
        };
        if !demand.reasons.contains(&reason) {
            demand.reasons.push(reason);
        }
    }
    stabilise(observation, &mut demand);
    keep_a_task_while_needed(observation, workload, &mut demand);
    demand
}

/// Returns what the tier's policy calls for by this tick's figures.
fn by_policy(observation: &Observation, workload: &Workload) -> Demand {
    match observation.rules.policy {
        Policy::Backlog { per_task } => by_depth::backlog(observation, workload, per_task),
        Policy::Threshold { above, below, step } => {
            by_depth::threshold(observation, workload, above, below, step)
        }
        Policy::Wait(ref promise) => {
            let modelled = wait::demand(observation, workload, promise);
            let mut demand =
                modelled.unwrap_or_else(|| trial::without_cost(observation, workload, promise));
            trial::overrule(observation, workload, promise, &mut demand);
            let waited = workload.backlog.oldest_wait();
            let allowed = observation.allowed_wait(promise.max_wait, waited);
            demand.urgency = waited / allowed.max(SHORTEST_PROMISE);
            demand
        }
    }
}

/// Returns the tasks to keep while the source has no trace of the queue: those that were needed before.
fn needed_without_queue(observation: &Observation) -> u32 {
    let desired = observation.tasks.desired;
    match observation.memory.points.last() {
        Some(last) => last.needed,
        None if desired > observation.least_count => desired,
        // What only a pin or a schedule asked for was never needed.
        None => 0,
    }
}

fn apply_ceiling(
    Ceiling {
        stall,
        tasks,
        retry_in,
    }: Ceiling,
    demand: &mut Demand,
) {
    match stall {
        // A ceiling that is only provisional is worth telling only while it holds the count back.
        Stall::Loading | Stall::Slowdown if demand.wanted <= tasks => {}
        Stall::FewGroups { .. } => demand.reasons.push(Reason::FewGroups { tasks }),
        _ => demand.reasons.push(Reason::Stalled { stall, retry_in }),
    }
    demand.wanted = demand.wanted.min(tasks);
    demand.needed = demand.needed.min(tasks);
}

/// Sets the count to scale in to: the highest need within the stabilisation window.
fn stabilise(observation: &Observation, demand: &mut Demand) {
    let span = demand.stabilisation_window.min(LONGEST_SPAN);
    let points = observation.points_within(span + TICK_JITTER);
    let peak = points.map(|point| point.needed).max().unwrap_or(0);
    let tasks = peak.min(observation.tasks.desired);
    demand.stabilisation_window = span;
    demand.keep = demand.needed;
    demand.keep_at_least(tasks, Reason::Stabilisation { tasks, span });
}

/// Starts the first task on sight of a message, and keeps the last one until the queue has been quiet for long enough.
fn keep_a_task_while_needed(observation: &Observation, workload: &Workload, demand: &mut Demand) {
    let rules = observation.rules;
    let pace = observation.pace;
    let tuning = observation.tuning;
    // With time to start a task on sight of a message, nothing is gained by having one ready.
    let can_start_in_time = rules.max_wait() >= Some(pace.startup_time + pace.tick);
    let is_empty =
        workload.quiet_for.is_some() && (can_start_in_time || observation.reading.delayed == 0.0);
    if observation.tasks.desired == 0 {
        if !is_empty && demand.wanted == 0 {
            demand.wanted = 1;
            demand.keep = demand.keep.max(1);
            demand.reasons.push(Reason::Wake);
        }
        return;
    }
    // A minimum keeps the last task anyway, and is then the true reason.
    if observation.least_count > 0 {
        return;
    }
    let share = observation.outlook.waking_share;
    let idle_time = match rules.promise() {
        // A worker that deletes on receipt shows its job only when the counters come.
        Some(promise) if can_start_in_time => {
            promise.service_time.unwrap_or_default().min(COUNTERS_LAG)
        }
        // So many messages would have to wake the service that they alone break the promise.
        Some(promise) if share > promise.allowance() * tuning.lateness_used => {
            demand.keep_at_least(1, Reason::LoneMessages { share });
            return;
        }
        Some(_) => tuning.longest_idle,
        None => rules.scale_in_cooldown.min(tuning.longest_idle),
    };
    // Counts are approximate, so it always takes a second empty reading.
    let stays_for = idle_time.max(SHORTEST_TICK);
    let quiet_for = workload.quiet_for.unwrap_or_default();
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
