//! What a warm process knows of one service, and which reads are due.

use super::failures::DeadLetters;
use super::traffic::FIELDS;
use crate::control::{History, Memory, StopFacts, WINDOW};
use crate::source::Reader;
use crate::units::Seconds;

/// A minute, less the seconds by which an invocation may come early.
pub const MINUTE: i64 = 55;
/// After a longer gap another process may have run a tick, so the state is read again.
const JUST_BEFORE: i64 = 90;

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
    pub dead_letters: DeadLetters,
    /// Its pool gave it less than it wanted on the last tick.
    pub pool_was_short: bool,
    pub ticked: Last,
    pub wrote_state: Last,
    pub tried_startup: Last,
    pub tried_guard: Last,
}

#[derive(Default)]
pub struct TierCache {
    pub memory: Memory,
    pub reader: Reader,
    pub history: Option<History>,
    /// `memory` holds what CloudWatch holds.
    pub recalled: bool,
    /// For each of the queue's metrics.
    pub read: [Last; FIELDS.len()],
    pub tried_history: Last,

    /// A queue that has no metrics, which makes the counters of all unknown.
    pub unmetered_queue: Option<String>,
}

/// A task definition's name, and a container in it.
pub type Worker = (Option<String>, Option<String>);

#[derive(Default)]
pub struct StopCache {
    /// They hold while the worker is the same, since a task definition never changes. A group's hooks may.
    pub facts: Option<(Worker, StopFacts)>,
    /// Names the container whose short timeout may be only a sidecar's.
    pub doubt: Option<String>,
    pub read: Last,
    /// The protected tasks, when they were counted, and for how many seconds that count is good.
    pub protected: Option<(u32, Last, i64)>,
}

impl Cache {
    pub fn begin(&mut self, tiers: usize, now: i64) {
        self.tiers.resize_with(tiers, TierCache::default);
        for tier in &mut self.tiers {
            tier.recalled &= !self.ticked.due(JUST_BEFORE, now);
            tier.memory.align(now);
            tier.reader.minutes.retain(|minute| (0..=WINDOW).contains(&(now - minute.end())));
        }
        for stop in &mut self.stops {
            stop.facts.take_if(|(_, facts)| facts.group && stop.read.due(WINDOW / 4, now));
            stop.protected.take_if(|(_, counted, good_for)| counted.due(*good_for, now));
        }
    }

    /// The tier of all the service's queues.
    pub fn whole(&self) -> &TierCache {
        &self.tiers[self.tiers.len() - 1]
    }
}
