//! Reads BullMQ 4 to 6, and Bull 4.
//!
//! BullMQ counts the jobs that were added, so the jobs done are that count less the jobs that are still there. But it
//! also counts each duplicate that it drops, so where jobs can be duplicates the result is only an upper limit.

use std::collections::HashMap;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::{join_all, try_join, try_join_all};
use jiff::Timestamp;
use redis::cmd;
use serde_json::Value;

use super::lengths::JobLengths;
use super::reader::{Answers, Poll, Reader, Worker};
use super::redis::{Link, Search, queue_label};
use crate::config::Server;
use crate::control::{Cohort, Figure, Presence, Sample, cohorts};
use crate::failure::Answer;
use crate::scaler::{SampleRequest, Samples};
use crate::units::Seconds;

/// A delayed job's score is its due time in milliseconds, times this.
const SCORE_PER_MILLISECOND: i64 = 4096;
/// A delayed job is reported if it is due within this many seconds.
const DUE_SOON: i64 = 120;
/// The most running jobs whose ids are listed, beginning with the oldest.
const MAX_LISTED: i64 = 10_000;
/// The most jobs of a list whose times are read.
const MAX_INSPECTED: usize = 40;
/// The most seconds by which the clock is believed to be ahead of the tick's time.
const MAX_CLOCK_LEAD: f64 = 5.0;
/// The options with which BullMQ drops a job as the duplicate of another.
const DEDUPLICATION_OPTIONS: [&str; 4] = ["jobId", "de", "deduplication", "debounce"];

pub struct BullMq {
    server: Server,
    /// What earlier polls have shown, by the queue's name.
    notes: HashMap<String, QueueNotes>,
}

#[derive(Default)]
struct QueueNotes {
    lengths: JobLengths,
    /// A job with deduplication has been met, so the count of jobs done may be too high.
    uses_deduplication: bool,
}

/// What one poll read of a queue.
struct QueueState {
    sample: Sample,
    /// The ages of the running jobs that were inspected.
    ages: Vec<Seconds>,
    uses_deduplication: bool,
}

/// A queue's settings, and the number of its jobs in each state.
struct Counts {
    /// The jobs that wait, with or without a priority.
    waiting: u64,
    prioritized: u64,
    /// The jobs in the list to which a pause moves them.
    paused: u64,
    active: u64,
    delayed: u64,
    /// The delayed jobs whose time has come.
    due: u64,
    /// The delayed jobs that will be due within `DUE_SOON`.
    due_soon: u64,
    /// The jobs that were ever added.
    added: f64,
    exists: bool,
    is_paused: bool,
    /// The most jobs that may run at once in all workers together.
    global_concurrency: Option<f64>,
}

/// The times of a job, in milliseconds since the epoch. A job's data is never read.
struct Job {
    /// This is `None` for a retry, whose due time BullMQ does not keep.
    due_at: Option<f64>,
    began_at: Option<f64>,
    uses_deduplication: bool,
}

impl BullMq {
    pub fn new(server: Server) -> Self {
        Self {
            server,
            notes: HashMap::new(),
        }
    }

    fn prefix(&self) -> &str {
        self.server.prefix.as_deref().unwrap_or("bull")
    }

    /// Adds a queue's state to its notes, and returns its sample. Where duplicates may inflate the count of jobs done,
    /// the sample gets a service time from the jobs' ages.
    fn finish_sample(&mut self, queue: &str, state: QueueState) -> Sample {
        let notes = self.notes.entry(queue.into()).or_default();
        notes.lengths.add(&state.ages, 0.0);
        notes.uses_deduplication |= state.uses_deduplication;
        let mut sample = state.sample;
        if notes.uses_deduplication {
            sample.done = Figure::AtMost(sample.done.or_zero());
            sample.timed = notes.lengths.mean();
        }
        sample
    }

    /// Parses a line of `CLIENT LIST`, if it is a worker's. A worker names its connection after its queue, in Base64.
    fn parse_worker(&self, client: &str) -> Option<Worker> {
        let field = |name: &str| client.split(' ').find_map(|field| field.strip_prefix(name));
        let mut name_parts = self.without_prefix(field("name=")?)?.split(':');
        let queue = String::from_utf8(BASE64_STANDARD.decode(name_parts.next()?).ok()?).ok()?;
        // A listener for a queue's events has another suffix.
        if name_parts.next().is_some_and(|suffix| suffix != "w") {
            return None;
        }
        let (address, _port) = field("addr=")?.rsplit_once(':')?;
        Some(Worker {
            host: format!("ip-{}", address.replace('.', "-")),
            queues: vec![queue],
            concurrency: None,
        })
    }

    /// Returns the label of the queue to which a key such as `bull:mail:meta` belongs.
    fn label_for_key(&self, key: &str) -> Option<String> {
        let (queue_key, _) = key.rsplit_once(':')?;
        // In Bull 4 a queue's name may have colons, so the entry's prefix is tried first.
        let (prefix, name) = match self.without_prefix(queue_key) {
            Some(name) => (self.prefix(), name),
            None => queue_key.rsplit_once(':')?,
        };
        queue_label(name, prefix, self.prefix())
    }

    fn without_prefix<'a>(&self, name: &'a str) -> Option<&'a str> {
        name.strip_prefix(self.prefix())?.strip_prefix(':')
    }
}

#[async_trait(?Send)]
impl Reader for BullMq {
    async fn read(&mut self, poll: &Poll<'_>, requests: &[&SampleRequest<'_>]) -> Answers {
        let redis = &Link::open(&self.server, poll).await?;
        let read = |queue: &str| read_queue(redis, format!("{}:{queue}", self.prefix()), poll.now);
        let reads = requests
            .iter()
            .map(|request| try_join_all(request.names().into_iter().map(read)));
        let results = join_all(reads).await;

        let answers = requests.iter().zip(results).map(|(request, states)| {
            let queues = request.names().into_iter().zip(states?);
            let samples = queues.map(|(queue, state)| self.finish_sample(queue, state));
            Ok(Samples::of(samples.collect()))
        });
        Ok(answers.collect())
    }

    async fn workers(&mut self, poll: &Poll<'_>) -> Answer<Vec<Worker>> {
        let redis = Link::open(&self.server, poll).await?;
        let clients: String = redis.get(cmd("CLIENT").arg("LIST")).await?;
        Ok(clients
            .lines()
            .filter_map(|client| self.parse_worker(client))
            .collect())
    }

    async fn known_queues(&mut self, poll: &Poll<'_>) -> Answer<Vec<String>> {
        let redis = &Link::open(&self.server, poll).await?;
        // Bull 4 has no key `meta`, and BullMQ has no key `id` before its first job.
        let (meta_keys, id_keys) =
            futures::join!(Search::once(redis, "*:meta"), Search::once(redis, "*:id"));
        let labels = meta_keys
            .iter()
            .chain(&id_keys)
            .filter_map(|key| self.label_for_key(key));
        Ok(labels.chain(redis.other_databases().await).collect())
    }
}

/// Reads the queue whose keys begin with `queue_key`, such as `bull:mail`.
async fn read_queue(redis: &Link, queue_key: String, now: i64) -> Answer<QueueState> {
    let counts = read_counts(redis, &queue_key, now).await?;
    let (next, running) = try_join(
        inspect_oldest(redis, &queue_key, "wait", 1),
        inspect_oldest(redis, &queue_key, "active", MAX_LISTED),
    )
    .await?;

    // A short job's age needs more than the tick's whole seconds.
    let clock = Timestamp::now().as_millisecond() as f64 / 1000.0;
    let clock = clock.clamp(now as f64, now as f64 + MAX_CLOCK_LEAD);
    let since = |milliseconds: f64| Seconds((clock - milliseconds / 1000.0).max(0.0));
    let ages: Vec<Seconds> = running
        .iter()
        .filter_map(|job| job.began_at)
        .map(since)
        .collect();
    let next_wait = next.first().and_then(|job| job.due_at).map(since);
    Ok(QueueState {
        sample: counts.sample(&ages, next_wait, now),
        ages,
        uses_deduplication: next
            .iter()
            .chain(&running)
            .any(|job| job.uses_deduplication),
    })
}

async fn read_counts(redis: &Link, queue_key: &str, now: i64) -> Answer<Counts> {
    let key = |name: &str| format!("{queue_key}:{name}");
    let count = async |command: &str, name: &str| redis.count(command, &key(name)).await;
    let count_due_by = async |time: i64| {
        let max_score = (time * 1000 + 1) * SCORE_PER_MILLISECOND;
        redis
            .get::<u64>(cmd("ZCOUNT").arg(key("delayed")).arg("-inf").arg(max_score))
            .await
    };
    let get_added = cmd("GET").arg(key("id")).clone();
    let get_settings = cmd("HMGET")
        .arg(key("meta"))
        .arg(&["paused", "concurrency"])
        .clone();
    let (
        unprioritized,
        paused,
        prioritized,
        active,
        delayed,
        meta_keys,
        due,
        due_by_soon,
        added,
        settings,
    ) = futures::try_join!(
        count("LLEN", "wait"),
        count("LLEN", "paused"),
        count("ZCARD", "prioritized"),
        count("LLEN", "active"),
        count("ZCARD", "delayed"),
        count("EXISTS", "meta"),
        count_due_by(now),
        count_due_by(now + DUE_SOON),
        redis.get::<Option<f64>>(&get_added),
        redis.get::<(Option<String>, Option<f64>)>(&get_settings),
    )?;
    let (pause, global_concurrency) = settings;
    Ok(Counts {
        waiting: unprioritized + prioritized,
        prioritized,
        paused,
        active,
        delayed,
        due,
        due_soon: due_by_soon.saturating_sub(due),
        added: added.unwrap_or(0.0),
        exists: meta_keys > 0 || added.is_some(),
        is_paused: pause.is_some(),
        global_concurrency,
    })
}

impl Counts {
    /// Makes a sample, given the `ages` of some of the running jobs and the wait of the next job without a priority.
    fn sample(&self, ages: &[Seconds], next_wait: Option<Seconds>, now: i64) -> Sample {
        let mut waiting = self.waiting + self.due;
        let mut paused = self.paused;
        if self.is_paused {
            paused += waiting;
            waiting = 0;
        }
        let oldest_wait = if waiting == 0 {
            Figure::ZERO
        } else if self.prioritized + self.due > 0 {
            // These jobs are not in the list of waiting jobs, and may be older than its first.
            Figure::Unknown
        } else {
            Figure::if_known(next_wait.map(|wait| wait.0))
        };
        let unfinished = self.waiting + self.paused + self.active + self.delayed;
        Sample {
            at: now,
            waiting: Figure::count(waiting),
            running: Figure::count(self.active),
            ages: self.running_cohorts(ages),
            delayed: self.due_soon as f64,
            paused: paused as f64,
            oldest_wait,
            done: Figure::Exact(self.added - unfinished as f64),
            limit: self.global_concurrency.filter(|&jobs| jobs >= 1.0),
            presence: if self.exists {
                Presence::Found
            } else {
                Presence::Missing
            },
            ..Sample::default()
        }
    }

    /// Groups the ages of the inspected jobs, and scales the groups up to all running jobs.
    fn running_cohorts(&self, ages: &[Seconds]) -> Option<Vec<Cohort>> {
        if self.active > 0 && ages.is_empty() {
            return None;
        }
        let scale_up = |cohort: Cohort| Cohort {
            messages: cohort.messages * self.active as f64 / ages.len() as f64,
            ..cohort
        };
        Some(cohorts(ages.to_vec()).into_iter().map(scale_up).collect())
    }
}

/// Reads an even selection of the `count` jobs that have been in a list for longest, beginning with the oldest.
async fn inspect_oldest(redis: &Link, queue_key: &str, list: &str, count: i64) -> Answer<Vec<Job>> {
    let list_key = format!("{queue_key}:{list}");
    let ids: Vec<String> = redis
        .get(cmd("LRANGE").arg(list_key).arg(-count).arg(-1))
        .await?;
    let stride = ids.len().div_ceil(MAX_INSPECTED).max(1);
    let selected = ids.iter().rev().step_by(stride);
    try_join_all(selected.map(|id| read_job(redis, format!("{queue_key}:{id}")))).await
}

async fn read_job(redis: &Link, key: String) -> Answer<Job> {
    let fields = ["timestamp", "processedOn", "opts"];
    let (created_at, began_at, options): (Option<f64>, Option<f64>, Option<String>) =
        redis.get(cmd("HMGET").arg(key).arg(&fields)).await?;
    let options: Value = serde_json::from_str(&options.unwrap_or_default()).unwrap_or_default();
    let delay = options["delay"].as_f64().unwrap_or(0.0);
    let due_at = match began_at {
        None => created_at.map(|created_at| created_at + delay),
        Some(_) => None,
    };
    Ok(Job {
        due_at,
        began_at,
        uses_deduplication: DEDUPLICATION_OPTIONS
            .iter()
            .any(|option| !options[option].is_null()),
    })
}
