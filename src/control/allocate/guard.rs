//! The guards. ECS stops busy and idle tasks alike, so the count is all that protects work.
//!
//! A job is safe if its task is seen to be protected, or a terminate hook holds its instance. The other jobs may be cut
//! off as far as the `budget` allows. Each target goes by its own facts.

use super::budget::{self, harmless_chance};
use super::idle;
use super::remedies::remedies;
use super::request::{Request, Work};
use crate::control::estimate::{Exposure, Workload};
use crate::control::reason::Reason;
use crate::control::rules::{Guard, Rules};
use crate::control::snapshot::{Hold, StopFacts, TargetSnapshot};
use crate::units::{MINUTE, Seconds};

/// The count below which a target may not go, and why.
#[derive(Default)]
pub struct Kept {
    pub tasks: u32,
    pub reason: Option<Reason>,
}

impl Kept {
    pub fn because(tasks: u32, reason: Reason) -> Self {
        Self {
            tasks,
            reason: Some(reason),
        }
    }
}

/// Returns true if this guard can depend on a count of protected tasks.
pub fn needs_protection_count(rules: &Rules, stop: StopFacts) -> bool {
    matches!(rules.guard, Guard::Auto | Guard::Agent | Guard::Protected)
        && !(stop.hold == Hold::ByHook && stop.has_agent(rules))
}

/// Returns true if a service might scale in, but its guard has to keep the tasks until their protection is looked up.
pub fn lacks_stop_facts(request: &Request) -> bool {
    let snapshot = request.snapshot;
    let Some(work) = request.work() else {
        return false;
    };
    let has_tasks_to_hand_back =
        |fallback: &TargetSnapshot| fallback.tasks.desired > fallback.bounds.min;
    let may_fall = work.demand.keep.max(request.limits.bounds.min) < request.tasks.desired
        || snapshot.pool.is_some()
        || snapshot.targets[1..].iter().any(has_tasks_to_hand_back);
    let may_have_jobs = work.workload.quiet_for.is_none() || work.reading.most_jobs > 0.0;
    let lacks_count = |target: &TargetSnapshot| {
        target.tasks.running > 0
            && target.stop.protected_tasks.is_none()
            && needs_protection_count(request.rules(), target.stop)
    };
    // Only the stop facts tell whether the target can wait for a task to be shown idle.
    let may_want_idle_stop =
        idle::had_recent_work(work) && snapshot.targets[0].stop.timeout.is_none();
    may_fall
        && (may_have_jobs || may_want_idle_stop)
        && !snapshot.is_paused()
        && snapshot.targets.iter().any(lacks_count)
}

/// Returns the tasks of a target that its guard keeps.
pub fn kept(request: &Request, work: &Work, target: &TargetSnapshot) -> Kept {
    let rules = request.rules();
    let reading = &work.reading;
    let all = target.tasks.desired;
    if target.tasks.running == 0 {
        return Kept::default();
    }
    if reading.is_blind && reading.loses_cut_jobs && !may_stop_blindly(rules, target.stop) {
        let on_kubernetes = target.stop.on_kubernetes;
        return Kept::because(all, Reason::JobsUnseen { on_kubernetes });
    }
    let may_have_jobs = reading.most_jobs > 0.0 || !reading.is_empty();
    match (rules.guard, target.stop.timeout) {
        _ if !may_have_jobs => Kept::default(),
        (Guard::None | Guard::InFlight, _) => Kept::default(),
        (Guard::Idle, _) => {
            let in_flight = reading.most_jobs.ceil() as u64;
            Kept::because(
                all,
                Reason::GuardIdle {
                    in_flight,
                    chosen: true,
                },
            )
        }
        (_, None) => Kept::because(all, Reason::StopTimeoutUnknown),
        // A terminate hook holds each instance until its jobs are done.
        _ if !needs_protection_count(rules, target.stop) => Kept::default(),
        (_, Some(timeout)) => kept_within_budget(request, work, target, timeout),
    }
}

/// Returns true if the entry or the target states something that allows stopping a task whose jobs cannot be seen.
fn may_stop_blindly(rules: &Rules, stop: StopFacts) -> bool {
    let jobs_end_in_time = match (rules.stated_service_time(), stop.timeout) {
        (Some(mean), Some(timeout)) => {
            Exposure::from_mean(mean).chance(timeout) <= harmless_chance(true)
        }
        _ => false,
    };
    rules.guard != Guard::Auto
        || rules.max_interrupted.is_some()
        || stop.has_agent(rules)
        || jobs_end_in_time
}

/// Returns the share of the `occupied` tasks that were not seen to be protected.
pub fn unprotected_share(stop: StopFacts, occupied: u32) -> f64 {
    let protected = stop.protected_tasks.unwrap_or(0);
    1.0 - (f64::from(protected) / f64::from(occupied.max(1))).min(1.0)
}

/// Returns the tasks that stay so that the stops cut off no more of the unprotected jobs than the budget allows.
fn kept_within_budget(
    request: &Request,
    work: &Work,
    target: &TargetSnapshot,
    timeout: Seconds,
) -> Kept {
    let reading = &work.reading;
    let workload = &work.workload;
    let TargetSnapshot { tasks, stop, .. } = *target;
    let rules = request.rules();
    let has_agent = stop.has_agent(rules);
    // Parked messages would make it seem that tasks with jobs are unprotected.
    let jobs = (reading.most_jobs - workload.excess.parked).max(workload.busy);
    let share_of_tasks = f64::from(tasks.running) / f64::from(request.tasks.running);
    let occupied = workload.concurrency.tasks(jobs * share_of_tasks);
    let protected = stop.protected_tasks.unwrap_or(0);
    let chance = workload.exposure.chance(timeout);
    let stops = budget::affordable_stops(request, work, chance, unprotected_share(stop, occupied));
    let kept = tasks.desired.saturating_sub(stops);

    match stop.protected_tasks {
        None if kept > 0 || rules.guard != Guard::Auto || has_agent => {
            Kept::because(tasks.desired, Reason::ProtectionUnknown)
        }
        Some(0) if has_agent => Kept::because(tasks.desired, Reason::AgentNotProtecting),
        // The agent's tasks leave by themselves. Other protected tasks stay, whatever the count is.
        _ if !has_agent && protected >= kept.max(1) => Kept::because(
            protected,
            Reason::GuardProtected {
                protected,
                occupied,
            },
        ),
        _ if is_too_early_to_warn(request, workload, timeout) => {
            Kept::because(kept, Reason::JobsNotWatched)
        }
        _ => {
            let remedies = remedies(stop, workload.exposure, reading.loses_cut_jobs);
            // The tasks that only the guard holds are known once the other rules have been applied.
            Kept::because(
                kept,
                Reason::GuardCuts {
                    held: 0,
                    chance,
                    timeout,
                    remedies,
                    on_kubernetes: stop.on_kubernetes,
                },
            )
        }
    }
}

/// Returns true if it is too early to tell the operator that jobs may outlast a stop, and their mean does not say so either.
fn is_too_early_to_warn(request: &Request, workload: &Workload, timeout: Seconds) -> bool {
    let tuning = request.rules().tuning;
    let minutes = request.memory().watched_for(request.snapshot.now) / MINUTE;
    let chance_at = |mean| Exposure::from_mean(mean).chance(timeout);
    workload.exposure.time_left.is_none()
        && workload.service_time.map_or(0.0, chance_at) <= harmless_chance(false)
        && minutes < (tuning.measured_minutes + tuning.watched_minutes) as f64
}

/// Returns the tasks that have a job. A task that is stopped in mid-job would only have to be replaced, unless it is above
/// the ceiling.
pub fn occupied(request: &Request, workload: &Workload) -> u32 {
    let ceiling = workload.ceiling.map_or(u32::MAX, |ceiling| ceiling.tasks);
    let with_a_job = workload.concurrency.tasks(workload.busy);
    with_a_job.min(ceiling).min(request.tasks.desired)
}

/// Returns the tasks' worth of workers that stand idle in tasks which the agent has told to leave. ECS starts no task while
/// as many exist as are desired, so a scale-out must ask for these on top.
pub fn idle_while_leaving(request: &Request, workload: &Workload) -> u32 {
    let TargetSnapshot { tasks, stop, .. } = request.snapshot.targets[0];
    if !stop.has_agent(request.rules()) || stop.hold != Hold::ByProtection {
        return 0;
    }
    // Each leaving task is taken to have one job left.
    let leaving = tasks.running.saturating_sub(tasks.desired);
    leaving.saturating_sub(workload.concurrency.tasks(leaving.into()))
}
