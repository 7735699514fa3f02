//! The decision record: one JSON line for each service and tick. It is a stored format.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::situation::Situation;
use crate::control::Decision;

/// Raised only when a field changes its meaning. A field that is added must have a default.
pub const RECORD_FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    #[serde(rename = "headroom_record")]
    pub format: u32,
    /// Of the program that decided.
    pub version: String,
    pub time: Timestamp,
    pub cluster: String,
    pub service: String,
    pub dry_run: bool,
    pub action: Action,
    pub warnings: Vec<String>,
    pub errors: Vec<String>,
    /// Both are `None` when the service could not be described.
    pub decision: Option<Decision>,
    pub situation: Option<Situation>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Held,
    /// ECS accepted the new count.
    Changed,
    /// A dry run or a plan: the count was left as it is.
    Proposed,
    /// ECS's rate limit left no turn for the change; it goes earlier on the next tick.
    Deferred,
    Failed,
}

impl Record {
    /// The desired count before the tick, and the one decided on.
    pub fn counts(&self) -> Option<(u32, u32)> {
        Some((self.situation.as_ref()?.tasks.desired, self.decision.as_ref()?.desired))
    }

    /// What this version decides from the record's readings.
    pub fn replay(&self) -> Option<Decision> {
        self.situation.as_ref()?.replay(self.time.as_second(), self.dry_run)
    }

    pub fn headline(&self) -> String {
        let what = match (self.counts(), self.action) {
            (None, _) => "no decision".into(),
            (Some((from, _)), Action::Held) => format!("held at {from}"),
            (Some((from, to)), Action::Changed) => format!("changed from {from} to {to}"),
            (Some((from, to)), Action::Proposed) => format!("would change from {from} to {to}"),
            (Some((from, to)), Action::Deferred | Action::Failed) => format!("could not change from {from} to {to}"),
        };
        format!("{}/{}: {what}.", self.cluster, self.service)
    }

    /// The reason that settled the count, or the error that prevented a decision.
    pub fn why(&self) -> String {
        let reason = self.decision.as_ref().and_then(|decision| decision.reasons.last());
        reason.map(ToString::to_string).or_else(|| self.errors.first().cloned()).unwrap_or_default()
    }

    /// Messages are waiting longer than promised, whatever the count.
    pub fn promise_at_risk(&self) -> bool {
        self.situation.as_ref().is_some_and(|situation| {
            let promise = situation.rules.promise().filter(|_| !self.dry_run);
            promise.is_some_and(|promise| situation.estimate.cohorts.has_waited(promise.max_wait))
        })
    }
}
