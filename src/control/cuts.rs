//! The jobs that a tick's scale-in is expected to have cut off. They are stored for the report, and decide nothing.

use super::allocate::unprotected_share;
use super::plan::Plan;
use super::rules::Rules;
use super::snapshot::{Hold, Snapshot, StopFacts};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cuts {
    /// The unprotected jobs of the stopped tasks, times the chance of each to outlast the stop timeout.
    pub expected: f64,
    /// The unprotected jobs of the stopped tasks for which that chance is not known.
    pub jobs_at_unknown_risk: f64,
}

impl Plan {
    /// Returns the cuts of a tick that has left the targets at these `counts`.
    pub fn cuts(&self, snapshot: &Snapshot, counts: &[u32]) -> Cuts {
        let mut cuts = Cuts {
            jobs_at_unknown_risk: jobs_stopped_by_cap(snapshot),
            ..Cuts::default()
        };
        let rules = snapshot.rules();
        let workload = self.whole().work.as_ref().map(|work| &work.workload);
        for (target, &count) in snapshot.targets.iter().zip(counts) {
            let tasks = target.tasks;
            let stopped = tasks.desired.min(tasks.running).saturating_sub(count);
            if stopped == 0 || finishes_jobs(rules, target.stop) {
                continue;
            }
            let Some(workload) = workload else {
                cuts.jobs_at_unknown_risk += rules.workers(stopped);
                continue;
            };
            let jobs_per_task = workload.busy / f64::from(self.tasks.running.max(1));
            let occupied = workload
                .concurrency
                .tasks(jobs_per_task * f64::from(tasks.running));
            let jobs_if_unchosen =
                f64::from(stopped) * jobs_per_task * unprotected_share(target.stop, occupied);
            let jobs = self.decision.idle_stop().unwrap_or(jobs_if_unchosen);
            let timeout = target.stop.timeout;
            match timeout.and_then(|timeout| workload.exposure.known_chance(timeout)) {
                Some(chance) => cuts.expected += jobs * chance,
                None => cuts.jobs_at_unknown_risk += jobs,
            }
        }
        cuts
    }
}

/// Returns the jobs of the tasks that `headroom cap` has itself stopped since the last tick.
fn jobs_stopped_by_cap(snapshot: &Snapshot) -> f64 {
    let desired: u32 = snapshot
        .targets
        .iter()
        .map(|target| target.tasks.desired)
        .sum();
    let is_capped = snapshot.cap.is_some_and(|cap| desired == cap.tasks);
    match snapshot.whole().memory.points.last() {
        Some(last) if is_capped && !finishes_jobs(snapshot.rules(), snapshot.targets[0].stop) => {
            let stopped = last.desired.min(last.running).saturating_sub(desired);
            f64::from(stopped) * last.busy / f64::from(last.running.max(1))
        }
        _ => 0.0,
    }
}

/// Returns true if a hook holds each instance until its jobs are done, or the agent does so and was not seen to fail.
fn finishes_jobs(rules: &Rules, stop: StopFacts) -> bool {
    stop.has_agent(rules) && (stop.hold == Hold::ByHook || stop.protected_tasks != Some(0))
}
