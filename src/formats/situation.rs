//! What a decision went by, as its record holds it.

use serde::{Deserialize, Serialize};

use super::counts::QueueCounts;
use super::estimate::{Estimate, Recent};
use super::readings::Readings;
use crate::control::{
    Allotment, Bounds, Cutoff, Override, Plan, Rules, Sample, Snapshot, StopFacts, TargetSnapshot,
    Tasks, is_default,
};
use crate::units::Rate;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Situation {
    /// The entry's settings. Where it states no concurrency, they have the learnt one, rounded.
    pub rules: Rules,
    /// The bounds, narrowed by the schedules that were open.
    pub bounds: Bounds,
    /// The tasks of all targets together.
    pub tasks: Tasks,
    /// The queue's counts, or `None` if it could not be read.
    pub depth: Option<QueueCounts>,
    /// True if both the memory and the counters could be read.
    pub metrics_read: bool,
    pub estimate: Estimate,
    pub recent: Recent,
    /// The facts about stopping a task of the first target.
    pub stop: StopFacts,
    #[serde(default)]
    pub claims: Claims,
    /// The last and the next occurrence of the entry's `start_by`, if it has one.
    #[serde(skip_serializing_if = "is_default")]
    pub cutoff: Option<Cutoff>,
    /// The memory. Records of version 0.1 lack it.
    pub readings: Option<Readings>,
    /// The remaining inputs. Records of versions 0.1 and 0.2 lack them, and so cannot be decided again.
    pub inputs: Option<Inputs>,
}

/// The parts of a snapshot that the rest of the situation does not hold.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Inputs {
    pub targets: Vec<TargetSnapshot>,
    /// The whole sample, where it says more than `depth`.
    #[serde(skip_serializing_if = "is_default")]
    sample: Option<Sample>,
    /// True if the service's pool had given it less than it wanted on the tick before.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pool_was_short: bool,
}

/// What earlier queues, overrides and a pool ask of the service's count.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Claims {
    /// The arrival rate of the queues that workers take from first.
    pub ahead: Rate,
    /// A row of the name of the earlier queue that needs most tasks, and of those tasks.
    pub neediest: Option<(String, u32)>,
    pub pin: Option<Override>,
    pub cap: Option<Override>,
    pub pool: Option<Allotment>,
}

impl Situation {
    /// Returns the situation of the tier with this index.
    pub fn new(snapshot: &Snapshot, plan: &Plan, index: usize) -> Self {
        let now = snapshot.now;
        let tier = &snapshot.tiers[index];
        let memory = &plan.tiers[index].memory;
        let workload = |tier: usize| Some(&plan.tiers[tier].work.as_ref()?.workload);

        let mut rules = tier.rules.clone();
        let learnt = workload(index).map(|workload| workload.concurrency);
        if rules.finds_concurrency
            && let Some(concurrency) = learnt.or(memory.concurrency())
        {
            rules.concurrency = (concurrency.0.round() as u32).max(1);
        }
        let depth = tier.sample.as_ref().map(QueueCounts::from);
        let depth_says_all = depth.map(|counts| counts.sample(now)) == tier.sample;
        let ahead = index.checked_sub(1).and_then(workload);
        Self {
            rules,
            bounds: plan.limits.bounds,
            tasks: plan.tasks,
            depth,
            metrics_read: snapshot.metrics_read,
            estimate: Estimate::new(snapshot, plan, index),
            recent: Recent::new(memory, now),
            stop: snapshot.targets[0].stop,
            claims: Claims {
                ahead: ahead
                    .and_then(|ahead| ahead.arrival_rate())
                    .unwrap_or_default(),
                neediest: plan.neediest.clone().map(|need| (need.queue, need.tasks)),
                pin: plan.limits.pin,
                cap: plan.limits.cap,
                pool: plan.decision.allotment,
            },
            cutoff: snapshot.cutoff,
            readings: Some(Readings::new(memory, snapshot.pace.launch_time, now)),
            inputs: Some(Inputs {
                targets: snapshot.targets.clone(),
                sample: if depth_says_all {
                    None
                } else {
                    tier.sample.clone()
                },
                pool_was_short: tier.memory.pool_was_short,
            }),
        }
    }

    /// Returns the sample that the tick read, if it could read one. `at` is the record's time.
    pub fn sample(&self, at: i64) -> Option<Sample> {
        let whole = self
            .inputs
            .as_ref()
            .and_then(|inputs| inputs.sample.clone());
        whole.or_else(|| Some(self.depth?.sample(at)))
    }
}
