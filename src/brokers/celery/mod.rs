//! Celery on Redis.
//!
//! A message has no time, and a running job is in no key. Each worker publishes a heartbeat with its running and
//! finished jobs, but not with its queues. So heartbeats are used only where every queue of the database is one service's.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use async_trait::async_trait;
use base64::Engine;
use futures::StreamExt;
use futures::future::{try_join, try_join_all};
use serde_json::Value;

use super::redis::{Link, Search, described};
use super::source::{Samples, Source, Visit};
use crate::config::Server;
use crate::control::{Counts, Depth};
use crate::failure::Answer;
use crate::scaler::Sample;

const BINDING: &str = "_kombu.binding.";
/// Celery's own exchanges, for its events and its remote control.
const OWN_EXCHANGES: [&str; 3] = ["celeryev", "celery.pidbox", "reply.celery.pidbox"];
/// A queue has a list for each of these priorities.
const PRIORITIES: [&str; 4] = ["", "\x06\x163", "\x06\x166", "\x06\x169"];
/// A worker beats every two seconds.
const LISTEN: Duration = Duration::from_millis(2300);
/// Seconds between searches for the database's queues.
const SEARCH_EVERY: i64 = 600;

pub struct Celery {
    server: Server,
    search: Search,
    /// When the last search ended, and the queues that it found.
    declared: Option<(i64, Vec<String>)>,
    /// The jobs that each worker had begun at its last heartbeat, and the sum of what those counts rose by.
    begun: (HashMap<String, f64>, f64),
}

/// By worker: its running jobs, and those that it has begun.
type Beats = HashMap<String, (u64, f64)>;

/// Each queue that these bindings name, after its prefix.
async fn bound_queues(redis: &Link, keys: &BTreeSet<String>) -> Answer<Vec<(String, String)>> {
    let mut queues = Vec::new();
    for (key, (prefix, exchange)) in keys.iter().filter_map(|key| Some((key, key.split_once(BINDING)?))) {
        if !OWN_EXCHANGES.contains(&exchange) {
            let bindings: Vec<String> = redis.get(redis::cmd("SRANDMEMBER").arg(key).arg(1000)).await?;
            queues.extend(
                bindings.iter().filter_map(|text| Some((prefix.into(), text.rsplit("\x06\x16").next()?.into()))),
            );
        }
    }
    Ok(queues)
}

async fn listen(redis: &Link, prefix: &str) -> Answer<Beats> {
    let mut subscription = redis.subscribe(&format!("{prefix}/{}.celeryev/worker.heartbeat", redis.database())).await?;
    let messages = subscription.on_message().take_until(tokio::time::sleep(LISTEN));
    Ok(messages.filter_map(async |message| heartbeat(message.get_payload_bytes())).collect().await)
}

impl Celery {
    pub fn new(server: Server) -> Self {
        Self { server, search: Search::default(), declared: None, begun: Default::default() }
    }

    /// The transport's `global_keyprefix`.
    fn prefix(&self) -> &str {
        self.server.prefix.as_deref().unwrap_or_default()
    }

    /// Among millions of keys a search takes several readings, and the last one's result stands meanwhile.
    async fn find_queues(&mut self, redis: &Link, now: i64) -> Answer<()> {
        // Until a worker has declared its queue, there is nothing to remember.
        let is_current =
            |(at, queues): &(i64, Vec<String>)| (0..SEARCH_EVERY).contains(&(now - at)) && !queues.is_empty();
        if !self.declared.as_ref().is_some_and(is_current) && self.search.go_on(redis, &format!("*{BINDING}*")).await? {
            let all = bound_queues(redis, &std::mem::take(&mut self.search).found).await?;
            let own = all.into_iter().filter(|(prefix, _)| prefix == self.prefix()).map(|(_, queue)| queue);
            self.declared = Some((now, own.collect()));
        }
        Ok(())
    }

    /// The running jobs and a total of those done, unless no worker is heard.
    fn add_up(&mut self, beats: &Beats) -> Option<(u64, f64)> {
        let (counts, total) = &mut self.begun;
        for (worker, &(_, begun)) in beats {
            // A worker that is new to a process which has listened before began all its jobs since.
            *total +=
                (begun - counts.get(worker).copied().unwrap_or(if counts.is_empty() { begun } else { 0.0 })).max(0.0);
        }
        *counts = beats.iter().map(|(worker, &(_, begun))| (worker.clone(), begun)).collect();
        let running: u64 = beats.values().map(|&(running, _)| running).sum();
        (!beats.is_empty()).then_some((running, *total - running as f64))
    }

    async fn depth(&self, redis: &Link, queue: &str, declared: Option<&Vec<String>>, now: i64) -> Answer<Depth> {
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

#[async_trait(?Send)]
impl Source for Celery {
    async fn read(&mut self, visit: &Visit<'_>, services: &[Vec<&str>]) -> Samples {
        let (redis, prefix, now) = (&Link::to(&self.server, visit).await?, self.prefix().to_owned(), visit.now);
        let held = redis.count("ZCARD", &format!("{prefix}unacked_index")).await?;
        // A user who may not search or listen still gets the waiting messages.
        let (_, beats) = futures::join!(self.find_queues(redis, now), listen(redis, &prefix));
        let heard = self.add_up(&beats.unwrap_or_default());
        let declared = self.declared.as_ref().map(|(_, queues)| queues);
        let sample = async |queues: &Vec<&str>| {
            let is_alone =
                declared.is_some_and(|all| !all.is_empty() && all.iter().all(|queue| queues.contains(&queue.as_str())));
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
        Ok(futures::future::join_all(services.iter().map(sample)).await)
    }

    async fn known_queues(&mut self, visit: &Visit<'_>) -> Answer<Vec<String>> {
        let redis = &Link::to(&self.server, visit).await?;
        let queues = bound_queues(redis, &Search::once(redis, &format!("*{BINDING}*")).await).await.unwrap_or_default();
        let names = queues.iter().filter_map(|(prefix, queue)| described(queue, prefix, self.prefix()));
        Ok(names.chain(redis.other_databases().await).collect())
    }
}
