//! Choosing the pods that a scale-in takes, where the workers show which pod has which job.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::sleep;

use super::workload::WorkloadState;
use super::{ClusterTarget, workload_at};
use crate::brokers::Broker;
use crate::config::{Address, Workload};
use crate::control::Tuning;
use crate::failure::{Answer, Failure};
use crate::operator::deletion_cost;
use crate::operator::pod::Pod;
use crate::units::{MINUTE, Seconds};

/// The time that the ReplicaSet's controller gets to see new deletion costs, since it ranks pods from a copy of its own.
const COSTS_SETTLE: Duration = Duration::from_millis(500);
/// The same for a pod that was just seen idle, which may begin a job meanwhile.
const IDLE_COST_SETTLES: Duration = Duration::from_millis(100);

impl ClusterTarget<'_> {
    /// Marks the pods with the fewest jobs as those to go when the count falls to `to`.
    pub(super) async fn prefer_idle_pods(&self, address: &Address, to: u32) -> Answer<()> {
        let Some(broker) = self.broker.filter(|_| to > 0) else {
            return Ok(());
        };
        let found = self.find(address).await?;
        let jobs = broker.jobs_by_host(Timestamp::now().as_second()).await?;
        let rank = |pod: &&Pod| jobs_of(pod, &jobs).unwrap_or(u32::MAX);
        // Pods that are not ready go first whatever their cost.
        let mut ready = Vec::from_iter(
            found
                .wanted()
                .filter(|pod| pod.heeds_cost && pod.ready_since.is_some()),
        );
        ready.sort_by_key(rank);
        let chosen = &ready[..ready.len().saturating_sub(to as usize)];
        if chosen.is_empty() || ready.first().map(rank) == ready.last().map(rank) {
            return Ok(());
        }
        self.mark(address, chosen, &found, COSTS_SETTLE).await
    }

    /// Marks a pod, and returns true at a moment at which lowering the count `from` by one takes a pod with no job. Returns
    /// false if there was no such moment within a few seconds. A mark then stays until the group tidies up.
    pub(super) async fn arrange_idle_stop(&self, address: &Address, from: u32) -> Answer<bool> {
        let found = self.find(address).await?;
        let wanted = found.wanted().count() as u32;
        let candidates = next_to_go(workload_at(address)?, &found);
        // No job is at stake where the pod that goes does not exist yet, or has not started.
        if wanted < from || candidates.first().is_some_and(|pod| !pod.has_started) {
            return Ok(true);
        }
        let Some(broker) = self.broker.filter(|_| wanted == from) else {
            return Ok(false);
        };
        match self
            .mark_idle_pod(address, broker, &candidates, &found)
            .await?
        {
            Some(pod) => self.is_still_to_go(address, pod).await,
            None => Ok(false),
        }
    }

    /// Returns one of the `candidates` at a moment at which it is marked and has no job.
    async fn mark_idle_pod<'a>(
        &self,
        address: &Address,
        broker: &Broker<'_>,
        candidates: &[&'a Pod],
        found: &WorkloadState,
    ) -> Answer<Option<&'a Pod>> {
        let now = Timestamp::now().as_second();
        let jobs = broker.jobs_by_host(now).await?;
        if let Some(&pod) = candidates.iter().find(|pod| has_crashed(pod, found, &jobs)) {
            self.mark(address, &[pod], found, COSTS_SETTLE).await?;
            return Ok(Some(pod));
        }
        check_host_names(found, &jobs, now)?;

        // A pod that was idle at its last heartbeat is marked before its next. Only the count's write then lies between
        // that heartbeat and `TERM`, which leaves the least time for a job to begin.
        let mut were_idle = candidates.to_vec();
        were_idle.retain(|pod| jobs_of(pod, &jobs) == Some(0));
        if !were_idle.is_empty() {
            // Each minute another pod has its turn, since the heartbeats of one may never all come within a watch.
            let pod = were_idle[(now / MINUTE.whole()) as usize % were_idle.len()];
            self.mark(address, &[pod], found, COSTS_SETTLE).await?;
            return await_idle_pod(broker, &[pod]).await;
        }
        let idle = await_idle_pod(broker, candidates).await?;
        if let Some(pod) = idle {
            self.mark(address, &[pod], found, IDLE_COST_SETTLES).await?;
        }
        Ok(idle)
    }

    /// Returns false if, during the wait for a heartbeat, the resource was changed, paused or deleted, a rival has
    /// appeared, or another pod has come to be the next to go.
    async fn is_still_to_go(&self, address: &Address, chosen: &Pod) -> Answer<bool> {
        let resource = &self.members[address];
        let is_unchanged = self.context.cluster.current(resource).is_some_and(|now| {
            now.generation == resource.generation && now.overrides == resource.overrides
        });
        let found = self.find(address).await?;
        let workload = workload_at(address)?;
        let has_rival = self.context.cluster.rival_of(workload)?.is_some();
        let candidates = next_to_go(workload, &found);
        let cost = |pod: &Pod| pod.deletion_cost.unwrap_or(0);
        let Some(pod) = candidates.iter().find(|pod| pod.name == chosen.name) else {
            return Ok(false);
        };
        let is_cheapest = candidates
            .iter()
            .all(|other| other.name == pod.name || cost(other) > cost(pod));
        Ok(is_unchanged && !has_rival && is_cheapest)
    }

    /// Makes the `chosen` pods the first to go, and gives their controller `time` to see that. A StatefulSet's need no mark.
    async fn mark(
        &self,
        address: &Address,
        chosen: &[&Pod],
        found: &WorkloadState,
        time: Duration,
    ) -> Answer<()> {
        if chosen.iter().all(|pod| pod.heeds_cost) {
            deletion_cost::mark(&self.context.api, address.scope(), chosen, &found.pods).await?;
            sleep(time).await;
        }
        Ok(())
    }
}

/// Returns a pod's running jobs, if they are known.
fn jobs_of(pod: &Pod, jobs_by_host: &BTreeMap<String, u32>) -> Option<u32> {
    jobs_by_host.get(pod.host.as_ref()?).copied()
}

fn has_a_known_worker(found: &WorkloadState, jobs_by_host: &BTreeMap<String, u32>) -> bool {
    found
        .wanted()
        .any(|pod| jobs_of(pod, jobs_by_host).is_some())
}

/// Returns true if a pod's worker is not running. Where only some of its containers are down, a missing heartbeat tells,
/// provided that other pods' workers are known by theirs.
fn has_crashed(pod: &Pod, found: &WorkloadState, jobs_by_host: &BTreeMap<String, u32>) -> bool {
    let is_missed = jobs_of(pod, jobs_by_host).is_none() && has_a_known_worker(found, jobs_by_host);
    pod.is_down || (pod.complaint.is_some() && is_missed)
}

/// Fails if jobs are running, and no pod's worker is known although a pod has long been ready.
fn check_host_names(
    found: &WorkloadState,
    jobs_by_host: &BTreeMap<String, u32>,
    now: i64,
) -> Answer<()> {
    let mut ready_times = found.wanted().filter_map(|pod| pod.ready_since);
    let has_loaded = ready_times.any(|at| Seconds::between(at, now) > Tuning::DEFAULT.longest_boot);
    let has_jobs = jobs_by_host.values().any(|&jobs| jobs > 0);
    if has_loaded && has_jobs && !has_a_known_worker(found, jobs_by_host) {
        return Err(Failure::other(
            "cannot choose an idle pod, since no worker's host name matches a pod; \
             leave Sidekiq's DYNO unset, and keep the host in Celery's -n",
        ));
    }
    Ok(())
}

/// Returns one of `pods` at the moment at which a new heartbeat shows it with no job, or `None` after a few seconds.
async fn await_idle_pod<'a>(broker: &Broker<'_>, pods: &[&'a Pod]) -> Answer<Option<&'a Pod>> {
    let hosts = BTreeSet::from_iter(pods.iter().filter_map(|pod| pod.host.clone()));
    if hosts.is_empty() {
        return Ok(None);
    }
    let now = Timestamp::now().as_second();
    let host = broker.await_idle_host(&hosts, now).await?;
    let mut pods = pods.iter().copied();
    Ok(pods.find(|pod| host.is_some() && pod.host == host))
}

/// Returns the pods of which one can be made the next to go, as the workload's controller ranks them.
fn next_to_go<'a>(workload: &Workload, found: &'a WorkloadState) -> Vec<&'a Pod> {
    if workload.kind == "StatefulSet" {
        let ordinal = |pod: &&Pod| {
            pod.name
                .rsplit('-')
                .next()
                .and_then(|digits| digits.parse::<u32>().ok())
        };
        return Vec::from_iter(found.wanted().max_by_key(ordinal));
    }
    if !found.wanted().all(|pod| pod.heeds_cost) {
        return Vec::new();
    }
    let ranks = [
        |pod: &&Pod| !pod.has_started,
        |pod: &&Pod| pod.ready_since.is_none(),
        |_: &&Pod| true,
    ];
    let mut by_rank = ranks
        .into_iter()
        .map(|rank| Vec::from_iter(found.wanted().filter(rank)));
    by_rank.find(|pods| !pods.is_empty()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns two pods that became ready at the time 0. One of the first pod's containers is in a crash loop.
    fn two_pods() -> WorkloadState {
        let pod = |name: &str| Pod {
            host: Some(name.into()),
            ready_since: Some(0),
            ..Pod::default()
        };
        let troubled = Pod {
            complaint: Some("CrashLoopBackOff".into()),
            ..pod("troubled")
        };
        WorkloadState {
            desired: 2,
            pods: vec![troubled, pod("healthy")],
            failure: None,
        }
    }

    fn a_job_on(hosts: &[&str]) -> BTreeMap<String, u32> {
        hosts.iter().map(|&host| (host.into(), 1)).collect()
    }

    #[test]
    fn a_crashing_container_is_the_worker_only_if_that_worker_alone_is_missed() {
        let found = two_pods();
        let has_crashed = |hosts| has_crashed(&found.pods[0], &found, &a_job_on(hosts));
        assert!(has_crashed(&["healthy"]));
        assert!(!has_crashed(&["healthy", "troubled"]));
        assert!(!has_crashed(&["worker.1"]));
    }

    #[test]
    fn host_names_are_blamed_only_once_the_pods_have_had_time_to_load() {
        let check = |hosts, now| check_host_names(&two_pods(), &a_job_on(hosts), now);
        assert!(check(&["worker.1"], 3600).is_err());
        assert!(check(&["worker.1"], 45).is_ok());
        assert!(check(&["healthy"], 3600).is_ok());
    }
}
