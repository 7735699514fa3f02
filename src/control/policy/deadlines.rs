//! The fewest workers that start every message by its deadline.
//!
//! Messages start in the order of their arrival. A worker takes one as soon as it is free or ready,
//! and then one each service time. So a worker ready in 60 s starts 1 + (120 - 60) / 10 = 7 messages
//! of 10 s within 120 s, and 700 messages due by then need 100 new workers.
//!
//! Each waiting cohort gives one such deadline. When `max_wait` is shorter than the time it takes to
//! react, messages that have not arrived yet give another: this tick is their last chance of a task.
//! Every count gets a margin of `caution` standard deviations.

use crate::control::estimate::Arrivals;
use crate::control::{Promise, Situation};

/// A late backlog is worked off in no less than this many start-up times. Any faster, and the tasks
/// would be paid longer for starting than for working.
const CATCH_UP: f64 = 1.0;
/// The relative error of a measured service time.
const SERVICE_TIME_ERROR: f64 = 0.04;

/// The deadline that asks for the most.
#[derive(Clone, Copy, Default)]
pub struct Demand {
    pub workers: f64,
    pub messages: f64,
    pub within: f64,
    /// Some of the messages have not arrived yet.
    pub expected: bool,
}

#[derive(Clone, Copy)]
pub struct Deadlines<'a> {
    pub situation: &'a Situation,
    pub promise: &'a Promise,
    pub service_time: f64,
}

impl Deadlines<'_> {
    /// Seconds to the nearest deadline for which it is worth launching tasks.
    pub fn soonest(&self) -> f64 {
        let estimate = &self.situation.estimate;
        estimate.slow_startup() + (CATCH_UP * estimate.startup_time).max(self.service_time.min(estimate.tick))
    }

    /// Covers every message that waits, and those to come that fall due within `horizon` seconds.
    pub fn demand(&self, arrivals: Arrivals, caution: f64, horizon: f64) -> Demand {
        let estimate = &self.situation.estimate;
        let max_wait = self.promise.aim();
        let (startup, soonest) = (estimate.slow_startup(), self.soonest());
        let last_chance = horizon.max(soonest);

        let cohorts = estimate.cohorts.iter().map(|cohort| max_wait - cohort.youngest);
        let deadlines = cohorts.map(|within| within.max(0.0)).chain([soonest, last_chance]);
        let demands = deadlines.map(|within| {
            let ahead = (within - max_wait).max(0.0);
            let due = estimate.waiting_longer_than(max_wait - within) + arrivals.rate * ahead;
            let variance =
                due + (due * SERVICE_TIME_ERROR).powi(2) + arrivals.rate * ahead + (arrivals.spread * ahead).powi(2);
            let messages = due + caution * variance.sqrt();
            let mut workers = self.workers_to_start(messages, within);
            if within < soonest {
                // Too soon for new tasks to be worth it, but no time to give any up.
                let present = self.situation.rules.workers(self.situation.tasks.desired);
                // One more is, where it would still be in time: a few long jobs can hold up every worker.
                let rescue = if within >= startup { self.situation.rules.workers(1) } else { 0.0 };
                workers = workers.min(present + rescue).max(self.workers_to_start(messages, soonest));
            }
            if ahead == 0.0 {
                workers = workers.min(estimate.busy + due);
            }
            Demand { workers: if due > 0.0 { workers } else { 0.0 }, messages, within, expected: ahead > 0.0 }
        });
        demands.fold(Demand::default(), |most, demand| if demand.workers > most.workers { demand } else { most })
    }

    /// Counts on the running workers first, then on those that are starting, then on new ones.
    fn workers_to_start(&self, messages: f64, within: f64) -> f64 {
        let Situation { rules, tasks, estimate, .. } = self.situation;
        let running = (0.0, rules.workers(tasks.running.min(tasks.desired)));
        let starting = estimate.starting.iter().map(|launch| (launch.ready_in, rules.workers(launch.tasks)));
        let new = (estimate.slow_startup(), f64::INFINITY);

        // A busy worker has already used its first start.
        let mut left = messages + estimate.busy.min(running.1);
        let mut workers = 0.0;
        for (ready_in, available) in [running].into_iter().chain(starting).chain([new]) {
            if ready_in > within {
                return f64::INFINITY;
            }
            let starts_each = 1.0 + (within - ready_in) / self.service_time;
            if left <= available * starts_each {
                return workers + left / starts_each;
            }
            workers += available;
            left -= available * starts_each;
        }
        workers
    }
}
