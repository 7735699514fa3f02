//! Reads Celery on Redis.
//!
//! A message has no time, and a running job is in no key. Each worker publishes a heartbeat with its running and
//! finished jobs, but not with its queues. So where services share a database, a worker's host says whose it is.

mod bindings;
mod held;
#[cfg(feature = "operator")]
mod idle;
mod service;
mod workers;

use std::collections::HashMap;

use async_trait::async_trait;
use futures::future::{join_all, try_join_all};

use super::reader::{Answers, Poll, Reader};
use super::redis::{HeavyKeys, Link, Payloads, queue_label};
use crate::config::Server;
use crate::failure::Answer;
use crate::scaler::SampleRequest;
use bindings::DeclaredQueues;
use held::HeldCache;
use service::{Database, LateAckVotes};
use workers::Workers;

pub struct Celery {
    server: Server,
    declared: DeclaredQueues,
    heavy_keys: HeavyKeys,
    held: HeldCache,
    workers: Workers,
    /// Each service's votes, by the name of its first queue.
    votes: HashMap<String, LateAckVotes>,
}

impl Celery {
    pub fn new(server: Server) -> Self {
        Self {
            server,
            declared: DeclaredQueues::default(),
            heavy_keys: HeavyKeys::default(),
            held: HeldCache::default(),
            workers: Workers::default(),
            votes: HashMap::new(),
        }
    }

    /// Returns the transport's `global_keyprefix`.
    fn prefix(&self) -> String {
        self.server.prefix.clone().unwrap_or_default()
    }

    /// Counts a queue's waiting messages, of every priority.
    async fn queue_length(&self, redis: &Link, queue: &str) -> Answer<u64> {
        let prefix = self.prefix();
        let lists = self.declared.list_names(queue);
        let counts = lists
            .iter()
            .map(async |list| redis.count("LLEN", &format!("{prefix}{list}")).await);
        Ok(try_join_all(counts).await?.into_iter().sum())
    }
}

#[async_trait(?Send)]
impl Reader for Celery {
    async fn read(&mut self, poll: &Poll<'_>, requests: &[&SampleRequest<'_>]) -> Answers {
        let redis = &Link::open(&self.server, poll).await?;
        let prefix = &self.prefix();
        let now = poll.now;
        let wanted: Vec<&str> = requests
            .iter()
            .flat_map(|request| request.names())
            .collect();
        let (refreshed, heartbeats) = futures::join!(
            self.declared.refresh(redis, prefix, &wanted, now),
            workers::listen(redis, prefix)
        );
        refreshed?;
        // A user who may not listen still gets the waiting messages.
        self.workers.update(heartbeats.unwrap_or_default(), now);
        let payloads = Payloads::new(redis, &self.heavy_keys, now);
        let held = self.held.refresh(redis, &payloads, prefix).await?;

        let reads = requests.iter().map(|request| {
            let queues = request.names().into_iter();
            try_join_all(queues.map(|queue| self.queue_length(redis, queue)))
        });
        let results = join_all(reads).await;

        let database = Database {
            declared: &self.declared,
            workers: &self.workers,
            held,
            now,
        };
        let answers = requests.iter().zip(results).map(|(request, lengths)| {
            let lengths = lengths?;
            let first_queue = request.queues[0].name.clone();
            let votes = self.votes.entry(first_queue).or_default();
            Ok(database.sample_service(request, &lengths, votes))
        });
        Ok(answers.collect())
    }

    #[cfg(feature = "operator")]
    fn hosts(&mut self) -> Option<&mut dyn super::hosts::ShowsHosts> {
        Some(self)
    }

    async fn known_queues(&mut self, poll: &Poll<'_>) -> Answer<Vec<String>> {
        let redis = &Link::open(&self.server, poll).await?;
        let bindings = bindings::search(redis).await.unwrap_or_default();
        let labels = bindings
            .iter()
            .filter_map(|binding| queue_label(&binding.queue, &binding.prefix, &self.prefix()));
        Ok(labels.chain(redis.other_databases().await).collect())
    }
}
