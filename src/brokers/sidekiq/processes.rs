//! What Sidekiq's processes say of themselves, every five or ten seconds.

use futures::future::try_join_all;
use redis::cmd;
use serde::Deserialize;
use serde_json::Value;

use super::capsules::Capsules;
use super::keys::{Job, Keys, seconds};
use crate::brokers::reader::host_of;
use crate::failure::Answer;
use crate::units::Seconds;

const MOST_PROCESSES: usize = 10_000;

pub struct Process {
    pub host: String,
    pub queues: Vec<String>,
    pub capsules: Capsules,
    pub jobs: Vec<Running>,
}

pub struct Running {
    pub queue: String,
    pub class: Option<String>,
    /// At the process's last heartbeat, where it was read.
    pub age: Option<Seconds>,
}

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

/// The live ones. The set keeps the names of dead processes, whose hashes have expired.
pub async fn all(keys: &Keys<'_>) -> Answer<Vec<Process>> {
    let names: Vec<String> = keys
        .redis
        .get(
            cmd("SRANDMEMBER")
                .arg(keys.key("processes"))
                .arg(MOST_PROCESSES),
        )
        .await?;
    Ok(try_join_all(names.iter().map(|name| one(keys, name)))
        .await?
        .into_iter()
        .flatten()
        .collect())
}

async fn one(keys: &Keys<'_>, name: &str) -> Answer<Option<Process>> {
    let (info, busy, beat): (Option<String>, Option<usize>, Option<f64>) = keys
        .redis
        .get(
            cmd("HMGET")
                .arg(keys.key(name))
                .arg(&["info", "busy", "beat"]),
        )
        .await?;
    let Some(info) = info.and_then(|info| serde_json::from_str::<Value>(&info).ok()) else {
        return Ok(None);
    };
    let (mut process, busy) = (
        Process::described(&info),
        busy.unwrap_or(0).min(MOST_PROCESSES),
    );
    let beat = beat.unwrap_or(keys.now as f64);
    // The hash had another name up to version 6.4.
    for key in ["work", "workers"].map(|hash| keys.key(&format!("{name}:{hash}"))) {
        if busy == 0 || !process.jobs.is_empty() {
            break;
        }
        let running = |work: Work| Running {
            class: work.payload.as_ref().and_then(Job::class).map(String::from),
            age: work
                .run_at
                .map(|start| Seconds((beat - seconds(start)).max(0.0))),
            queue: work.queue,
        };
        let unread = |queue: &String| Running {
            queue: queue.clone(),
            class: None,
            age: None,
        };
        process.jobs = match keys
            .payloads
            .unless_spared(&key, cmd("HVALS").arg(&key), busy as u32)
            .await?
        {
            Some(all) => all.into_iter().map(running).collect(),
            None => process
                .queues
                .iter()
                .cycle()
                .take(busy)
                .map(unread)
                .collect(),
        };
    }
    Ok(Some(process))
}

impl Process {
    fn described(info: &Value) -> Self {
        let capsules = Capsules::described(info);
        Self {
            host: host_of(info["hostname"].as_str().unwrap_or_default()),
            queues: serde_json::from_value(info["queues"].clone())
                .unwrap_or_else(|_| capsules.queues()),
            capsules,
            jobs: Vec::new(),
        }
    }

    pub fn takes_from(&self, queues: &[&str]) -> bool {
        self.queues.iter().any(|own| queues.contains(&own.as_str()))
    }
}
