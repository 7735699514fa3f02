//! A Kubernetes workload as a [`Target`]. A task is a pod.

mod grace;
mod workload;

use std::collections::BTreeSet;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::join_all;
use jiff::Timestamp;
use k8s_openapi::api::core::v1;
use kube::core::ObjectList;
use tokio::time::sleep;

use super::context::Context;
use super::deletion_cost;
use super::pod::Pod;
use super::store::Members;
use crate::brokers::Broker;
use crate::config::{Address, ServiceConfig, Workload};
use crate::control::Tasks;
use crate::control::pace::Launches;
use crate::failure::{Answer, Failure};
use crate::scaler::{Stopping, Target, TargetState, TaskList};
use crate::units::Seconds;
use workload::WorkloadState;
pub use workload::Workloads;

/// The time that the ReplicaSet's controller gets to see new deletion costs, since it ranks pods from a copy of its own.
const COSTS_SETTLE: Duration = Duration::from_millis(500);
/// The same for a pod that was just seen idle, which may begin a job meanwhile.
const IDLE_COST_SETTLES: Duration = Duration::from_millis(100);

pub struct ClusterTarget<'a> {
    pub context: &'a Context,
    pub workloads: &'a Workloads,
    pub members: &'a Members,
    /// The members' broker, if its workers show which host has which job.
    pub broker: Option<&'a Broker<'a>>,
}

fn workload_at(address: &Address) -> Answer<&Workload> {
    match address {
        Address::Workload(workload) => Ok(workload),
        _ => Err(Failure::other(format!("{address} is not in a cluster"))),
    }
}

impl ClusterTarget<'_> {
    async fn find(&self, address: &Address) -> Answer<WorkloadState> {
        let workload = workload_at(address)?;
        let mut found = self.workloads.find(self.context, workload).await?;
        if self.context.permissions.no_deletion_costs {
            for pod in &mut found.pods {
                pod.heeds_cost = false;
            }
        }
        Ok(found)
    }

    async fn state(&self, address: &Address, now: i64) -> Answer<TargetState> {
        let workload = workload_at(address)?;
        let found = self.find(address).await?;
        let mut failure = found.failure.clone();
        if workload.kind != "Deployment" && (found.wanted().count() as u32) < found.desired {
            failure = self.workloads.refusal(self.context, workload, now).await;
        }
        let failure = failure.map(|words| format!("The {} says: {words}", workload.kind));
        let newest = found.wanted().max_by_key(|pod| pod.created);
        Ok(TargetState {
            tasks: Tasks {
                desired: found.desired,
                running: found
                    .pods
                    .iter()
                    .filter(|pod| pod.ready_since.is_some())
                    .count() as u32,
                surplus: (found.pods.len() as u32).saturating_sub(found.desired),
                rollout_age: rollout_start(&found)
                    .map(|start| Seconds::between(start.min(now), now)),
                ..Tasks::default()
            },
            revision: newest.map(|pod| pod.revision.clone()),
            tags: self.members[address].overrides.clone(),
            account: self.context.permissions.aws_account.clone(),
            complaint: failure.or_else(|| found.wanted().find_map(|pod| pod.complaint.clone())),
            ..TargetState::default()
        })
    }

    /// Takes back the deletion costs of a scale-in that is over, or never came about.
    pub async fn tidy(&self, address: &Address) {
        if let Ok(workload) = workload_at(address)
            && let Ok(found) = self.find(address).await
            && found.wanted().count() as u32 <= found.desired
        {
            deletion_cost::unmark(&self.context.api, &workload.namespace, &found.pods).await;
        }
    }

    /// Marks the pods with the fewest jobs as those to go when the count falls to `to`.
    async fn prefer_idle_pods(&self, address: &Address, to: u32) -> Answer<()> {
        let Some(broker) = self.broker.filter(|_| to > 0) else {
            return Ok(());
        };
        let found = self.find(address).await?;
        let jobs = broker.jobs_by_host(Timestamp::now().as_second()).await?;
        let jobs_of = |pod: &&Pod| {
            pod.host
                .as_ref()
                .and_then(|host| jobs.get(host))
                .copied()
                .unwrap_or(u32::MAX)
        };
        // Pods that are not ready go first whatever their cost.
        let mut ready = Vec::from_iter(
            found
                .wanted()
                .filter(|pod| pod.heeds_cost && pod.ready_since.is_some()),
        );
        ready.sort_by_key(jobs_of);
        let chosen = &ready[..ready.len().saturating_sub(to as usize)];
        if chosen.is_empty() || ready.first().map(jobs_of) == ready.last().map(jobs_of) {
            return Ok(());
        }
        deletion_cost::mark(&self.context.api, address.scope(), chosen, &found.pods).await?;
        sleep(COSTS_SETTLE).await;
        Ok(())
    }
}

/// Returns when the first pod of the newest revision was created, while pods of another are still wanted.
fn rollout_start(found: &WorkloadState) -> Option<i64> {
    let newest = found.wanted().max_by_key(|pod| pod.created)?;
    found.wanted().find(|pod| pod.revision != newest.revision)?;
    let of_newest = found.wanted().filter(|pod| pod.revision == newest.revision);
    of_newest.map(|pod| pod.created).min()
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

#[async_trait(?Send)]
impl Target for ClusterTarget<'_> {
    async fn describe(&self, addresses: &[&Address], now: i64) -> Vec<Answer<TargetState>> {
        join_all(addresses.iter().map(|address| self.state(address, now))).await
    }

    async fn launches(&self, config: &ServiceConfig) -> Answer<Launches> {
        let found = self.find(&config.address).await?;
        let times = |pod: &Pod| (pod.created as f64, pod.ready_since.map(|at| at as f64));
        Ok(found.wanted().map(times).collect())
    }

    async fn task_list(&self, config: &ServiceConfig) -> Answer<TaskList> {
        let found = self.find(&config.address).await?;
        Ok(TaskList {
            tasks: found.wanted().count() as u32,
            hosts: found
                .pods
                .iter()
                .filter_map(|pod| pod.host.clone())
                .collect(),
            share_hosts: found.pods.iter().any(|pod| pod.host.is_none()),
            oldest: found.pods.iter().map(|pod| pod.created).min(),
        })
    }

    /// Goes by the newest pod, since a workload of an unknown kind may keep its template anywhere.
    async fn stopping(&self, config: &ServiceConfig, _: &TargetState) -> Answer<Stopping> {
        let workload = workload_at(&config.address)?;
        let found = self.find(&config.address).await?;
        let Some(newest) = found.pods.iter().max_by_key(|pod| pod.created) else {
            return Ok(grace::stop_facts(&v1::PodSpec::default(), config, false)?.into());
        };
        let path = format!(
            "/api/v1/namespaces/{}/pods?fieldSelector=metadata.name%3D{}",
            workload.namespace, newest.name
        );
        let list: ObjectList<v1::Pod> = self.context.api.get(&path, "read a pod").await?;
        let spec = list.items.into_iter().find_map(|pod| pod.spec);
        let spec =
            spec.ok_or_else(|| Failure::other(format!("pod {} has just gone", newest.name)))?;
        let can_choose = self.broker.is_some()
            && newest.host.is_some()
            && (newest.heeds_cost || workload.kind == "StatefulSet");
        Ok(grace::stop_facts(&spec, config, can_choose)?.into())
    }

    async fn protected_tasks(&self, _: &ServiceConfig) -> Answer<u32> {
        Ok(0)
    }

    async fn set_desired(&self, config: &ServiceConfig, from: u32, to: u32) -> Answer<()> {
        // The guard has allowed this scale-in whichever pods go, so it does not depend on the choice.
        if to < from
            && let Err(failure) = self.prefer_idle_pods(&config.address, to).await
        {
            tracing::warn!(
                "{} is scaled in without choosing idle pods: {failure}",
                config.address
            );
        }
        self.workloads
            .scale(self.context, workload_at(&config.address)?, from, to)
            .await
    }

    async fn stop_idle_task(&self, config: &ServiceConfig, from: u32) -> Answer<bool> {
        let workload = workload_at(&config.address)?;
        let found = self.find(&config.address).await?;
        let wanted = found.wanted().count() as u32;
        let candidates = next_to_go(workload, &found);
        // No job is at stake where the pod that goes does not exist yet, or has not started.
        let is_harmless = wanted < from || candidates.first().is_some_and(|pod| !pod.has_started);
        if !is_harmless {
            let hosts = BTreeSet::from_iter(candidates.iter().filter_map(|pod| pod.host.clone()));
            let Some(broker) = self.broker.filter(|_| wanted == from && !hosts.is_empty()) else {
                return Ok(false);
            };
            let host = broker
                .await_idle_host(&hosts, Timestamp::now().as_second())
                .await?;
            let Some(idle) = candidates
                .into_iter()
                .find(|pod| host.is_some() && pod.host == host)
            else {
                return Ok(false);
            };
            if idle.heeds_cost {
                deletion_cost::mark(&self.context.api, &workload.namespace, &[idle], &found.pods)
                    .await?;
                sleep(IDLE_COST_SETTLES).await;
            }
        }
        self.workloads
            .scale(self.context, workload, from, from - 1)
            .await?;
        Ok(true)
    }
}
