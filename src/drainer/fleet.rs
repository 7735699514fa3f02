//! What a pass needs of the world.

use std::collections::HashMap;
use std::time::Duration;

use super::Probe;
use crate::config::{GroupConfig, OnDeadline};
use crate::failure::{Answer, Failure};

/// Auto Scaling and ECS. A method that takes a list and returns answers returns one for each, in order.
pub trait Fleet {
    /// Fails as missing if the group has no such terminate hook.
    async fn hook(&self, group: &GroupConfig) -> Answer<Hook>;
    async fn members(&self, group: &str) -> Answer<Members>;
    /// The start of the unfinished activity that takes each instance out of service, where there is one.
    async fn leaving_since(&self, group: &str, instances: &[&str]) -> Answer<HashMap<String, i64>>;
    async fn heartbeat(&self, group: &GroupConfig, instance: &str) -> Answer<()>;
    async fn complete(&self, group: &GroupConfig, instance: &str, result: OnDeadline) -> Answer<()>;
    /// Leaves out the instances that are not in the cluster.
    async fn container_instances(&self, cluster: &str, instances: &[&str]) -> Answer<Vec<ContainerInstance>>;
    async fn drain(&self, cluster: &str, container_instances: &[&str]) -> Vec<Answer<()>>;
    /// Every task that has not really stopped.
    async fn live_tasks(&self, cluster: &str, container_instance: &str) -> Answer<Vec<LiveTask>>;
}

/// Running the probe on instances.
pub trait Hosts {
    /// For each instance, the id of the command that it got.
    async fn send(&self, instances: &[&str], probe: &Probe) -> Vec<Answer<String>>;
    /// Both list only the runs that have ended.
    async fn replies(&self, command: &str) -> Answer<Vec<Reply>>;
    async fn replies_since(&self, instance: &str, since: i64) -> Answer<Vec<Reply>>;
    /// Waits, unless the time for waiting is used up.
    async fn pause(&self, length: Duration) -> bool;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hook {
    /// Seconds.
    pub heartbeat_timeout: f64,
}

impl Default for Hook {
    fn default() -> Self {
        Self { heartbeat_timeout: 3600.0 }
    }
}

impl Hook {
    /// Seconds after which no heartbeat holds an instance.
    pub fn limit(self) -> f64 {
        (100.0 * self.heartbeat_timeout).min(48.0 * 3600.0)
    }
}

pub struct Members {
    /// With those of the warm pool, unless that could not be read.
    pub instances: Vec<Instance>,
    pub warm_pool_failure: Option<Failure>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Instance {
    pub id: String,
    pub state: String,
    pub healthy: bool,
}

pub struct ContainerInstance {
    pub instance: String,
    pub arn: String,
    /// Or otherwise closed to new tasks.
    pub draining: bool,
}

pub struct LiveTask {
    pub id: String,
    pub family: String,
    pub service: Option<String>,
    pub status: String,
}

#[derive(Clone, Debug)]
pub struct Reply {
    pub instance: String,
    pub sent_at: i64,
    pub label: String,
    /// What the probe printed, or the status with which it failed.
    pub output: Result<String, String>,
}
