//! The messages that workers hold without having acknowledged them: prefetched ones, those with an ETA, and with
//! `acks_late` the running ones. One hash has them for the whole database, and only a message itself names its queue.

use std::collections::HashMap;

use futures::future::{try_join, try_join_all};
use jiff::Timestamp;
use redis::cmd;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::brokers::redis::{Link, Payloads};
use crate::failure::Answer;

/// The most messages whose delivery tags are listed, beginning with the newest.
const MAX_LISTED: i64 = 5000;
/// The most messages that one poll reads.
const MAX_READ: usize = 200;
const MESSAGES_PER_COMMAND: usize = 4;

/// An entry of the hash `unacked`: a message, its exchange and its routing key.
type Entry = (Message, IgnoredAny, String);

#[derive(Deserialize)]
struct Message {
    #[serde(default)]
    headers: Headers,
    properties: Properties,
}

#[derive(Default, Deserialize)]
struct Headers {
    eta: Option<String>,
}

#[derive(Deserialize)]
struct Properties {
    delivery_tag: String,
}

#[derive(Clone)]
pub struct HeldMessage {
    pub routing_key: String,
    /// When a worker took the message.
    pub taken_at: f64,
    /// When the message may begin. With an ETA, that can be later than `taken_at`.
    pub due_at: f64,
    /// The number of messages that this one stands for, where not all were read.
    pub weight: f64,
}

/// The messages that the workers of a whole database hold.
pub struct HeldMessages {
    pub known: Vec<HeldMessage>,
    /// The number of further messages, about which nothing is known.
    pub unknown: f64,
}

/// The held messages that have been read, by delivery tag. Each is read only once, however long it is held.
#[derive(Default)]
pub struct HeldCache(HashMap<String, HeldMessage>);

impl HeldCache {
    /// Returns the messages that are held now. Where many are new, it reads an even selection that stands for them all.
    pub async fn refresh(
        &mut self,
        redis: &Link,
        payloads: &Payloads<'_>,
        prefix: &str,
    ) -> Answer<HeldMessages> {
        let index_key = format!("{prefix}unacked_index");
        let list_newest = cmd("ZRANGE")
            .arg(&index_key)
            .arg(-MAX_LISTED)
            .arg(-1)
            .arg("WITHSCORES")
            .clone();
        let (listed, total) = try_join(
            redis.get::<Vec<(String, f64)>>(&list_newest),
            redis.count("ZCARD", &index_key),
        )
        .await?;
        let taken_at_by_tag: HashMap<&String, f64> =
            listed.iter().map(|(tag, at)| (tag, *at)).collect();
        self.0.retain(|tag, _| taken_at_by_tag.contains_key(tag));

        let new_tags: Vec<&String> = listed
            .iter()
            .rev()
            .map(|(tag, _)| tag)
            .filter(|&tag| !self.0.contains_key(tag))
            .collect();
        let unlisted = (total as f64 - listed.len() as f64).max(0.0);
        let uncached = new_tags.len() as f64 + unlisted;
        let selection = read_selection(payloads, &format!("{prefix}unacked"), &new_tags).await?;

        let mut known: Vec<HeldMessage> = self.0.values().cloned().collect();
        for (message, _exchange, routing_key) in selection.entries {
            let Some(&taken_at) = taken_at_by_tag.get(&message.properties.delivery_tag) else {
                continue;
            };
            let held = HeldMessage {
                routing_key,
                taken_at,
                due_at: message.eta().unwrap_or(taken_at).max(taken_at),
                weight: 1.0,
            };
            known.push(HeldMessage {
                weight: uncached / selection.tags_read as f64,
                ..held.clone()
            });
            self.0.insert(message.properties.delivery_tag, held);
        }
        let unknown = if selection.tags_read == 0 {
            uncached
        } else {
            0.0
        };
        Ok(HeldMessages { known, unknown })
    }
}

impl Message {
    /// Returns the time before which the message must not begin, in seconds since the epoch.
    fn eta(&self) -> Option<f64> {
        let eta: Timestamp = self.headers.eta.as_ref()?.parse().ok()?;
        Some(eta.as_second() as f64)
    }
}

#[derive(Default)]
struct Selection {
    entries: Vec<Entry>,
    /// The number of tags that were looked up, including those whose message had gone.
    tags_read: usize,
}

/// Reads the entries of an even selection of `tags`, as far as the bound on traffic allows.
async fn read_selection(
    payloads: &Payloads<'_>,
    hash_key: &str,
    tags: &[&String],
) -> Answer<Selection> {
    let stride = tags.len().div_ceil(MAX_READ).max(1);
    let selected: Vec<&String> = tags.iter().copied().step_by(stride).collect();
    let batches = selected.chunks(MESSAGES_PER_COMMAND);
    let reads = batches.clone().map(async |tags| {
        let command = cmd("HMGET").arg(hash_key).arg(tags).clone();
        payloads
            .read_if_light::<Entry>(hash_key, &command, tags.len() as u32)
            .await
    });
    let mut selection = Selection::default();
    for (tags, entries) in batches.zip(try_join_all(reads).await?) {
        if let Some(entries) = entries {
            selection.entries.extend(entries);
            selection.tags_read += tags.len();
        }
    }
    Ok(selection)
}
