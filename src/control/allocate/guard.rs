//! The guards. ECS stops busy and idle tasks alike, so the count is all that protects work.
//!
//! A job is safe if its task is seen to be protected, or a terminate hook holds its instance. Stopping a task is expected
//! to cut off its other jobs, times the chance that each outlasts the stop timeout. A budget of cuts accrues with the jobs
//! that get done, and the last hour's stops spend it. Each target goes by its own facts.

use serde::{Deserialize, Serialize};

use super::{Decision, Request, Target};
use crate::control::estimate::{Exposure, Workload};
use crate::control::observation::Reading;
use crate::control::reason::{Reason, Remedy};
use crate::control::rules::{Guard, Rules};
use crate::units::Seconds;

/// Without `max_interrupted`: the share of jobs that may be cut off if they nearly always end in time,
/// and the chance of outlasting the timeout up to which they count as such.
const DEFAULT_BUDGET: f64 = 1e-4;
pub const NEARLY_ALWAYS: f64 = 0.1;
/// The cuts that really happen scatter around those expected.
const BUDGET_USED: f64 = 0.9;
/// A budget is saved up for at most this long.
const LONGEST_SAVING: Seconds = Seconds(86_400.0);

/// What stopping a task would do. It is looked up only when a scale-in depends on it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StopFacts {
    /// From SIGTERM to SIGKILL, for the worker's container.
    pub timeout: Option<Seconds>,
    /// Tasks under scale-in protection.
    pub protected_tasks: Option<u32>,
    /// The tasks run on Fargate, which limits the timeout.
    pub fargate: bool,
    /// A task is meant to finish its jobs before it goes: `headroom-agent` runs the worker, or a terminate hook holds it.
    pub agent: bool,
    /// The tasks are EC2 instances.
    pub group: bool,
    /// Several containers may be the worker, and another has a longer timeout.
    pub ambiguous: bool,
}

impl StopFacts {
    /// ECS's stop timeout for a container that sets none.
    pub const DEFAULT_TIMEOUT: Seconds = Seconds(30.0);
    pub const LONGEST_ON_FARGATE: Seconds = Seconds(120.0);

    pub fn has_agent(self, rules: &Rules) -> bool {
        rules.guard == Guard::Agent || (rules.guard == Guard::Auto && self.agent)
    }
}

/// Whether this guard can depend on a count of protected tasks.
pub fn needs_protection_count(rules: &Rules, stop: StopFacts) -> bool {
    matches!(rules.guard, Guard::Auto | Guard::Agent | Guard::Protected) && !(stop.group && stop.has_agent(rules))
}

/// Holds a scale-in back, and returns the count below which each target may not go.
pub fn apply(
    request: &Request,
    reading: &Reading,
    workload: &Workload,
    gives_back: bool,
    decision: &mut Decision,
) -> Vec<u32> {
    let (tasks, wanted) = (request.tasks(), decision.desired);
    let jobs = if workload.ceiling.is_some_and(|ceiling| ceiling.all_fail) { 0.0 } else { workload.busy };
    // Where jobs cannot be counted, one may always be running.
    let working = jobs > 0.0 || reading.taken.is_none_or(|taken| taken > 0.0);
    let guard = Guarded { request, workload, jobs, working, running: tasks.running };

    // A task that is stopped in mid-job would only have to be replaced. What a pool is owed is given back all the same.
    let occupied = request.rules.tasks(jobs.min(workload.surely_busy)).min(tasks.desired);
    if request.rules.guard == Guard::InFlight || (request.rules.guard != Guard::None && !gives_back) {
        decision.at_least(occupied, Reason::GuardInFlight { tasks: occupied });
    }
    let (floors, mut reasons): (Vec<u32>, Vec<_>) = request.targets.iter().map(|target| guard.floor(target)).unzip();
    let floor = floors.iter().sum::<u32>().min(tasks.desired);
    if let Some(mut reason) =
        reasons.drain(..).zip(&floors).filter(|(_, floor)| **floor > 0).find_map(|(reason, _)| reason)
        && floor > decision.desired
    {
        decision.held = floor - wanted;
        if let Reason::GuardCuts { held, .. } = &mut reason {
            *held = decision.held;
        }
        decision.at_least(floor, reason);
    }
    floors
}

struct Guarded<'a> {
    request: &'a Request<'a>,
    workload: &'a Workload,
    jobs: f64,
    working: bool,
    running: u32,
}

impl Guarded<'_> {
    fn floor(&self, Target { tasks, stop, .. }: &Target) -> (u32, Option<Reason>) {
        let (rules, all) = (self.request.rules, |reason| (tasks.desired, Some(reason)));
        match rules.guard {
            _ if !self.working || tasks.running == 0 => return (0, None),
            Guard::None | Guard::InFlight => return (0, None),
            Guard::Idle => return all(Reason::GuardIdle { in_flight: self.jobs.ceil() as u64, chosen: true }),
            Guard::Auto | Guard::Agent | Guard::Protected => {}
        }
        let Some(timeout) = stop.timeout else { return all(Reason::StopTimeoutUnknown) };
        if !needs_protection_count(rules, *stop) {
            return (0, None);
        }
        let (agent, chance) = (stop.has_agent(rules), self.workload.exposure.chance(timeout));
        let occupied = rules.tasks(self.jobs * f64::from(tasks.running) / f64::from(self.running));
        let protected = stop.protected_tasks.unwrap_or(0);
        let exposed = 1.0 - (f64::from(protected) / f64::from(occupied.max(1))).min(1.0);
        let affordable = tasks.desired.saturating_sub(self.affordable_stops(chance, exposed));
        match stop.protected_tasks {
            None if affordable > 0 || rules.guard != Guard::Auto || agent => all(Reason::ProtectionUnknown),
            Some(0) if agent => all(Reason::AgentNotProtecting),
            // The agent's tasks leave by themselves. Other protected tasks stay, whatever the count is.
            _ if !agent && protected >= affordable.max(1) => {
                (protected.min(tasks.desired), Some(Reason::GuardProtected { protected, occupied }))
            }
            _ => {
                let remedies = remedies(*stop, self.workload.exposure);
                (affordable, Some(Reason::GuardCuts { held: 0, chance, timeout, remedies }))
            }
        }
    }

    /// `exposed` is the share of the jobs that nothing protects.
    fn affordable_stops(&self, chance: f64, exposed: f64) -> u32 {
        let (memory, now) = (self.request.memory, self.request.now);
        let budget =
            self.request.rules.max_interrupted.unwrap_or(if chance <= NEARLY_ALWAYS { DEFAULT_BUDGET } else { 0.0 });
        let cuts = |stops: u32, busy: f64, running: u32| {
            f64::from(stops) * chance * exposed * busy / f64::from(running.max(1))
        };
        let steps =
            memory.unbroken(now).windows(2).map(|pair| (pair[0].desired.saturating_sub(pair[1].desired), pair[1]));
        let spent: f64 = steps.map(|(stops, point)| cuts(stops, point.busy, point.running)).sum();

        // Where one stop costs more than an hour earns, the time since the last one counts.
        let since_change = memory.scaled_in_at.or(memory.scaled_out_at).map(|at| Seconds::between(at, now));
        let saved_for = memory.watched_for(now).max(since_change.unwrap_or_default().min(LONGEST_SAVING));
        let left = budget * BUDGET_USED * (self.workload.throughput * saved_for) - spent;
        // A job that is sure to end in time costs nothing, whatever the budget.
        let each = cuts(1, self.jobs.max(self.workload.usual_load.min(1.0)), self.running);
        if each < 1e-9 { u32::MAX } else { (left / each) as u32 }
    }
}

/// The tasks' worth of workers that stand idle in tasks which the agent has told to leave. ECS starts no task while as
/// many exist as are desired, so a scale-out must ask for these on top.
pub fn idle_while_leaving(request: &Request, target: &Target) -> u32 {
    let leaving = target.tasks.running.saturating_sub(target.tasks.desired);
    let told = target.stop.has_agent(request.rules) && !target.stop.group;
    if told { leaving - leaving.div_ceil(request.rules.concurrency) } else { 0 }
}

/// Cheapest first.
pub fn remedies(stop: StopFacts, exposure: Exposure) -> Vec<Remedy> {
    if stop.group {
        return vec![Remedy::TerminateHook, Remedy::Budget];
    }
    let longest = if stop.fargate { StopFacts::LONGEST_ON_FARGATE } else { Seconds(f64::INFINITY) };
    let enough = exposure.time_left.map(|time_left| Seconds((time_left.0 * -NEARLY_ALWAYS.ln() * 2.0).ceil()));
    let longer = enough
        .map(|enough| enough.min(longest))
        .filter(|&timeout| Some(timeout) > stop.timeout && exposure.chance(timeout) <= NEARLY_ALWAYS);
    let first = if stop.ambiguous {
        Some(Remedy::NameContainer)
    } else {
        longer.map(|timeout| Remedy::StopTimeout { timeout })
    };
    first.into_iter().chain([Remedy::Agent, Remedy::TaskProtection, Remedy::Budget]).collect()
}
