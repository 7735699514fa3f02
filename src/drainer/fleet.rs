//! What a pass needs from Auto Scaling and ECS.

use std::collections::HashMap;

use crate::config::{GroupConfig, OnDeadline};
use crate::failure::{Answer, Failure};
use crate::units::Seconds;

/// The calls to Auto Scaling and ECS that a pass makes. Instances are named by their EC2 ids, and container
/// instances by their ARNs.
pub trait Fleet {
    /// Returns the entry's terminate hook. Fails as missing if the group has no such hook.
    async fn hook(&self, group: &GroupConfig) -> Answer<Hook>;
    /// Lists the instances of the group and of its warm pool.
    async fn group_instances(&self, group: &str) -> Answer<GroupInstances>;
    /// Looks up when each of these instances began to leave the group.
    async fn leaving_times(&self, group: &str, instances: &[&str]) -> LeavingTimes;
    /// Restarts the hook's timeout for the instance, so that the instance keeps waiting.
    async fn heartbeat(&self, group: &GroupConfig, instance: &str) -> Answer<()>;
    /// Completes the instance's lifecycle action with this result, which lets the instance go.
    async fn complete(&self, group: &GroupConfig, instance: &str, result: OnDeadline)
    -> Answer<()>;
    /// Returns the cluster's registrations of these instances. An instance outside the cluster has none.
    async fn container_instances(
        &self,
        cluster: &str,
        instances: &[&str],
    ) -> Answer<Vec<ContainerInstance>>;
    /// Sets the container instances to DRAINING, and returns an answer for each, in order.
    async fn set_draining(&self, cluster: &str, container_instances: &[&str]) -> Vec<Answer<()>>;
    /// Lists the tasks on a container instance that have not stopped yet, including those that are stopping.
    async fn live_tasks(&self, cluster: &str, container_instance: &str) -> Answer<Vec<LiveTask>>;
}

/// The settings of a terminate hook.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hook {
    /// The hook lets an instance go once this much time has passed without a heartbeat.
    pub heartbeat_timeout: Seconds,
}

impl Default for Hook {
    /// Returns a hook with Auto Scaling's default timeout.
    fn default() -> Self {
        Self {
            heartbeat_timeout: Seconds(3600.0),
        }
    }
}

impl Hook {
    /// No hook holds an instance for longer than this, whatever its timeout.
    pub const LONGEST_HOLD: Seconds = Seconds(48.0 * 3600.0);
    /// No hook holds an instance for longer than this many of its heartbeat timeouts.
    const MOST_TIMEOUTS: f64 = 100.0;

    /// Returns the time after which Auto Scaling lets an instance go in spite of heartbeats.
    pub fn limit(self) -> Seconds {
        (self.heartbeat_timeout * Self::MOST_TIMEOUTS).min(Self::LONGEST_HOLD)
    }
}

/// The times at which instances began to leave their group.
#[derive(Default)]
pub struct LeavingTimes {
    /// The start of the unfinished scaling activity that takes each instance out of service, where one was found.
    pub by_instance: HashMap<String, i64>,
    /// The failure that cut the search short. The times that were found before it are still valid.
    pub failure: Option<Failure>,
}

/// The instances of a group and of its warm pool.
pub struct GroupInstances {
    pub instances: Vec<Instance>,
    /// Why the warm pool could not be read, in which case `instances` lacks the pool's instances.
    pub warm_pool_failure: Option<Failure>,
}

/// An EC2 instance, as its Auto Scaling group describes it.
#[derive(Clone, Debug, PartialEq)]
pub struct Instance {
    pub id: String,
    /// The lifecycle state, such as `InService` or `Terminating:Wait`.
    pub state: String,
    pub healthy: bool,
}

impl Instance {
    /// Returns true if a hook holds the instance before its termination.
    pub fn is_terminating(&self) -> bool {
        matches!(
            self.state.as_str(),
            "Terminating:Wait" | "Warmed:Terminating:Wait"
        )
    }

    /// Returns true if a hook holds the instance before it enters the warm pool. The state is the same for an
    /// instance that returns from service and for one that has just been launched.
    pub fn is_entering_pool(&self) -> bool {
        self.state == "Warmed:Pending:Wait"
    }

    /// Returns true if the instance may not be running. Hooks also hold an instance that EC2 has already terminated,
    /// which shows as unhealthy, and a stopped instance that leaves a warm pool.
    pub fn may_be_off(&self) -> bool {
        !self.healthy || self.state == "Warmed:Terminating:Wait"
    }
}

/// An EC2 instance's registration with an ECS cluster.
pub struct ContainerInstance {
    /// The id of the EC2 instance.
    pub instance: String,
    pub arn: String,
    /// ECS may still place new tasks on the instance.
    pub accepts_tasks: bool,
    /// The instance's ECS agent is connected. Without the agent, no task is ever reported as stopped.
    pub connected: bool,
}

/// An ECS task that has not stopped yet.
pub struct LiveTask {
    pub id: String,
    /// The family of the task's definition.
    pub family: String,
    /// The service that started the task. A standalone task has none.
    pub service: Option<String>,
    /// The status that ECS last saw, such as `RUNNING` or `STOPPING`.
    pub status: String,
}
