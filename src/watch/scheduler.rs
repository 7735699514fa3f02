//! What a task can ask of ECS.

use std::collections::HashSet;

use crate::control::Seconds;
use crate::failure::Answer;

pub trait Scheduler {
    /// For so long, or with `None` no longer.
    async fn protect(&self, lease: Option<Seconds>) -> Answer<()>;
    /// Refused for a task that belongs to no service.
    async fn own_task(&self) -> Answer<Member>;
    async fn service(&self, name: &str) -> Answer<Service>;
    /// Those that ECS has not told to stop.
    async fn task_arns(&self, service: &str) -> Answer<Vec<String>>;
    async fn running_members(&self, arns: &[String]) -> Answer<Vec<Member>>;
    /// Those of the container instances that are draining.
    async fn draining(&self, hosts: &[String]) -> Answer<HashSet<String>>;
}

#[derive(Clone, Debug, Default)]
pub struct Member {
    pub arn: String,
    pub service: String,
    pub deployment: String,
    /// The container instance; there is none on Fargate.
    pub host: Option<String>,
    pub draining: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Service {
    pub desired: u32,
    pub running: u32,
    pub pending: u32,
    /// The tasks that must keep running while others are replaced, by `minimumHealthyPercent`.
    pub least_healthy: u32,
    /// Or task sets.
    pub deployments: Vec<Deployment>,
}

#[derive(Clone, Debug)]
pub struct Deployment {
    pub id: String,
    pub outgoing: bool,
    pub running: u32,
}
