//! What a decision went by, as its record holds it. These types are a stored format: a field may be added,
//! with a default, but none is renamed or removed.

use serde::{Deserialize, Serialize};

use super::readings::Readings;
use crate::control::{
    Arrivals, Backlog, Bounds, Claims, Decision, Depth, Launch, Memory, Observation, Outcome, Outlook, Rules, Stall,
    StopFacts, Tasks, Tuning, step,
};
use crate::units::{Rate, Seconds};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Situation {
    pub rules: Rules,
    /// With the schedules that are active applied.
    pub bounds: Bounds,
    pub tasks: Tasks,
    /// `None` when SQS could not be read.
    pub depth: Option<Depth>,
    /// CloudWatch answered for the state and for the rates.
    pub metrics_read: bool,
    pub estimate: Estimate,
    pub recent: Recent,
    pub stop: StopFacts,
    #[serde(default)]
    pub claims: Claims,
    /// Missing from the records of version 0.1.
    #[serde(default)]
    pub readings: Option<Readings>,
}

/// What was made of the readings, for people and their queries. Only `outlook` goes into a replay.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    pub tick: Seconds,
    /// Messages that no worker has begun.
    pub waiting: f64,
    pub smoothed_waiting: f64,
    pub waiting_trend: Rate,
    pub cohorts: Backlog,
    /// Jobs that are running.
    pub occupied: f64,
    pub busy: f64,
    /// Messages in flight that no worker holds: failed or otherwise parked.
    pub failed: f64,
    pub quiet_for: Seconds,
    pub arrivals: Option<Arrivals>,
    pub outlook: Outlook,
    pub service_time: Option<Seconds>,
    pub longest_job: Option<Seconds>,
    pub startup_time: Seconds,
    pub starting: Vec<Launch>,
    pub caution: f64,
    pub stall: Option<Stall>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recent {
    /// For how long ticks have followed one another without a gap.
    pub watched_for: Seconds,
    pub since_scale_out: Option<Seconds>,
    pub since_scale_in: Option<Seconds>,
    /// (age, tasks) of each earlier need that no later one has reached, newest first.
    pub needs: Vec<(Seconds, u32)>,
}

impl Situation {
    /// `memory` is what the step began with.
    pub fn new(rules: &Rules, memory: &Memory, seen: &Observation, outcome: Outcome, now: i64) -> Self {
        let Outcome { queue, workload, exposure, smoothed_waiting, .. } = outcome;
        let trend = memory.unbroken(now).last().filter(|_| seen.depth.is_some());
        let trend = trend.map(|last| Rate::of(queue.waiting - last.waiting, Seconds::between(last.at, now)));
        let estimate = Estimate {
            tick: memory.tick(now),
            waiting: queue.waiting,
            smoothed_waiting,
            waiting_trend: trend.unwrap_or_default(),
            cohorts: workload.backlog,
            occupied: queue.jobs,
            busy: queue.busy,
            failed: queue.parked,
            quiet_for: queue.quiet_for.unwrap_or_default(),
            arrivals: workload.arrivals,
            outlook: seen.outlook,
            service_time: workload.service_time,
            longest_job: exposure.longest_job,
            startup_time: workload.startup_time,
            starting: workload.starting,
            caution: workload.caution,
            stall: workload.ceiling.map(|ceiling| ceiling.stall),
        };
        Self {
            rules: rules.clone(),
            bounds: seen.bounds,
            tasks: seen.tasks,
            depth: seen.depth,
            metrics_read: seen.metrics_read,
            estimate,
            recent: Recent::new(memory, now),
            stop: seen.stop,
            claims: seen.claims.clone(),
            readings: Some(Readings::new(memory, seen, now)),
        }
    }

    /// Estimates and decides again, from the readings alone.
    pub fn replay(&self, now: i64, dry_run: bool) -> Option<Decision> {
        let readings = self.readings.as_ref()?;
        let seen = Observation {
            tasks: self.tasks,
            bounds: self.bounds,
            depth: self.depth,
            traffic: readings.traffic(now),
            metrics_read: self.metrics_read,
            launch_time: readings.launch_time,
            outlook: self.estimate.outlook,
            stop: self.stop,
            claims: self.claims.clone(),
            dry_run,
        };
        Some(step(&self.rules, &Tuning::default(), readings.memory(now), &seen, now).0.decision)
    }
}

impl Recent {
    fn new(memory: &Memory, now: i64) -> Self {
        const LISTED: i64 = 600;
        let age = |at: i64| Seconds::between(at, now);
        let mut needs: Vec<(Seconds, u32)> = Vec::new();
        for point in memory.before(now).iter().rev().take_while(|point| now - point.at <= LISTED) {
            if point.needed > needs.last().map_or(0, |&(_, tasks)| tasks) {
                needs.push((age(point.at), point.needed));
            }
        }
        Self {
            watched_for: memory.unbroken(now).first().map_or(Seconds::ZERO, |point| age(point.at)),
            since_scale_out: memory.scaled_out_at.map(age),
            since_scale_in: memory.scaled_in_at.map(age),
            needs,
        }
    }
}
