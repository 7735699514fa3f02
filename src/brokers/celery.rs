//! Celery on Redis.
//!
//! A message has no time, and a running job is in no key. Each worker publishes a heartbeat with its running and
//! finished jobs, but not with its queues. So heartbeats are used only where every queue of the database is one service's.

use std::cell::RefCell;
use std::collections::HashMap;
use std::time::Duration;

use base64::Engine;
use futures::StreamExt;
use futures::future::{join_all, try_join, try_join_all};
use serde_json::Value;

use super::redis::{Redis, described};
use super::{Login, Samples, Source};
use crate::failure::Answer;
use crate::source::{Counts, Depth, Sample};

const BINDING: &str = "_kombu.binding.";
/// Celery's own exchanges, for its events and its remote control.
const OWN_EXCHANGES: [&str; 3] = ["celeryev", "celery.pidbox", "reply.celery.pidbox"];
/// A queue has a list for each of these priorities.
const PRIORITIES: [&str; 4] = ["", "\x06\x163", "\x06\x166", "\x06\x169"];
/// A worker beats every two seconds.
const LISTEN: Duration = Duration::from_millis(2300);
/// Seconds between searches for the database's queues.
const SEARCH_EVERY: i64 = 600;

pub struct Celery<'a>(pub Login<'a>);

#[derive(Default)]
pub struct Notes {
    /// When the queues were searched for, and all of them, unless the search was cut short.
    declared: RefCell<Option<(i64, Option<Vec<String>>)>>,
    /// The jobs that each worker had begun at its last heartbeat, and the sum of what those counts rose by.
    begun: RefCell<(HashMap<String, f64>, f64)>,
}

impl Celery<'_> {
    /// The transport's `global_keyprefix`.
    fn prefix(&self) -> &str {
        self.0.server.prefix.as_deref().unwrap_or_default()
    }

    /// Each queue with its prefix, and whether that is all of them.
    async fn bound_queues(&self, redis: &Redis<'_>) -> Answer<(Vec<(String, String)>, bool)> {
        let (keys, is_complete) = redis.scan(&format!("*{BINDING}*")).await?;
        let mut queues = Vec::new();
        for (key, (prefix, exchange)) in keys.iter().filter_map(|key| Some((key, key.split_once(BINDING)?))) {
            if !OWN_EXCHANGES.contains(&exchange) {
                let bindings: Vec<String> = redis.get(redis::cmd("SRANDMEMBER").arg(key).arg(1000)).await?;
                queues.extend(
                    bindings.iter().filter_map(|text| Some((prefix.into(), text.rsplit("\x06\x16").next()?.into()))),
                );
            }
        }
        Ok((queues, is_complete))
    }

    async fn declared(&self, redis: &Redis<'_>, notes: &Notes, now: i64) -> Option<Vec<String>> {
        // Until a worker has declared its queue, there is nothing to remember.
        let is_current = |(at, queues): &(i64, Option<Vec<String>>)| {
            (0..SEARCH_EVERY).contains(&(now - at)) && *queues != Some(Vec::new())
        };
        if !notes.declared.borrow().as_ref().is_some_and(is_current) {
            let all = self.bound_queues(redis).await.ok().filter(|&(_, is_complete)| is_complete);
            let own = all.map(|(all, _)| {
                all.into_iter().filter(|(prefix, _)| prefix == self.prefix()).map(|(_, queue)| queue).collect()
            });
            notes.declared.replace(Some((now, own)));
        }
        notes.declared.borrow().as_ref()?.1.clone()
    }

    /// The running jobs and a total of those done, unless no worker is heard.
    async fn heartbeats(&self, redis: &Redis<'_>, notes: &Notes) -> Answer<Option<(u64, f64)>> {
        let channel = format!("{}/{}.celeryev/worker.heartbeat", self.prefix(), redis.database());
        let mut subscription = redis.subscribe(&channel).await?;
        let messages = subscription.on_message().take_until(tokio::time::sleep(LISTEN));
        let beats: HashMap<_, _> =
            messages.filter_map(async |message| heartbeat(message.get_payload_bytes())).collect().await;
        let (counts, total) = &mut *notes.begun.borrow_mut();
        for (worker, &(_, begun)) in &beats {
            // A worker that is new to a process which has listened before began all its jobs since.
            *total +=
                (begun - counts.get(worker).copied().unwrap_or(if counts.is_empty() { begun } else { 0.0 })).max(0.0);
        }
        *counts = beats.iter().map(|(worker, &(_, begun))| (worker.clone(), begun)).collect();
        let running: u64 = beats.values().map(|&(running, _)| running).sum();
        Ok((!beats.is_empty()).then_some((running, *total - running as f64)))
    }

    async fn depth(&self, redis: &Redis<'_>, queue: &str, declared: Option<&Vec<String>>, now: i64) -> Answer<Depth> {
        let lists =
            PRIORITIES.map(async |priority| redis.count("LLEN", &format!("{}{queue}{priority}", self.prefix())).await);
        let (lists, is_bound) =
            try_join(try_join_all(lists), redis.count("EXISTS", &format!("{}{BINDING}{queue}", self.prefix()))).await?;
        let found = is_bound > 0 || declared.is_some_and(|queues| queues.iter().any(|own| own == queue));
        Ok(Depth {
            visible: lists.iter().sum(),
            broker: Some(Counts { at: now, found, ..Counts::default() }),
            ..Depth::default()
        })
    }
}

/// A worker's name and process, its running jobs, and the jobs that it has begun.
fn heartbeat(message: &[u8]) -> Option<(String, (u64, f64))> {
    let envelope: Value = serde_json::from_slice(message).ok()?;
    let body: Value =
        serde_json::from_slice(&base64::engine::general_purpose::STANDARD.decode(envelope["body"].as_str()?).ok()?)
            .ok()?;
    Some((format!("{}/{}", body["hostname"], body["pid"]), (body["active"].as_u64()?, body["processed"].as_f64()?)))
}

impl Source for Celery<'_> {
    async fn read(&self, services: &[Vec<&str>], notes: &mut super::Notes, now: i64) -> Samples {
        let own = &notes.celery;
        let sample = async |redis: &Redis<'_>, queues: &[&str], declared: Option<&Vec<String>>, held: u64| {
            let is_alone =
                declared.is_some_and(|all| !all.is_empty() && all.iter().all(|queue| queues.contains(&queue.as_str())));
            let heard = if is_alone { self.heartbeats(redis, own).await? } else { None };
            let mut depths = try_join_all(queues.iter().map(|queue| self.depth(redis, queue, declared, now))).await?;
            if let Some(Depth { in_flight, broker: Some(counts), .. }) = depths.last_mut().filter(|_| is_alone) {
                // Workers hold prefetched jobs and those with an ETA, which need a task too.
                *in_flight = held + heard.map_or(0, |(running, _)| running);
                (counts.running, counts.done) = heard.unzip();
                counts.of_service = true;
            }
            let gap = match (is_alone, heard) {
                (false, _) => Some(
                    "Celery's running jobs cannot be told from those of other services. Give this one a Redis database of its own, and let the user SCAN and SUBSCRIBE.",
                ),
                (true, None) => Some(
                    "No Celery worker sent a heartbeat, so the running jobs are unknown. If one runs, remove --without-heartbeat.",
                ),
                _ => None,
            };
            Ok(Sample { depths, gaps: Vec::from_iter(gap.map(String::from)), ..Sample::default() })
        };
        let read = async |redis: &Redis| {
            let held = redis.count("ZCARD", &format!("{}unacked_index", self.prefix())).await?;
            let declared = self.declared(redis, own, now).await;
            Ok(join_all(services.iter().map(|queues| sample(redis, queues, declared.as_ref(), held))).await)
        };
        super::redis::with(&self.0, &mut notes.redis, now, read).await
    }

    async fn known_queues(&self, notes: &mut super::Notes) -> Answer<Vec<String>> {
        let list = async |redis: &Redis| {
            let queues = self.bound_queues(redis).await.unwrap_or_default().0;
            let names = queues.iter().map(|(prefix, queue)| described(queue, prefix, self.prefix()));
            Ok(names.chain(redis.other_databases().await).map(Ok).collect())
        };
        super::redis::with(&self.0, &mut notes.redis, 0, list).await?.into_iter().collect()
    }
}
