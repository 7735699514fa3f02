//! What Sidekiq's processes say of themselves, every five or ten seconds.

use futures::future::try_join_all;
use redis::cmd;
use serde::Deserialize;
use serde_json::Value;

use super::keys::{Job, Keys, seconds};
use crate::failure::Answer;
use crate::units::Seconds;

const MOST_PROCESSES: usize = 10_000;

pub struct Process {
    pub host: String,
    pub queues: Vec<String>,
    pub concurrency: Option<u32>,
    /// Each queue's weight. It is empty where the queues are taken in order.
    pub weights: Vec<(String, f64)>,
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
        let capsules = Vec::from_iter(
            info["capsules"]
                .as_object()
                .into_iter()
                .flat_map(|all| all.values()),
        );
        // Version 8 has the weights in its capsules, and 7 in a list of them, or at first alone.
        let of_capsules = capsules.iter().map(|capsule| &capsule["weights"]);
        let listed = info["weights"]
            .as_array()
            .map_or(vec![&info["weights"]], |list| list.iter().collect());
        let maps = Vec::from_iter(if capsules.is_empty() {
            listed
        } else {
            of_capsules.collect()
        });
        let stated = maps.iter().filter_map(|map| map.as_object()).flatten();
        let stated = Vec::from_iter(
            stated.map(|(queue, weight)| (queue.clone(), weight.as_f64().unwrap_or(0.0))),
        );

        let mut queues: Vec<String> =
            serde_json::from_value(info["queues"].clone()).unwrap_or_default();
        if queues.is_empty() {
            queues = stated.iter().map(|(queue, _)| queue.clone()).collect();
        }
        let weights = match stated.iter().all(|&(_, weight)| weight == 0.0) {
            // Version 6 does not say whether it has weights, so the queues are taken to be equal.
            _ if stated.is_empty() => queues.iter().map(|queue| (queue.clone(), 1.0)).collect(),
            true => Vec::new(),
            false => stated
                .into_iter()
                .map(|(queue, weight)| (queue, weight.max(1.0)))
                .collect(),
        };
        let of_capsules = capsules
            .iter()
            .filter_map(|capsule| capsule["concurrency"].as_u64())
            .reduce(|a, b| a + b);
        let concurrency = of_capsules
            .or(info["concurrency"].as_u64())
            .and_then(|jobs| u32::try_from(jobs).ok());
        let host = info["hostname"]
            .as_str()
            .and_then(|name| name.split('.').next())
            .unwrap_or_default()
            .into();
        Self {
            host,
            queues,
            concurrency: concurrency.filter(|&jobs| jobs > 0),
            weights,
            jobs: Vec::new(),
        }
    }

    pub fn takes_from(&self, queues: &[&str]) -> bool {
        self.queues.iter().any(|own| queues.contains(&own.as_str()))
    }

    /// The chance that it takes from one of these while all of its queues have a backlog.
    pub fn share_of(&self, queues: &[&str]) -> Option<f64> {
        let weight = |counts: &dyn Fn(&str) -> bool| {
            self.weights
                .iter()
                .filter(|(queue, _)| counts(queue))
                .map(|own| own.1)
                .sum::<f64>()
        };
        (!self.weights.is_empty())
            .then(|| weight(&|queue| queues.contains(&queue)) / weight(&|_| true))
    }
}

#[test]
fn each_version_states_its_weights_in_its_own_way() {
    let share =
        |info: &str| Process::described(&serde_json::from_str(info).unwrap()).share_of(&["a"]);
    assert_eq!(share(r#"{"queues": ["a", "b"]}"#), Some(0.5));
    assert_eq!(
        share(r#"{"queues": ["a", "b"], "weights": [{"a": 3, "b": 1}]}"#),
        Some(0.75)
    );
    assert_eq!(
        share(r#"{"capsules": {"default": {"weights": {"a": 1, "b": 3}}}}"#),
        Some(0.25)
    );
    assert_eq!(
        share(r#"{"queues": ["a", "b"], "weights": [{"a": 0, "b": 0}]}"#),
        None
    );
}
