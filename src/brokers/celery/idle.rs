//! Tells which hosts have jobs, and catches the moment at which heartbeats show a host with none.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use async_trait::async_trait;
use futures::StreamExt;

use super::Celery;
use super::workers::{self, Heartbeat, MAX_HEARTBEAT_AGE, Worker, Workers, hide_jobs};
use crate::brokers::hosts::{IdleWatch, ShowsHosts};
use crate::brokers::reader::Poll;
use crate::brokers::redis::Link;
use crate::failure::Answer;

#[async_trait(?Send)]
impl ShowsHosts for Celery {
    async fn jobs_by_host(&mut self, poll: &Poll<'_>) -> Answer<BTreeMap<String, u32>> {
        Ok(self.workers.jobs_by_host(poll.now))
    }

    async fn watch_for_idle_host(
        &mut self,
        poll: &Poll<'_>,
        hosts: &BTreeSet<String>,
    ) -> Answer<IdleWatch> {
        let redis = Link::open(&self.server, poll).await?;
        let mut heartbeats = Box::pin(workers::subscribe(&redis, &self.prefix()).await?);
        let mut watched = self.workers.on_hosts(hosts, poll.now);
        Ok(Box::pin(async move {
            while let Some(heartbeat) = heartbeats.next().await {
                if let Some(host) = watched.shown_idle_by(heartbeat) {
                    return Ok(Some(host));
                }
            }
            Ok(None)
        }))
    }
}

impl Worker {
    fn is_recent(&self, now: i64) -> bool {
        now - self.heard_at <= MAX_HEARTBEAT_AGE
    }
}

impl Workers {
    /// Returns the running jobs of each host at its workers' last heartbeats. A host whose workers hide them is absent.
    fn jobs_by_host(&self, now: i64) -> BTreeMap<String, u32> {
        let mut jobs = BTreeMap::<String, u32>::new();
        for worker in self.all().filter(|worker| worker.is_recent(now)) {
            let sum = jobs.entry(worker.host.clone()).or_default();
            *sum = sum.saturating_add(worker.active as u32);
        }
        jobs.retain(|host, _| !hide_jobs(self.all().filter(|worker| worker.host == *host)));
        jobs
    }

    /// Returns the workers on `hosts`, to be followed from heartbeat to heartbeat.
    fn on_hosts(&self, hosts: &BTreeSet<String>, now: i64) -> WatchedHosts {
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

/// Whether a new heartbeat has shown a process with no job, by its host and then by its heartbeats' id.
#[derive(Default)]
struct WatchedHosts(HashMap<String, HashMap<String, bool>>);

impl WatchedHosts {
    /// Takes in a heartbeat, and returns its host if that is watched and all its processes have now been shown idle.
    fn shown_idle_by(&mut self, heartbeat: Heartbeat) -> Option<String> {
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
