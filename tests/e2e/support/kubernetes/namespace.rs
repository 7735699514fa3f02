//! A namespace, and the objects that a team keeps in it.

use serde_json::{Value, json};

use super::api::Api;
use super::{items, text, wait_for};

/// A kind of object, and where the API keeps it.
#[derive(Clone, Copy)]
pub struct Kind {
    pub api_version: &'static str,
    pub name: &'static str,
}

pub const CONFIG_MAP: Kind = Kind::new("v1", "ConfigMap");
pub const DEPLOYMENT: Kind = Kind::new("apps/v1", "Deployment");
pub const EVENT: Kind = Kind::new("v1", "Event");
pub const HPA: Kind = Kind::new("autoscaling/v2", "HorizontalPodAutoscaler");
pub const POD: Kind = Kind::new("v1", "Pod");
pub const QUOTA: Kind = Kind::new("v1", "ResourceQuota");
pub const REPLICA_SET: Kind = Kind::new("apps/v1", "ReplicaSet");
pub const SCALED_OBJECT: Kind = Kind::new("keda.sh/v1alpha1", "ScaledObject");
pub const SCALER: Kind = Kind::new("headroom.internal/v1alpha1", "QueueScaler");
pub const SECRET: Kind = Kind::new("v1", "Secret");
pub const STATEFUL_SET: Kind = Kind::new("apps/v1", "StatefulSet");

impl Kind {
    const fn new(api_version: &'static str, name: &'static str) -> Self {
        Self { api_version, name }
    }
}

#[derive(Clone)]
pub struct Namespace {
    pub name: String,
    api: Api,
}

impl Namespace {
    pub fn create(api: &Api, name: &str) -> Self {
        let object = json!({ "metadata": { "name": name } });
        api.create("/api/v1/namespaces", &object).unwrap();
        // No pod is admitted until its service account exists.
        let account = format!("/api/v1/namespaces/{name}/serviceaccounts/default");
        wait_for(|| api.get(&account), Result::is_ok).unwrap();
        Self::existing(api, name)
    }

    pub fn existing(api: &Api, name: &str) -> Self {
        Self {
            name: name.into(),
            api: api.clone(),
        }
    }

    /// Creates an object from all its fields but its kind and its name.
    #[track_caller]
    pub fn add(&self, kind: Kind, name: &str, mut object: Value) {
        object["apiVersion"] = kind.api_version.into();
        object["kind"] = kind.name.into();
        object["metadata"]["name"] = name.into();
        self.api.create(&self.path(kind, ""), &object).unwrap();
    }

    /// Creates a workload whose pods become ready and run nothing.
    pub fn add_workload(&self, kind: Kind, name: &str, replicas: u64) {
        let pod = json!({ "containers": [{ "name": "worker", "image": "none" }] });
        self.add_workload_of(kind, name, replicas, pod);
    }

    /// Creates a workload whose pods have the spec `pod`.
    pub fn add_workload_of(&self, kind: Kind, name: &str, replicas: u64, pod: Value) {
        let labels = json!({ "app": name });
        let spec = json!({
            "replicas": replicas,
            "selector": { "matchLabels": labels },
            "template": { "metadata": { "labels": labels }, "spec": pod },
        });
        self.add(kind, name, json!({ "spec": spec }));
    }

    /// Creates a QueueScaler for the workload of the same name.
    #[track_caller]
    pub fn add_scaler(&self, name: &str, mut spec: Value) {
        spec["scaleTargetRef"]["name"] = name.into();
        self.add(SCALER, name, json!({ "spec": spec }));
    }

    #[track_caller]
    pub fn get(&self, kind: Kind, name: &str) -> Value {
        self.api.get(&self.path(kind, name)).unwrap()
    }

    #[track_caller]
    pub fn list(&self, kind: Kind) -> Vec<Value> {
        items(&self.get(kind, "")["items"]).to_vec()
    }

    #[track_caller]
    pub fn patch(&self, kind: Kind, name: &str, patch: Value) {
        self.api.patch(&self.path(kind, name), &patch).unwrap();
    }

    #[track_caller]
    pub fn delete(&self, kind: Kind, name: &str) {
        self.api.delete(&self.path(kind, name)).unwrap();
    }

    pub fn delete_scalers(&self) {
        self.delete(SCALER, "");
    }

    /// Returns a Deployment's desired count.
    #[track_caller]
    pub fn replicas(&self, name: &str) -> u64 {
        let deployment = self.get(DEPLOYMENT, name);
        deployment["spec"]["replicas"].as_u64().unwrap()
    }

    /// Waits until a Deployment has this desired count. A timeout shows the status of its QueueScaler.
    #[track_caller]
    pub fn wait_for_replicas(&self, name: &str, replicas: u64) {
        let read = || (self.replicas(name), self.status(name).to_string());
        wait_for(read, |(count, _)| *count == replicas);
    }

    /// Returns a QueueScaler's status.
    #[track_caller]
    pub fn status(&self, name: &str) -> Value {
        self.get(SCALER, name)["status"].take()
    }

    /// Waits until a QueueScaler's condition of this type has this status, and returns the condition.
    #[track_caller]
    pub fn wait_for_condition(&self, name: &str, kind: &str, status: &str) -> Value {
        let find = |scaler_status: &Value| {
            items(&scaler_status["conditions"])
                .iter()
                .find(|condition| condition["type"] == kind && condition["status"] == status)
                .cloned()
        };
        let scaler_status = wait_for(|| self.status(name), |found| find(found).is_some());
        find(&scaler_status).unwrap()
    }

    /// Waits until a QueueScaler has an Event with this reason, whose message contains `part`.
    #[track_caller]
    pub fn wait_for_event(&self, name: &str, reason: &str, part: &str) {
        let is_wanted = |event: &Value| {
            let object = &event["involvedObject"];
            object["kind"] == SCALER.name
                && object["name"] == name
                && event["reason"] == reason
                && text(&event["message"]).contains(part)
        };
        wait_for(|| self.list(EVENT), |events| events.iter().any(is_wanted));
    }

    /// Returns the path of an object, or with an empty name that of all objects of the kind.
    fn path(&self, kind: Kind, name: &str) -> String {
        let root = if kind.api_version == "v1" {
            "api"
        } else {
            "apis"
        };
        let plural = format!("{}s", kind.name.to_lowercase());
        let path = format!(
            "/{root}/{}/namespaces/{}/{plural}/{name}",
            kind.api_version, self.name
        );
        path.trim_end_matches('/').into()
    }
}
