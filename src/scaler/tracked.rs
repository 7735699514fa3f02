//! What a warm process knows of one service, and which reads are due.

use super::traffic::FIELDS;
use crate::control::{DEFAULT_STARTUP_TIME, History, Memory, Minute, Rules, StopFacts, WINDOW};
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

/// A task definition's name, and a container in it.
pub type Worker = (Option<String>, Option<String>);

#[derive(Default)]
pub struct Tracked {
    pub memory: Memory,
    pub traffic: Vec<Minute>,
    pub history: Option<History>,
    /// `memory` holds what CloudWatch holds.
    pub recalled: bool,
    pub launch_time: Option<Seconds>,
    /// They hold while the worker is the same, since a task definition never changes. A group's hooks may.
    pub stop_facts: Option<(Worker, StopFacts)>,
    pub read_stop_facts: Last,
    /// The first of two services could not start its tasks.
    pub stuck: bool,
    pub ticked: Last,
    pub wrote_state: Last,
    /// For each of the queue's metrics.
    pub read: [Last; FIELDS.len()],
    pub tried_history: Last,
    pub tried_months: Last,
    pub tried_startup: Last,
    /// A queue that makes the workload's rates unknown.
    pub unmetered_queue: Option<String>,
}

impl Tracked {
    /// As far as it is known before this tick's step.
    pub fn startup_time(&self, rules: &Rules) -> Seconds {
        let stated = rules.promise().and_then(|promise| promise.startup_time);
        stated.or(self.memory.learnt.startup_time).or(self.launch_time).unwrap_or(DEFAULT_STARTUP_TIME)
    }

    pub fn begin(&mut self, now: i64) {
        self.recalled &= !self.ticked.due(JUST_BEFORE, now);
        self.ticked = Last(Some(now));
        self.memory.align(now);
        self.stop_facts.take_if(|(_, facts)| facts.group && self.read_stop_facts.due(WINDOW / 4, now));
        self.traffic.retain(|minute| (0..=WINDOW).contains(&(now - minute.end())));
    }
}
