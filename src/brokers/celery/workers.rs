//! Celery's heartbeats. Each tells a worker's host, its running jobs, and the jobs that it has ever begun.
//!
//! A listen misses some, so each worker is followed by itself, and none is taken to have stopped or started afresh.

use std::collections::HashMap;
use std::time::Duration;

use base64::Engine;
use futures::StreamExt;
use serde_json::Value;

use crate::brokers::reader::host_of;
use crate::brokers::redis::Link;
use crate::failure::Answer;
use crate::units::{Rate, Seconds};

/// By default, a worker beats every two seconds.
const LISTEN: Duration = Duration::from_millis(2300);
/// Seconds after which a silent worker is forgotten.
const FORGOTTEN: i64 = 300;

pub struct Beat {
    /// Its name and its process.
    id: String,
    host: String,
    active: f64,
    begun: f64,
    /// By the worker's own clock.
    time: f64,
}

pub async fn listen(redis: &Link, prefix: &str) -> Answer<Vec<Beat>> {
    let mut subscription = redis
        .subscribe(&format!(
            "{prefix}/{}.celeryev/worker.heartbeat",
            redis.database()
        ))
        .await?;
    let messages = subscription
        .on_message()
        .take_until(tokio::time::sleep(LISTEN));
    Ok(messages
        .filter_map(async |message| beat(message.get_payload_bytes()))
        .collect()
        .await)
}

fn beat(message: &[u8]) -> Option<Beat> {
    let envelope: Value = serde_json::from_slice(message).ok()?;
    let body = base64::engine::general_purpose::STANDARD
        .decode(envelope["body"].as_str()?)
        .ok()?;
    let body: Value = serde_json::from_slice(&body).ok()?;
    let name = body["hostname"].as_str()?;
    Some(Beat {
        id: format!("{name}/{}", body["pid"]),
        host: host_of(name.rsplit('@').next()?),
        active: body["active"].as_f64()?,
        begun: body["processed"].as_f64()?,
        time: body["timestamp"].as_f64().unwrap_or(0.0),
    })
}

pub struct Worker {
    pub host: String,
    pub active: f64,
    pub most_active: f64,
    /// Between its last two beats that different readings heard.
    pub rate: Option<Rate>,
    /// It has been seen to begin a job.
    pub has_worked: bool,
    pub heard_at: i64,
    begun: f64,
    time: f64,
}

#[derive(Default)]
pub struct Workers(HashMap<String, Worker>);

impl Workers {
    pub fn hear(&mut self, beats: Vec<Beat>, now: i64) {
        self.0
            .retain(|_, worker| (0..FORGOTTEN).contains(&(now - worker.heard_at)));
        let newest =
            HashMap::<_, _>::from_iter(beats.into_iter().map(|beat| (beat.id.clone(), beat)));
        for Beat {
            id,
            host,
            active,
            begun,
            time,
        } in newest.into_values()
        {
            let earlier = self
                .0
                .remove(&id)
                .filter(|earlier| begun >= earlier.begun && now > earlier.heard_at);
            let rate = earlier.as_ref().map(|earlier| {
                let by_ticks = (now - earlier.heard_at) as f64;
                let by_worker = time - earlier.time;
                let span = if (by_worker - by_ticks).abs() < LISTEN.as_secs_f64() * 2.0 {
                    by_worker.max(1.0)
                } else {
                    by_ticks
                };
                Rate::of(
                    ((begun - active) - (earlier.begun - earlier.active)).max(0.0),
                    Seconds(span),
                )
            });
            let most_active = earlier
                .as_ref()
                .map_or(active, |earlier| earlier.most_active.max(active));
            let has_worked =
                earlier.is_some_and(|earlier| earlier.has_worked || begun > earlier.begun);
            self.0.insert(
                id,
                Worker {
                    host,
                    active,
                    most_active,
                    rate,
                    has_worked,
                    heard_at: now,
                    begun,
                    time,
                },
            );
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &Worker> {
        self.0.values()
    }
}

#[test]
fn a_worker_that_is_missed_or_is_first_heard_late_adds_no_lifetime_of_jobs() {
    let beat = |id: &str, time: f64, begun| Beat {
        id: id.into(),
        host: id.into(),
        active: 2.0,
        begun,
        time,
    };
    let mut workers = Workers::default();
    workers.hear(vec![beat("a", 0.0, 9000.0)], 0);
    workers.hear(vec![beat("b", 15.0, 70_000.0)], 15);
    workers.hear(vec![beat("a", 30.0, 9030.0), beat("b", 30.0, 70_015.0)], 30);
    assert!(workers.all().all(|worker| worker.rate == Some(Rate(1.0))));
}
