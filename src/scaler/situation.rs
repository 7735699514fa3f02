//! What a decision went by, as its record holds it. These types are a stored format: a field may be added,
//! with a default, but none is renamed or removed.

use serde::{Deserialize, Serialize};

use super::managed::{Assessed, Managed};
use super::readings::Readings;
use crate::control::{
    Allotment, Backlog, Bounds, Decision, Limits, Memory, Observation, Outlook, Override, Reading, Request, Rules,
    Stall, StopFacts, Target, Tasks, Workload, demand, estimate, settle,
};
use crate::source::Depth;
use crate::units::{Rate, Seconds};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Situation {
    pub rules: Rules,
    /// With the schedules that are active applied.
    pub bounds: Bounds,
    pub tasks: Tasks,
    /// `None` when the queue could not be read.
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
    /// Missing from the records of versions 0.1 and 0.2, which can therefore not be decided again.
    #[serde(default)]
    pub inputs: Option<Inputs>,
}

/// What else the core was given.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Inputs {
    pub reading: Option<Reading>,
    pub targets: Vec<Target>,
    load_ahead: f64,
    in_charge: bool,
}

/// What others ask of the service's count.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Claims {
    /// Of the queues that workers take from first: their messages a second, and the one that needs most tasks.
    pub ahead: Rate,
    pub neediest: Option<(String, u32)>,
    pub pin: Option<Override>,
    pub cap: Option<Override>,
    pub pool: Option<Allotment>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Arrivals {
    pub rate: Rate,
    /// Since version 0.3 this is zero.
    pub spread: Rate,
    /// The usual rate.
    pub sustained: Rate,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    pub ready_in: Seconds,
    pub tasks: u32,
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
    /// The margin.
    pub caution: f64,
    #[serde(default)]
    pub load: Option<f64>,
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
    pub(super) fn new(managed: &Managed, tier: usize, decision: &Decision) -> Self {
        let (request, cache, assessed) = (managed.request(), &managed.cache.tiers[tier], managed.assessed.get(tier));
        let (now, parked, Limits { bounds, pin, cap }) =
            (managed.now, cache.reader.parked.unwrap_or(0.0), managed.limits);
        let ahead = tier.checked_sub(1).and_then(|earlier| managed.assessed.get(earlier)?.workload.arrival_rate());
        let neediest = request.neediest.map(|(queue, tasks)| (queue.to_owned(), tasks));
        Self {
            rules: managed.tiers[tier].rules.clone(),
            bounds,
            tasks: request.tasks(),
            depth: managed.depth(tier),
            metrics_read: managed.metrics_read,
            estimate: Estimate::new(assessed, &cache.memory, request.tasks(), parked, now),
            recent: Recent::new(&cache.memory, now),
            stop: managed.targets[0].stop,
            claims: Claims { ahead: ahead.unwrap_or_default(), neediest, pin, cap, pool: decision.allotment },
            readings: Some(Readings::new(&cache.memory, &cache.reader.minutes, managed.cache.launch_time, parked, now)),
            inputs: Some(Inputs {
                reading: assessed.map(|own| own.reading),
                targets: managed.targets.clone(),
                load_ahead: assessed.map_or(0.0, |own| own.load_ahead),
                in_charge: assessed.is_some_and(|own| own.in_charge),
            }),
        }
    }

    /// Estimates and decides again, from the readings alone.
    pub fn replay(&self, now: i64, dry_run: bool) -> Option<Decision> {
        let (readings, Inputs { reading, targets, load_ahead, in_charge }) =
            (self.readings.as_ref()?, self.inputs.clone()?);
        let (rules, memory, minutes) = (&self.rules, &readings.memory(now), &readings.minutes(now));
        let work = reading.map(|reading| {
            let (tasks, launch_time, outlook) = (self.tasks, readings.launch_time, self.estimate.outlook);
            let seen = Observation {
                now,
                rules,
                reading,
                minutes,
                tasks,
                launch_time,
                outlook,
                load_ahead,
                in_charge,
                memory,
            };
            let workload = estimate(&seen);
            (reading, demand(&seen, &workload), workload)
        });
        let request = Request {
            now,
            rules,
            targets: &targets,
            limits: Limits { bounds: self.bounds, pin: self.claims.pin, cap: self.claims.cap },
            pool: None,
            dry_run,
            metrics_read: self.metrics_read,
            memory,
            work: work.as_ref().map(|(reading, demand, workload)| (reading, workload, demand)),
            neediest: self.claims.neediest.as_ref().map(|(queue, tasks)| (queue.as_str(), *tasks)),
        };
        settle(&request, self.claims.pool)
    }
}

impl Estimate {
    fn new(assessed: Option<&Assessed>, memory: &Memory, tasks: Tasks, parked: f64, now: i64) -> Self {
        let unknown = Workload::default();
        let workload = assessed.map_or(&unknown, |own| &own.workload);
        let last = memory.unbroken(now).last().filter(|point| assessed.is_some() && point.at < now);
        let trend = last.map(|last| Rate::of(workload.waiting - last.waiting, Seconds::between(last.at, now)));
        let arrivals = workload.arrival_rate().zip(workload.service_time).map(|(rate, service_time)| Arrivals {
            rate,
            spread: Rate::ZERO,
            sustained: Rate::of(workload.usual_load, service_time),
        });
        let since_launch = memory.scaled_out_at.map_or(Seconds::ZERO, |at| Seconds::between(at, now));
        let ready_in = (workload.startup_time - since_launch).max(Seconds::ZERO);
        Self {
            tick: memory.tick(now),
            waiting: workload.waiting,
            smoothed_waiting: assessed.and_then(|own| own.demand.smoothed_waiting).unwrap_or(workload.waiting),
            waiting_trend: trend.unwrap_or_default(),
            cohorts: workload.backlog.clone(),
            occupied: workload.busy,
            busy: workload.busy,
            failed: parked,
            quiet_for: workload.quiet_for.unwrap_or_default(),
            arrivals,
            outlook: assessed.map(|own| own.outlook).unwrap_or_default(),
            service_time: workload.service_time,
            longest_job: workload.exposure.longest_job,
            startup_time: workload.startup_time,
            starting: Vec::from_iter(
                (tasks.desired > tasks.running).then(|| Launch { ready_in, tasks: tasks.desired - tasks.running }),
            ),
            caution: workload.margin.map_or(0.0, |margin| margin.0),
            load: workload.load,
            stall: workload.ceiling.map(|ceiling| ceiling.stall),
        }
    }
}

impl Recent {
    fn new(memory: &Memory, now: i64) -> Self {
        const LISTED: i64 = 600;
        let age = |at: i64| Seconds::between(at, now);
        let mut needs: Vec<(Seconds, u32)> = Vec::new();
        for point in memory.points.iter().rev().take_while(|point| now - point.at <= LISTED) {
            if point.needed > needs.last().map_or(0, |&(_, tasks)| tasks) {
                needs.push((age(point.at), point.needed));
            }
        }
        Self {
            watched_for: memory.watched_for(now),

            since_scale_out: memory.scaled_out_at.map(age),
            since_scale_in: memory.scaled_in_at.map(age),
            needs,
        }
    }
}
