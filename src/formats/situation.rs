//! What a decision went by, as its record holds it.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::depth::Depth;
use super::readings::Readings;
use super::stored;
use crate::control::{
    Allotment, Backlog, Bounds, Cutoff, Memory, Outlook, Override, Plan, Rules, Sample, Snapshot,
    Stall, StopFacts, Target, Tasks, Workload,
};
use crate::units::{Rate, Seconds};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Situation {
    #[serde(with = "stored")]
    pub rules: Rules,
    /// With the schedules that are active applied.
    #[serde(with = "stored")]
    pub bounds: Bounds,
    #[serde(with = "stored")]
    pub tasks: Tasks,
    /// `None` when the queue could not be read.
    #[serde(default)]
    pub depth: Option<Depth>,
    /// CloudWatch answered for the state and for the rates.
    pub metrics_read: bool,
    pub estimate: Estimate,
    pub recent: Recent,
    #[serde(with = "stored")]
    pub stop: StopFacts,
    #[serde(default)]
    pub claims: Claims,
    /// Where the entry has a `start_by`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cutoff: Option<Cutoff>,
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
    #[serde(with = "stored")]
    pub targets: Vec<Target>,
    /// Where it says more than `depth`.
    #[serde(default, with = "stored", skip_serializing_if = "Option::is_none")]
    sample: Option<Sample>,
    /// As the tick before had left it.
    #[serde(default, skip_serializing_if = "stored::is_default")]
    pub pool_was_short: bool,
    /// Earlier versions also wrote down what they worked out on the way.
    #[serde(flatten)]
    earlier: Map<String, Value>,
}

/// What others ask of the service's count.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Claims {
    /// Of the queues that workers take from first: their messages a second, and the one that needs most tasks.
    pub ahead: Rate,
    pub neediest: Option<(String, u32)>,
    #[serde(default, with = "stored")]
    pub pin: Option<Override>,
    #[serde(default, with = "stored")]
    pub cap: Option<Override>,
    #[serde(default, with = "stored")]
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

/// The forecast's result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Expected {
    pub rise: Rate,
    pub period: Option<Seconds>,
    pub usual: Option<Rate>,
    pub waking_share: f64,
    /// Since version 0.3 this is zero.
    rush: Rate,
}

impl From<Outlook> for Expected {
    fn from(
        Outlook {
            rise,
            period,
            usual,
            waking_share,
        }: Outlook,
    ) -> Self {
        Self {
            rise,
            period,
            usual,
            waking_share,
            rush: Rate::ZERO,
        }
    }
}

impl From<Expected> for Outlook {
    fn from(
        Expected {
            rise,
            period,
            usual,
            waking_share,
            ..
        }: Expected,
    ) -> Self {
        Self {
            rise,
            period,
            usual,
            waking_share,
        }
    }
}

/// What was made of the readings, for people and their queries. Only the pace and `outlook` go into a replay.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    pub tick: Seconds,
    /// Messages that no worker has begun.
    pub waiting: f64,
    pub smoothed_waiting: f64,
    pub waiting_trend: Rate,
    #[serde(with = "stored")]
    pub cohorts: Backlog,
    /// Jobs that are running.
    pub occupied: f64,
    pub busy: f64,
    /// Messages in flight that no worker holds: failed or otherwise parked.
    pub failed: f64,
    /// The jobs that a full task runs at once, as it has been learnt.
    #[serde(default)]
    pub concurrency: Option<f64>,
    pub quiet_for: Seconds,
    pub arrivals: Option<Arrivals>,
    pub outlook: Expected,
    pub service_time: Option<Seconds>,
    pub longest_job: Option<Seconds>,
    pub startup_time: Seconds,
    pub starting: Vec<Launch>,
    /// The margin.
    pub caution: f64,
    #[serde(default)]
    pub load: Option<f64>,
    #[serde(default, with = "stored")]
    pub stall: Option<Stall>,
    #[serde(default, skip_serializing_if = "stored::is_default")]
    pub trend: f64,
    /// The messages a minute that became late since the last tick, and the share on time of the last quarter of an hour.
    #[serde(default, skip_serializing_if = "stored::is_default")]
    pub late: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on_time: Option<f64>,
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
    /// `at` is the record's time.
    pub fn sample(&self, at: i64) -> Option<Sample> {
        self.inputs
            .as_ref()
            .and_then(|inputs| inputs.sample.clone())
            .or_else(|| Some(self.depth?.sample(at)))
    }

    /// Of the tier with this index.
    pub fn new(snapshot: &Snapshot, plan: &Plan, index: usize) -> Self {
        let (tier, memory, now) = (
            &snapshot.tiers[index],
            &plan.tiers[index].memory,
            snapshot.now,
        );
        let ahead = index
            .checked_sub(1)
            .and_then(|earlier| plan.tiers[earlier].work.as_ref()?.workload.arrival_rate());
        let depth = tier.sample.as_ref().map(Depth::from);
        let learnt = plan.tiers[index]
            .work
            .as_ref()
            .map(|work| work.workload.concurrency);
        let concurrency = match learnt.or(memory.concurrency()) {
            Some(learnt) if tier.rules.finds_concurrency => (learnt.0.round() as u32).max(1),
            _ => tier.rules.concurrency,
        };
        Self {
            rules: Rules {
                concurrency,
                ..tier.rules.clone()
            },
            cutoff: snapshot.cutoff,
            bounds: plan.limits.bounds,
            tasks: plan.tasks,
            depth,
            metrics_read: snapshot.metrics_read,
            estimate: Estimate::new(snapshot, plan, index),
            recent: Recent::new(memory, now),
            stop: snapshot.targets[0].stop,
            claims: Claims {
                ahead: ahead.unwrap_or_default(),
                neediest: plan.neediest.clone().map(|need| (need.queue, need.tasks)),
                pin: plan.limits.pin,
                cap: plan.limits.cap,
                pool: plan.decision.allotment,
            },
            readings: Some(Readings::new(memory, snapshot.pace.launch_time, now)),
            inputs: Some(Inputs {
                targets: snapshot.targets.clone(),
                sample: tier
                    .sample
                    .clone()
                    .filter(|own| depth.is_some_and(|depth| depth.sample(now) != *own)),
                pool_was_short: tier.memory.pool_was_short,
                earlier: Map::new(),
            }),
        }
    }
}

impl Estimate {
    pub const LATELY: Seconds = Seconds(900.0);

    fn new(snapshot: &Snapshot, plan: &Plan, index: usize) -> Self {
        let (work, memory) = (plan.tiers[index].work.as_ref(), &plan.tiers[index].memory);
        let (now, pace, tasks, unknown) =
            (snapshot.now, snapshot.pace, plan.tasks, Workload::default());
        let workload = work.map_or(&unknown, |own| &own.workload);
        let max_wait = snapshot.tiers[index]
            .rules
            .promise()
            .map_or(Seconds::ZERO, |promise| promise.max_wait);
        let last = memory
            .unbroken(now)
            .last()
            .filter(|point| work.is_some() && point.at < now);
        let trend = last.map(|last| {
            Rate::of(
                workload.waiting - last.waiting,
                Seconds::between(last.at, now),
            )
        });
        let arrivals =
            workload
                .arrival_rate()
                .zip(workload.service_time)
                .map(|(rate, service_time)| Arrivals {
                    rate,
                    spread: Rate::ZERO,
                    sustained: Rate::of(workload.usual_load, service_time),
                });
        let since_launch = memory
            .scaled_out_at
            .map_or(Seconds::ZERO, |at| Seconds::between(at, now));
        let ready_in = (pace.startup_time - since_launch).max(Seconds::ZERO);
        Self {
            tick: pace.tick,
            waiting: workload.waiting,
            smoothed_waiting: work
                .and_then(|own| own.demand.smoothed_waiting)
                .unwrap_or(workload.waiting),
            waiting_trend: trend.unwrap_or_default(),
            cohorts: workload.backlog.condensed(max_wait),
            occupied: workload.busy,
            busy: workload.busy,
            failed: workload.excess.parked,
            concurrency: work.map(|work| work.workload.concurrency.0),
            quiet_for: workload.quiet_for.unwrap_or_default(),
            arrivals,
            outlook: snapshot.tiers[index].outlook.into(),
            service_time: workload.service_time,
            longest_job: workload.exposure.longest_job,
            startup_time: pace.startup_time,
            starting: Vec::from_iter((tasks.desired > tasks.running).then(|| Launch {
                ready_in,
                tasks: tasks.desired - tasks.running,
            })),
            caution: workload.margin.map_or(0.0, |margin| margin.0),
            load: workload.smoothed_load(),
            trend: workload.load.map_or(0.0, |load| load.trend),
            late: workload
                .lateness
                .map_or(0.0, |lateness| lateness.per_minute),
            on_time: workload
                .lateness
                .filter(|lateness| !lateness.is_unknown)
                .and_then(|_| memory.share_on_time(Self::LATELY, now)),
            stall: workload.ceiling.map(|ceiling| ceiling.stall),
        }
    }
}

impl Recent {
    fn new(memory: &Memory, now: i64) -> Self {
        const LISTED: i64 = 600;
        let age = |at: i64| Seconds::between(at, now);
        let mut needs: Vec<(Seconds, u32)> = Vec::new();
        for point in memory
            .points
            .iter()
            .rev()
            .take_while(|point| now - point.at <= LISTED)
        {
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
