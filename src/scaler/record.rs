//! The decision record: one JSON line for each service and tick. It is a stored format.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::situation::Situation;
use crate::control::{Decision, Reason};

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
    /// Where each queue has a promise: the one that this record is about, and the records of those before it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub queue: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier_queues: Vec<Record>,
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

    /// This record, and those of its earlier queues, where messages are waiting longer than promised.
    pub fn late(&self) -> impl Iterator<Item = &Self> {
        self.earlier_queues.iter().chain([self]).filter(|record| {
            let promise = record.situation.as_ref().and_then(|situation| Some((situation, situation.rules.promise()?)));
            promise.is_some_and(|(situation, promise)| situation.estimate.cohorts.has_waited(promise.max_wait))
        })
    }

    pub fn promise_at_risk(&self) -> bool {
        !self.dry_run && self.late().next().is_some()
    }

    /// The tasks that only the guard keeps.
    pub fn held_tasks(&self) -> u32 {
        let Some(Decision { desired, needed, reasons }) = self.decision.as_ref().filter(|_| !self.dry_run) else {
            return 0;
        };
        match reasons.last() {
            Some(&Reason::GuardCuts { held, .. }) => held,
            Some(Reason::GuardIdle { .. } | Reason::GuardProtected { .. }) => desired.saturating_sub(*needed),
            _ => 0,
        }
    }
}
