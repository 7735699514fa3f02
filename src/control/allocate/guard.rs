//! The guards. ECS stops busy and idle tasks alike, so the count is all that protects work.
//!
//! A job is safe if its task is seen to be protected, or a terminate hook holds its instance. Stopping a task is expected
//! to cut off its other jobs, times the chance that each outlasts the stop timeout. A budget of cuts accrues with the jobs
//! that get done, and the last day's stops spend it. Each target goes by its own facts.

use super::request::{Request, Work};
use crate::control::estimate::{Exposure, Workload};
use crate::control::reason::{Reason, Remedy};
use crate::control::rules::{Guard, Rules};
use crate::control::snapshot::{Hold, StopFacts, Target};
use crate::units::{MINUTE, Seconds};

/// Without `max_interrupted`: the share of jobs that may be cut off.
const DEFAULT_BUDGET: f64 = 1e-4;
/// The same share, where the queue would not deliver a job again.
const BUDGET_IF_LOST: f64 = 1e-6;

/// Whether this guard can depend on a count of protected tasks.
pub fn needs_protection_count(rules: &Rules, stop: StopFacts) -> bool {
    matches!(rules.guard, Guard::Auto | Guard::Agent | Guard::Protected)
        && !(stop.hold == Hold::ByHook && stop.has_agent(rules))
}

/// The count below which a target may not go, and why.
pub fn floor(request: &Request, work: &Work, target: &Target) -> (u32, Option<Reason>) {
    let (workload, reading) = (&work.workload, &work.reading);
    if reading.is_blind && reading.loses_cut_jobs && may_cut_unseen(request.rules, target) {
        return (target.tasks.desired, Some(Reason::JobsUnseen));
    }
    let jobs = reading.most_jobs;
    let working = jobs > 0.0 || !reading.is_empty();
    let budget = if reading.loses_cut_jobs {
        BUDGET_IF_LOST
    } else {
        DEFAULT_BUDGET
    };
    Guarded {
        request,
        workload,
        jobs,
        working,
        budget,
        running: request.tasks.running,
    }
    .floor(target)
}

/// Returns true if nothing that the entry or the target states makes it safe to stop a task whose jobs cannot be seen.
fn may_cut_unseen(rules: &Rules, Target { tasks, stop, .. }: &Target) -> bool {
    let stated = rules.promise().and_then(|promise| promise.service_time);
    let ends_in_time = stated.zip(stop.timeout).is_some_and(|(job, timeout)| {
        Exposure::of_mean(job).chance(timeout) <= harmless_chance(true)
    });
    tasks.running > 0
        && rules.guard == Guard::Auto
        && rules.max_interrupted.is_none()
        && !stop.has_agent(rules)
        && !ends_in_time
}

/// Returns the tasks that have a job. One that is stopped in mid-job would only have to be replaced, unless it is above
/// the ceiling.
pub fn occupied(request: &Request, workload: &Workload) -> u32 {
    let useful = workload.ceiling.map_or(u32::MAX, |ceiling| ceiling.tasks);
    workload
        .concurrency
        .tasks(workload.busy)
        .min(useful)
        .min(request.tasks.desired)
}

struct Guarded<'a> {
    request: &'a Request<'a>,
    workload: &'a Workload,
    jobs: f64,
    working: bool,
    /// Without `max_interrupted`.
    budget: f64,
    running: u32,
}

impl Guarded<'_> {
    fn floor(&self, Target { tasks, stop, .. }: &Target) -> (u32, Option<Reason>) {
        let (rules, all) = (self.request.rules, |reason| (tasks.desired, Some(reason)));
        match rules.guard {
            _ if !self.working || tasks.running == 0 => return (0, None),
            Guard::None | Guard::InFlight => return (0, None),
            Guard::Idle => {
                return all(Reason::GuardIdle {
                    in_flight: self.jobs.ceil() as u64,
                    chosen: true,
                });
            }
            Guard::Auto | Guard::Agent | Guard::Protected => {}
        }
        let Some(timeout) = stop.timeout else {
            return all(Reason::StopTimeoutUnknown);
        };
        if !needs_protection_count(rules, *stop) {
            return (0, None);
        }
        let (agent, chance) = (
            stop.has_agent(rules),
            self.workload.exposure.chance(timeout),
        );
        // Parked messages would make it seem that tasks with jobs are unprotected.
        let jobs = (self.jobs - self.workload.excess.parked).max(self.workload.busy);
        let share = f64::from(tasks.running) / f64::from(self.running);
        let occupied = self.workload.concurrency.tasks(jobs * share);
        let protected = stop.protected_tasks.unwrap_or(0);
        let exposed = 1.0 - (f64::from(protected) / f64::from(occupied.max(1))).min(1.0);
        let affordable = tasks
            .desired
            .saturating_sub(self.affordable_stops(chance, exposed));
        match stop.protected_tasks {
            None if affordable > 0 || rules.guard != Guard::Auto || agent => {
                all(Reason::ProtectionUnknown)
            }
            Some(0) if agent => all(Reason::AgentNotProtecting),
            // The agent's tasks leave by themselves. Other protected tasks stay, whatever the count is.
            _ if !agent && protected >= affordable.max(1) => (
                protected.min(tasks.desired),
                Some(Reason::GuardProtected {
                    protected,
                    occupied,
                }),
            ),
            _ if self.workload.exposure.time_left.is_none() && self.is_too_early(timeout) => {
                (affordable, Some(Reason::JobsNotWatched))
            }
            _ => {
                let remedies =
                    remedies(*stop, self.workload.exposure, self.budget == BUDGET_IF_LOST);
                (
                    affordable,
                    Some(Reason::GuardCuts {
                        held: 0,
                        chance,
                        timeout,
                        remedies,
                    }),
                )
            }
        }
    }

    /// To tell the operator that jobs may outlast a stop, unless their mean already says so.
    fn is_too_early(&self, timeout: Seconds) -> bool {
        let tuning = self.request.rules.tuning;
        let minutes = self.request.memory.watched_for(self.request.snapshot.now) / MINUTE;
        let by_mean = self
            .workload
            .service_time
            .map_or(0.0, |mean| Exposure::of_mean(mean).chance(timeout));
        by_mean <= harmless_chance(false)
            && minutes < (tuning.measured_minutes + tuning.watched_minutes) as f64
    }

    /// `exposed` is the share of the jobs that nothing protects.
    fn affordable_stops(&self, chance: f64, exposed: f64) -> u32 {
        let (memory, now, rules) = (
            self.request.memory,
            self.request.snapshot.now,
            self.request.rules,
        );
        let each = chance * exposed * self.jobs.max(self.workload.usual_load.min(1.0))
            / f64::from(self.running.max(1));
        // A job that is sure to end in time costs nothing, whatever the budget.
        if each < 1e-9 {
            return u32::MAX;
        }

        let since = memory.stops.since.unwrap_or(now);
        let messages = self
            .request
            .snapshot
            .whole()
            .outlook
            .usual
            .unwrap_or(self.workload.throughput)
            * Seconds::between(since, now);
        let budget = messages
            * rules.max_interrupted.unwrap_or(self.budget)
            * (1.0 - rules.tuning.tolerance);
        let (cut, other_jobs) = memory.stops.totals();
        let spent = exposed * (cut + chance * other_jobs);
        // The default fades as more jobs outlast a stop, so that those which mostly do are never cut.
        let fading = (2.0 - 2.0 * chance / rules.tuning.mostly_outlast).clamp(0.0, 1.0);
        let left = (budget - spent)
            * if rules.max_interrupted.is_some() {
                1.0
            } else {
                fading
            };

        let desired = self.request.tasks.desired;
        let concurrency = self.workload.concurrency;
        // A scarce budget is saved for large surpluses, whose tasks have few jobs and are not needed again in a minute.
        // It is scarce as far as it is spent. A small one is scarce from the start, unless hardly any job is at stake.
        let small =
            rules.tuning.small_budget * (chance * exposed * concurrency.workers(desired)).min(1.0);
        let scarcity = ((spent + small) / (budget + small)).min(1.0);
        let load = self.workload.smoothed_load().unwrap_or(self.workload.busy);
        let reserve =
            (load * rules.tuning.scarce_reserve * scarcity / concurrency.workers(1)).round() as u32;
        let worth_stopping = if reserve == 0 {
            u32::MAX
        } else {
            desired.saturating_sub(concurrency.tasks(load).saturating_add(reserve))
        };
        ((left / each) as u32).min(worth_stopping)
    }
}

/// The tasks' worth of workers that stand idle in tasks which the agent has told to leave. ECS starts no task while as
/// many exist as are desired, so a scale-out must ask for these on top.
pub fn idle_while_leaving(request: &Request, workload: &Workload, target: &Target) -> u32 {
    let leaving = target.tasks.running.saturating_sub(target.tasks.desired);
    let told = target.stop.has_agent(request.rules) && target.stop.hold == Hold::ByProtection;
    if told {
        leaving.saturating_sub(workload.concurrency.tasks(leaving.into()))
    } else {
        0
    }
}

/// The chance of outlasting a stop up to which the default budget hardly holds a scale-in back.
pub fn harmless_chance(loses_cut_jobs: bool) -> f64 {
    if loses_cut_jobs { 1e-4 } else { 0.1 }
}

/// Cheapest first.
pub fn remedies(stop: StopFacts, exposure: Exposure, loses_cut_jobs: bool) -> Vec<Remedy> {
    let last = if loses_cut_jobs {
        Remedy::LateAcknowledgement
    } else {
        Remedy::Budget
    };
    let longest = if stop.fargate && stop.impatient {
        StopFacts::LONGEST_ON_FARGATE - StopFacts::REQUEUE_TIME
    } else if stop.fargate {
        StopFacts::LONGEST_ON_FARGATE
    } else {
        Seconds(f64::INFINITY)
    };
    let helpful = harmless_chance(loses_cut_jobs);
    let free = if loses_cut_jobs {
        BUDGET_IF_LOST
    } else {
        helpful.powi(2)
    };
    let enough = exposure
        .time_left
        .map(|time_left| Seconds((time_left.0 * -free.ln()).ceil()));
    let longer = enough
        .map(|enough| enough.min(longest))
        .filter(|&timeout| Some(timeout) > stop.timeout && exposure.chance(timeout) <= helpful);
    let own = longer
        .filter(|_| stop.impatient)
        .map(|timeout| Remedy::WorkerTimeout { timeout });
    if stop.hold == Hold::ByHook {
        return own
            .into_iter()
            .chain([Remedy::TerminateHook, last])
            .collect();
    }
    let first = if stop.impatient {
        own
    } else if stop.ambiguous {
        Some(Remedy::NameContainer)
    } else {
        longer.map(|timeout| Remedy::StopTimeout { timeout })
    };
    first
        .into_iter()
        .chain([Remedy::Agent, Remedy::TaskProtection, last])
        .collect()
}
