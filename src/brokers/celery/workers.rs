//! Celery's heartbeats. Each tells a worker's host, its running jobs, and the jobs that it has ever begun.
//!
//! A poll misses some heartbeats, so each worker is followed separately. A missed worker is not taken to have stopped,
//! nor to have started afresh when it is heard again.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use base64::Engine;
use futures::{Stream, StreamExt};
use serde_json::Value;

use crate::brokers::reader::host_of;
use crate::brokers::redis::Link;
use crate::failure::Answer;
use crate::units::{Rate, Seconds};

/// How long a poll listens. By default, a worker sends a heartbeat every two seconds.
const LISTEN_TIME: Duration = Duration::from_millis(2300);
/// The seconds after which a silent worker is forgotten.
const FORGET_AFTER: i64 = 300;
/// The seconds for which a worker's last heartbeat stands in, when later polls do not hear the worker.
pub const MAX_HEARTBEAT_AGE: i64 = 65;

pub struct Heartbeat {
    /// The worker's name and its process id.
    id: String,
    host: String,
    /// The jobs that are running.
    active: f64,
    /// The jobs that the worker has ever begun.
    begun: f64,
    /// When the heartbeat was sent, by the worker's clock.
    sent_at: f64,
}

/// Returns the heartbeats that arrive within `LISTEN_TIME`.
pub async fn listen(redis: &Link, prefix: &str) -> Answer<Vec<Heartbeat>> {
    Ok(subscribe(redis, prefix).await?.collect().await)
}

/// Returns a stream of the heartbeats as they arrive, which ends after `LISTEN_TIME`.
pub async fn subscribe(
    redis: &Link,
    prefix: &str,
) -> Answer<impl Stream<Item = Heartbeat> + use<>> {
    let channel = format!("{prefix}/{}.celeryev/worker.heartbeat", redis.database());
    let messages = redis.subscribe(&channel).await?.into_on_message();
    Ok(messages
        .take_until(tokio::time::sleep(LISTEN_TIME))
        .filter_map(async |message| parse_heartbeat(message.get_payload_bytes())))
}

fn parse_heartbeat(message: &[u8]) -> Option<Heartbeat> {
    let envelope: Value = serde_json::from_slice(message).ok()?;
    let body = base64::engine::general_purpose::STANDARD
        .decode(envelope["body"].as_str()?)
        .ok()?;
    let body: Value = serde_json::from_slice(&body).ok()?;
    let name = body["hostname"].as_str()?;
    Some(Heartbeat {
        id: format!("{name}/{}", body["pid"]),
        host: host_of(name.rsplit('@').next()?),
        active: body["active"].as_f64()?,
        begun: body["processed"].as_f64()?,
        sent_at: body["timestamp"].as_f64().unwrap_or(0.0),
    })
}

/// What the heartbeats of one worker process have shown.
pub struct Worker {
    pub host: String,
    /// The jobs that ran at the last heartbeat.
    pub active: f64,
    /// The most jobs that any heartbeat has shown running.
    pub most_active: f64,
    /// The rate at which jobs were done between the last two polls that heard the worker.
    pub throughput: Option<Rate>,
    /// The worker has been seen to begin a job.
    pub has_worked: bool,
    /// The time of the last poll that heard the worker.
    pub heard_at: i64,
    begun: f64,
    sent_at: f64,
}

impl Worker {
    fn first_heard(heartbeat: Heartbeat, now: i64) -> Self {
        Self {
            host: heartbeat.host,
            active: heartbeat.active,
            most_active: heartbeat.active,
            throughput: None,
            has_worked: false,
            heard_at: now,
            begun: heartbeat.begun,
            sent_at: heartbeat.sent_at,
        }
    }

    fn is_recent(&self, now: i64) -> bool {
        now - self.heard_at <= MAX_HEARTBEAT_AGE
    }

    fn jobs_done(&self) -> f64 {
        self.begun - self.active
    }

    /// Returns the rate at which jobs were done since an earlier state of this worker. The worker's clock times the
    /// heartbeats more exactly than the polls do, so it is used unless it has jumped.
    fn throughput_since(&self, earlier: &Self) -> Rate {
        let by_polls = (self.heard_at - earlier.heard_at) as f64;
        let by_worker = self.sent_at - earlier.sent_at;
        let clocks_agree = (by_worker - by_polls).abs() < LISTEN_TIME.as_secs_f64() * 2.0;
        let elapsed = if clocks_agree {
            by_worker.max(1.0)
        } else {
            by_polls
        };
        let done = (self.jobs_done() - earlier.jobs_done()).max(0.0);
        Rate::of(done, Seconds(elapsed))
    }
}

/// The workers that have been heard lately, by their heartbeats' id.
#[derive(Default)]
pub struct Workers(HashMap<String, Worker>);

impl Workers {
    /// Takes in the heartbeats of one poll, and forgets the workers that have long been silent.
    pub fn update(&mut self, heartbeats: Vec<Heartbeat>, now: i64) {
        self.0
            .retain(|_, worker| (0..FORGET_AFTER).contains(&(now - worker.heard_at)));
        let newest: HashMap<String, Heartbeat> = heartbeats
            .into_iter()
            .map(|heartbeat| (heartbeat.id.clone(), heartbeat))
            .collect();
        for (id, heartbeat) in newest {
            let mut worker = Worker::first_heard(heartbeat, now);
            // A count that has fallen is that of a new process with the same id.
            if let Some(earlier) = self.0.get(&id)
                && worker.begun >= earlier.begun
                && now > earlier.heard_at
            {
                worker.throughput = Some(worker.throughput_since(earlier));
                worker.most_active = earlier.most_active.max(worker.active);
                worker.has_worked = earlier.has_worked || worker.begun > earlier.begun;
            }
            self.0.insert(id, worker);
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &Worker> + Clone {
        self.0.values()
    }

    /// Returns the running jobs of each host at its workers' last heartbeats. A host whose workers hide them is absent.
    pub fn jobs_by_host(&self, now: i64) -> BTreeMap<String, u32> {
        let mut jobs = BTreeMap::<String, u32>::new();
        for worker in self.all().filter(|worker| worker.is_recent(now)) {
            let sum = jobs.entry(worker.host.clone()).or_default();
            *sum = sum.saturating_add(worker.active as u32);
        }
        jobs.retain(|host, _| !hide_jobs(self.all().filter(|worker| worker.host == *host)));
        jobs
    }

    /// Returns the workers on `hosts`, to be followed from heartbeat to heartbeat.
    pub fn on_hosts(&self, hosts: &BTreeSet<String>, now: i64) -> WatchedHosts {
        let mut watched = WatchedHosts::default();
        if hide_jobs(self.all().filter(|worker| hosts.contains(&worker.host))) {
            return watched;
        }
        for (id, worker) in &self.0 {
            if hosts.contains(&worker.host) && worker.is_recent(now) {
                let processes = watched.0.entry(worker.host.clone()).or_default();
                processes.insert(id.clone(), false);
            }
        }
        watched
    }
}

/// Returns true if these workers begin jobs but have never reported one as running, as with the solo pool.
pub fn hide_jobs<'a>(mut workers: impl Iterator<Item = &'a Worker> + Clone) -> bool {
    workers.clone().all(|worker| worker.most_active == 0.0)
        && workers.any(|worker| worker.has_worked)
}

/// Whether a new heartbeat has shown a process with no job, by its host and then by its heartbeats' id.
#[derive(Default)]
pub struct WatchedHosts(HashMap<String, HashMap<String, bool>>);

impl WatchedHosts {
    /// Takes in a heartbeat, and returns its host if that is watched and all its processes have now been shown idle.
    pub fn shown_idle_by(&mut self, heartbeat: Heartbeat) -> Option<String> {
        let processes = self.0.get_mut(&heartbeat.host)?;
        processes.insert(heartbeat.id, heartbeat.active == 0.0);
        let is_idle = processes.values().all(|&is_idle| is_idle);
        is_idle.then_some(heartbeat.host)
    }
}

#[test]
fn a_host_is_idle_only_if_no_process_has_a_job_and_its_workers_show_their_jobs() {
    let beat = |host: &str, process: u32, active, begun| Heartbeat {
        id: format!("{host}/{process}"),
        host: host.into(),
        active,
        begun,
        sent_at: 0.0,
    };
    let mut workers = Workers::default();
    workers.update(vec![beat("solo", 1, 0.0, 1.0)], 0);
    let heard = vec![
        beat("solo", 1, 0.0, 2.0),
        beat("pod", 1, 2.0, 5.0),
        beat("pod", 2, 1.0, 5.0),
    ];
    workers.update(heard, 5);
    assert_eq!(workers.jobs_by_host(5), [("pod".into(), 3)].into());

    let mut watched = workers.on_hosts(&["pod".into()].into(), 5);
    assert_eq!(watched.shown_idle_by(beat("other", 1, 0.0, 5.0)), None);
    assert_eq!(watched.shown_idle_by(beat("pod", 1, 0.0, 5.0)), None);
    assert_eq!(
        watched.shown_idle_by(beat("pod", 2, 0.0, 5.0)),
        Some("pod".into())
    );
    let mut watched = workers.on_hosts(&["solo".into()].into(), 5);
    assert_eq!(watched.shown_idle_by(beat("solo", 1, 0.0, 2.0)), None);
}

#[test]
fn a_worker_that_is_missed_or_is_first_heard_late_adds_no_lifetime_of_jobs() {
    let beat = |id: &str, sent_at: f64, begun| Heartbeat {
        id: id.into(),
        host: id.into(),
        active: 2.0,
        begun,
        sent_at,
    };
    let mut workers = Workers::default();
    workers.update(vec![beat("a", 0.0, 9000.0)], 0);
    workers.update(vec![beat("b", 15.0, 70_000.0)], 15);
    workers.update(vec![beat("a", 30.0, 9030.0), beat("b", 30.0, 70_015.0)], 30);
    assert!(
        workers
            .all()
            .all(|worker| worker.throughput == Some(Rate(1.0)))
    );
}
