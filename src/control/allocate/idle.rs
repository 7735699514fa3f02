//! Stopping one idle task, where the guard would keep a task that the demand does not want.
//!
//! Some targets can stop a task at the moment at which a heartbeat shows it idle. Two risks remain: a job may begin on
//! that task before it gets `TERM`, and the platform may take another task. These stops spend the same share of the jobs
//! as any other. But it is a share of a whole day's jobs, and it does not fade for long jobs, since a new service must
//! be able to scale in.

use super::budget;
use super::request::{Decision, Request, Work};
use crate::control::reason::Reason;
use crate::control::rules::Guard;
use crate::units::{DAY, MINUTE, Rate, Seconds, mean};

/// The time from the heartbeat that shows a task idle until the task gets `TERM`.
const TIME_TO_TERM: Seconds = Seconds(0.5);
/// The mean age of the heartbeats of a task's other processes, which have all come within a watch of a few seconds.
const HEARTBEAT_AGE: Seconds = Seconds(3.0);
/// The chance that the platform stops another task than the chosen one.
const WRONG_TASK_CHANCE: f64 = 1.0 / 300.0;
/// The most tasks with a free worker that must stay beside the stopped one.
const MOST_SPARE_TASKS: f64 = 2.0;
/// The minutes whose arrivals count as recent.
const RECENT_MINUTES: usize = 5;

/// Turns a decision into the stop of one idle task, where the target can do that and either of two things holds: only the
/// guard's budget holds the count and this risk fits, or the count falls on a reading that may have missed a job.
pub fn stop_one(request: &Request, decision: &mut Decision) {
    let Some(work) = request.work().filter(|work| is_possible(request, work)) else {
        return;
    };
    let current = request.tasks.desired;
    let rate = work.workload.arrival_rate().unwrap_or(recent_rate(request));
    let jobs_at_risk = jobs_at_risk(request, work, rate);
    let jobs_in_a_day = rate.max(budget::usual_rate(request)) * DAY;
    let is_held_by_budget = decision.desired == current
        && matches!(
            decision.reasons.last(),
            Some(Reason::GuardCuts { .. } | Reason::JobsNotWatched)
        );
    if is_held_by_budget
        && leaves_spare_tasks(request, work, rate)
        && budget::affords_idle_stop(request, work, jobs_at_risk, jobs_in_a_day)
    {
        // The idle stop takes the place of the guard's reason.
        decision.reasons.pop();
    } else if decision.desired >= current || !may_miss_a_job(request, work) {
        return;
    }
    decision.desired = current - 1;
    decision.held = 0;
    decision.reasons.push(Reason::IdleTaskOnly { jobs_at_risk });
}

/// Returns true unless the queue has been seen quiet for the last few minutes.
pub fn had_recent_work(work: &Work) -> bool {
    work.workload.quiet_for < Some(MINUTE * RECENT_MINUTES as f64)
}

/// Returns true if the guard lets tasks go only because no job shows, although messages have been coming and a stop would
/// harm their jobs. A job shows only with its worker's next heartbeat, which is seconds away.
fn may_miss_a_job(request: &Request, work: &Work) -> bool {
    let reading = &work.reading;
    reading.most_jobs == 0.0
        && had_recent_work(work)
        && budget::chance_of_a_cut(request, work) > budget::harmless_chance(reading.loses_cut_jobs)
}

/// Returns true if the target can choose an idle task now, and the count is free to fall by just that task.
fn is_possible(request: &Request, work: &Work) -> bool {
    let [target] = request.snapshot.targets[..] else {
        return false;
    };
    target.stop.stops_idle_task
        && request.rules().guard == Guard::Auto
        // A rollout shares a change between its revisions, whichever task is idle. That holds for a stuck one too.
        && target.tasks.rollout_age.is_none()
        && work.reading.shows_jobs()
        && target.tasks.desired > request.limits.least().max(target.bounds.min)
        && target.tasks.desired <= request.limits.most()
        && target.tasks.running > 0
}

/// Returns the rate at which messages arrived in the last few minutes, or zero if none has been counted.
fn recent_rate(request: &Request) -> Rate {
    let minutes = request.memory().minutes.iter().rev();
    let sent = minutes.filter_map(|minute| minute.sent);
    Rate::of(mean(sent.take(RECENT_MINUTES)).unwrap_or(0.0), MINUTE)
}

/// Returns the tasks that have a free worker. The running jobs are taken to fill whole tasks, which leaves the fewest.
fn tasks_with_room(request: &Request, work: &Work) -> f64 {
    let full_tasks = (work.workload.busy / work.workload.concurrency.0).floor();
    (f64::from(request.tasks.running) - full_tasks).max(1.0)
}

/// Returns true if other tasks have room for the next minute's first messages. Stopping the last tasks with room takes
/// most of the budget, since each new job goes to one of those, and such a stop is soon undone.
fn leaves_spare_tasks(request: &Request, work: &Work, rate: Rate) -> bool {
    let wanted = (rate * MINUTE).floor().min(MOST_SPARE_TASKS);
    tasks_with_room(request, work) > wanted
}

/// Returns the mean time before `TERM` in which a job can begin unseen. Where a task has several processes, only one of
/// them has just been heard.
fn unseen_time(request: &Request, work: &Work) -> Seconds {
    let processes = work.reading.processes;
    let per_task = processes.map_or(1, |processes| processes.per_task(request.tasks.running));
    TIME_TO_TERM + HEARTBEAT_AGE * (1.0 - 1.0 / f64::from(per_task))
}

/// Returns the jobs that the stopped task is expected to have when it gets `TERM`.
fn jobs_at_risk(request: &Request, work: &Work, rate: Rate) -> f64 {
    let workload = &work.workload;
    let running = f64::from(request.tasks.running);
    let just_begun = rate * unseen_time(request, work) / tasks_with_room(request, work);
    let on_another_task = workload.busy / (running - 1.0).max(1.0);
    just_begun.min(workload.concurrency.0) + WRONG_TASK_CHANCE * on_another_task
}
