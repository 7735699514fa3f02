//! What the last step is given for each service, and what it gives back.

use crate::control::demand::Demand;
use crate::control::doubt::Doubt;
use crate::control::estimate::Workload;
use crate::control::memory::Memory;
use crate::control::reading::Reading;
use crate::control::reason::Reason;
use crate::control::rules::{Bounds, Rules};
use crate::control::schedule::bounds_at;
use crate::control::snapshot::{Allotment, Override, Snapshot, Tasks};

/// The results of the first three steps for a tier that could be read.
#[derive(Clone, Debug)]
pub struct Work {
    pub reading: Reading,
    pub workload: Workload,
    pub demand: Demand,
}

/// What the first three steps made of one tier.
#[derive(Clone, Debug)]
pub struct TierPlan {
    /// The results, or `None` if a queue could not be read.
    pub work: Option<Work>,
    /// The snapshot's memory, with the desired count and the queue's counters taken in.
    pub memory: Memory,
    /// The concurrency that the entry or the workers state.
    pub stated_concurrency: Option<u32>,
    pub doubts: Vec<Doubt>,
}

/// The count that the promise of one of a service's earlier queues takes.
#[derive(Clone, Debug)]
pub struct QueueNeed {
    pub queue: String,
    pub tasks: u32,
}

/// One service, before it meets its bounds and the other services.
pub struct Request<'a> {
    pub snapshot: &'a Snapshot,
    pub limits: Limits,
    /// The tasks of all targets together.
    pub tasks: Tasks,
    pub tiers: Vec<TierPlan>,
    /// The earlier queue that needs most tasks.
    pub neediest: Option<QueueNeed>,
}

impl Request<'_> {
    pub fn rules(&self) -> &Rules {
        self.snapshot.rules()
    }

    /// Returns the memory of all queues together.
    pub fn memory(&self) -> &Memory {
        &self.tiers[self.tiers.len() - 1].memory
    }

    /// Returns the work of all queues together, or `None` if any could not be read.
    pub fn work(&self) -> Option<&Work> {
        self.tiers.last()?.work.as_ref()
    }
}

/// What binds a service's targets together at this moment.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    /// The bounds, narrowed by the schedules that are open.
    pub bounds: Bounds,
    pub pin: Option<Override>,
    pub cap: Option<Override>,
}

impl Limits {
    /// Returns a snapshot's bounds, pin and cap, each brought within the counts that the target accepts.
    pub fn new(snapshot: &Snapshot) -> Self {
        let pace = snapshot.pace;
        let now = snapshot.now;
        let sizes = snapshot.sizes;
        let lead = pace.tick + pace.startup_time * snapshot.rules().tuning.startup_allowance;
        let Bounds { min, max } = bounds_at(snapshot.bounds, &snapshot.schedules, now, lead);
        let fit = |count: u32| sizes.map_or(count, |sizes| count.clamp(sizes.min, sizes.max));
        let fit_override = |Override { tasks, until }| Override {
            tasks: fit(tasks),
            until,
        };
        Self {
            bounds: Bounds {
                min: fit(min),
                max: fit(max),
            },
            pin: snapshot.pin.map(fit_override),
            cap: snapshot.cap.map(fit_override),
        }
    }

    /// Returns the lowest count that the minimum and a pin allow.
    pub fn least(&self) -> u32 {
        let pinned = self.pin.map_or(0, |pin| pin.tasks);
        self.bounds.min.max(pinned).min(self.most())
    }

    /// Returns the highest count that the maximum, a pin and a cap allow.
    pub fn most(&self) -> u32 {
        let pinned = self.pin.map_or(0, |pin| pin.tasks);
        let capped = self.cap.map_or(u32::MAX, |cap| cap.tasks);
        self.bounds.max.max(pinned).min(capped)
    }
}

/// A service's counts, with the reasons for them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Decision {
    /// The count for all targets together.
    pub desired: u32,
    /// The tasks that were worth keeping.
    pub needed: u32,
    /// The reasons in the order in which they applied. The last one settled the count.
    pub reasons: Vec<Reason>,
    /// The count for each target.
    pub counts: Vec<u32>,
    /// The tasks that only the guard keeps.
    pub held: u32,
    pub allotment: Option<Allotment>,
}

impl Decision {
    /// Returns the jobs at risk if the count may fall only by stopping an idle task, and otherwise `None`.
    pub fn idle_stop(&self) -> Option<f64> {
        match self.reasons.last()? {
            Reason::IdleTaskOnly { jobs_at_risk } => Some(*jobs_at_risk),
            _ => None,
        }
    }

    /// Raises the count to `floor` for this reason, if it is lower.
    pub(super) fn at_least(&mut self, floor: u32, reason: Reason) {
        if self.desired < floor {
            self.desired = floor;
            self.reasons.push(reason);
        }
    }

    /// Lowers the count to `most` for this reason, if it is higher.
    pub(super) fn at_most(&mut self, most: u32, reason: Reason) {
        if self.desired > most {
            self.desired = most;
            self.reasons.push(reason);
        }
    }
}
