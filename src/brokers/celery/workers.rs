//! Celery's heartbeats. Each tells a worker's host, its running jobs, and the jobs that it has ever begun.
//!
//! A poll misses some heartbeats, so each worker is followed separately. A missed worker is not taken to have stopped,
//! nor to have started afresh when it is heard again.

use std::collections::HashMap;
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
    pub id: String,
    pub host: String,
    /// The jobs that are running.
    pub active: f64,
    /// The jobs that the worker has ever begun.
    pub begun: f64,
    /// When the heartbeat was sent, by the worker's clock.
    pub sent_at: f64,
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
pub struct Workers(pub(super) HashMap<String, Worker>);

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
}

/// Returns true if these workers begin jobs but have never reported one as running, as with the solo pool.
pub fn hide_jobs<'a>(mut workers: impl Iterator<Item = &'a Worker> + Clone) -> bool {
    workers.clone().all(|worker| worker.most_active == 0.0)
        && workers.any(|worker| worker.has_worked)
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
