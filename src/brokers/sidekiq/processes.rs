//! Reads what Sidekiq's processes say of themselves in their heartbeats, every five or ten seconds.

use futures::future::try_join_all;
use redis::cmd;
use serde::Deserialize;
use serde_json::Value;

use super::capsules::Capsules;
use super::keys::{Job, Keys, epoch_seconds};
use crate::brokers::reader::host_of;
use crate::failure::Answer;
use crate::units::Seconds;

const MAX_PROCESSES: usize = 10_000;
/// The most running jobs that a process is believed to have.
const MAX_BUSY: usize = 10_000;

pub struct Process {
    pub host: String,
    pub queues: Vec<String>,
    pub capsules: Capsules,
    pub jobs: Vec<RunningJob>,
}

pub struct RunningJob {
    pub queue: String,
    pub class: Option<String>,
    /// The job's age at its process's last heartbeat. It is `None` if the job was not read.
    pub age: Option<Seconds>,
}

/// An entry in a process's hash of running jobs.
#[derive(Deserialize)]
struct Work {
    queue: String,
    run_at: Option<f64>,
    #[serde(default, deserialize_with = "nested_job")]
    payload: Option<Job>,
}

/// Parses a job's payload, which some versions write as JSON within a JSON string.
fn nested_job<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Job>, D::Error> {
    Ok(match Value::deserialize(deserializer)? {
        Value::String(text) => serde_json::from_str(&text).ok(),
        other => serde_json::from_value(other).ok(),
    })
}

/// Reads the names of the processes. The set also keeps those of dead ones, whose hashes have expired.
pub async fn names(keys: &Keys<'_>) -> Answer<Vec<String>> {
    let set = keys.key("processes");
    keys.redis
        .get(cmd("SRANDMEMBER").arg(set).arg(MAX_PROCESSES))
        .await
}

/// Returns the host that a process's `info` names.
pub fn host_in(info: &Value) -> String {
    host_of(info["hostname"].as_str().unwrap_or_default())
}

/// Reads the live processes.
pub async fn read_all(keys: &Keys<'_>) -> Answer<Vec<Process>> {
    let names = names(keys).await?;
    let processes = try_join_all(names.iter().map(|name| read_process(keys, name))).await?;
    Ok(processes.into_iter().flatten().collect())
}

/// Reads a process and its jobs. Returns `None` if the process has died.
async fn read_process(keys: &Keys<'_>, name: &str) -> Answer<Option<Process>> {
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
    let mut process = Process::from_info(&info);
    let busy = busy.unwrap_or(0).min(MAX_BUSY);
    let heartbeat_at = beat.unwrap_or(keys.now as f64);
    // The hash of running jobs was called `workers` up to version 6.4.
    for hash in ["work", "workers"] {
        if busy == 0 || !process.jobs.is_empty() {
            break;
        }
        let key = keys.key(&format!("{name}:{hash}"));
        let entries: Option<Vec<Work>> = keys
            .payloads
            .read_if_light(&key, cmd("HVALS").arg(&key), busy as u32)
            .await?;
        process.jobs = match entries {
            Some(entries) => entries
                .into_iter()
                .map(|work| work.into_job(heartbeat_at))
                .collect(),
            None => process.placeholder_jobs(busy),
        };
    }
    Ok(Some(process))
}

impl Work {
    fn into_job(self, heartbeat_at: f64) -> RunningJob {
        RunningJob {
            class: self.payload.as_ref().and_then(Job::class).map(String::from),
            age: self
                .run_at
                .map(|start| Seconds((heartbeat_at - epoch_seconds(start)).max(0.0))),
            queue: self.queue,
        }
    }
}

impl Process {
    fn from_info(info: &Value) -> Self {
        let capsules = Capsules::from_info(info);
        Self {
            host: host_in(info),
            queues: serde_json::from_value(info["queues"].clone())
                .unwrap_or_else(|_| capsules.queues()),
            capsules,
            jobs: Vec::new(),
        }
    }

    /// Returns stand-ins for jobs that were too large to read, spread evenly over the process's queues.
    fn placeholder_jobs(&self, count: usize) -> Vec<RunningJob> {
        let queues = self.queues.iter().cycle().take(count);
        queues
            .map(|queue| RunningJob {
                queue: queue.clone(),
                class: None,
                age: None,
            })
            .collect()
    }

    /// Returns true if the process takes jobs from any of `queues`.
    pub fn takes_from(&self, queues: &[&str]) -> bool {
        self.queues
            .iter()
            .any(|queue| queues.contains(&queue.as_str()))
    }
}
