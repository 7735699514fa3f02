//! What the last step is given for each service, and what it gives back.

use crate::control::demand::Demand;
use crate::control::estimate::Workload;
use crate::control::memory::Memory;
use crate::control::observation::{Reading, Tasks};
use crate::control::reason::Reason;
use crate::control::rules::{Bounds, Rules};
use crate::control::schedule::bounds_at;
use crate::control::snapshot::{Allotment, Override, Snapshot};

/// What the earlier steps made of one tier.
#[derive(Clone, Debug)]
pub struct Work {
    pub reading: Reading,
    pub workload: Workload,
    pub demand: Demand,
}

pub struct Request<'a> {
    pub snapshot: &'a Snapshot,
    pub rules: &'a Rules,
    pub limits: Limits,
    /// Of all targets as one.
    pub tasks: Tasks,
    pub memory: &'a Memory,
    /// Of all its queues together; `None` if one could not be read.
    pub work: Option<&'a Work>,
    /// Where each queue has a promise: the earlier one that needs most tasks, and how many.
    pub neediest: Option<(&'a str, u32)>,
}

/// What binds a service's targets together at this moment.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    /// With the schedules that are open applied.
    pub bounds: Bounds,
    pub pin: Option<Override>,
    pub cap: Option<Override>,
}

impl Limits {
    pub fn of(snapshot: &Snapshot) -> Self {
        let lead = snapshot.pace.tick
            + snapshot.pace.startup_time * snapshot.rules().tuning.startup_allowance;
        let Bounds { min, max } =
            bounds_at(snapshot.bounds, &snapshot.schedules, snapshot.now, lead);
        let fit = |count: u32| {
            snapshot
                .sizes
                .map_or(count, |sizes| count.clamp(sizes.min, sizes.max))
        };
        let fitted = |own: Option<Override>| {
            own.map(|own| Override {
                tasks: fit(own.tasks),
                ..own
            })
        };
        Self {
            bounds: Bounds {
                min: fit(min),
                max: fit(max),
            },
            pin: fitted(snapshot.pin),
            cap: fitted(snapshot.cap),
        }
    }

    pub fn least(&self) -> u32 {
        self.bounds
            .min
            .max(self.pin.map_or(0, |pin| pin.tasks))
            .min(self.most())
    }

    pub fn most(&self) -> u32 {
        self.bounds
            .max
            .max(self.pin.map_or(0, |pin| pin.tasks))
            .min(self.cap.map_or(u32::MAX, |cap| cap.tasks))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Decision {
    /// For all targets together.
    pub desired: u32,
    /// The tasks that were worth keeping.
    pub needed: u32,
    /// In the order in which they applied: the last one settled the count.
    pub reasons: Vec<Reason>,
    /// The count for each target.
    pub counts: Vec<u32>,
    /// The tasks that only the guard keeps.
    pub held: u32,
    pub allotment: Option<Allotment>,
}

impl Decision {
    pub(super) fn at_least(&mut self, floor: u32, reason: Reason) {
        if self.desired < floor {
            self.desired = floor;
            self.reasons.push(reason);
        }
    }

    pub(super) fn at_most(&mut self, ceiling: u32, reason: Reason) {
        if self.desired > ceiling {
            self.desired = ceiling;
            self.reasons.push(reason);
        }
    }
}
