//! One service's line in `headroom status`, as text and as JSON.

use serde_json::{Value, json};

use super::advice::{Advice, OVERRIDES_CHANGED};
use crate::cli::output::percent;
use crate::config::ServiceConfig;
use crate::control::Override;
use crate::formats::tags::Overrides;
use crate::formats::{Record, Standing};
use crate::units::Seconds;

/// The scaler counts as stopped once it has not run for this long. A metric takes a minute or two to become readable.
pub const STOPPED: Seconds = Seconds(300.0);

pub struct Line<'a> {
    pub record: &'a Record,
    pub service: &'a ServiceConfig,
    /// True if the record comes from this command's own tick, and not from the scaler.
    pub is_rehearsed: bool,
    /// The time since the scaler last decided for this service.
    pub last_ran: Option<Seconds>,
    pub overrides: Overrides,
    /// The flags with which a suggested command finds the same configuration and account.
    pub flags: Vec<String>,
}

/// Returns the overrides that were in force when a record was made.
pub fn recorded_overrides(record: &Record) -> Overrides {
    let Some(situation) = &record.situation else {
        return Overrides::default();
    };
    Overrides {
        paused: situation.tasks.paused_by_tag,
        pin: situation.claims.pin,
        cap: situation.claims.cap,
        notes: record.notes.clone(),
        ..Overrides::default()
    }
}

impl Line<'_> {
    fn is_scaled(&self) -> bool {
        self.last_ran.is_some_and(|age| age <= STOPPED)
    }

    fn is_paused(&self) -> bool {
        self.overrides.paused || self.service.rules.paused
    }

    /// Returns true if a pause, a pin or a cap has begun, ended or changed since the record was made.
    fn overrides_have_changed(&self) -> bool {
        let recorded = recorded_overrides(self.record);
        let current = &self.overrides;
        // Counts are not compared, since a record has them brought within a group's own sizes.
        let end = |count: Option<Override>| count.map(|count| count.until);
        let differs = recorded.paused != current.paused
            || end(recorded.pin) != end(current.pin)
            || end(recorded.cap) != end(current.cap);
        differs && !self.is_rehearsed && self.record.situation.is_some()
    }

    fn is_late(&self) -> bool {
        self.record.late().next().is_some()
    }

    /// Returns a key by which services in trouble sort first.
    pub fn rank(&self) -> [bool; 5] {
        let record = self.record;
        [
            !self.is_late() && record.failing.is_none(),
            record.errors.is_empty(),
            self.is_scaled(),
            record.warnings.is_empty(),
            self.override_phrases().is_empty(),
        ]
    }

    /// Returns the reason for the count, or says that nothing sets the count.
    fn reason(&self) -> String {
        match self.last_ran {
            _ if self.is_scaled() && self.overrides_have_changed() => {
                format!("{} {OVERRIDES_CHANGED}", self.record.why())
            }
            _ if self.is_scaled() || self.record.decision.is_none() => self.record.why(),
            Some(age) => format!("Not scaled for {age}."),
            None => "Not being scaled.".into(),
        }
    }

    /// Returns what a late service needs, and how to get it.
    fn advice(&self) -> Option<String> {
        let advice = Advice {
            record: self.record,
            service: self.service,
            overrides: &self.overrides,
            overrides_have_changed: self.overrides_have_changed(),
            flags: &self.flags,
        };
        advice.text((!self.is_scaled()).then(|| self.reason()))
    }

    fn override_phrases(&self) -> Vec<String> {
        let note = |name: &str| match self.overrides.notes.get(name) {
            Some(note) if !note.is_empty() => format!(" ({note})"),
            _ => String::new(),
        };
        let mut phrases = Vec::new();
        if self.is_paused() {
            phrases.push(format!("paused{}", note("paused")));
        }
        if let Some(cap) = self.overrides.cap {
            phrases.push(format!(
                "capped at {} until {}{}",
                cap.tasks,
                cap.until,
                note("cap")
            ));
        }
        if let Some(pin) = self.overrides.pin {
            phrases.push(format!(
                "pinned at {} until {}{}",
                pin.tasks,
                pin.until,
                note("pin")
            ));
        }
        if self.record.dry_run {
            phrases.push("dry run".into());
        }
        phrases
    }

    /// Returns the waiting messages, if the queue could be read.
    fn waiting(&self) -> Option<u64> {
        let situation = self.record.situation.as_ref()?;
        let waiting = situation.estimate.waiting.round() as u64;
        self.record.has_read_its_queue().then_some(waiting)
    }

    pub fn json(&self) -> Value {
        let record = self.record;
        let situation = record.situation.as_ref();
        json!({
            "cluster": record.cluster,
            "service": record.service,
            "owner": record.owner,
            "desired": situation.map(|situation| situation.tasks.desired),
            "running": situation.map(|situation| situation.tasks.running),
            "waiting": self.waiting(),
            "promise": situation.and_then(|situation| situation.rules.promise()),
            "late": self.is_late(),
            "on_time": record.share_on_time(),
            "failing": record.failing,
            "paused": self.is_paused(),
            "pin": self.overrides.pin,
            "cap": self.overrides.cap,
            "notes": self.overrides.notes,
            "dry_run": record.dry_run,
            "last_ran": self.last_ran,
            "rehearsed": self.is_rehearsed,
            "reason": self.reason(),
            "advice": self.advice(),
        })
    }

    /// Returns a tier's promise and how it stands, if the tier has a promise.
    fn promise_phrase(&self, tier: &Record) -> Option<String> {
        let promise = tier.situation.as_ref()?.rules.promise()?;
        let standing = match self.record.standing(tier)? {
            Standing::Late => "LATE".into(),
            Standing::Behind(share) => format!("only {} in the last 15m", percent(share)),
            Standing::Kept(_) => "on time".into(),
            Standing::Idle => "on time (empty)".into(),
            Standing::Unknown => "unknown".into(),
        };
        let queue = tier
            .queue
            .as_ref()
            .map_or(String::new(), |queue| format!("{queue} "));
        let start_by = self.service.start_by.as_ref();
        let start_by = start_by.map_or(String::new(), |time| format!(" and by {time}"));
        Some(format!(
            "{queue}{}% in {}{start_by}: {standing}",
            promise.percentile, promise.max_wait
        ))
    }

    fn promises(&self) -> String {
        let mut phrases = Vec::from_iter(
            self.record
                .tiers()
                .filter_map(|tier| self.promise_phrase(tier)),
        );
        if self.record.failing.is_some() {
            phrases.push("messages are FAILING".into());
        }
        if !phrases.is_empty() {
            phrases.join(", ")
        } else if self.service.rules.promise().is_some() {
            "unknown".into()
        } else {
            "none".into()
        }
    }

    pub fn row(&self) -> Vec<String> {
        let tasks = self
            .record
            .situation
            .as_ref()
            .map(|situation| situation.tasks);
        let mut reason = self.advice().unwrap_or_else(|| self.reason());
        if self.is_rehearsed {
            reason += " (rehearsed)";
        }
        vec![
            self.service.address.to_string(),
            tasks.map_or("-".into(), |tasks| {
                format!("{}/{}", tasks.running, tasks.desired)
            }),
            self.waiting()
                .map_or("-".into(), |messages| messages.to_string()),
            self.promises(),
            self.override_phrases().join(", "),
            reason,
        ]
    }
}
