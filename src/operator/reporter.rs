//! Writing statuses and Events, as seldom as keeps them true, since each write is stored in etcd.

use std::cell::RefCell;
use std::collections::HashMap;

use jiff::Timestamp;
use serde_json::json;

use super::api::{Api, Write};
use super::resource::Resource;
use super::status::Status;
use super::words::{GROUP, VERSION};
use crate::failure::{Answer, FailureKind};
use crate::last::Last;

/// The seconds between writes that only bring the backlog up to date, and those that only change a sentence.
const FIGURES_EVERY: i64 = 15;
const WORDS_EVERY: i64 = 60;
/// The same for a resource whose queue is empty, where a sentence may only be counting the minutes.
const IDLE_WORDS_EVERY: i64 = 1800;
/// The most bytes that the API server takes as an Event's note.
const LONGEST_NOTE: usize = 1024;

pub struct Reporter {
    api: Api,
    /// The last status that was written for each resource, by its UID.
    written: RefCell<HashMap<String, (Status, Last)>>,
}

impl Reporter {
    pub fn new(api: Api) -> Self {
        Self {
            api,
            written: RefCell::default(),
        }
    }

    pub fn forget(&self, uid: &str) {
        self.written.borrow_mut().remove(uid);
    }

    /// Writes the status if it is due, with an Event for each condition that has turned bad.
    pub async fn report(&self, resource: &Resource, mut status: Status, is_idle: bool, now: i64) {
        let known = self.written.borrow().get(&resource.uid).cloned();
        let (old, written_at) = known.unwrap_or((resource.status.clone(), Last::NEVER));
        for condition in &mut status.conditions {
            let earlier = old
                .conditions
                .iter()
                .find(|earlier| earlier.r#type == condition.r#type);
            let unchanged = earlier.filter(|earlier| earlier.status == condition.status);
            let since = unchanged.and_then(|earlier| earlier.last_transition_time);
            condition.last_transition_time = since.or(Timestamp::from_second(now).ok());
        }
        if status == old || !written_at.is_due(interval(&old, &status, is_idle), now) {
            return;
        }

        let path = format!(
            "/apis/{GROUP}/{VERSION}/namespaces/{}/queuescalers/{}/status",
            resource.namespace, resource.name
        );
        let what = format!(
            "write the status of {}/{}",
            resource.namespace, resource.name
        );
        if !succeeded(
            self.api
                .write(Write::Merge, &path, &json!({ "status": status }), &what)
                .await,
        ) {
            return;
        }
        self.written
            .borrow_mut()
            .insert(resource.uid.clone(), (status.clone(), Last::at(now)));
        for condition in status
            .conditions
            .iter()
            .filter(|condition| condition.is_bad())
        {
            if !old
                .conditions
                .iter()
                .any(|earlier| earlier.agrees_with(condition))
            {
                tracing::warn!(
                    "{}/{}: {}",
                    resource.namespace,
                    resource.name,
                    condition.message
                );
                self.event(resource, "Warning", &condition.reason, &condition.message)
                    .await;
            }
        }
    }

    /// Records an Event about a resource. `kind` is `Normal` or `Warning`.
    pub async fn event(&self, resource: &Resource, kind: &str, reason: &str, note: &str) {
        let mut regarding = resource.reference();
        regarding["namespace"] = resource.namespace.as_str().into();
        let event = json!({
            "metadata": { "generateName": "headroom-" },
            "eventTime": format!("{:.6}", Timestamp::now()),
            "reportingController": format!("{GROUP}/operator"),
            "reportingInstance": "headroom-operator",
            "action": "Scale",
            "type": kind,
            "reason": reason,
            "regarding": regarding,
            "note": note[..note.floor_char_boundary(LONGEST_NOTE)],
        });
        let path = format!(
            "/apis/events.k8s.io/v1/namespaces/{}/events",
            resource.namespace
        );
        succeeded(
            self.api
                .write(Write::Create, &path, &event, "record an Event")
                .await,
        );
    }
}

/// Returns the seconds that must have passed since the old status was written, for the new one to be worth a write.
fn interval(old: &Status, new: &Status, is_idle: bool) -> i64 {
    let conditions_agree = old.conditions.len() == new.conditions.len()
        && old
            .conditions
            .iter()
            .zip(&new.conditions)
            .all(|(old, new)| old.agrees_with(new));
    let counts = |status: &Status| {
        [
            status.replicas,
            status.ready_replicas,
            status.proposed_replicas,
        ]
    };
    if !conditions_agree
        || counts(old) != counts(new)
        || old.observed_generation != new.observed_generation
    {
        return 0;
    }
    if old.waiting != new.waiting || old.wait != new.wait {
        FIGURES_EVERY
    } else if is_idle && words(&old.reason).eq(words(&new.reason)) {
        IDLE_WORDS_EVERY
    } else {
        WORDS_EVERY
    }
}

/// Returns the words of a sentence, without its numbers and durations.
fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(' ')
        .filter(|word| !word.contains(char::is_numeric))
}

/// Logs a failure, unless the resource has simply been deleted.
fn succeeded(answer: Answer<()>) -> bool {
    if let Err(failure) = &answer
        && failure.kind != FailureKind::Missing
    {
        tracing::warn!("{failure}");
    }
    answer.is_ok()
}
