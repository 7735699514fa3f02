//! What a warm process knows of one service, and which reads are due.

use std::rc::Rc;

use super::cloud::{Roster, Service};
use super::traffic::FIELDS;
use crate::config::{GroupConfig, ServiceConfig};
use crate::control::{Guard, History, Memory, StopFacts, WINDOW};
use crate::units::Seconds;

/// After a longer gap the state is read again, since other processes have run the ticks meanwhile.
const JUST_BEFORE: i64 = 90;
/// Seconds before a look-up is repeated, or tried again after a failure.
pub const AGAIN: i64 = 900;

/// When something was last done. A time ahead of the clock is a clock that was set back, and is void.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Last(pub Option<i64>);

impl Last {
    pub fn due(self, every: i64, now: i64) -> bool {
        self.0.is_none_or(|at| !(0..every).contains(&(now - at)))
    }
}

#[derive(Default)]
pub struct Cache {
    pub tiers: Vec<TierCache>,
    /// For the service, and the one that it overflows to.
    pub stops: [StopCache; 2],
    pub launch_time: Option<Seconds>,
    pub roster: Rc<Roster>,
    pub tried_roster: Last,
    /// The messages that reached the dead-letter queues lately, and when that was read.
    pub dead_letters: (f64, Last),
    /// The desired counts, and the tasks in all, that this process's last tick left.
    pub left: Option<(Vec<u32>, u32)>,
    /// The guard has held tasks back, so it is worth knowing how much of its budget the last day spent.
    pub was_held: bool,
    pub has_read_stops: bool,
    pub ticked: Last,
    pub wrote_state: Last,
    pub tried_startup: Last,
    pub tried_guard: Last,
}

#[derive(Default)]
pub struct TierCache {
    pub memory: Memory,
    pub history: Option<History>,
    /// `memory` holds what CloudWatch holds.
    pub recalled: bool,
    /// For each of the queue's metrics.
    pub read: [Last; FIELDS.len()],
    pub tried_history: Last,
    /// A queue that has no metrics, which makes the counters of all unknown.
    pub unmetered_queue: Option<String>,
}

/// All that a target's stop facts are worked out from. The broker counts too, but another one gets another cache.
#[derive(PartialEq)]
pub struct Worker {
    task_definition: Option<String>,
    fargate: bool,
    container: Option<String>,
    shutdown_timeout: Option<Seconds>,
    guard: Guard,
    drains: Vec<GroupConfig>,
}

impl Worker {
    pub fn new(config: &ServiceConfig, target: &Service) -> Self {
        Self {
            task_definition: target.task_definition.clone(),
            fargate: target.fargate,
            container: config.container.clone(),
            shutdown_timeout: config.shutdown_timeout,
            guard: config.rules.guard,
            drains: config.drains.clone(),
        }
    }
}

#[derive(Default)]
pub struct StopCache {
    /// They hold while the worker is the same, since a task definition never changes. Without one they may.
    pub facts: Option<(Worker, StopFacts)>,
    /// Names the container whose short timeout may be only a sidecar's.
    pub doubt: Option<String>,
    pub read: Last,
    /// The protected tasks, when they were counted, and for how many seconds that count is good.
    pub protected: Option<(u32, Last, i64)>,
}

impl StopCache {
    /// What is known so far.
    pub fn facts_of(&self, worker: &Worker) -> StopFacts {
        let protected_tasks = self.protected.map(|(tasks, ..)| tasks);
        let facts = self.facts.as_ref().filter(|(own, _)| own == worker);
        facts.map_or(StopFacts::default(), |&(_, facts)| StopFacts {
            protected_tasks,
            ..facts
        })
    }
}

impl Cache {
    /// Lets go of what is too old.
    pub fn age(&mut self, tiers: usize, now: i64) {
        self.tiers.resize_with(tiers, TierCache::default);
        for tier in &mut self.tiers {
            tier.recalled &= !self.ticked.due(JUST_BEFORE, now);
            tier.memory.align(now);
        }
        for stop in &mut self.stops {
            stop.facts.take_if(|(worker, _)| {
                worker.task_definition.is_none() && stop.read.due(WINDOW / 4, now)
            });
            stop.protected
                .take_if(|(_, counted, good_for)| counted.due(*good_for, now));
        }
    }

    /// The tier of all the service's queues.
    pub fn whole(&self) -> &TierCache {
        &self.tiers[self.tiers.len() - 1]
    }
}
