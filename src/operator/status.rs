//! A QueueScaler's status, from the record of its tick.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::words::{as_annotation, why, with_fields};
use crate::control::Reason;
use crate::formats::tags::Overrides;
use crate::formats::{Action, Record, Situation};
use crate::units::Seconds;

pub const READY: &str = "Ready";
pub const OVERRIDDEN: &str = "Overridden";

/// A field that is `None` is written as null, which removes it from the stored status.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub observed_generation: i64,
    pub replicas: Option<u32>,
    pub ready_replicas: Option<u32>,
    pub proposed_replicas: Option<u32>,
    pub waiting: Option<u64>,
    pub wait: Option<String>,
    pub reason: String,
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    pub r#type: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    pub last_transition_time: Option<Timestamp>,
}

impl Condition {
    fn new(kind: &str, status: Option<bool>, reason: &str, message: impl Into<String>) -> Self {
        let status = match status {
            Some(true) => "True",
            Some(false) => "False",
            None => "Unknown",
        };
        Self {
            r#type: kind.into(),
            status: status.into(),
            reason: reason.into(),
            message: message.into(),
            last_transition_time: None,
        }
    }

    /// Returns true if the condition says that something is wrong.
    pub fn is_bad(&self) -> bool {
        self.status == "False" && self.r#type != OVERRIDDEN
    }

    /// Returns true if the two say the same, though perhaps with other numbers.
    pub fn agrees_with(&self, other: &Self) -> bool {
        self.r#type == other.r#type && self.status == other.status && self.reason == other.reason
    }
}

impl Status {
    /// Returns the status of a resource that gets no tick.
    pub fn refused(generation: i64, reason: &str, message: &str) -> Self {
        Self {
            observed_generation: generation,
            reason: message.into(),
            conditions: vec![Condition::new(READY, Some(false), reason, message)],
            ..Self::default()
        }
    }

    /// Returns the status after a tick. `complaint` is the cluster's word on why pods do not start.
    pub fn of(
        generation: i64,
        record: &Record,
        overrides: &Overrides,
        complaint: Option<&str>,
    ) -> Self {
        let ready = ready(record, overrides);
        let proposed_replicas = record.counts().filter(|_| record.dry_run).map(|(_, to)| to);
        let situation = record.situation.as_ref();
        let read = situation.filter(|_| record.has_read_its_queue());
        Self {
            observed_generation: generation,
            replicas: replicas(record),
            ready_replicas: situation.map(|situation| situation.tasks.running),
            proposed_replicas,
            waiting: read.map(|situation| situation.estimate.waiting.round() as u64),
            wait: read.and(most_urgent(record)).map(wait_text),
            reason: match proposed_replicas {
                _ if ready.is_bad() => ready.message.clone(),
                Some(count) => format!("This dry run would set {count}. {}", why(record)),
                None => why(record),
            },
            conditions: vec![
                ready,
                on_time(record),
                pods_starting(complaint),
                overridden(overrides),
            ],
        }
    }

    pub fn is_ready(&self) -> bool {
        self.conditions
            .iter()
            .any(|condition| condition.r#type == READY && !condition.is_bad())
    }
}

/// Returns the desired count that the tick has left.
pub fn replicas(record: &Record) -> Option<u32> {
    let (from, to) = record.counts()?;
    Some(if record.action == Action::Changed {
        to
    } else {
        from
    })
}

pub fn longest_wait(situation: &Situation) -> Seconds {
    situation.estimate.cohorts.oldest_wait()
}

/// Returns the situation of the queue whose longest wait has used up the most of its promise.
pub fn most_urgent(record: &Record) -> Option<&Situation> {
    let used = |situation: &Situation| {
        let allowed = situation
            .rules
            .promise()
            .map_or(1.0, |promise| promise.max_wait.0.max(1.0));
        longest_wait(situation).0 / allowed
    };
    let situations = record.tiers().filter_map(|tier| tier.situation.as_ref());
    situations.max_by(|a, b| used(a).total_cmp(&used(b)))
}

fn wait_text(situation: &Situation) -> String {
    let wait = Seconds(longest_wait(situation).0.round());
    match situation.rules.promise() {
        Some(promise) => format!("{wait} of {}", promise.max_wait),
        None => wait.to_string(),
    }
}

fn ready(record: &Record, overrides: &Overrides) -> Condition {
    let errors = record
        .errors
        .iter()
        .filter(|error| !overrides.faults.contains(error));
    let mut messages = Vec::from_iter(errors.map(|error| with_fields(error)));
    if messages.is_empty() && !record.has_read_its_queue() {
        let unknown_queue = record
            .reasons()
            .find(|reason| **reason == Reason::QueueNotFound);
        messages.push(unknown_queue.map_or_else(|| why(record), Reason::to_string));
    }
    let reason = if record.situation.is_none() {
        "TargetUnreadable"
    } else if !record.has_read_its_queue() {
        "SourceUnreadable"
    } else if !messages.is_empty() {
        "Error"
    } else if !overrides.faults.is_empty() {
        "InvalidAnnotation"
    } else {
        let remarks = [&record.warnings[..], &record.gaps].concat().join(" ");
        let reason = if record.dry_run { "DryRun" } else { "Scaling" };
        return Condition::new(READY, Some(true), reason, with_fields(&remarks));
    };
    messages.extend(overrides.faults.iter().map(|fault| as_annotation(fault)));
    Condition::new(READY, Some(false), reason, messages.join("; "))
}

fn on_time(record: &Record) -> Condition {
    const KIND: &str = "OnTime";
    let Some(situation) = record
        .situation
        .as_ref()
        .filter(|_| record.has_read_its_queue())
    else {
        return Condition::new(KIND, None, "NotRead", "The queue has not been read.");
    };
    if situation.rules.promise().is_none() {
        return Condition::new(KIND, None, "NoPromise", "This policy promises no wait.");
    }
    if record.late().next().is_some() {
        let message = format!("Messages wait for longer than promised. {}", why(record));
        return Condition::new(KIND, Some(false), "Late", message);
    }
    match record.failing {
        Some(failing) => Condition::new(KIND, Some(false), "Failing", failing.to_string()),
        None => Condition::new(KIND, Some(true), "NoneOverdue", ""),
    }
}

fn pods_starting(complaint: Option<&str>) -> Condition {
    const KIND: &str = "PodsStarting";
    match complaint {
        Some(complaint) => Condition::new(KIND, Some(false), "PodsRefused", complaint),
        None => Condition::new(KIND, Some(true), "NoComplaint", ""),
    }
}

fn overridden(overrides: &Overrides) -> Condition {
    let (reason, message) = if overrides.paused {
        let end = overrides
            .paused_until
            .map_or("the annotation is removed".into(), |until| {
                until.to_string()
            });
        ("Paused", format!("The count is left alone until {end}."))
    } else if let Some(cap) = overrides.cap {
        (
            "Capped",
            format!("The count is at most {} until {}.", cap.tasks, cap.until),
        )
    } else if let Some(pin) = overrides.pin {
        (
            "Pinned",
            format!("The count is at least {} until {}.", pin.tasks, pin.until),
        )
    } else {
        return Condition::new(OVERRIDDEN, Some(false), "NoOverride", "");
    };
    Condition::new(OVERRIDDEN, Some(true), reason, message)
}
