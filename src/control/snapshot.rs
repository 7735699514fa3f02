//! Everything that a service's count depends on, as one tick read it.

use std::sync::Arc;

use jiff::Timestamp;

use super::memory::Memory;
use super::observation::{Outlook, Tasks};
use super::pace::Pace;
use super::rules::{Bounds, Guard, Rules};
use super::sample::Sample;
use super::schedule::Schedule;
use super::start_by::Cutoff;
use crate::units::Seconds;

#[derive(Clone, Debug)]
pub struct Snapshot {
    /// It settles ties in a pool, so that every process shares alike.
    pub name: String,
    pub now: i64,
    /// The service, and then any that it overflows to.
    pub targets: Vec<Target>,
    /// One for each promise, in the order in which workers take from the queues. The last one holds all queues.
    pub tiers: Vec<Tier>,
    /// For all targets together.
    pub bounds: Bounds,
    pub schedules: Arc<[Schedule]>,
    /// The counts outside which the target itself refuses a change.
    pub sizes: Option<Bounds>,
    pub pin: Option<Override>,
    pub cap: Option<Override>,
    pub pool: Option<Membership>,
    pub pace: Pace,
    /// Where the entry has a `start_by`.
    pub cutoff: Option<Cutoff>,
    pub dry_run: bool,
    /// The store answered for the state and for the counters.
    pub metrics_read: bool,
}

impl Snapshot {
    pub fn whole(&self) -> &Tier {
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
pub struct Tier {
    /// Where each queue has a promise.
    pub queue: Option<String>,
    pub rules: Rules,
    /// `None` if a queue could not be read.
    pub sample: Option<Sample>,
    pub outlook: Outlook,
    pub memory: Memory,
}

/// Something with a desired count.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Target {
    pub tasks: Tasks,
    /// Its own, without schedules.
    pub bounds: Bounds,
    pub stop: StopFacts,
}

pub fn all_tasks(targets: &[Target]) -> Tasks {
    let all = || targets.iter().map(|target| target.tasks);
    Tasks {
        desired: all().map(|tasks| tasks.desired).sum(),
        running: all().map(|tasks| tasks.running).sum(),
        surplus: all().map(|tasks| tasks.beyond_desired()).sum(),
        rollout_age: all()
            .filter_map(|tasks| tasks.rollout_age)
            .reduce(Seconds::min),
        oldest: all().filter_map(|tasks| tasks.oldest).reduce(Seconds::max),
        paused_by_tag: targets[0].tasks.paused_by_tag,
    }
}

/// A pin or a cap.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Override {
    pub tasks: u32,
    pub until: Timestamp,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Membership {
    /// The limit is shared out among the snapshots that name this pool. Members that have no snapshot run `unseen` tasks.
    Of {
        pool: String,
        max_tasks: u32,
        unseen: u32,
    },
    /// The others are not at hand, but what they left is known.
    Allotted(Allotment),
}

/// A member's part of its pool.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Allotment {
    /// With more, it scales in, as far as its guard allows.
    pub share: u32,
    /// The most tasks that it may have, counting those that are stopping.
    pub most: u32,
}

/// What stopping a task would do. It is looked up only when a scale-in depends on it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct StopFacts {
    /// From SIGTERM to SIGKILL, for the worker's container, or until the worker itself gives up on its jobs.
    pub timeout: Option<Seconds>,
    /// The timeout is the worker's own.
    pub impatient: bool,
    /// Tasks under scale-in protection.
    pub protected_tasks: Option<u32>,
    /// The tasks run on Fargate, which limits the timeout.
    pub fargate: bool,
    /// A task is meant to finish its jobs before it goes: `headroom-agent` runs the worker, or a terminate hook holds it.
    pub agent: bool,
    pub hold: Hold,
    /// Several containers may be the worker, and another has a longer timeout.
    pub ambiguous: bool,
}

/// How a task of a target can be kept until its job is done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Hold {
    /// It stays, and still counts towards the desired count.
    #[default]
    ByProtection,
    /// It is chosen to go, and is held on its way out.
    ByHook,
}

impl StopFacts {
    /// ECS's stop timeout for a container that sets none.
    pub const DEFAULT_TIMEOUT: Seconds = Seconds(30.0);
    pub const LONGEST_ON_FARGATE: Seconds = Seconds(120.0);
    /// Between a worker's own timeout and SIGKILL, for putting its jobs back.
    pub const REQUEUE_TIME: Seconds = Seconds(5.0);

    pub fn has_agent(self, rules: &Rules) -> bool {
        rules.guard == Guard::Agent || (rules.guard == Guard::Auto && self.agent)
    }
}
