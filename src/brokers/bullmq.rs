//! BullMQ 4 to 6, and Bull 4.
//!
//! It counts the jobs that were added, so those that are done are that count less those that are still there. But it
//! counts a duplicate that it drops too, so where jobs can be duplicates that is only an upper limit.

use std::collections::HashMap;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::{join_all, try_join, try_join_all, try_join3};
use jiff::Timestamp;
use redis::cmd;
use serde_json::Value;

use super::lengths::Lengths;
use super::reader::{Answers, Poll, Reader, Worker};
use super::redis::{Link, Search, described};
use crate::config::Server;
use crate::control::{Cohort, Figure, Presence, Sample, cohorts};
use crate::failure::Answer;
use crate::scaler::{SampleRequest, Samples};
use crate::units::Seconds;

/// A delayed job is scored by its due time in milliseconds, times this.
const SCORE: i64 = 4096;
/// Seconds before a delayed job is due, from which it counts as on its way.
const SOON: i64 = 120;
/// Of the running jobs, the oldest so many are listed, and so many of those are asked for their ages.
const MOST_LISTED: i64 = 10_000;
const MOST_TIMED: usize = 40;

pub struct BullMq {
    server: Server,
    /// By queue.
    notes: HashMap<String, Notes>,
}

#[derive(Default)]
struct Notes {
    lengths: Lengths,
    has_duplicates: bool,
}

/// One queue, with the jobs that were looked at.
struct Seen {
    sample: Sample,
    ages: Vec<Seconds>,
    may_be_duplicates: bool,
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

    fn note(
        &mut self,
        queue: &str,
        Seen {
            mut sample,
            ages,
            may_be_duplicates,
        }: Seen,
    ) -> Sample {
        let notes = self.notes.entry(queue.into()).or_default();
        notes.lengths.add(&ages, 0.0);
        notes.has_duplicates |= may_be_duplicates;
        if notes.has_duplicates {
            (sample.done, sample.timed) =
                (Figure::AtMost(sample.done.or_zero()), notes.lengths.mean());
        }
        sample
    }
}

#[async_trait(?Send)]
impl Reader for BullMq {
    async fn read(&mut self, poll: &Poll<'_>, services: &[&SampleRequest<'_>]) -> Answers {
        let redis = &Link::to(&self.server, poll).await?;
        let of_queue =
            |queue: &str| read_queue(redis, format!("{}:{queue}", self.prefix()), poll.now);
        let seen = join_all(
            services
                .iter()
                .map(|service| try_join_all(service.names().into_iter().map(of_queue))),
        )
        .await;
        let look = |(seen, service): (Answer<Vec<Seen>>, &&SampleRequest)| {
            Ok(Samples::of(
                service
                    .names()
                    .into_iter()
                    .zip(seen?)
                    .map(|(queue, seen)| self.note(queue, seen))
                    .collect(),
            ))
        };
        Ok(seen.into_iter().zip(services).map(look).collect())
    }

    /// A worker names its connection after its queue, in Base64.
    async fn workers(&mut self, poll: &Poll<'_>) -> Answer<Vec<Worker>> {
        let clients: String = Link::to(&self.server, poll)
            .await?
            .get(cmd("CLIENT").arg("LIST"))
            .await?;
        let worker = |client: &str| {
            let field = |name: &str| client.split(' ').find_map(|field| field.strip_prefix(name));
            let mut name = field("name=")?
                .strip_prefix(self.prefix())?
                .strip_prefix(':')?
                .split(':');
            let queue = String::from_utf8(BASE64_STANDARD.decode(name.next()?).ok()?).ok()?;
            let host = format!(
                "ip-{}",
                field("addr=")?.rsplit_once(':')?.0.replace('.', "-")
            );
            // A listener for a queue's events has another suffix.
            name.next()
                .is_none_or(|suffix| suffix == "w")
                .then(|| Worker {
                    host,
                    queues: vec![queue],
                    concurrency: None,
                })
        };
        Ok(clients.lines().filter_map(worker).collect())
    }

    /// Bull 4 has no key `meta`, and BullMQ has no key `id` before its first job.
    async fn known_queues(&mut self, poll: &Poll<'_>) -> Answer<Vec<String>> {
        let redis = &Link::to(&self.server, poll).await?;
        let (with_meta, with_id) =
            futures::join!(Search::once(redis, "*:meta"), Search::once(redis, "*:id"));
        let queues = with_meta.iter().chain(&with_id).filter_map(|key| {
            let queue = key.rsplit_once(':')?.0;
            // In Bull 4 a queue's name may have colons.
            let own = queue
                .strip_prefix(self.prefix())
                .and_then(|rest| rest.strip_prefix(':'));
            let (prefix, name) = own
                .map(|name| (self.prefix(), name))
                .or(queue.rsplit_once(':'))?;
            described(name, prefix, self.prefix())
        });
        Ok(queues.chain(redis.other_databases().await).collect())
    }
}

async fn read_queue(redis: &Link, queue: String, now: i64) -> Answer<Seen> {
    let key = |name: &str| format!("{queue}:{name}");
    let size = async |(command, name): (&str, &str)| redis.count(command, &key(name)).await;
    let sizes = [
        ("LLEN", "wait"),
        ("LLEN", "paused"),
        ("ZCARD", "prioritized"),
        ("LLEN", "active"),
        ("ZCARD", "delayed"),
        ("EXISTS", "meta"),
    ];
    let due_by = async |time: i64| {
        redis
            .get::<u64>(
                cmd("ZCOUNT")
                    .arg(key("delayed"))
                    .arg("-inf")
                    .arg((time * 1000 + 1) * SCORE),
            )
            .await
    };
    let (added, settings) = (
        cmd("GET").arg(key("id")).clone(),
        cmd("HMGET")
            .arg(key("meta"))
            .arg(&["paused", "concurrency"])
            .clone(),
    );
    let (sizes, (due, soon), (added, (pause, limit))) = try_join3(
        try_join_all(sizes.map(size)),
        try_join(due_by(now), due_by(now + SOON)),
        try_join(
            redis.get::<Option<f64>>(&added),
            redis.get::<(Option<String>, Option<f64>)>(&settings),
        ),
    )
    .await?;
    let [wait, paused, prioritized, active, delayed, meta] = sizes[..] else {
        unreachable!("each size has an answer")
    };

    let (next, running) = try_join(
        oldest(redis, &queue, "wait", 1),
        oldest(redis, &queue, "active", MOST_LISTED),
    )
    .await?;
    // A short job's age needs more than the tick's whole seconds.
    let clock =
        (Timestamp::now().as_millisecond() as f64 / 1000.0).clamp(now as f64, now as f64 + 5.0);
    let since = |milliseconds: f64| Seconds((clock - milliseconds / 1000.0).max(0.0));
    let ages = Vec::from_iter(running.iter().filter_map(|job| job.began).map(since));
    let stands_for = |cohort: Cohort| Cohort {
        messages: cohort.messages * active as f64 / ages.len() as f64,
        ..cohort
    };
    let (visible, held) = if pause.is_some() {
        (0, wait + prioritized + due)
    } else {
        (wait + prioritized + due, 0)
    };
    // Jobs with a priority are not in the order of their age.
    let first_due = next
        .first()
        .and_then(|job| job.due)
        .filter(|_| prioritized + due == 0);
    let sample = Sample {
        at: now,
        waiting: Figure::count(visible),
        running: Figure::count(active),
        ages: (active == 0 || !ages.is_empty())
            .then(|| cohorts(ages.clone()).into_iter().map(stands_for).collect()),
        delayed: (soon - due.min(soon)) as f64,
        paused: (paused + held) as f64,
        oldest_wait: if visible == 0 {
            Figure::ZERO
        } else {
            Figure::if_known(first_due.map(|time| since(time).0))
        },
        done: Figure::Exact(
            added.unwrap_or(0.0) - (wait + paused + prioritized + active + delayed) as f64,
        ),
        limit: limit.filter(|&jobs| jobs >= 1.0),
        presence: if meta > 0 || added.is_some() {
            Presence::Found
        } else {
            Presence::Missing
        },
        ..Sample::default()
    };
    Ok(Seen {
        sample,
        ages,
        may_be_duplicates: next.iter().chain(&running).any(|job| job.is_unique),
    })
}

/// Times are in milliseconds. Its data is never read.
struct Job {
    /// A retry's is not kept.
    due: Option<f64>,
    began: Option<f64>,
    /// It has an id of the application's, by which duplicates are dropped.
    is_unique: bool,
}

/// An even selection from the `count` jobs that have been in a list for longest, with the very oldest.
async fn oldest(redis: &Link, queue: &str, list: &str, count: i64) -> Answer<Vec<Job>> {
    let ids: Vec<String> = redis
        .get(
            cmd("LRANGE")
                .arg(format!("{queue}:{list}"))
                .arg(-count)
                .arg(-1),
        )
        .await?;
    let job = async |id: &String| {
        let fields = ["timestamp", "processedOn", "opts"];
        let (created, began, options): (Option<f64>, Option<f64>, Option<String>) = redis
            .get(cmd("HMGET").arg(format!("{queue}:{id}")).arg(&fields))
            .await?;
        let options: Value = serde_json::from_str(&options.unwrap_or_default()).unwrap_or_default();
        Ok(Job {
            due: created
                .filter(|_| began.is_none())
                .map(|created| created + options["delay"].as_f64().unwrap_or(0.0)),
            began,
            is_unique: ["jobId", "de", "deduplication", "debounce"]
                .iter()
                .any(|option| !options[option].is_null()),
        })
    };
    try_join_all(
        ids.iter()
            .rev()
            .step_by(ids.len().div_ceil(MOST_TIMED).max(1))
            .map(job),
    )
    .await
}
