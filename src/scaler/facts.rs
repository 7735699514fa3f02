//! What a process has looked up about one service. A new process looks it all up again.

use std::rc::Rc;

use super::seams::{Counters, Stopping, TargetState, TaskList};
use crate::config::{GroupConfig, ServiceConfig};
use crate::control::{Guard, History, StopFacts};
use crate::last::Last;
use crate::units::Seconds;

/// The seconds before a look-up is repeated, or tried again after a failure.
pub const LOOK_UP_AGAIN: i64 = 900;

#[derive(Default)]
pub struct Facts {
    pub tiers: Vec<TierFacts>,
    /// One for each target.
    pub stops: [KnownStops; 2],
    pub stops_tried: Last,
    /// The mean time from a task's launch until it is running.
    pub launch_time: Option<Seconds>,
    pub launches_tried: Last,
    pub task_list: Rc<TaskList>,
    pub task_list_tried: Last,
    /// The last tick that was the service's first in a minute.
    pub opened_minute: Last,
}

#[derive(Default)]
pub struct TierFacts {
    /// The source's last answer, if it keeps counters.
    pub counters: Option<Counters>,
    /// Far more messages were in flight at one of the last ticks than there were workers.
    pub is_piling_up: bool,
    pub history: Option<History>,
    pub history_failed: Last,
}

impl Facts {
    /// Forgets what may no longer be true.
    pub fn expire(&mut self, now: i64) {
        for stops in &mut self.stops {
            stops.expire(now);
        }
    }

    /// Returns the counters of all the service's queues together.
    pub fn counters(&self) -> Option<&Counters> {
        self.tiers.last()?.counters.as_ref()
    }
}

/// What is known about stopping one target's tasks.
#[derive(Clone, Default)]
pub struct KnownStops {
    pub stopping: Option<KnownStopping>,
    pub protection: Option<KnownProtection>,
}

#[derive(Clone)]
pub struct KnownStopping {
    pub stopping: Stopping,
    /// The answer holds for as long as these stay the same.
    pub settings: StopSettings,
    pub read: Last,
}

#[derive(Clone, Copy)]
pub struct KnownProtection {
    pub tasks: u32,
    pub counted: Last,
    /// The seconds for which the count is believed.
    pub lifetime: i64,
}

impl KnownStops {
    /// Returns what is known so far about a target with these settings.
    pub fn facts(&self, settings: &StopSettings) -> StopFacts {
        match &self.stopping {
            Some(known) if known.settings == *settings => StopFacts {
                protected_tasks: self.protection.map(|protection| protection.tasks),
                ..known.stopping.facts
            },
            _ => StopFacts::default(),
        }
    }

    fn expire(&mut self, now: i64) {
        // A target without revisions can change unnoticed.
        self.stopping.take_if(|known| {
            known.settings.revision.is_none() && known.read.is_due(LOOK_UP_AGAIN, now)
        });
        self.protection
            .take_if(|protection| protection.counted.is_due(protection.lifetime, now));
    }
}

/// Everything that a target's stop facts are worked out from.
#[derive(Clone, PartialEq)]
pub struct StopSettings {
    revision: Option<String>,
    fargate: bool,
    container: Option<String>,
    shutdown_timeout: Option<Seconds>,
    guard: Guard,
    drains: Vec<GroupConfig>,
}

impl StopSettings {
    pub fn new(config: &ServiceConfig, state: &TargetState) -> Self {
        Self {
            revision: state.revision.clone(),
            fargate: state.fargate,
            container: config.container.clone(),
            shutdown_timeout: config.shutdown_timeout,
            guard: config.rules.guard,
            drains: config.drains.clone(),
        }
    }
}
