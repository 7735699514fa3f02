//! The `backlog` policy: a task for every so many visible messages.

use serde::{Deserialize, Serialize};

use super::{Proposal, paced_by_cooldown};
use crate::control::{Depth, Reason, Situation};

/// A task goes only if the others would be this far below the target. At 100 a task, 401 messages
/// ask for a fifth task, and it stays until there are 360.
const CLEARLY_BELOW: f64 = 0.9;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Backlog {
    /// Visible messages; above 0.
    pub per_task: f64,
}

impl Backlog {
    pub fn propose(&self, situation: &Situation, _: &Depth) -> Proposal {
        let messages = situation.estimate.smoothed_waiting.round();
        let tasks = (messages / self.per_task).ceil() as u32;
        let keep = (messages / (self.per_task * CLEARLY_BELOW)).ceil() as u32;
        paced_by_cooldown(situation, tasks, keep, Reason::Backlog { messages, per_task: self.per_task, tasks })
    }
}
