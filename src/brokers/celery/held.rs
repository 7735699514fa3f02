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

/// So many of the newest are listed, and so many of those that are new are read in a tick, a few at a time.
const MOST_LISTED: i64 = 5000;
const MOST_READ: usize = 200;
const AT_ONCE: usize = 4;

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
pub struct Held {
    pub routing_key: String,
    /// When a worker took it, and when it is due, which is later for one with an ETA.
    pub taken_at: f64,
    pub due_at: f64,
    /// The messages that it stands for, where not all were read.
    pub weight: f64,
}

/// By delivery tag. A message is read only once, however long it is held.
#[derive(Default)]
pub struct Unacknowledged(HashMap<String, Held>);

impl Unacknowledged {
    /// With the number of those about which nothing is known.
    pub async fn read(
        &mut self,
        redis: &Link,
        payloads: &Payloads<'_>,
        prefix: &str,
    ) -> Answer<(Vec<Held>, f64)> {
        let (index, hash) = (format!("{prefix}unacked_index"), format!("{prefix}unacked"));
        let newest = cmd("ZRANGE")
            .arg(&index)
            .arg(-MOST_LISTED)
            .arg(-1)
            .arg("WITHSCORES")
            .clone();
        let (listed, all) = try_join(
            redis.get::<Vec<(String, f64)>>(&newest),
            redis.count("ZCARD", &index),
        )
        .await?;
        let taken_at =
            HashMap::<_, _>::from_iter(listed.iter().map(|(tag, at)| (tag.as_str(), *at)));
        self.0.retain(|tag, _| taken_at.contains_key(tag.as_str()));

        let new = Vec::from_iter(
            listed
                .iter()
                .rev()
                .map(|(tag, _)| tag)
                .filter(|&tag| !self.0.contains_key(tag)),
        );
        let chosen = Vec::from_iter(new.iter().step_by(new.len().div_ceil(MOST_READ).max(1)));
        let read = chosen.chunks(AT_ONCE).map(async |tags| {
            let command = cmd("HMGET").arg(&hash).arg(tags).clone();
            payloads
                .unless_spared::<(Message, IgnoredAny, String)>(&hash, &command, tags.len() as u32)
                .await
        });
        let batches = try_join_all(read).await?;
        let asked: usize = batches
            .iter()
            .zip(chosen.chunks(AT_ONCE))
            .filter(|(batch, _)| batch.is_some())
            .map(|(_, tags)| tags.len())
            .sum();
        let unread = new.len() as f64 + (all as f64 - listed.len() as f64).max(0.0);

        let mut held = Vec::from_iter(self.0.values().cloned());
        for (message, _, routing_key) in batches.into_iter().flatten().flatten() {
            let Some(&taken_at) = taken_at.get(message.properties.delivery_tag.as_str()) else {
                continue;
            };
            let eta = message
                .headers
                .eta
                .and_then(|eta| eta.parse::<Timestamp>().ok())
                .map(|eta| eta.as_second() as f64);
            let one = Held {
                routing_key,
                taken_at,
                due_at: eta.unwrap_or(taken_at).max(taken_at),
                weight: 1.0,
            };
            held.push(Held {
                weight: unread / asked as f64,
                ..one.clone()
            });
            self.0.insert(message.properties.delivery_tag, one);
        }
        Ok((held, if asked == 0 { unread } else { 0.0 }))
    }
}
