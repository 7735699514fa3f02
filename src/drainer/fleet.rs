//! What a pass needs of the world.

use std::collections::HashMap;

use crate::config::{GroupConfig, OnDeadline};
use crate::failure::{Answer, Failure};
use crate::units::Seconds;

/// Auto Scaling and ECS. A method that takes a list and returns answers returns one for each, in order.
pub trait Fleet {
    /// Fails as missing if the group has no such terminate hook.
    async fn hook(&self, group: &GroupConfig) -> Answer<Hook>;
    async fn members(&self, group: &str) -> Answer<Members>;
    /// The start of the unfinished activity that takes each instance out of service, where there is one.
    async fn leaving_since(&self, group: &str, instances: &[&str]) -> Starts;
    async fn heartbeat(&self, group: &GroupConfig, instance: &str) -> Answer<()>;
    async fn complete(&self, group: &GroupConfig, instance: &str, result: OnDeadline)
    -> Answer<()>;
    /// Leaves out the instances that are not in the cluster.
    async fn container_instances(
        &self,
        cluster: &str,
        instances: &[&str],
    ) -> Answer<Vec<ContainerInstance>>;
    async fn drain(&self, cluster: &str, container_instances: &[&str]) -> Vec<Answer<()>>;
    /// Every task that has not really stopped.
    async fn live_tasks(&self, cluster: &str, container_instance: &str) -> Answer<Vec<LiveTask>>;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hook {
    pub heartbeat_timeout: Seconds,
}

impl Default for Hook {
    fn default() -> Self {
        Self {
            heartbeat_timeout: Seconds(3600.0),
        }
    }
}

impl Hook {
    pub const LONGEST: Seconds = Seconds(48.0 * 3600.0);

    /// After this no heartbeat holds an instance.
    pub fn limit(self) -> Seconds {
        (self.heartbeat_timeout * 100.0).min(Self::LONGEST)
    }
}

/// What was read before a failure still counts.
#[derive(Default)]
pub struct Starts {
    pub found: HashMap<String, i64>,
    pub failure: Option<Failure>,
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

impl Instance {
    pub fn is_terminating(&self) -> bool {
        matches!(
            self.state.as_str(),
            "Terminating:Wait" | "Warmed:Terminating:Wait"
        )
    }

    /// An instance waits there both on its way back to the warm pool and on its first way in.
    pub fn is_entering_pool(&self) -> bool {
        self.state == "Warmed:Pending:Wait"
    }

    /// Hooks also run on an instance that EC2 has terminated, which shows as unhealthy, and on a stopped one
    /// that leaves a warm pool.
    pub fn may_be_off(&self) -> bool {
        !self.healthy || self.state == "Warmed:Terminating:Wait"
    }
}

pub struct ContainerInstance {
    pub instance: String,
    pub arn: String,
    /// Or otherwise closed to new tasks.
    pub draining: bool,
    /// Without its ECS agent, no task is ever reported as stopped.
    pub connected: bool,
}

pub struct LiveTask {
    pub id: String,
    pub family: String,
    pub service: Option<String>,
    pub status: String,
}
