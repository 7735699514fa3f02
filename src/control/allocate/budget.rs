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

    let stops = &request.memory().stops;
    let budget = accrued(request, work);
    let spent = unprotected_share * (stops.expected_cuts() + chance * stops.jobs_at_unknown_risk());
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

/// Returns the jobs that may be cut off in the time whose stops are known.
fn accrued(request: &Request, work: &Work) -> f64 {
    let snapshot = request.snapshot;
    let rules = request.rules();
    let memory = request.memory();
    let since = memory.stops.since.unwrap_or(snapshot.now);
    let counted = MINUTE * memory.done_counts().count().max(1) as f64;
    let last_hour = Rate::of(memory.done_counts().sum(), counted);
    let rate = snapshot.whole().outlook.usual.unwrap_or(last_hour);
    let messages = rate * Seconds::between(since, snapshot.now);
    let default = if work.reading.loses_cut_jobs {
        BUDGET_IF_LOST
    } else {
        DEFAULT_BUDGET
    };
    messages * rules.max_interrupted.unwrap_or(default) * (1.0 - rules.tuning.tolerance)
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
