//! What is kept of a pod.

use jiff::Timestamp;
use kube::ResourceExt;
use kube::core::Object;
use serde::Deserialize;

use super::table::Row;
use crate::brokers::host_of;

pub const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";
/// The annotation of a pod whose deletion cost headroom has lowered. It holds the earlier cost, if there was one.
pub const CHOSEN: &str = "headroom.internal/chosen";
/// The longest host name.
const HOST_NAME_LENGTH: usize = 63;

#[derive(Clone, Debug, Default)]
pub struct Pod {
    pub name: String,
    /// The kind and the name of its workload, such as `Deployment/rails`.
    pub workload: String,
    /// It belongs to a ReplicaSet, which goes by deletion costs.
    pub heeds_cost: bool,
    /// What tells it from the pods of another version of its workload.
    pub revision: String,
    /// Its host name, as its workers report it. It is `None` where several pods may have the same.
    pub host: Option<String>,
    pub created: i64,
    /// When it became ready, if it is.
    pub ready_since: Option<i64>,
    /// Its containers have been started, so it may have jobs.
    pub has_started: bool,
    /// All its containers wait to be started again, as in a crash loop.
    pub is_down: bool,
    pub is_terminating: bool,
    /// It has ended for good, as an evicted pod has.
    pub has_ended: bool,
    /// The scheduler's or the kubelet's words on why it does not start.
    pub complaint: Option<String>,
    pub deletion_cost: Option<i32>,
    /// The value of the annotation [`CHOSEN`].
    pub chosen: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    hostname: Option<String>,
    host_network: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    phase: String,
    conditions: Vec<Condition>,
    container_statuses: Vec<ContainerStatus>,
}

/// A condition of a pod or of a Deployment.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    pub r#type: String,
    pub status: String,
    pub message: String,
    last_transition_time: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct ContainerStatus {
    state: ContainerState,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct ContainerState {
    waiting: Option<Waiting>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Waiting {
    reason: String,
    message: String,
}

impl Pod {
    /// Returns true if the pod counts towards its workload's replicas.
    pub fn is_wanted(&self) -> bool {
        !self.is_terminating && !self.has_ended
    }
}

impl Status {
    fn condition(&self, kind: &str, status: &str) -> Option<&Condition> {
        self.conditions
            .iter()
            .find(|condition| condition.r#type == kind && condition.status == status)
    }

    fn is_down(&self) -> bool {
        let containers = &self.container_statuses;
        !containers.is_empty()
            && containers
                .iter()
                .all(|container| container.state.waiting.is_some())
    }

    fn complaint(&self) -> Option<String> {
        if let Some(unscheduled) = self.condition("PodScheduled", "False") {
            return Some(format!("The scheduler says: {}", unscheduled.message));
        }
        let mut waiting = self
            .container_statuses
            .iter()
            .filter_map(|container| container.state.waiting.as_ref());
        let stuck = waiting.find(|waiting| !waiting.message.is_empty())?;
        Some(format!(
            "The kubelet says: {}: {}",
            stuck.reason, stuck.message
        ))
    }
}

impl Row for Pod {
    type Spec = Spec;
    type Status = Status;

    fn from_object(mut object: Object<Spec, Status>) -> Self {
        let status = object.status.take().unwrap_or_default();
        let name = object.name_any();
        let owner = object
            .owner_references()
            .iter()
            .find(|owner| owner.controller == Some(true));
        let owner_kind = owner.map_or("", |owner| &owner.kind);
        let owner_name = owner.map_or("", |owner| &owner.name);
        // A Deployment names its ReplicaSets after itself and the hash of their template.
        let template_hash = object.labels().get("pod-template-hash");
        let deployment =
            template_hash.and_then(|hash| owner_name.strip_suffix(&format!("-{hash}")));
        let created = object
            .creation_timestamp()
            .map_or(0, |time| time.0.as_second());
        let ready = status.condition("Ready", "True");
        let has_own_host_name = !object.spec.host_network
            && object
                .spec
                .hostname
                .as_ref()
                .is_none_or(|host| *host == name);
        Self {
            workload: match deployment {
                Some(deployment) => format!("Deployment/{deployment}"),
                None => format!("{owner_kind}/{owner_name}"),
            },
            heeds_cost: owner_kind == "ReplicaSet",
            revision: object
                .labels()
                .get("controller-revision-hash")
                .map_or(owner_name, String::as_str)
                .into(),
            host: has_own_host_name.then(|| host_of(name.get(..HOST_NAME_LENGTH).unwrap_or(&name))),
            created,
            ready_since: ready.map(|ready| {
                ready
                    .last_transition_time
                    .map_or(created, Timestamp::as_second)
            }),
            has_started: status.phase == "Running",
            is_down: status.is_down(),
            is_terminating: object.metadata.deletion_timestamp.is_some(),
            has_ended: ["Failed", "Succeeded"].contains(&status.phase.as_str()),
            complaint: status.complaint(),
            deletion_cost: object
                .annotations()
                .get(DELETION_COST)
                .and_then(|cost| cost.parse().ok()),
            chosen: object.annotations().get(CHOSEN).cloned(),
            name,
        }
    }
}
