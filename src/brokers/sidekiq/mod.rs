//! Sidekiq 6, 7 and 8.
//!
//! Its counter of finished jobs is for the whole Redis, so it is used only while every process there works for one
//! service. Versions 7 and 8 also time each class of job, which gives the service time wherever the Redis is shared.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};

use async_trait::async_trait;
use futures::future::{join_all, try_join, try_join_all, try_join3};
use jiff::Timestamp;
use redis::cmd;
use serde::Deserialize;
use serde_json::Value;

use super::redis::{HeavyKeys, Link, Payloads, Search, described};
use super::source::{Samples, Source, Visit};
use crate::config::Server;
use crate::control::{Counts, Depth};
use crate::failure::Answer;
use crate::rotation;
use crate::scaler::Sample;
use crate::units::Seconds;

const MOST_PROCESSES: usize = 10_000;
/// Of the jobs that are due in `schedule` and in `retry`, so many are looked at in a tick.
const DUE_SAMPLE: u64 = 200;
const DUE_STEP: u64 = 4;
/// The classes that are remembered for a queue, and the minutes and jobs that their time is taken over.
const MOST_CLASSES: usize = 50;
const MINUTES: i64 = 30;
const ENOUGH_JOBS: f64 = 200.0;

pub struct Sidekiq {
    server: Server,
    heavy: HeavyKeys,
    notes: Notes,
}

/// Its arguments are never kept.
#[derive(Deserialize)]
struct Job {
    #[serde(default)]
    queue: String,
    class: Option<String>,
    /// Active Job's own class.
    wrapped: Option<String>,
    enqueued_at: Option<f64>,
}

/// A running job.
#[derive(Deserialize)]
struct Work {
    queue: String,
    run_at: Option<f64>,
    #[serde(default, deserialize_with = "nested_job")]
    payload: Option<Job>,
}

/// Some versions write it as JSON within JSON.
fn nested_job<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Job>, D::Error> {
    Ok(match Value::deserialize(deserializer)? {
        Value::String(text) => serde_json::from_str(&text).ok(),
        other => serde_json::from_value(other).ok(),
    })
}

/// For each class, its jobs and their milliseconds in each minute, the newest first.
type Timings = HashMap<String, Vec<(f64, f64)>>;

#[derive(Default)]
struct Notes {
    /// Those that each queue has been seen to hold.
    classes: RefCell<HashMap<String, BTreeSet<String>>>,
    /// Where the next reading goes on in `schedule` and in `retry`.
    next_due: RefCell<HashMap<String, u64>>,
    /// With when they were read.
    timings: RefCell<(i64, Timings)>,
}

struct Process {
    queues: Vec<String>,
    /// The queue of each running job, and when it began if that was read.
    jobs: Vec<(String, Option<f64>)>,
}

struct Keys<'a> {
    redis: &'a Link,
    payloads: Payloads<'a>,
    prefix: String,
    notes: &'a Notes,
    now: i64,
}

#[async_trait(?Send)]
impl Source for Sidekiq {
    async fn read(&mut self, visit: &Visit<'_>, services: &[Vec<&str>]) -> Samples {
        let (redis, now) = (&Link::to(&self.server, visit).await?, visit.now);
        let payloads = Payloads::new(redis, &self.heavy, now);
        let keys = Keys { redis, payloads, prefix: self.prefix(), notes: &self.notes, now };
        let processed = cmd("GET").arg(keys.key("stat:processed")).clone();
        let (processes, processed, due) =
            try_join3(keys.processes(), redis.get::<Option<f64>>(&processed), keys.due()).await?;
        let each =
            services.iter().map(|queues| try_join_all(queues.iter().map(|queue| keys.depth(queue, &processes, &due))));
        let depths = join_all(each).await;
        keys.read_timings().await?;
        Ok(depths
            .into_iter()
            .zip(services)
            .map(|(depths, queues)| Ok(keys.sample(queues, depths?, &processes, processed)))
            .collect())
    }

    async fn known_queues(&mut self, visit: &Visit<'_>) -> Answer<Vec<String>> {
        let redis = &Link::to(&self.server, visit).await?;
        let (mut sets, mut found) = (BTreeSet::from([format!("{}queues", self.prefix())]), Vec::new());
        sets.extend(Search::once(redis, "*queues").await.into_iter().take(20));
        let in_use = self.server.prefix.as_deref().unwrap_or_default();
        for set in sets {
            let names: Vec<String> = redis.get(cmd("SRANDMEMBER").arg(&set).arg(50)).await.unwrap_or_default();
            let prefix = set.trim_end_matches("queues").trim_end_matches(':');
            found.extend(names.iter().filter_map(|name| described(name, prefix, in_use)));
        }
        Ok(found.into_iter().chain(redis.other_databases().await).collect())
    }
}

impl Sidekiq {
    pub fn new(server: Server) -> Self {
        Self { server, heavy: HeavyKeys::default(), notes: Notes::default() }
    }

    /// That of the gem redis-namespace.
    fn prefix(&self) -> String {
        self.server.prefix.as_ref().map_or(String::new(), |prefix| format!("{}:", prefix.trim_end_matches(':')))
    }
}

/// Versions up to 7 write seconds, and 8 milliseconds.
fn seconds(time: f64) -> f64 {
    if time > 1e11 { time / 1000.0 } else { time }
}

impl Keys<'_> {
    fn key(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    fn saw(&self, queue: &str, job: &Job) {
        let mut classes = self.notes.classes.borrow_mut();
        let classes = classes.entry(queue.into()).or_default();
        let class = job.wrapped.as_deref().or(job.class.as_deref());
        classes.extend(class.filter(|_| classes.len() < MOST_CLASSES).map(String::from));
    }

    /// The live ones. The set keeps the names of dead processes, whose hashes have expired.
    async fn processes(&self) -> Answer<Vec<Process>> {
        let names: Vec<String> =
            self.redis.get(cmd("SRANDMEMBER").arg(self.key("processes")).arg(MOST_PROCESSES)).await?;
        Ok(try_join_all(names.iter().map(|name| self.process(name))).await?.into_iter().flatten().collect())
    }

    async fn process(&self, name: &str) -> Answer<Option<Process>> {
        let (info, busy): (Option<String>, Option<usize>) =
            self.redis.get(cmd("HMGET").arg(self.key(name)).arg(&["info", "busy"])).await?;
        let Some(info) = info.and_then(|info| serde_json::from_str::<Value>(&info).ok()) else { return Ok(None) };
        let queues: Vec<String> = serde_json::from_value(info["queues"].clone()).unwrap_or_default();
        let (mut jobs, busy) = (Vec::new(), busy.unwrap_or(0).min(MOST_PROCESSES));
        // The hash had another name up to version 6.4.
        for key in ["work", "workers"].map(|hash| self.key(&format!("{name}:{hash}"))).into_iter().filter(|_| busy > 0)
        {
            let Some(all) = self.payloads.unless_spared::<Work>(&key, cmd("HVALS").arg(&key), busy as u32).await?
            else {
                // They may be of any of its queues.
                jobs.extend(queues.iter().flat_map(|queue| std::iter::repeat_n((queue.clone(), None), busy)));
                break;
            };
            for work in all {
                work.payload.iter().for_each(|job| self.saw(&work.queue, job));
                jobs.push((work.queue, work.run_at.map(seconds)));
            }
            if !jobs.is_empty() {
                break;
            }
        }
        Ok(Some(Process { queues, jobs }))
    }

    /// The scheduled jobs and retries that are due, by queue. Only a running Sidekiq moves them to their queues. Where
    /// there are many, each tick looks at another stretch, so that those of every queue are found in the end.
    async fn due(&self) -> Answer<HashMap<String, u64>> {
        let of_set = async |name: &str| {
            let key = self.key(name);
            let due: u64 = self.redis.get(cmd("ZCOUNT").arg(&key).arg("-inf").arg(self.now)).await?;
            if due == 0 {
                return Ok(Vec::new());
            }
            let range = |first: u64, end: u64| cmd("ZRANGE").arg(&key).arg(first).arg(end - 1).clone();
            let first = self
                .notes
                .next_due
                .borrow()
                .get(name)
                .copied()
                .unwrap_or_else(|| rotation::place(due as usize, self.now) as u64)
                % due;
            let (mut jobs, mut read): (Vec<Job>, u64) = (Vec::new(), 0);
            while read < due.min(DUE_SAMPLE) {
                let start = (first + read) % due;
                let count = DUE_STEP.min(due - start).min(due - read);
                // Even of the largest jobs a few are read, since only that can start the first task.
                let step = match read {
                    0 => Some(self.payloads.read(&key, &range(start, start + count)).await?),
                    _ => self.payloads.unless_spared(&key, &range(start, start + count), count as u32).await?,
                };
                let Some(step) = step else { break };
                jobs.extend(step);
                read += count;
            }
            self.notes.next_due.borrow_mut().insert(name.into(), first + read);
            Ok::<_, crate::failure::Failure>(jobs)
        };
        let (scheduled, retries) = try_join(of_set("schedule"), of_set("retry")).await?;
        let mut due = HashMap::new();
        for job in scheduled.into_iter().chain(retries) {
            *due.entry(job.queue).or_default() += 1;
        }
        Ok(due)
    }

    async fn depth(&self, queue: &str, processes: &[Process], due: &HashMap<String, u64>) -> Answer<Depth> {
        let key = self.key(&format!("queue:{queue}"));
        let is_listed = cmd("SISMEMBER").arg(self.key("queues")).arg(queue).clone();
        let (waiting, is_listed) = try_join(self.redis.count("LLEN", &key), self.redis.get::<bool>(&is_listed)).await?;
        let oldest: Option<Job> = match waiting {
            0 => None,
            _ => self
                .payloads
                .unless_spared(&key, cmd("LRANGE").arg(&key).arg(-1).arg(-1), 1)
                .await?
                .and_then(|mut jobs| jobs.pop()),
        };
        oldest.iter().for_each(|job| self.saw(queue, job));
        let since = |time: f64| Seconds((self.now as f64 - time).max(0.0));
        let starts: Vec<Option<f64>> =
            processes.iter().flat_map(|process| &process.jobs).filter(|job| job.0 == queue).map(|job| job.1).collect();
        let (visible, running) = (waiting + due.get(queue).unwrap_or(&0), starts.len() as u64);
        let counts = Counts {
            at: self.now,
            running: Some(running),
            oldest_age: if visible == 0 {
                Some(Seconds::ZERO)
            } else {
                oldest.and_then(|job| job.enqueued_at).map(seconds).map(since)
            },
            longest_job: starts.iter().try_fold(Seconds::ZERO, |longest, start| Some(longest.max(since((*start)?)))),
            found: is_listed || processes.iter().any(|process| process.queues.iter().any(|own| own == queue)),
            ..Counts::default()
        };
        Ok(Depth { visible, in_flight: running, broker: Some(counts), ..Depth::default() })
    }

    /// Once a minute, or sooner for a class that is new.
    async fn read_timings(&self) -> Answer<()> {
        let classes: BTreeSet<String> = self.notes.classes.borrow().values().flatten().cloned().collect();
        let is_current =
            |(at, known): &(i64, HashMap<String, _>)| at / 60 == self.now / 60 && known.len() == classes.len();
        if classes.is_empty() || is_current(&self.notes.timings.borrow()) {
            return Ok(());
        }
        let fields: Vec<String> =
            classes.iter().flat_map(|class| [format!("{class}|p"), format!("{class}|ms")]).collect();
        let minute = async |back: i64| {
            let time = Timestamp::from_second(self.now - 60 * back).unwrap_or_default();
            // As version 8 names it, and as 7 does.
            let keys = ["j|%y%m%d|%-H:%M", "j|%Y%m%d|%-H:%-M"].map(|form| self.key(&time.strftime(form).to_string()));
            try_join_all(
                keys.iter()
                    .map(async |key| self.redis.get::<Vec<Option<f64>>>(cmd("HMGET").arg(key).arg(&fields)).await),
            )
            .await
        };
        let minutes = try_join_all((0..MINUTES).map(minute)).await?;
        let field = |forms: &Vec<Vec<Option<f64>>>, index: usize| {
            forms.iter().filter_map(|values| *values.get(index)?).sum::<f64>()
        };
        let of_class =
            |index: usize| minutes.iter().map(|forms| (field(forms, 2 * index), field(forms, 2 * index + 1))).collect();
        self.notes.timings.replace((
            self.now,
            classes.into_iter().enumerate().map(|(index, class)| (class, of_class(index))).collect(),
        ));
        Ok(())
    }

    fn service_time(&self, queues: &[&str]) -> Option<Seconds> {
        let (classes, timings) = (self.notes.classes.borrow(), self.notes.timings.borrow());
        let classes: BTreeSet<&String> = queues.iter().filter_map(|queue| classes.get(*queue)).flatten().collect();
        let (mut jobs, mut milliseconds) = (0.0, 0.0);
        for minute in 0..MINUTES as usize {
            for (count, time) in classes.iter().filter_map(|class| timings.1.get(*class)?.get(minute)) {
                (jobs, milliseconds) = (jobs + count, milliseconds + time);
            }
            if jobs >= ENOUGH_JOBS && minute >= 5 {
                break;
            }
        }
        (jobs >= 1.0).then(|| Seconds((milliseconds / jobs).max(1.0) / 1000.0))
    }

    fn sample(&self, queues: &[&str], mut depths: Vec<Depth>, processes: &[Process], processed: Option<f64>) -> Sample {
        let running = depths.iter().map(|depth| depth.in_flight).sum();
        let mut all: Vec<&mut Counts> = depths.iter_mut().filter_map(|depth| depth.broker.as_mut()).collect();
        all.iter_mut()
            .enumerate()
            .for_each(|(index, counts)| counts.service_time = self.service_time(&queues[..=index]));
        let is_alone =
            processes.iter().flat_map(|process| &process.queues).all(|queue| queues.contains(&queue.as_str()));
        let mut gaps = Vec::new();
        match all.pop() {
            Some(last) if is_alone => (last.done, last.running, last.of_service) = (processed.or(Some(0.0)), Some(running), true),
            Some(last) if last.service_time.is_none() => gaps.push(
                "Sidekiq's counter is shared with other services, and it has timed no job of this one, as version 6 never does. \
                 State service_time, or use Sidekiq 7 or later."
                    .into(),
            ),
            _ => {}
        }
        Sample { depths, gaps, ..Sample::default() }
    }
}
