//! Reads Sidekiq 6, 7 and 8.
//!
//! Its counter of finished jobs is for the whole Redis, so it is used only while every process there works for one
//! service. Otherwise the length of a job comes from the times of its class, or from the ages of the running jobs.

mod capsules;
mod due;
#[cfg(feature = "operator")]
mod idle;
mod keys;
mod processes;
mod service;
mod timings;

use std::collections::{BTreeSet, HashMap};

use async_trait::async_trait;
use futures::future::{join_all, try_join_all, try_join3};
use redis::cmd;

use super::reader::{Answers, Poll, Reader, Worker};
use super::redis::{HeavyKeys, Link, Search, queue_label};
use crate::config::Server;
use crate::control::{Figure, Presence, Sample};
use crate::failure::Answer;
use crate::scaler::SampleRequest;
use due::DueJobs;
use keys::{Job, Keys, epoch_seconds};
use processes::Process;
use service::{Notes, with_running_jobs};

/// The most prefixes under which queues are looked for, when a name matches none.
const MAX_SUGGESTED_PREFIXES: usize = 20;
const MAX_SUGGESTED_QUEUES_PER_PREFIX: usize = 50;

pub struct Sidekiq {
    server: Server,
    heavy_keys: HeavyKeys,
    due_jobs: DueJobs,
    notes: Notes,
}

/// What one poll read of a queue.
struct QueueState {
    sample: Sample,
    oldest_job: Option<Job>,
}

impl Sidekiq {
    pub fn new(server: Server) -> Self {
        Self {
            server,
            heavy_keys: HeavyKeys::default(),
            due_jobs: DueJobs::default(),
            notes: Notes::default(),
        }
    }

    /// Returns what the gem redis-namespace puts before each key, with its colon.
    fn prefix(&self) -> String {
        match &self.server.prefix {
            Some(prefix) => format!("{}:", prefix.trim_end_matches(':')),
            None => String::new(),
        }
    }
}

#[async_trait(?Send)]
impl Reader for Sidekiq {
    async fn read(&mut self, poll: &Poll<'_>, requests: &[&SampleRequest<'_>]) -> Answers {
        let redis = &Link::open(&self.server, poll).await?;
        let keys = &Keys::new(redis, &self.heavy_keys, self.prefix(), poll.now);
        let get_processed = cmd("GET").arg(keys.key("stat:processed")).clone();
        let (processes, processed, due) = try_join3(
            processes::read_all(keys),
            redis.get::<Option<f64>>(&get_processed),
            self.due_jobs.count_by_queue(keys),
        )
        .await?;

        let services: Vec<Vec<&str>> = requests.iter().map(|request| request.names()).collect();
        let reads = services.iter().map(|queues| {
            try_join_all(
                queues
                    .iter()
                    .map(|queue| read_queue(keys, queue, &processes, &due)),
            )
        });
        let results = join_all(reads).await;

        let timings = &mut self.notes.timings;
        for job in processes.iter().flat_map(|process| &process.jobs) {
            if let Some(class) = &job.class {
                timings.note_class(&job.queue, class);
            }
        }
        for state in results.iter().flatten().flatten() {
            if let Some(job) = &state.oldest_job
                && let Some(class) = job.class()
            {
                timings.note_class(&job.queue, class);
            }
        }
        timings.refresh(keys, &services.concat()).await?;

        let answers = services.iter().zip(results).map(|(queues, states)| {
            let samples = states?.into_iter().map(|state| state.sample).collect();
            Ok(self
                .notes
                .complete_samples(queues, samples, &processes, processed, poll.now))
        });
        Ok(answers.collect())
    }

    async fn workers(&mut self, poll: &Poll<'_>) -> Answer<Vec<Worker>> {
        let redis = &Link::open(&self.server, poll).await?;
        let keys = &Keys::new(redis, &self.heavy_keys, self.prefix(), poll.now);
        let processes = processes::read_all(keys).await?;
        let workers = processes.into_iter().map(|process| Worker {
            concurrency: process.capsules.interchangeable_threads(),
            host: process.host,
            queues: process.queues,
        });
        Ok(workers.collect())
    }

    #[cfg(feature = "operator")]
    fn hosts(&mut self) -> Option<&mut dyn super::hosts::ShowsHosts> {
        Some(self)
    }

    async fn known_queues(&mut self, poll: &Poll<'_>) -> Answer<Vec<String>> {
        let redis = &Link::open(&self.server, poll).await?;
        let mut sets = BTreeSet::from([format!("{}queues", self.prefix())]);
        sets.extend(
            Search::once(redis, "*queues")
                .await
                .into_iter()
                .take(MAX_SUGGESTED_PREFIXES),
        );
        let entry_prefix = self.server.prefix.as_deref().unwrap_or_default();
        let mut labels = Vec::new();
        for set in sets {
            let names: Vec<String> = redis
                .get(
                    cmd("SRANDMEMBER")
                        .arg(&set)
                        .arg(MAX_SUGGESTED_QUEUES_PER_PREFIX),
                )
                .await
                .unwrap_or_default();
            let prefix = set.trim_end_matches("queues").trim_end_matches(':');
            labels.extend(
                names
                    .iter()
                    .filter_map(|name| queue_label(name, prefix, entry_prefix)),
            );
        }
        labels.extend(redis.other_databases().await);
        Ok(labels)
    }
}

/// Reads one queue. `due` counts, for each queue, the jobs that are due but have not been moved there yet.
async fn read_queue(
    keys: &Keys<'_>,
    queue: &str,
    processes: &[Process],
    due: &HashMap<String, u64>,
) -> Answer<QueueState> {
    let key = keys.key(&format!("queue:{queue}"));
    let is_in = async |set: &str| {
        keys.redis
            .get::<bool>(cmd("SISMEMBER").arg(keys.key(set)).arg(queue))
            .await
    };
    let (length, is_known, is_paused) = try_join3(
        keys.redis.count("LLEN", &key),
        is_in("queues"),
        is_in("paused"),
    )
    .await?;
    let oldest_job = if length == 0 {
        None
    } else {
        read_oldest_job(keys, &key)
            .await?
            .map(|job| job.in_queue(queue))
    };
    let oldest_wait = oldest_job
        .as_ref()
        .and_then(|job| job.enqueued_at)
        .map(|time| (keys.now as f64 - epoch_seconds(time)).max(0.0));

    let ready = length + due.get(queue).unwrap_or(&0);
    let paused = if is_paused { ready } else { 0 };
    let waiting = ready - paused;
    let is_found = is_known || processes.iter().any(|process| process.takes_from(&[queue]));
    let sample = Sample {
        at: keys.now,
        waiting: Figure::count(waiting),
        paused: paused as f64,
        oldest_wait: if waiting == 0 {
            Figure::ZERO
        } else {
            Figure::if_known(oldest_wait)
        },
        presence: if is_found {
            Presence::Found
        } else {
            Presence::Missing
        },
        ..Sample::default()
    };
    let running = processes
        .iter()
        .flat_map(|process| &process.jobs)
        .filter(|job| job.queue == queue);
    Ok(QueueState {
        sample: with_running_jobs(sample, running),
        oldest_job,
    })
}

/// Reads the job that has been in a queue's list for longest, unless the list's jobs are too large to read.
async fn read_oldest_job(keys: &Keys<'_>, list_key: &str) -> Answer<Option<Job>> {
    let get_last = cmd("LRANGE").arg(list_key).arg(-1).arg(-1).clone();
    let jobs = keys.payloads.read_if_light(list_key, &get_last, 1).await?;
    Ok(jobs.and_then(|mut jobs| jobs.pop()))
}
