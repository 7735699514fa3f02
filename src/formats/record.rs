//! The decision record: one JSON line for each service and minute, and one for each change. It is a stored format.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::reasons::RecordedReason;
use super::situation::Situation;
use crate::control::{Allotment, Decision, counted};

/// The version of the format. It rises only when a field changes its meaning.
pub const RECORD_FORMAT: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    #[serde(rename = "headroom_record")]
    pub format: u32,
    /// The version of the program that decided.
    pub version: String,
    pub time: Timestamp,
    pub cluster: String,
    pub service: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    /// The queue that this record is about, and the records of those before it, if each queue has a promise.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queue: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier_queues: Vec<Record>,
    pub dry_run: bool,
    pub action: Action,
    pub warnings: Vec<String>,
    pub errors: Vec<String>,
    /// The count that the last tick left, if something else has changed it since.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changed_from: Option<u32>,
    /// Sentences on the figures that the service's broker cannot give.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<String>,
    /// Sentences on the figures that were not taken at their word. They are among the warnings too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub doubts: Vec<String>,
    /// The notes that say who set a pause, a pin or a cap, and why.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub notes: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failing: Option<Failing>,
    /// True if this is the record of its minute's first tick.
    #[serde(skip)]
    pub opens_minute: bool,
    /// The decision and its situation, which are `None` if the target could not be read.
    pub decision: Option<RecordedDecision>,
    pub situation: Option<Situation>,
}

/// What a tick did about the count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    #[default]
    Held,
    /// The target accepted the new count.
    Changed,
    /// The count was left as it is, since this was a dry run or a plan.
    Proposed,
    /// A rate limit left no room for the change, so it goes earlier on the next tick.
    Deferred,
    Failed,
}

/// A [`Decision`] as a record holds it. Unlike a new decision, it may have reasons that only earlier versions gave.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RecordedDecision {
    pub desired: u32,
    pub needed: u32,
    pub reasons: Vec<RecordedReason>,
    /// The count for each target. Records before version 0.3 lack this and `held`.
    #[serde(default)]
    pub counts: Vec<u32>,
    #[serde(default)]
    pub held: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allotment: Option<Allotment>,
}

impl From<Decision> for RecordedDecision {
    fn from(decision: Decision) -> Self {
        let reasons = decision.reasons.into_iter().map(RecordedReason::Current);
        Self {
            desired: decision.desired,
            needed: decision.needed,
            reasons: reasons.collect(),
            counts: decision.counts,
            held: decision.held,
            allotment: decision.allotment,
        }
    }
}

/// The messages that failed and those that were done in the last quarter of an hour, where too many failed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failing {
    pub failed: f64,
    pub done: f64,
    /// True if the failed messages went to a dead-letter queue. Otherwise they are deliveries that were not deleted.
    pub dead_lettered: bool,
}

impl fmt::Display for Failing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let failures = if self.dead_lettered {
            counted(self.failed, "message") + " went to the dead-letter queue"
        } else {
            // A service counts as failing only after several failures.
            format!("{:.0} deliveries failed", self.failed)
        };
        write!(
            f,
            "In the last 15 minutes, {failures}, and {:.0} succeeded. Read the workers' log.",
            self.done
        )
    }
}
