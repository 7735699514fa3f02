//! Reading a workload's count and pods, and setting its count.

use std::cell::RefCell;
use std::collections::HashMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResourceList;
use kube::core::{Object, ObjectList};
use serde_json::{Value, json};

use crate::config::Workload;
use crate::failure::{Answer, Failure, FailureKind};
use crate::last::Last;
use crate::operator::api::{Write, escaped, version_path};
use crate::operator::cluster::Replicas;
use crate::operator::context::Context;
use crate::operator::pod::{self, Pod};
use crate::operator::table::Row;

/// The seconds between reads of the Events of a workload that lacks pods.
const EVENTS_EVERY: i64 = 15;

/// A workload as it is now.
pub struct WorkloadState {
    pub desired: u32,
    /// Its pods, without those that have ended.
    pub pods: Vec<Pod>,
    /// The controller's words on why it cannot create pods, where the workload itself has them.
    pub failure: Option<String>,
}

impl WorkloadState {
    /// Returns the pods that count towards the desired count.
    pub fn wanted(&self) -> impl Iterator<Item = &Pod> + Clone {
        self.pods.iter().filter(|pod| pod.is_wanted())
    }
}

/// Reaches workloads, and remembers what is costly to find out about them.
#[derive(Default)]
pub struct Workloads {
    /// The name of each kind in paths, by its API version and kind.
    plurals: RefCell<HashMap<(String, String), String>>,
    /// The newest refusal in each workload's Events, and when they were read.
    refusals: RefCell<HashMap<Workload, (Option<String>, Last)>>,
}

impl Workloads {
    /// Returns a Deployment or a StatefulSet from the operator's copy, and asks the API server about any other kind.
    pub async fn find(&self, context: &Context, workload: &Workload) -> Answer<WorkloadState> {
        let cluster = &context.cluster;
        let table = match (workload.api_version.as_str(), workload.kind.as_str()) {
            ("apps/v1", "Deployment") => &cluster.deployments,
            ("apps/v1", "StatefulSet") => &cluster.stateful_sets,
            _ => return self.find_by_scale(context, workload).await,
        };
        let replicas =
            table.in_namespace(&workload.namespace, |all| all.get(&workload.name).cloned())?;
        let Some(Replicas { desired, failure }) = replicas else {
            let message = format!(
                "there is no {} {}; correct spec.scaleTargetRef",
                workload.kind, workload.name
            );
            return Err(Failure::missing(message));
        };
        let mut pods = cluster.pods_of(workload)?;
        pods.retain(|pod| !pod.has_ended);
        Ok(WorkloadState {
            desired,
            pods,
            failure,
        })
    }

    async fn find_by_scale(&self, context: &Context, workload: &Workload) -> Answer<WorkloadState> {
        let what = format!("read the scale of {} {}", workload.kind, workload.name);
        let path = self.scale_path(context, workload).await?;
        let scale: Value = context.api.get(&path, &what).await.map_err(|failure| match failure.kind {
            FailureKind::Refused => Failure::other(format!(
                "the operator may not {what}; have its kind added to the chart's value otherTargets"
            )),
            _ => failure,
        })?;
        let Some(selector) = scale["status"]["selector"]
            .as_str()
            .filter(|selector| !selector.is_empty())
        else {
            return Err(Failure::other(format!(
                "cannot {what}: it has no status.selector by which to find its pods"
            )));
        };
        let path = format!(
            "/api/v1/namespaces/{}/pods?resourceVersion=0&labelSelector={}",
            workload.namespace,
            escaped(selector)
        );
        let list: ObjectList<Object<pod::Spec, pod::Status>> =
            context.api.get(&path, "list the pods").await?;
        Ok(WorkloadState {
            desired: scale["spec"]["replicas"].as_u64().unwrap_or(0) as u32,
            pods: list
                .items
                .into_iter()
                .map(Pod::from_object)
                .filter(|pod| !pod.has_ended)
                .collect(),
            failure: None,
        })
    }

    /// Sets the count, unless it is no longer `from`.
    pub async fn scale(
        &self,
        context: &Context,
        workload: &Workload,
        from: u32,
        to: u32,
    ) -> Answer<()> {
        // At zero, a scale object has no count at all.
        let expected = (from > 0).then_some(from);
        let patch = json!([
            { "op": "test", "path": "/spec/replicas", "value": expected },
            { "op": "add", "path": "/spec/replicas", "value": to },
        ]);
        let what = format!(
            "change the count of {} {} from {from} to {to}",
            workload.kind, workload.name
        );
        context
            .api
            .write(
                Write::JsonPatch,
                &self.scale_path(context, workload).await?,
                &patch,
                &what,
            )
            .await
    }

    /// Returns why the workload's controller could not create a pod, from its Events. Only a Deployment says so itself.
    pub async fn refusal(
        &self,
        context: &Context,
        workload: &Workload,
        now: i64,
    ) -> Option<String> {
        if let Some((refusal, read)) = self.refusals.borrow().get(workload)
            && !read.is_due(EVENTS_EVERY, now)
        {
            return refusal.clone();
        }
        let fields = format!(
            "involvedObject.kind={},involvedObject.name={}",
            workload.kind, workload.name
        );
        let path = format!(
            "/api/v1/namespaces/{}/events?fieldSelector={}",
            workload.namespace,
            escaped(&fields)
        );
        let list: Value = context
            .api
            .get(&path, "list the Events")
            .await
            .unwrap_or_default();
        let events = list["items"].as_array().into_iter().flatten();
        let newest = events.max_by_key(|event| {
            (
                event["lastTimestamp"].as_str(),
                event["reason"] == "FailedCreate",
            )
        });
        let refusal = newest
            .filter(|event| event["reason"] == "FailedCreate")
            .and_then(|event| event["message"].as_str());
        let refusal = refusal.map(String::from);
        self.refusals
            .borrow_mut()
            .insert(workload.clone(), (refusal.clone(), Last::at(now)));
        refusal
    }

    async fn scale_path(&self, context: &Context, workload: &Workload) -> Answer<String> {
        let root = version_path(&workload.api_version);
        let key = (workload.api_version.clone(), workload.kind.clone());
        let known = self.plurals.borrow().get(&key).cloned();
        let plural = match known {
            Some(plural) => plural,
            None => {
                let list: APIResourceList = context
                    .api
                    .get(&root, &format!("find the API {}", workload.api_version))
                    .await
                    .map_err(|failure| match failure.kind {
                        FailureKind::Missing => Failure::other(format!(
                            "the cluster has no API {}; correct spec.scaleTargetRef.apiVersion",
                            workload.api_version
                        )),
                        _ => failure,
                    })?;
                let is_the_kind =
                    |name: &str, kind: &str| kind == workload.kind && !name.contains('/');
                let Some(found) = list
                    .resources
                    .into_iter()
                    .find(|resource| is_the_kind(&resource.name, &resource.kind))
                else {
                    let message = format!(
                        "{} has no kind {}; correct spec.scaleTargetRef",
                        workload.api_version, workload.kind
                    );
                    return Err(Failure::other(message));
                };
                self.plurals.borrow_mut().insert(key, found.name.clone());
                found.name
            }
        };
        Ok(format!(
            "{root}/namespaces/{}/{plural}/{}/scale",
            workload.namespace, workload.name
        ))
    }
}
