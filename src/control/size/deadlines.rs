//! The fewest workers that start every message by its deadline.
//!
//! Messages start in the order of their arrival. A worker takes one as soon as it is free or ready,
//! and then one each service time. So a worker ready in 60 s starts about 1 + (120 - 60) / 10 = 7 messages
//! of 10 s within 120 s, and 700 messages due by then need about 100 new workers.
//!
//! Each waiting cohort gives one such deadline. When `max_wait` is shorter than the time it takes to
//! react, messages that have not arrived yet give another: this tick is their last chance of a task.

use crate::control::evidence::Evidence;
use crate::control::queue::Queue;
use crate::control::rules::Promise;
use crate::control::workload::Workload;
use crate::units::{Rate, Seconds};

/// The relative error of a service time that was measured on a few hundred jobs.
const PACE_ERROR: f64 = 0.03;

/// The traffic to plan for.
#[derive(Clone, Copy)]
pub struct Plan {
    pub rate: Rate,
    pub spread: Rate,
    /// The least margin, whatever the spread.
    pub rush: Rate,
    /// Standard deviations of margin on every count.
    pub caution: f64,
    /// Messages yet to come count if they fall due within this.
    pub horizon: Seconds,
}

/// The deadline that asks for the most.
#[derive(Clone, Copy, Default)]
pub struct Demand {
    pub workers: f64,
    pub messages: f64,
    pub within: Seconds,
    /// Some of the messages have not arrived yet.
    pub expected: bool,
}

pub struct Deadlines<'a> {
    pub evidence: &'a Evidence<'a>,
    pub queue: &'a Queue,
    pub workload: &'a Workload,
    pub promise: &'a Promise,
    pub service_time: Seconds,
}

impl Deadlines<'_> {
    fn startup(&self) -> Seconds {
        self.workload.reaction_time - self.evidence.tick
    }

    /// The nearest deadline for which it is worth launching tasks.
    pub fn soonest(&self) -> Seconds {
        let catch_up = self.workload.startup_time * self.evidence.tuning.catch_up;
        self.startup() + catch_up.max(self.service_time.min(self.evidence.tick))
    }

    pub fn demand(&self, plan: Plan) -> Demand {
        let (rules, tuning, backlog) = (self.evidence.rules, self.evidence.tuning, &self.workload.backlog);
        let (aim, soonest) = (self.promise.max_wait * tuning.aim, self.soonest());
        let cohorts = backlog.0.iter().map(|cohort| (aim - cohort.youngest).max(Seconds::ZERO));
        let demands = cohorts.chain([soonest, plan.horizon.max(soonest)]).map(|within| {
            let ahead = (within - aim).max(Seconds::ZERO);
            let overtaking = self.evidence.seen.claims.ahead * (within - ahead);
            let due = backlog.older_than(aim - within) + plan.rate * ahead + overtaking;
            // Chance in the workers' pace, chance in the arrivals yet to come, and the rate's own movement.
            let variance = due + (due * PACE_ERROR).powi(2) + plan.rate * ahead + (plan.spread * ahead).powi(2);
            let margin = (plan.caution * variance.sqrt()).max(-due / 2.0);
            let messages = due + if ahead > Seconds::ZERO { margin.max(plan.rush * within) } else { margin };
            let mut workers = self.workers_to_start(messages, within);
            if within < soonest {
                // Too soon for new tasks to be worth it, but no time to give any up. One more is worth
                // it where it would still be in time: a few long jobs can hold up every worker.
                let tasks = self.evidence.seen.tasks.desired + u32::from(within >= self.startup());
                workers = workers.min(rules.workers(tasks)).max(self.workers_to_start(messages, soonest));
            }
            if ahead == Seconds::ZERO {
                workers = workers.min(self.queue.busy + due);
            }
            Demand { workers: if due > 0.0 { workers } else { 0.0 }, messages, within, expected: ahead > Seconds::ZERO }
        });
        demands.fold(Demand::default(), |most, demand| if demand.workers > most.workers { demand } else { most })
    }

    /// Counts on the ready workers first, then on those that are starting, then on new ones.
    fn workers_to_start(&self, messages: f64, within: Seconds) -> f64 {
        let (rules, starting) = (self.evidence.rules, &self.workload.starting);
        let ready = self.evidence.seen.tasks.desired - starting.iter().map(|launch| launch.tasks).sum::<u32>();
        let ready = (Seconds::ZERO, rules.workers(ready));
        let starting = starting.iter().map(|launch| (launch.ready_in, rules.workers(launch.tasks)));
        let new = (self.startup(), f64::INFINITY);

        // A busy worker has already used its first start.
        let (mut left, mut workers) = (messages + self.queue.busy.min(ready.1), 0.0);
        for (ready_in, available) in [ready].into_iter().chain(starting).chain([new]) {
            if ready_in > within {
                return f64::INFINITY;
            }
            let later = (within - ready_in) / self.service_time;
            let unproven = if ready_in > Seconds::ZERO { later.min(1.0) * self.evidence.tuning.regular } else { 0.0 };
            let starts_each = 1.0 + later - unproven;
            if left <= available * starts_each {
                return workers + left / starts_each;
            }
            (left, workers) = (left - available * starts_each, workers + available);
        }
        workers
    }
}
