//! The operator's copy of the cluster: the resources, their workloads, their pods and their rivals.

use std::rc::Rc;

use kube::ResourceExt;
use kube::core::Object;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::api::Api;
use super::pod::{Condition, Pod};
use super::resource::Resource;
use super::table::{Kind, Row, Table};
use super::words::{GROUP, VERSION};
use crate::config::Workload;
use crate::failure::Answer;

/// The characters of a workload's name that the names of all its pods are sure to begin with.
const POD_NAME_PREFIX: usize = 57;

pub struct Cluster {
    pub resources: Rc<Table<Rc<Resource>>>,
    pub deployments: Rc<Table<Replicas>>,
    pub stateful_sets: Rc<Table<Replicas>>,
    pods: Rc<Table<Pod>>,
    /// The HorizontalPodAutoscalers and the ScaledObjects.
    rivals: [(&'static str, Rc<Table<Rival>>); 2],
}

impl Cluster {
    /// Starts the watches, in each of `namespaces` or else in all.
    pub fn watch(api: &Api, namespaces: &[String]) -> Self {
        let kind = |group, version, name| Kind {
            group,
            version,
            name,
            is_optional: name == "ScaledObject",
        };
        let rivals = [
            kind("keda.sh", "v1alpha1", "ScaledObject"),
            kind("autoscaling", "v2", "HorizontalPodAutoscaler"),
        ];
        Self {
            resources: Table::watch(api, kind(GROUP, VERSION, "QueueScaler"), namespaces),
            deployments: Table::watch(api, kind("apps", "v1", "Deployment"), namespaces),
            stateful_sets: Table::watch(api, kind("apps", "v1", "StatefulSet"), namespaces),
            pods: Table::watch(api, kind("", "v1", "Pod"), namespaces),
            rivals: rivals.map(|rival| (rival.name, Table::watch(api, rival, namespaces))),
        }
    }

    /// Returns true if every copy is up to date.
    pub fn is_current(&self) -> bool {
        self.resources.is_current()
            && self.deployments.is_current()
            && self.stateful_sets.is_current()
            && self.pods.is_current()
            && self.rivals.iter().all(|(_, table)| table.is_current())
    }

    /// Returns a resource as it is now, unless it has been deleted.
    pub fn current(&self, resource: &Resource) -> Option<Rc<Resource>> {
        let rows = self.resources.rows();
        let current = rows.get(&resource.namespace)?.get(&resource.name)?;
        (current.uid == resource.uid && !current.is_deleted).then(|| current.clone())
    }

    /// Returns the pods of a Deployment or a StatefulSet. They are found by their owner, since labels may overlap.
    pub fn pods_of(&self, workload: &Workload) -> Answer<Vec<Pod>> {
        let owner = format!("{}/{}", workload.kind, workload.name);
        let prefix = workload
            .name
            .get(..POD_NAME_PREFIX)
            .unwrap_or(&workload.name);
        self.pods.in_namespace(&workload.namespace, |pods| {
            let named_alike = pods
                .range(prefix.to_owned()..)
                .take_while(|(name, _)| name.starts_with(prefix));
            named_alike
                .map(|(_, pod)| pod)
                .filter(|pod| pod.workload == owner)
                .cloned()
                .collect()
        })
    }

    /// Returns the kind and the name of another autoscaler that has this workload as its target.
    pub fn rival_of(&self, workload: &Workload) -> Answer<Option<String>> {
        for (kind, table) in &self.rivals {
            let rival = table.in_namespace(&workload.namespace, |rivals| {
                let found = rivals.values().find(|rival| rival.has_target(workload))?;
                Some(format!("{kind} {}", found.name))
            })?;
            if rival.is_some() {
                return Ok(rival);
            }
        }
        Ok(None)
    }
}

/// What is kept of a Deployment or a StatefulSet.
#[derive(Clone)]
pub struct Replicas {
    pub desired: u32,
    /// The controller's words on why it cannot create pods, such as a quota's.
    pub failure: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ReplicasSpec {
    pub replicas: u32,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ReplicasStatus {
    conditions: Vec<Condition>,
}

impl Row for Replicas {
    type Spec = ReplicasSpec;
    type Status = ReplicasStatus;

    fn from_object(object: Object<ReplicasSpec, ReplicasStatus>) -> Self {
        let mut conditions = object.status.unwrap_or_default().conditions.into_iter();
        let failure = conditions
            .find(|condition| condition.r#type == "ReplicaFailure" && condition.status == "True");
        Self {
            desired: object.spec.replicas,
            failure: failure.map(|condition| condition.message),
        }
    }
}

/// What is kept of another autoscaler.
struct Rival {
    name: String,
    target: RivalTarget,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RivalSpec {
    scale_target_ref: RivalTarget,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct RivalTarget {
    kind: Option<String>,
    name: String,
}

impl Rival {
    fn has_target(&self, workload: &Workload) -> bool {
        self.target.name == workload.name
            && self.target.kind.as_deref().unwrap_or("Deployment") == workload.kind
    }
}

impl Row for Rival {
    type Spec = RivalSpec;
    type Status = IgnoredAny;

    fn from_object(object: Object<RivalSpec, IgnoredAny>) -> Self {
        Self {
            name: object.name_any(),
            target: object.spec.scale_target_ref,
        }
    }
}
