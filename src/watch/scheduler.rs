//! What a task's agent can ask of ECS.

use std::collections::HashSet;

use crate::failure::Answer;
use crate::units::Seconds;

/// ECS's service scheduler, as the agent of one task sees it.
pub trait Scheduler {
    /// Protects this task from scale-in for the length of the lease. `None` removes the protection.
    async fn set_protection(&self, lease: Option<Seconds>) -> Answer<()>;
    /// Describes the task in which the agent runs. Fails as refused if the task belongs to no service.
    async fn this_task(&self) -> Answer<Task>;
    async fn service(&self, name: &str) -> Answer<Service>;
    /// Lists the service's running tasks that ECS has not told to stop.
    async fn running_tasks(&self, service: &str) -> Answer<Vec<Task>>;
    /// Returns those of the container instances that are draining.
    async fn draining_hosts(&self, hosts: &[String]) -> Answer<HashSet<String>>;
}

/// A task of an ECS service.
#[derive(Clone, Debug, Default)]
pub struct Task {
    pub arn: String,
    /// The name of the task's service.
    pub service: String,
    /// The id of the deployment or task set that started the task.
    pub deployment: String,
    /// The task's availability zone.
    pub zone: String,
    pub started_at: i64,
    pub health: Health,
    /// The ARN of the task's container instance. A task on Fargate has none.
    pub host: Option<String>,
    /// The task's container instance is draining. The watch sets this from [`Scheduler::draining_hosts`].
    pub on_draining_host: bool,
}

/// Whether ECS would count a task as working.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Health {
    /// The task's health check has not passed yet, or the task has no check and has only just started.
    #[default]
    Unproven,
    Working,
    Unhealthy,
}

/// An ECS service, with its counts of tasks.
#[derive(Clone, Debug, Default)]
pub struct Service {
    pub desired: u32,
    pub running: u32,
    pub pending: u32,
    /// How many tasks must keep working while others are replaced, according to `minimumHealthyPercent`.
    pub minimum_healthy: u32,
    /// How long old tasks stay after they have been replaced, in case of a rollback.
    pub bake_time: Seconds,
    /// The service's deployments, or its task sets if it has those.
    pub deployments: Vec<Deployment>,
}

/// A deployment or a task set: the tasks of a service that run one version.
#[derive(Clone, Debug)]
pub struct Deployment {
    pub id: String,
    /// Another deployment is replacing this one.
    pub outgoing: bool,
    pub running: u32,
    /// The desired count of a task set. A deployment goes by its service's count.
    pub desired: Option<u32>,
}
