//! Tells which hosts have jobs, and catches the moment at which a heartbeat shows a host with none.
//!
//! Sidekiq writes a process's running jobs only with its heartbeat, so that count is true only as it arrives.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use async_trait::async_trait;
use futures::future::try_join_all;
use redis::cmd;
use serde_json::Value;
use tokio::time::{sleep, timeout};

use super::Sidekiq;
use super::keys::Keys;
use super::processes::{host_in, names};
use crate::brokers::hosts::{IdleWatch, ShowsHosts};
use crate::brokers::reader::Poll;
use crate::brokers::redis::Link;
use crate::failure::Answer;

/// How long a watch lasts. A process beats every five or ten seconds, by its version.
const WATCH_TIME: Duration = Duration::from_millis(5500);
/// The pause between two reads, for each watched process. It limits the load on Redis.
const PAUSE_PER_PROCESS: Duration = Duration::from_millis(2);
/// The most hosts that are watched at once, so that a heartbeat is still new when it is read.
const MAX_WATCHED_HOSTS: usize = 32;

/// A live process, with its last heartbeat.
struct Beating {
    key: String,
    host: String,
    last: Heartbeat,
    /// True once a heartbeat has come, or the process has gone, since it was first read.
    is_heard: bool,
}

#[derive(Default)]
struct Heartbeat {
    /// The time by the worker's clock, of which only a change means anything. It is `None` once the process has gone.
    sent_at: Option<String>,
    busy: u32,
}

#[async_trait(?Send)]
impl ShowsHosts for Sidekiq {
    async fn jobs_by_host(&mut self, poll: &Poll<'_>) -> Answer<BTreeMap<String, u32>> {
        let redis = &Link::open(&self.server, poll).await?;
        let keys = &Keys::new(redis, &self.heavy_keys, self.prefix(), poll.now);
        Ok(jobs_by_host(&read_all(keys).await?))
    }

    async fn watch_for_idle_host(
        &mut self,
        poll: &Poll<'_>,
        hosts: &BTreeSet<String>,
    ) -> Answer<IdleWatch> {
        let redis = Link::open(&self.server, poll).await?;
        let keys = Keys::new(&redis, &self.heavy_keys, self.prefix(), poll.now);
        let processes = worth_watching(read_all(&keys).await?, hosts);
        Ok(Box::pin(watch(redis, processes)))
    }
}

/// Reads the host and the last heartbeat of each live process.
async fn read_all(keys: &Keys<'_>) -> Answer<Vec<Beating>> {
    let names = names(keys).await?;
    let reads = names
        .iter()
        .map(|name| read_process(keys.redis, keys.key(name)));
    Ok(try_join_all(reads).await?.into_iter().flatten().collect())
}

async fn read_process(redis: &Link, key: String) -> Answer<Option<Beating>> {
    let (info,): (Option<String>,) = redis.get(cmd("HMGET").arg(&key).arg("info")).await?;
    let Some(info) = info.and_then(|info| serde_json::from_str::<Value>(&info).ok()) else {
        return Ok(None);
    };
    Ok(Some(Beating {
        host: host_in(&info),
        last: read_heartbeat(redis, &key).await?,
        is_heard: false,
        key,
    }))
}

async fn read_heartbeat(redis: &Link, key: &str) -> Answer<Heartbeat> {
    let (sent_at, busy): (Option<String>, Option<u32>) = redis
        .get(cmd("HMGET").arg(key).arg(&["beat", "busy"]))
        .await?;
    Ok(Heartbeat {
        sent_at,
        busy: busy.unwrap_or(0),
    })
}

/// Adds up the running jobs of each host's processes.
fn jobs_by_host(processes: &[Beating]) -> BTreeMap<String, u32> {
    let mut jobs = BTreeMap::<String, u32>::new();
    for process in processes {
        let sum = jobs.entry(process.host.clone()).or_default();
        *sum = sum.saturating_add(process.last.busy);
    }
    jobs
}

/// Returns the processes of those `hosts` that had fewest jobs, and so are likeliest to be shown idle.
fn worth_watching(mut processes: Vec<Beating>, hosts: &BTreeSet<String>) -> Vec<Beating> {
    processes.retain(|process| hosts.contains(&process.host));
    let mut ranked = Vec::from_iter(jobs_by_host(&processes));
    ranked.sort_by_key(|&(_, jobs)| jobs);
    ranked.truncate(MAX_WATCHED_HOSTS);
    processes.retain(|process| ranked.iter().any(|(host, _)| *host == process.host));
    processes
}

/// Returns the first host that new heartbeats of all its processes show with no job, or `None` after `WATCH_TIME`.
async fn watch(redis: Link, mut processes: Vec<Beating>) -> Answer<Option<String>> {
    if processes.is_empty() {
        return Ok(None);
    }
    let pause = PAUSE_PER_PROCESS * processes.len() as u32;
    let until_idle = async {
        loop {
            sleep(pause).await;
            let reads = processes
                .iter()
                .map(|process| read_heartbeat(&redis, &process.key));
            let heartbeats = try_join_all(reads).await?;
            if let Some(host) = take_in(&mut processes, heartbeats) {
                return Ok(Some(host));
            }
        }
    };
    timeout(WATCH_TIME, until_idle).await.unwrap_or(Ok(None))
}

/// Takes in a reading of each process's heartbeat, and returns a host that a new one shows with no job. The host's other
/// processes must have been heard during the watch too. Those that were started together beat within moments of each other.
fn take_in(processes: &mut [Beating], heartbeats: Vec<Heartbeat>) -> Option<String> {
    let mut just_heard = Vec::new();
    for (process, heartbeat) in processes.iter_mut().zip(heartbeats) {
        let is_new = heartbeat.sent_at != process.last.sent_at;
        if is_new && heartbeat.sent_at.is_some() {
            just_heard.push(process.host.clone());
        }
        process.is_heard |= is_new;
        process.last = heartbeat;
    }
    just_heard.into_iter().find(|host| {
        let mut on_host = processes.iter().filter(|process| process.host == *host);
        on_host.all(|process| process.is_heard && process.last.busy == 0)
    })
}

#[test]
fn a_host_is_idle_only_at_a_new_heartbeat_and_with_no_job_in_any_process() {
    let beat = |sent_at: &str, busy| Heartbeat {
        sent_at: Some(sent_at.into()),
        busy,
    };
    let mut processes = [0, 0].map(|busy| Beating {
        key: String::new(),
        host: "pod".into(),
        last: beat("1", busy),
        is_heard: false,
    });
    let mut read = |heartbeats: [Heartbeat; 2]| take_in(&mut processes, heartbeats.into());
    assert_eq!(read([beat("2", 0), beat("1", 0)]), None);
    assert_eq!(read([beat("2", 0), beat("2", 1)]), None);
    assert_eq!(read([beat("2", 0), Heartbeat::default()]), None);
    assert_eq!(
        read([beat("0", 0), Heartbeat::default()]),
        Some("pod".into())
    );
}
