//! Everything that a service's count depends on, as one tick read it.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::forecast::Outlook;
use super::memory::Memory;
use super::pace::Pace;
use super::rules::{Bounds, Guard, Rules};
use super::sample::Sample;
use super::schedule::Schedule;
use super::serialise::is_default;
use super::start_by::Cutoff;
use crate::units::Seconds;

#[derive(Clone, Debug)]
pub struct Snapshot {
    /// The service's name. It settles ties in a pool, so that every process shares the pool in the same way.
    pub name: String,
    pub now: i64,
    /// The service's target, followed by its fallback if it has one.
    pub targets: Vec<TargetSnapshot>,
    /// A tier for each promise, in the order in which workers take from the queues.
    pub tiers: Vec<TierSnapshot>,
    /// The bounds on all targets together, without the schedules.
    pub bounds: Bounds,
    pub schedules: Arc<[Schedule]>,
    /// The counts outside which the target itself refuses a change.
    pub sizes: Option<Bounds>,
    pub pin: Option<Override>,
    pub cap: Option<Override>,
    pub pool: Option<Membership>,
    pub pace: Pace,
    /// The last and the next occurrence of the entry's `start_by`, if it has one.
    pub cutoff: Option<Cutoff>,
    pub dry_run: bool,
    /// True if both the memory and the counters could be read.
    pub metrics_read: bool,
}

impl Snapshot {
    /// Returns the last tier, which holds all queues.
    pub fn whole(&self) -> &TierSnapshot {
        &self.tiers[self.tiers.len() - 1]
    }

    pub fn rules(&self) -> &Rules {
        &self.whole().rules
    }

    pub fn is_paused(&self) -> bool {
        self.rules().paused || self.targets[0].tasks.paused_by_tag
    }
}

/// A queue, together with those that workers take from before it.
#[derive(Clone, Debug)]
pub struct TierSnapshot {
    /// The queue's name, if each queue has a promise of its own.
    pub queue: Option<String>,
    pub rules: Rules,
    /// The tier's queues, added up. It is `None` if any of them could not be read.
    pub sample: Option<Sample>,
    pub outlook: Outlook,
    pub memory: Memory,
}

/// A target, as one tick read it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct TargetSnapshot {
    pub tasks: Tasks,
    /// The bounds on this target alone, without the schedules.
    pub bounds: Bounds,
    pub stop: StopFacts,
}

/// A target's counts right now.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tasks {
    pub desired: u32,
    /// The running tasks, including those that are surplus and have not gone yet.
    pub running: u32,
    /// The tasks that exist beside the desired ones. They are stopping, or about to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub surplus: u32,
    /// The time since a rollout began, while it is unfinished.
    pub rollout_age: Option<Seconds>,
    /// The age of the oldest task, where that has been looked up.
    #[serde(skip_serializing_if = "is_default")]
    pub oldest: Option<Seconds>,
    /// True if the target carries the tag `headroom:paused`.
    pub paused_by_tag: bool,
}

impl Tasks {
    /// Returns the tasks that exist beyond the desired count. A higher count may launch new tasks beside these.
    pub fn beyond_desired(&self) -> u32 {
        self.surplus.max(self.running.saturating_sub(self.desired))
    }
}

/// A pin or a cap.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Override {
    pub tasks: u32,
    pub until: Timestamp,
}

/// A service's place in a pool.
#[derive(Clone, Debug, PartialEq)]
pub enum Membership {
    /// The limit is shared out among the snapshots that name this pool. Members that have no snapshot run `unseen` tasks.
    Of {
        pool: String,
        max_tasks: u32,
        unseen: u32,
    },
    /// The other members are not at hand, as in a replay, but this member's part is known.
    Allotted(Allotment),
}

/// A member's part of its pool.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Allotment {
    /// The count to which the member scales in, as far as its guard allows.
    pub share: u32,
    /// The most tasks that the member may have, counting those that are stopping.
    pub most: u32,
}

/// What stopping a task would do. These facts are looked up only when a scale-in depends on them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StopFacts {
    /// The time that a job has left after `TERM`: the stop timeout, or the shutdown timeout if that is shorter.
    pub timeout: Option<Seconds>,
    /// True if `timeout` is the worker's shutdown timeout.
    #[serde(rename = "impatient", skip_serializing_if = "is_default")]
    pub is_shutdown_timeout: bool,
    pub protected_tasks: Option<u32>,
    /// True if the tasks run on Fargate, which limits the stop timeout.
    pub fargate: bool,
    /// True if a task is meant to finish its jobs before it goes: the agent runs the worker, or a hook holds the instance.
    pub agent: bool,
    #[serde(rename = "group")]
    pub hold: Hold,
    /// True if several containers may be the worker, and another of them has a longer stop timeout.
    pub ambiguous: bool,
    /// True if the target can stop one task that the source has just shown idle.
    #[serde(skip_serializing_if = "is_default")]
    pub stops_idle_task: bool,
    /// True if the tasks are pods. Their stop timeout is called the grace period, and nothing can protect them.
    #[serde(skip_serializing_if = "is_default")]
    pub on_kubernetes: bool,
}

/// The way in which a target can keep a task until its job is done. A record holds `ByHook` as true.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "bool", into = "bool")]
pub enum Hold {
    /// The task stays, and still counts towards the desired count.
    #[default]
    ByProtection,
    /// The task is chosen to go, and is held on its way out.
    ByHook,
}

impl From<bool> for Hold {
    fn from(is_by_hook: bool) -> Self {
        if is_by_hook {
            Self::ByHook
        } else {
            Self::ByProtection
        }
    }
}

impl From<Hold> for bool {
    fn from(hold: Hold) -> Self {
        hold == Hold::ByHook
    }
}

impl StopFacts {
    /// ECS's stop timeout for a container that sets none.
    pub const DEFAULT_TIMEOUT: Seconds = Seconds(30.0);
    pub const LONGEST_ON_FARGATE: Seconds = Seconds(120.0);
    /// The time that a worker needs between its shutdown timeout and `KILL`, to put its jobs back.
    pub const REQUEUE_TIME: Seconds = Seconds(5.0);

    /// Returns true if the guard relies on the agent or a hook, because the entry says so or because one was found.
    pub fn has_agent(self, rules: &Rules) -> bool {
        rules.guard == Guard::Agent || (rules.guard == Guard::Auto && self.agent)
    }
}
