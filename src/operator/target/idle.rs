//! Choosing the pods that a scale-in takes, where the workers show which pod has which job.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::sleep;

use super::workload::WorkloadState;
use super::{ClusterTarget, workload_at};
use crate::brokers::Broker;
use crate::config::{Address, Workload};
use crate::failure::{Answer, Failure};
use crate::operator::deletion_cost;
use crate::operator::pod::Pod;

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
        let jobs = broker.jobs_by_host(Timestamp::now().as_second()).await?;
        let has_crashed = |pod: &&&Pod| pod.complaint.is_some() && jobs_of(pod, &jobs).is_none();
        if let Some(&pod) = candidates.iter().find(has_crashed) {
            self.mark(address, &[pod], found, COSTS_SETTLE).await?;
            return Ok(Some(pod));
        }
        let is_matched = |pod: &Pod| jobs_of(pod, &jobs).is_some();
        if !found.wanted().any(is_matched) && jobs.values().any(|&jobs| jobs > 0) {
            return Err(Failure::other(
                "cannot choose an idle pod, since no worker gives the name of one as its host; \
                 leave Sidekiq's DYNO unset, and keep the host in Celery's -n",
            ));
        }

        // A pod that was idle at its last heartbeat is marked before its next. Only the count's write then lies between
        // that heartbeat and `TERM`, which leaves the least time for a job to begin.
        if let Some(&pod) = candidates.iter().find(|pod| jobs_of(pod, &jobs) == Some(0)) {
            self.mark(address, &[pod], found, COSTS_SETTLE).await?;
            return await_idle_pod(broker, &[pod]).await;
        }
        let idle = await_idle_pod(broker, candidates).await?;
        if let Some(pod) = idle {
            self.mark(address, &[pod], found, IDLE_COST_SETTLES).await?;
        }
        Ok(idle)
    }

    /// Returns false if, during the wait for a heartbeat, the resource was changed, paused or deleted, or another pod
    /// has come to be the next to go.
    async fn is_still_to_go(&self, address: &Address, chosen: &Pod) -> Answer<bool> {
        let resource = &self.members[address];
        let is_unchanged = self.context.cluster.current(resource).is_some_and(|now| {
            now.generation == resource.generation && now.overrides == resource.overrides
        });
        let found = self.find(address).await?;
        let candidates = next_to_go(workload_at(address)?, &found);
        let cost = |pod: &Pod| pod.deletion_cost.unwrap_or(0);
        let Some(pod) = candidates.iter().find(|pod| pod.name == chosen.name) else {
            return Ok(false);
        };
        let is_cheapest = candidates
            .iter()
            .all(|other| other.name == pod.name || cost(other) > cost(pod));
        Ok(is_unchanged && is_cheapest)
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
