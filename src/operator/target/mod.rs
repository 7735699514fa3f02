//! A Kubernetes workload as a [`Target`]. A task is a pod.

mod grace;
mod idle;
mod workload;

use async_trait::async_trait;
use futures::future::join_all;
use k8s_openapi::api::core::v1;
use kube::core::ObjectList;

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
}

/// Returns when the first pod of the newest revision was created, while pods of another are still wanted.
fn rollout_start(found: &WorkloadState) -> Option<i64> {
    let newest = found.wanted().max_by_key(|pod| pod.created)?;
    found.wanted().find(|pod| pod.revision != newest.revision)?;
    let of_newest = found.wanted().filter(|pod| pod.revision == newest.revision);
    of_newest.map(|pod| pod.created).min()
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
        if !self.arrange_idle_stop(&config.address, from).await? {
            return Ok(false);
        }
        self.workloads
            .scale(self.context, workload, from, from - 1)
            .await?;
        Ok(true)
    }
}
