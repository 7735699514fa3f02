//! What a task can ask of ECS.

use std::collections::HashSet;

use crate::failure::Answer;
use crate::units::Seconds;

pub trait Scheduler {
    /// For so long, or with `None` no longer.
    async fn protect(&self, lease: Option<Seconds>) -> Answer<()>;
    /// Refused for a task that belongs to no service.
    async fn own_task(&self) -> Answer<Member>;
    async fn service(&self, name: &str) -> Answer<Service>;
    /// The service's running tasks that ECS has not told to stop.
    async fn members(&self, service: &str) -> Answer<Vec<Member>>;
    /// Those of the container instances that are draining.
    async fn draining(&self, hosts: &[String]) -> Answer<HashSet<String>>;
}

#[derive(Clone, Debug, Default)]
pub struct Member {
    pub arn: String,
    pub service: String,
    pub deployment: String,
    pub zone: String,
    pub started_at: i64,
    pub health: Health,
    /// The container instance; there is none on Fargate.
    pub host: Option<String>,
    pub draining: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Health {
    /// Its health check has not passed yet, or it has none and has only just started.
    #[default]
    Unproven,
    Working,
    Unhealthy,
}

#[derive(Clone, Debug, Default)]
pub struct Service {
    pub desired: u32,
    pub running: u32,
    pub pending: u32,
    /// The tasks that must keep working while others are replaced, by `minimumHealthyPercent`.
    pub least_healthy: u32,
    /// How long old tasks stay after they have been replaced, in case of a rollback.
    pub bake_time: Seconds,
    /// Or task sets.
    pub deployments: Vec<Deployment>,
}

#[derive(Clone, Debug)]
pub struct Deployment {
    pub id: String,
    pub outgoing: bool,
    pub running: u32,
    /// A task set has a count of its own.
    pub desired: Option<u32>,
}
