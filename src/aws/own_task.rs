//! Implements the agent's [`Scheduler`] for the ECS task in which it runs, with the task's two local endpoints and
//! ECS's API.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::time::Duration;

use aws_sdk_ecs::types::{self, DeploymentStrategy, HealthStatus};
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
use crate::watch::{Deployment, Health, Scheduler, Service, Task};

/// The time that a local endpoint gets to answer. The ECS agent allows itself 4 seconds for a protection call.
const LOCAL_TIMEOUT: Duration = Duration::from_secs(5);
/// ECS counts a task without a health check as working once it has run for this many seconds.
const WORKING_AFTER: i64 = 40;
/// With any usual settings, a health check has passed or failed once its task has run for this many seconds.
const SURELY_CHECKED_AFTER: i64 = 900;
/// The time for all the API calls that one method makes.
const TIME_BUDGET: Duration = Duration::from_secs(20);
/// ECS describes at most this many container instances in one call.
const HOSTS_A_CALL: usize = 100;

/// The ECS task in which the agent runs.
pub struct ThisTask {
    /// The ECS agent's endpoint, which sets the task's protection.
    agent_uri: String,
    /// The endpoint that gives the task's cluster and ARN.
    metadata_uri: String,
    api: OnceCell<Api>,
    /// Whether each task definition has a health check, or `None` for a definition that could not be read.
    health_checks: RefCell<HashMap<String, Option<bool>>>,
}

/// A client for the task's region, and the names by which ECS's API knows the task.
struct Api {
    aws: Aws,
    cluster: String,
    task_arn: String,
}

impl Api {
    /// Reads the task's cluster and ARN from its metadata, and makes a client for the region in the ARN.
    async fn connect(metadata_uri: &str) -> Answer<Self> {
        let uri = format!("{metadata_uri}/task");
        let metadata = ask_local_endpoint(Method::GET, uri, String::new()).await?;
        let incomplete = || Failure::other("the task's metadata names no cluster and ARN");
        let cluster = metadata["Cluster"].as_str().ok_or_else(incomplete)?;
        let task_arn = metadata["TaskARN"].as_str().ok_or_else(incomplete)?;
        let region = task_arn.split(':').nth(3).ok_or_else(incomplete)?;
        Ok(Self {
            aws: Aws {
                tries_again: false,
                ..Aws::in_region(region).await
            },
            cluster: cluster.into(),
            task_arn: task_arn.into(),
        })
    }

    async fn describe_this_task(&self) -> Answer<types::Task> {
        let arns = std::slice::from_ref(&self.task_arn);
        let mut tasks = self.aws.tasks(&self.cluster, arns).await?;
        tasks.pop().ok_or_else(unknown_task)
    }
}

impl ThisTask {
    /// Finds the local endpoints in the variables that ECS sets. Returns `None` outside ECS.
    pub fn from_env() -> Option<Self> {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        Some(Self {
            agent_uri: variable("ECS_AGENT_URI")?,
            metadata_uri: variable("ECS_CONTAINER_METADATA_URI_V4")?,
            api: OnceCell::new(),
            health_checks: RefCell::default(),
        })
    }

    /// Returns the way to ECS's API, which is set up on first use, and gives its calls a new time budget.
    async fn api(&self) -> Answer<&Api> {
        let connect = || Api::connect(&self.metadata_uri);
        let api = self.api.get_or_try_init(connect).await?;
        api.aws.allow(TIME_BUDGET);
        Ok(api)
    }

    /// Returns the stop timeout of the container that runs the agent, or else the shortest that may be the worker's.
    pub async fn stop_timeout(&self) -> Answer<Seconds> {
        let api = self.api().await?;
        let task = api.describe_this_task().await?;
        let definition_arn = task.task_definition_arn.ok_or_else(unknown_task)?;
        let definition = api.aws.task_definition(&definition_arn).await?;
        let mut containers = definition.container_definitions.unwrap_or_default();
        if containers.iter().any(runs_agent) {
            containers.retain(runs_agent);
        }
        let facts = stop_facts(&containers, None)?.facts;
        Ok(facts.timeout.unwrap_or(StopFacts::DEFAULT_TIMEOUT))
    }

    /// Returns whether ECS would count the task as working.
    ///
    /// A task whose health check has not passed yet looks just like a task that has no check, so its definition has
    /// to tell. If that cannot be read, a young task is taken to have a check when other tasks of its service do.
    async fn health(&self, aws: &Aws, task: &types::Task, service_has_checks: bool) -> Health {
        let now = jiff::Timestamp::now().as_second();
        let age = task.started_at.map_or(0, |start| now - start.secs());
        match task.health_status() {
            Some(HealthStatus::Healthy) => return Health::Working,
            Some(HealthStatus::Unhealthy) => return Health::Unhealthy,
            _ if age < WORKING_AFTER => return Health::Unproven,
            _ => {}
        }
        let definition_arn = task.task_definition_arn().unwrap_or_default();
        let awaits_check = match self.has_health_check(aws, definition_arn).await {
            Ok(Some(has_check)) => has_check,
            Ok(None) => service_has_checks && age < SURELY_CHECKED_AFTER,
            Err(_throttled) => true,
        };
        if awaits_check {
            Health::Unproven
        } else {
            Health::Working
        }
    }

    /// Returns whether an essential container of the definition has a health check, or `None` if the definition
    /// cannot be read. Each answer is remembered. Fails only if the call is throttled, and may be tried again.
    async fn has_health_check(&self, aws: &Aws, definition_arn: &str) -> Answer<Option<bool>> {
        if let Some(&remembered) = self.health_checks.borrow().get(definition_arn) {
            return Ok(remembered);
        }
        let has_check = match aws.task_definition(definition_arn).await {
            Ok(definition) => Some(definition.container_definitions().iter().any(|container| {
                container.essential != Some(false) && container.health_check.is_some()
            })),
            Err(failure) if failure.kind == FailureKind::Deferred => return Err(failure),
            Err(_) => None,
        };
        self.health_checks
            .borrow_mut()
            .insert(definition_arn.into(), has_check);
        Ok(has_check)
    }
}

impl Scheduler for ThisTask {
    async fn set_protection(&self, lease: Option<Seconds>) -> Answer<()> {
        let body = match lease {
            Some(lease) => {
                let minutes = (lease / MINUTE).ceil() as u32;
                json!({ "ProtectionEnabled": true, "ExpiresInMinutes": minutes })
            }
            None => json!({ "ProtectionEnabled": false }),
        };
        let uri = format!("{}/task-protection/v1/state", self.agent_uri);
        let response = ask_local_endpoint(Method::PUT, uri, body.to_string()).await?;
        let cause = response["failure"]["Reason"]
            .as_str()
            .or(response["error"]["Code"].as_str())
            .unwrap_or_default();
        if cause.is_empty() && response["protection"].is_object() {
            Ok(())
        } else {
            Err(protection_failure(cause))
        }
    }

    async fn this_task(&self) -> Answer<Task> {
        let task = self.api().await?.describe_this_task().await?;
        to_task(&task, Health::Unproven)
            .ok_or_else(|| Failure::new(FailureKind::Refused, "this task belongs to no service"))
    }

    async fn service(&self, name: &str) -> Answer<Service> {
        let Api { aws, cluster, .. } = self.api().await?;
        let what = &format!("describe service {name}");
        let send = || {
            aws.ecs
                .describe_services()
                .cluster(cluster)
                .services(name)
                .send()
        };
        let output = aws
            .call(Limit::Services, Stage::Observe, what, send)
            .await?;
        match output.services().first() {
            Some(service) => Ok(to_service(service)),
            None => Err(Failure::missing(format!("service {name} does not exist"))),
        }
    }

    async fn running_tasks(&self, service: &str) -> Answer<Vec<Task>> {
        let Api { aws, cluster, .. } = self.api().await?;
        let selection = TasksOf::Service(service);
        let arns = all_pages(async |token| aws.task_page(cluster, selection, token).await).await?;
        let described = aws.tasks(cluster, &arns).await?;
        let service_has_checks = described.iter().any(|task| {
            task.health_status()
                .is_some_and(|status| *status != HealthStatus::UnknownValue)
        });
        let mut tasks = Vec::new();
        for task in &described {
            if task.last_status() == Some("RUNNING") {
                let health = self.health(aws, task, service_has_checks).await;
                tasks.extend(to_task(task, health));
            }
        }
        Ok(tasks)
    }

    async fn draining_hosts(&self, hosts: &[String]) -> Answer<HashSet<String>> {
        let Api { aws, cluster, .. } = self.api().await?;
        let what = "describe container instances";
        let mut draining = HashSet::new();
        for batch in hosts.chunks(HOSTS_A_CALL) {
            let send = || {
                aws.ecs
                    .describe_container_instances()
                    .cluster(cluster)
                    .set_container_instances(Some(batch.to_vec()))
                    .send()
            };
            let output = aws.call(Limit::Tasks, Stage::LookUp, what, send).await?;
            for host in output.container_instances.unwrap_or_default() {
                if host.status() == Some("DRAINING") {
                    draining.extend(host.container_instance_arn);
                }
            }
        }
        Ok(draining)
    }
}

/// Sends a request to one of the task's local endpoints, and returns the JSON in the response. The status is
/// ignored, since a refusal may come with 200 too.
async fn ask_local_endpoint(method: Method, uri: String, body: String) -> Answer<Value> {
    let exchange = async {
        let request = Request::builder()
            .method(method)
            .uri(&uri)
            .header("content-type", "application/json")
            .body(body)?;
        let client = Client::builder(TokioExecutor::new()).build_http();
        let response = client.request(request).await?;
        let bytes = response.into_body().collect().await?.to_bytes();
        anyhow::Ok(serde_json::from_slice(&bytes)?)
    };
    let result = timeout(LOCAL_TIMEOUT, exchange)
        .await
        .unwrap_or_else(|elapsed| Err(elapsed.into()));
    result.map_err(|error| Failure::other(format!("cannot ask {uri}: {error:#}")))
}

fn unknown_task() -> Failure {
    Failure::other("ECS does not know this task yet")
}

/// Returns the failure for the cause that the ECS agent gave for not setting the protection.
fn protection_failure(cause: &str) -> Failure {
    let failure = |kind, advice: &str| {
        let message = format!("cannot set the task's protection: {cause}{advice}");
        Failure::new(kind, message)
    };
    match cause {
        "DEPLOYMENT_BLOCKED" => failure(
            FailureKind::Blocked,
            "; the service has more protected tasks than it wants",
        ),
        "TASK_STOPPING_OR_STOPPED" => failure(FailureKind::Stopping, ""),
        // ECS may also say this for some seconds of a task that is still pending, so it is no final refusal.
        "TASK_NOT_VALID" => failure(
            FailureKind::Other,
            "; only a service's running tasks can be protected",
        ),
        _ if cause.starts_with("AccessDenied") => failure(
            FailureKind::Refused,
            "; allow the task role ecs:UpdateTaskProtection",
        ),
        _ => failure(FailureKind::Other, ""),
    }
}

/// Converts ECS's description of a task. Returns `None` for a task that belongs to no service.
fn to_task(task: &types::Task, health: Health) -> Option<Task> {
    Some(Task {
        arn: task.task_arn()?.into(),
        service: task.group()?.strip_prefix("service:")?.into(),
        deployment: task.started_by().unwrap_or_default().into(),
        zone: task.availability_zone().unwrap_or_default().into(),
        started_at: task.started_at.map_or(i64::MAX, |start| start.secs()),
        health,
        host: task.container_instance_arn.clone(),
        on_draining_host: false,
    })
}

fn to_service(service: &types::Service) -> Service {
    let mut healthy_percent = 100;
    let mut bake_minutes = 0;
    if let Some(config) = service.deployment_configuration() {
        // Any strategy but the rolling one runs the whole new version beside the old, and then lets it bake.
        match config.strategy() {
            None | Some(DeploymentStrategy::Rolling) => {
                healthy_percent = config.minimum_healthy_percent.unwrap_or(100).min(100);
            }
            Some(_) => bake_minutes = config.bake_time_in_minutes.unwrap_or(0),
        }
    }
    let deployments = match service.task_sets() {
        [] => service
            .deployments()
            .iter()
            .filter_map(to_deployment)
            .collect(),
        task_sets => task_sets
            .iter()
            .filter_map(task_set_to_deployment)
            .collect(),
    };
    Service {
        desired: service.desired_count as u32,
        running: service.running_count as u32,
        pending: service.pending_count as u32,
        minimum_healthy: ((service.desired_count * healthy_percent) as u32).div_ceil(100),
        bake_time: MINUTE * f64::from(bake_minutes),
        deployments,
    }
}

fn to_deployment(deployment: &types::Deployment) -> Option<Deployment> {
    Some(Deployment {
        id: deployment.id()?.into(),
        outgoing: deployment.status() != Some("PRIMARY"),
        running: deployment.running_count as u32,
        desired: None,
    })
}

/// Converts a task set. A set that is not the primary one may be on its way in, or be kept for a rollback, so it is
/// outgoing only once it drains.
fn task_set_to_deployment(set: &types::TaskSet) -> Option<Deployment> {
    let has_count = set.scale.is_some() || set.computed_desired_count > 0;
    Some(Deployment {
        id: set.id()?.into(),
        outgoing: set.status() == Some("DRAINING"),
        running: set.running_count as u32,
        desired: has_count.then_some(set.computed_desired_count as u32),
    })
}
