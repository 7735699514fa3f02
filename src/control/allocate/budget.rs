//! The budget of jobs that scale-ins may cut off.
//!
//! Stopping a task is expected to cut off its unprotected jobs, times the chance that each outlasts the stop timeout. The
//! budget accrues with the jobs that get done, and the last day's stops spend it.

use super::request::{Request, Work};
use crate::control::estimate::Workload;
use crate::units::{MINUTE, Rate, Seconds};

/// The share of jobs that may be cut off where the entry sets no `max_interrupted`.
const DEFAULT_BUDGET: f64 = 1e-4;
/// The share that may be cut off by default where the queue would not deliver a job again.
pub const BUDGET_IF_LOST: f64 = 1e-6;
/// A stop that is expected to cut off fewer jobs than this is free, whatever the budget.
const NEGLIGIBLE_CUTS: f64 = 1e-9;
/// The default budget is whole until the chance of a cut comes within this factor of the one at which it is gone.
const FADE_FACTOR: f64 = 2.0;

/// Returns the chance of outlasting a stop up to which the default budget hardly holds a scale-in back.
pub fn harmless_chance(loses_cut_jobs: bool) -> f64 {
    if loses_cut_jobs { 1e-4 } else { 0.1 }
}

/// Returns the tasks that may be stopped now. `chance` is that of a job to outlast the stop timeout.
pub fn affordable_stops(
    request: &Request,
    work: &Work,
    chance: f64,
    unprotected_share: f64,
) -> u32 {
    let workload = &work.workload;
    let rules = request.rules();
    let tuning = rules.tuning;
    let risk = chance * unprotected_share;
    // A job may begin at any moment, so a queue that usually has work is taken to have some now.
    let jobs = work.reading.most_jobs.max(workload.usual_load.min(1.0));
    let cuts_per_stop = risk * jobs / f64::from(request.tasks.running.max(1));
    if cuts_per_stop < NEGLIGIBLE_CUTS {
        return u32::MAX;
    }

    let budget = accrued(request, work);
    let spent = unprotected_share * spent(request, chance);
    let mut left = budget - spent;
    // The default fades as more jobs outlast a stop, so that those which mostly do are never cut off.
    if rules.max_interrupted.is_none() {
        left *= (FADE_FACTOR * (1.0 - chance / tuning.mostly_outlast)).clamp(0.0, 1.0);
    }

    // A budget is scarce as far as it is spent. A small one is scarce from the start, unless hardly any job is at stake.
    let jobs_at_stake = risk * workload.concurrency.workers(request.tasks.desired);
    let small = tuning.small_budget * jobs_at_stake.min(1.0);
    let scarcity = ((spent + small) / (budget + small)).min(1.0);
    ((left / cuts_per_stop) as u32).min(worthwhile_stops(request, workload, scarcity))
}

/// Returns true if the share of a day's jobs that may be cut off has room for a stop with these `jobs_at_risk`.
pub fn affords_idle_stop(
    request: &Request,
    work: &Work,
    jobs_at_risk: f64,
    jobs_in_a_day: f64,
) -> bool {
    let chance = chance_of_a_cut(request, work);
    let budget = allowed_cuts(request, work, jobs_in_a_day);
    let spent = spent(request, chance);
    spent + jobs_at_risk * chance < budget
        && worthwhile_stops(request, &work.workload, spent / budget) > 0
}

/// Returns the chance that a job outlasts the stop timeout of the service's first target. What is unknown counts as certain.
pub fn chance_of_a_cut(request: &Request, work: &Work) -> f64 {
    let timeout = request.snapshot.targets[0].stop.timeout;
    timeout.map_or(1.0, |timeout| work.workload.exposure.chance(timeout))
}

/// Returns the jobs that the last day's stops are expected to have cut off. `chance` stands in where theirs was not known.
fn spent(request: &Request, chance: f64) -> f64 {
    let stops = &request.memory().stops;
    stops.expected_cuts() + chance * stops.jobs_at_unknown_risk()
}

/// Returns the jobs that may be cut off in the time whose stops are known.
fn accrued(request: &Request, work: &Work) -> f64 {
    let now = request.snapshot.now;
    let since = request.memory().stops.since.unwrap_or(now);
    allowed_cuts(
        request,
        work,
        usual_rate(request) * Seconds::between(since, now),
    )
}

/// Returns the last day's mean rate of messages, or that of the last hour's finished jobs while the day's is not known.
pub fn usual_rate(request: &Request) -> Rate {
    let memory = request.memory();
    let counted = MINUTE * memory.done_counts().count().max(1) as f64;
    let last_hour = Rate::of(memory.done_counts().sum(), counted);
    request.snapshot.whole().outlook.usual.unwrap_or(last_hour)
}

/// Returns how many of so many `jobs` may be cut off.
fn allowed_cuts(request: &Request, work: &Work, jobs: f64) -> f64 {
    let rules = request.rules();
    let default = if work.reading.loses_cut_jobs {
        BUDGET_IF_LOST
    } else {
        DEFAULT_BUDGET
    };
    jobs * rules.max_interrupted.unwrap_or(default) * (1.0 - rules.tuning.tolerance)
}

/// Returns the stops that are worth their share of a budget with this `scarcity`, from 0 to 1. A scarce budget is saved
/// for large surpluses, whose tasks have few jobs and are not needed again in a minute.
fn worthwhile_stops(request: &Request, workload: &Workload, scarcity: f64) -> u32 {
    let concurrency = workload.concurrency;
    let load = workload.smoothed_load().unwrap_or(workload.busy);
    let reserve =
        concurrency.nearest_tasks(load * request.rules().tuning.scarce_reserve * scarcity);
    if reserve == 0 {
        return u32::MAX;
    }
    let kept = concurrency.tasks(load).saturating_add(reserve);
    request.tasks.desired.saturating_sub(kept)
}
