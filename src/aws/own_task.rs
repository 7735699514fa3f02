//! ECS as a task sees it: its two local endpoints, and the API.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::time::Duration;

use aws_sdk_ecs::types::{DeploymentStrategy, HealthStatus, Task};
use http_body_util::BodyExt;
use hyper::{Method, Request};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use serde_json::{Value, json};
use tokio::sync::OnceCell;
use tokio::time::timeout;

use super::Aws;
use super::call::all_pages;
use super::definitions::{runs_agent, stop_facts};
use super::pacing::{Limit, Stage};
use super::tasks::TasksOf;
use crate::control::StopFacts;
use crate::failure::{Answer, Failure, FailureKind};
use crate::units::{MINUTE, Seconds};
use crate::watch::{Deployment, Health, Member, Scheduler, Service};

/// The ECS agent allows itself 4 seconds for a protection call.
const LOCAL_TIMEOUT: Duration = Duration::from_secs(5);
/// ECS counts a task without a health check as working after this long.
const PROVEN_AFTER: i64 = 40;
/// A health check that has failed would have said so by now, with any usual settings.
const SURELY_CHECKED_AFTER: i64 = 900;
/// For the calls of one question.
const ALLOWED: Duration = Duration::from_secs(20);
const HOSTS_A_CALL: usize = 100;

pub struct OwnTask {
    agent_uri: String,
    metadata_uri: String,
    placed: OnceCell<Placed>,
    /// By task definition: whether its tasks have a health check, if ECS has said.
    health_checks: RefCell<HashMap<String, Option<bool>>>,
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
        let (agent_uri, metadata_uri) = (
            variable("ECS_AGENT_URI")?,
            variable("ECS_CONTAINER_METADATA_URI_V4")?,
        );
        Some(Self {
            agent_uri,
            metadata_uri,
            placed: OnceCell::new(),
            health_checks: RefCell::default(),
        })
    }

    async fn placed(&self) -> Answer<&Placed> {
        let placed = self.placed.get_or_try_init(async || {
            let task = fetch(
                Method::GET,
                format!("{}/task", self.metadata_uri),
                String::new(),
            )
            .await?;
            let found = task["Cluster"].as_str().zip(task["TaskARN"].as_str());
            let found =
                found.and_then(|(cluster, arn)| Some((cluster, arn, arn.split(':').nth(3)?)));
            let (cluster, arn, region) = found
                .ok_or_else(|| Failure::other("the task's metadata names no cluster and ARN"))?;
            Ok(Placed {
                aws: Aws {
                    tries_again: false,
                    ..Aws::in_region(region).await
                },
                cluster: cluster.into(),
                arn: arn.into(),
            })
        });
        placed.await.inspect(|placed| placed.aws.allow(ALLOWED))
    }

    /// Returns the stop timeout of the container that runs the agent, or else the shortest that may be the worker's.
    pub async fn stop_timeout(&self) -> Answer<Seconds> {
        let Placed { aws, cluster, arn } = self.placed().await?;
        let task = aws.tasks(cluster, std::slice::from_ref(arn)).await?.pop();
        let name = task.and_then(|task| task.task_definition_arn);
        let name = name.ok_or_else(|| Failure::other("ECS does not know this task yet"))?;
        let mut containers = aws
            .task_definition(&name)
            .await?
            .container_definitions
            .unwrap_or_default();
        if containers.iter().any(runs_agent) {
            containers.retain(runs_agent);
        }
        let facts = stop_facts(&containers, None)?.facts;
        Ok(facts.timeout.unwrap_or(StopFacts::DEFAULT_TIMEOUT))
    }

    /// A task whose check has not passed yet looks just like one that has no check, so its definition has to tell.
    /// Where the role may not read that, the other tasks are the best sign.
    async fn health(&self, aws: &Aws, task: &Task, others_are_checked: bool) -> Health {
        let age = task
            .started_at
            .map_or(0, |start| jiff::Timestamp::now().as_second() - start.secs());
        match task.health_status() {
            Some(HealthStatus::Healthy) => return Health::Working,
            Some(HealthStatus::Unhealthy) => return Health::Unhealthy,
            _ if age < PROVEN_AFTER => return Health::Unproven,
            _ => {}
        }
        let name = task.task_definition_arn().unwrap_or_default();
        if !self.health_checks.borrow().contains_key(name) {
            let has_check = match aws.task_definition(name).await {
                Ok(definition) => Some(
                    definition
                        .container_definitions()
                        .iter()
                        .any(|own| own.essential != Some(false) && own.health_check.is_some()),
                ),
                Err(failure) if failure.kind == FailureKind::Deferred => return Health::Unproven,
                Err(_) => None,
            };
            self.health_checks
                .borrow_mut()
                .insert(name.into(), has_check);
        }
        match self.health_checks.borrow()[name]
            .unwrap_or(others_are_checked && age < SURELY_CHECKED_AFTER)
        {
            true => Health::Unproven,
            false => Health::Working,
        }
    }
}

/// The body says more than the status: a refusal comes with 200 too.
async fn fetch(method: Method, uri: String, body: String) -> Answer<Value> {
    let exchange = async {
        let request = Request::builder()
            .method(method)
            .uri(&uri)
            .header("content-type", "application/json")
            .body(body)?;
        let response = Client::builder(TokioExecutor::new())
            .build_http()
            .request(request)
            .await?;
        anyhow::Ok(serde_json::from_slice(
            &response.into_body().collect().await?.to_bytes(),
        )?)
    };
    let answer = timeout(LOCAL_TIMEOUT, exchange)
        .await
        .unwrap_or_else(|late| Err(late.into()));
    answer.map_err(|error| Failure::other(format!("cannot ask {uri}: {error:#}")))
}

impl Scheduler for OwnTask {
    async fn protect(&self, lease: Option<Seconds>) -> Answer<()> {
        let body = match lease {
            Some(lease) => {
                json!({ "ProtectionEnabled": true, "ExpiresInMinutes": (lease.0 / 60.0).ceil() as u32 })
            }
            None => json!({ "ProtectionEnabled": false }),
        };
        let answer = fetch(
            Method::PUT,
            format!("{}/task-protection/v1/state", self.agent_uri),
            body.to_string(),
        )
        .await?;
        let cause = answer["failure"]["Reason"]
            .as_str()
            .or(answer["error"]["Code"].as_str())
            .unwrap_or_default();
        let (kind, remedy) = match cause {
            "" if answer["protection"].is_object() => return Ok(()),
            "DEPLOYMENT_BLOCKED" => (
                FailureKind::Blocked,
                "; the service has more protected tasks than it wants",
            ),
            "TASK_STOPPING_OR_STOPPED" => (FailureKind::Stopping, ""),
            // ECS may also say this for some seconds of a task that is still pending.
            "TASK_NOT_VALID" => (
                FailureKind::Other,
                "; only a service's running tasks can be protected",
            ),
            _ if cause.starts_with("AccessDenied") => (
                FailureKind::Refused,
                "; allow the task role ecs:UpdateTaskProtection",
            ),
            _ => (FailureKind::Other, ""),
        };
        Err(Failure::new(
            kind,
            format!("cannot set the task's protection: {cause}{remedy}"),
        ))
    }

    async fn own_task(&self) -> Answer<Member> {
        let Placed { aws, cluster, arn } = self.placed().await?;
        let task = aws.tasks(cluster, std::slice::from_ref(arn)).await?.pop();
        let task = task.ok_or_else(|| Failure::other("ECS does not know this task yet"))?;
        member(&task)
            .ok_or_else(|| Failure::new(FailureKind::Refused, "this task belongs to no service"))
    }

    async fn service(&self, name: &str) -> Answer<Service> {
        let Placed { aws, cluster, .. } = self.placed().await?;
        let send = || {
            aws.ecs
                .describe_services()
                .cluster(cluster)
                .services(name)
                .send()
        };
        let answer = aws
            .call(
                Limit::Services,
                Stage::Observe,
                &format!("describe service {name}"),
                send,
            )
            .await?;
        let service = answer
            .services()
            .first()
            .ok_or_else(|| Failure::missing(format!("service {name} does not exist")))?;
        let deployment = |id: Option<&str>, outgoing, running: i32, desired| {
            Some(Deployment {
                id: id?.into(),
                outgoing,
                running: running as u32,
                desired,
            })
        };
        let deployments = (service.deployments().iter()).filter_map(|own| {
            deployment(
                own.id(),
                own.status() != Some("PRIMARY"),
                own.running_count,
                None,
            )
        });
        // A set that is not the primary one is on its way in, or is kept for a rollback, until it is scaled down.
        let sets = service.task_sets().iter().filter_map(|set| {
            let is_scaled = set.scale.is_some() || set.computed_desired_count > 0;
            let desired = is_scaled.then_some(set.computed_desired_count as u32);
            deployment(
                set.id(),
                set.status() == Some("DRAINING"),
                set.running_count,
                desired,
            )
        });
        let rules = service.deployment_configuration();
        let side_by_side = rules.filter(|rules| {
            rules
                .strategy()
                .is_some_and(|kind| *kind != DeploymentStrategy::Rolling)
        });
        let healthy_percent = rules
            .and_then(|rules| rules.minimum_healthy_percent)
            .filter(|_| side_by_side.is_none());
        Ok(Service {
            desired: service.desired_count as u32,
            running: service.running_count as u32,
            pending: service.pending_count as u32,
            least_healthy: ((service.desired_count * healthy_percent.unwrap_or(100).min(100))
                as u32)
                .div_ceil(100),
            bake_time: MINUTE
                * side_by_side
                    .and_then(|rules| rules.bake_time_in_minutes)
                    .map_or(0.0, f64::from),
            deployments: if service.task_sets().is_empty() {
                deployments.collect()
            } else {
                sets.collect()
            },
        })
    }

    async fn members(&self, service: &str) -> Answer<Vec<Member>> {
        let Placed { aws, cluster, .. } = self.placed().await?;
        let arns = all_pages(async |token| {
            aws.task_page(cluster, TasksOf::Service(service), token)
                .await
        })
        .await?;
        let tasks = aws.tasks(cluster, &arns).await?;
        let some_are_checked = tasks.iter().any(|task| {
            task.health_status()
                .is_some_and(|own| *own != HealthStatus::UnknownValue)
        });
        let mut members = Vec::new();
        for task in tasks
            .iter()
            .filter(|task| task.last_status() == Some("RUNNING"))
        {
            let health = self.health(aws, task, some_are_checked).await;
            members.extend(member(task).map(|member| Member { health, ..member }));
        }
        Ok(members)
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
            let described = aws
                .call(
                    Limit::Tasks,
                    Stage::LookUp,
                    "describe container instances",
                    send,
                )
                .await?;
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
        zone: task.availability_zone().unwrap_or_default().into(),
        started_at: task.started_at.map_or(i64::MAX, |start| start.secs()),
        health: Health::Unproven,
        host: task.container_instance_arn.clone(),
        draining: false,
    })
}
