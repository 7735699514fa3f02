//! The decision record: one JSON line for each service and minute, and one for each change. It is a stored format.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::reasons::Told;
use super::situation::Situation;
use super::stored;
use crate::control::{Allotment, Cutoff, Decision, Reason};

/// Raised only when a field changes its meaning. A field that is added must have a default.
pub const RECORD_FORMAT: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    #[serde(rename = "headroom_record")]
    pub format: u32,
    /// Of the program that decided.
    pub version: String,
    pub time: Timestamp,
    pub cluster: String,
    pub service: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    /// Where each queue has a promise: the one that this record is about, and the records of those before it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub queue: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier_queues: Vec<Record>,
    pub dry_run: bool,
    pub action: Action,
    pub warnings: Vec<String>,
    pub errors: Vec<String>,
    /// The count that the last tick left, if something else has changed it since.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changed_from: Option<u32>,
    /// The figures that its broker cannot give.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<String>,
    /// Where its figures were not taken at their word. They are among the warnings too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub doubts: Vec<String>,
    /// Who set a pause, a pin or a cap, and why.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub notes: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failing: Option<Failing>,
    /// It is from the minute's first tick.
    #[serde(skip)]
    pub opens_minute: bool,
    /// Both are `None` when the service could not be described.
    pub decision: Option<Decided>,
    pub situation: Option<Situation>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    #[default]
    Held,
    /// ECS accepted the new count.
    Changed,
    /// A dry run or a plan: the count was left as it is.
    Proposed,
    /// ECS's rate limit left no room for the change; it goes earlier on the next tick.
    Deferred,
    Failed,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Decided {
    pub desired: u32,
    pub needed: u32,
    pub reasons: Vec<Told>,
    /// Records of version 0.2 lack it.
    #[serde(default)]
    pub counts: Vec<u32>,
    #[serde(default)]
    pub held: u32,
    #[serde(default, with = "stored", skip_serializing_if = "Option::is_none")]
    pub allotment: Option<Allotment>,
}

impl From<Decision> for Decided {
    fn from(
        Decision {
            desired,
            needed,
            reasons,
            counts,
            held,
            allotment,
        }: Decision,
    ) -> Self {
        Self {
            desired,
            needed,
            reasons: reasons.into_iter().map(Told::Current).collect(),
            counts,
            held,
            allotment,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failing {
    /// Within the last quarter of an hour.
    pub failed: f64,
    pub done: f64,
    /// They went to a dead-letter queue. Otherwise they are deliveries that were not deleted.
    pub dead_lettered: bool,
}

impl fmt::Display for Failing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = if self.dead_lettered {
            "messages went to the dead-letter queue"
        } else {
            "deliveries failed"
        };
        write!(
            f,
            "In 15 minutes, {:.0} {what}, and {:.0} messages were done. Read the workers' log.",
            self.failed, self.done
        )
    }
}

impl Record {
    /// The desired count before the tick, and the one decided on.
    pub fn counts(&self) -> Option<(u32, u32)> {
        Some((
            self.situation.as_ref()?.tasks.desired,
            self.decision.as_ref()?.desired,
        ))
    }

    pub fn headline(&self) -> String {
        let counts = self
            .decision
            .as_ref()
            .map_or(&[][..], |decision| &decision.counts);
        let what = match (self.counts(), self.action) {
            (Some((from, to)), Action::Changed) if from == to && counts.len() > 1 => {
                format!("changed to {} and {} on its overflow", counts[0], counts[1])
            }
            (None, _) => "no decision".into(),
            (Some((from, _)), Action::Held) => format!("held at {from}"),
            (Some((from, to)), Action::Changed) => format!("changed from {from} to {to}"),
            (Some((from, to)), Action::Proposed) => format!("would change from {from} to {to}"),
            (Some((from, to)), Action::Deferred | Action::Failed) => {
                format!("could not change from {from} to {to}")
            }
        };
        let found = self
            .changed_from
            .zip(self.counts())
            .map(|(before, (now, _))| format!("found changed from {before} to {now}, and "));
        format!(
            "{}/{}: {}{what}.",
            self.cluster,
            self.service,
            found.unwrap_or_default()
        )
    }

    /// The reason that settled the count, or the error that prevented a decision.
    pub fn why(&self) -> String {
        let reason = self
            .decision
            .as_ref()
            .and_then(|decision| decision.reasons.last());
        reason
            .map(ToString::to_string)
            .or_else(|| self.errors.first().cloned())
            .unwrap_or_default()
    }

    /// This record, and those of its earlier queues, where a message is overdue, or where some have just been late and
    /// the last quarter of an hour is behind the promise.
    pub fn late(&self) -> impl Iterator<Item = &Self> {
        let mut waiting_ahead = 0.0;
        self.earlier_queues
            .iter()
            .chain([self])
            .filter(move |record| {
                let Some(Situation {
                    rules,
                    estimate,
                    cutoff,
                    ..
                }) = &record.situation
                else {
                    return false;
                };
                // A queue's backlog includes those of the queues before it.
                let has_its_own =
                    estimate.waiting > std::mem::replace(&mut waiting_ahead, estimate.waiting);
                rules.promise().is_some_and(|promise| {
                    let is_behind = estimate
                        .on_time
                        .is_some_and(|share| share < promise.percentile / 100.0);
                    (has_its_own
                        && estimate
                            .cohorts
                            .has_waited(Cutoff::overdue_from(*cutoff, promise.max_wait)))
                        || (estimate.late > 0.0 && is_behind)
                })
            })
    }

    pub fn has_read_its_queue(&self) -> bool {
        let is_blind = |reason: &Reason| matches!(reason, Reason::NoDepth | Reason::QueueNotFound);
        self.situation
            .as_ref()
            .is_some_and(|situation| situation.depth.is_some())
            && !self.reasons().any(is_blind)
    }

    pub fn promise_at_risk(&self) -> bool {
        !self.dry_run && (self.late().next().is_some() || self.failing.is_some())
    }

    /// Messages are late, and a maximum, a cap or a pool allows no more tasks.
    pub fn is_late_at_limit(&self) -> bool {
        let is_limit = |reason: &Reason| {
            matches!(
                reason,
                Reason::Maximum { .. }
                    | Reason::Capped { .. }
                    | Reason::PoolShare { .. }
                    | Reason::PoolFull { .. }
            )
        };
        let at_maximum = self
            .situation
            .as_ref()
            .is_some_and(|situation| situation.tasks.desired >= situation.bounds.max);
        !self.dry_run
            && self.late().next().is_some()
            && (at_maximum || self.reasons().any(is_limit))
    }

    pub fn reasons(&self) -> impl Iterator<Item = &Reason> {
        let told = self.decision.iter().flat_map(|decision| &decision.reasons);
        told.filter_map(|told| {
            if let Told::Current(reason) = told {
                Some(reason)
            } else {
                None
            }
        })
    }

    /// The tasks that only the guard keeps.
    pub fn held_tasks(&self) -> u32 {
        self.decision
            .as_ref()
            .filter(|_| !self.dry_run)
            .map_or(0, |decision| decision.held)
    }

    /// A tick within the minute that had no error and tried to change nothing needs no line.
    pub fn is_worth_logging(&self) -> bool {
        self.opens_minute
            || !self.errors.is_empty()
            || self.changed_from.is_some()
            || (self.decision.is_some() && !matches!(self.action, Action::Held | Action::Proposed))
    }
}
