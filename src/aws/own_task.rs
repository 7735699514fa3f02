//! ECS as a task sees it: its two local endpoints, and the API.

use std::collections::HashSet;
use std::time::Duration;

use aws_sdk_ecs::types::Task;
use http_body_util::BodyExt;
use hyper::{Method, Request};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use serde_json::{Value, json};
use tokio::sync::OnceCell;
use tokio::time::timeout;

use super::Aws;
use super::call::all_pages;
use super::pacing::{Lane, Stage};
use super::tasks::TasksOf;
use crate::control::Seconds;
use crate::failure::{Answer, Failure, FailureKind};
use crate::watch::{Deployment, Member, Scheduler, Service};

const LOCAL_TIMEOUT: Duration = Duration::from_secs(3);
/// For the calls of one question. It is short, because each retry draws on a limit that all tasks share.
const ALLOWED: Duration = Duration::from_secs(20);
const HOSTS_A_CALL: usize = 100;

pub struct OwnTask {
    agent_uri: String,
    metadata_uri: String,
    placed: OnceCell<Placed>,
}

struct Placed {
    aws: Aws,
    cluster: String,
    arn: String,
}

impl OwnTask {
    /// `None` outside ECS.
    pub fn from_env() -> Option<Self> {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let (agent_uri, metadata_uri) = (variable("ECS_AGENT_URI")?, variable("ECS_CONTAINER_METADATA_URI_V4")?);
        Some(Self { agent_uri, metadata_uri, placed: OnceCell::new() })
    }

    async fn placed(&self) -> Answer<&Placed> {
        let placed = self.placed.get_or_try_init(async || {
            let task = fetch(Method::GET, format!("{}/task", self.metadata_uri), String::new()).await?;
            let found = task["Cluster"].as_str().zip(task["TaskARN"].as_str());
            let found = found.and_then(|(cluster, arn)| Some((cluster, arn, arn.split(':').nth(3)?)));
            let (cluster, arn, region) =
                found.ok_or_else(|| Failure::other("the task's metadata names no cluster and ARN"))?;
            Ok(Placed { aws: Aws::in_region(region).await, cluster: cluster.into(), arn: arn.into() })
        });
        placed.await.inspect(|placed| placed.aws.allow(ALLOWED))
    }
}

/// The body says more than the status: a refusal comes with 200 too.
async fn fetch(method: Method, uri: String, body: String) -> Answer<Value> {
    let exchange = async {
        let request =
            Request::builder().method(method).uri(&uri).header("content-type", "application/json").body(body)?;
        let response = Client::builder(TokioExecutor::new()).build_http().request(request).await?;
        anyhow::Ok(serde_json::from_slice(&response.into_body().collect().await?.to_bytes())?)
    };
    let answer = timeout(LOCAL_TIMEOUT, exchange).await.unwrap_or_else(|late| Err(late.into()));
    answer.map_err(|error| Failure::other(format!("cannot ask {uri}: {error:#}")))
}

impl Scheduler for OwnTask {
    async fn protect(&self, lease: Option<Seconds>) -> Answer<()> {
        let body = match lease {
            Some(lease) => json!({ "ProtectionEnabled": true, "ExpiresInMinutes": (lease.0 / 60.0).ceil() as u32 }),
            None => json!({ "ProtectionEnabled": false }),
        };
        let answer =
            fetch(Method::PUT, format!("{}/task-protection/v1/state", self.agent_uri), body.to_string()).await?;
        let cause = answer["failure"]["Reason"].as_str().or(answer["error"]["Code"].as_str()).unwrap_or_default();
        let (kind, remedy) = match cause {
            "" if answer["protection"].is_object() => return Ok(()),
            "DEPLOYMENT_BLOCKED" => (FailureKind::Blocked, "; the service has more protected tasks than it wants"),
            "TASK_NOT_VALID" => (FailureKind::Refused, "; only a service's tasks can be protected"),
            _ if cause.starts_with("AccessDenied") => {
                (FailureKind::Refused, "; allow the task role ecs:UpdateTaskProtection")
            }
            _ => (FailureKind::Other, ""),
        };
        Err(Failure::new(kind, format!("cannot set the task's protection: {cause}{remedy}")))
    }

    async fn own_task(&self) -> Answer<Member> {
        let Placed { aws, cluster, arn } = self.placed().await?;
        let task = aws.tasks(cluster, std::slice::from_ref(arn)).await?.pop();
        let task = task.ok_or_else(|| Failure::other("ECS does not know this task yet"))?;
        member(&task).ok_or_else(|| Failure::new(FailureKind::Refused, "this task belongs to no service"))
    }

    async fn service(&self, name: &str) -> Answer<Service> {
        let Placed { aws, cluster, .. } = self.placed().await?;
        let send = || aws.ecs.describe_services().cluster(cluster).services(name).send();
        let answer = aws.call(Lane::Services, Stage::Observe, &format!("describe service {name}"), send).await?;
        let service =
            answer.services().first().ok_or_else(|| Failure::missing(format!("service {name} does not exist")))?;
        let deployment = |id: Option<&str>, outgoing, running: i32| {
            Some(Deployment { id: id?.into(), outgoing, running: running as u32 })
        };
        let deployments = service
            .deployments()
            .iter()
            .filter_map(|own| deployment(own.id(), own.status() != Some("PRIMARY"), own.running_count));
        // A set that is not yet the primary one is on its way in.
        let sets = service
            .task_sets()
            .iter()
            .filter_map(|set| deployment(set.id(), set.status() == Some("DRAINING"), set.running_count));
        let healthy_percent =
            service.deployment_configuration().and_then(|rules| rules.minimum_healthy_percent).unwrap_or(0);
        Ok(Service {
            desired: service.desired_count as u32,
            running: service.running_count as u32,
            pending: service.pending_count as u32,
            least_healthy: ((service.desired_count * healthy_percent.min(100)) as u32).div_ceil(100),
            deployments: if service.task_sets().is_empty() { deployments.collect() } else { sets.collect() },
        })
    }

    async fn task_arns(&self, service: &str) -> Answer<Vec<String>> {
        let Placed { aws, cluster, .. } = self.placed().await?;
        all_pages(async |token| aws.task_page(cluster, TasksOf::Service(service), token).await).await
    }

    async fn running_members(&self, arns: &[String]) -> Answer<Vec<Member>> {
        let Placed { aws, cluster, .. } = self.placed().await?;
        Ok(aws
            .tasks(cluster, arns)
            .await?
            .iter()
            .filter(|task| task.last_status() == Some("RUNNING"))
            .filter_map(member)
            .collect())
    }

    async fn draining(&self, hosts: &[String]) -> Answer<HashSet<String>> {
        let (Placed { aws, cluster, .. }, mut draining) = (self.placed().await?, HashSet::new());
        for hosts in hosts.chunks(HOSTS_A_CALL) {
            let send = || {
                aws.ecs
                    .describe_container_instances()
                    .cluster(cluster)
                    .set_container_instances(Some(hosts.to_vec()))
                    .send()
            };
            let described = aws.call(Lane::Tasks, Stage::LookUp, "describe container instances", send).await?;
            let described = described.container_instances.into_iter().flatten();
            draining.extend(
                described
                    .filter(|host| host.status() == Some("DRAINING"))
                    .filter_map(|host| host.container_instance_arn),
            );
        }
        Ok(draining)
    }
}

fn member(task: &Task) -> Option<Member> {
    Some(Member {
        arn: task.task_arn()?.into(),
        service: task.group()?.strip_prefix("service:")?.into(),
        deployment: task.started_by().unwrap_or_default().into(),
        host: task.container_instance_arn.clone(),
        draining: false,
    })
}
