//! The seam behind which the tasks are.

use std::collections::BTreeSet;

use async_trait::async_trait;

use crate::config::{Address, ServiceConfig};
use crate::control::pace::Launches;
use crate::control::{Bounds, StopFacts, Tasks};
use crate::failure::Answer;

/// A kind of thing whose count can be set.
#[async_trait(?Send)]
pub trait Target {
    /// Returns each target's counts and overrides. It is called on every tick, and the other reads only now and then.
    async fn describe(&self, addresses: &[&Address], now: i64) -> Vec<Answer<TargetState>>;

    /// Returns when some of the tasks were launched, and when they began to run.
    async fn launches(&self, config: &ServiceConfig) -> Answer<Launches>;

    /// Lists the tasks. The list is empty where they cannot be told apart.
    async fn task_list(&self, _config: &ServiceConfig) -> Answer<TaskList> {
        Ok(TaskList::default())
    }

    /// Returns what stopping a task would do, apart from the count of protected tasks.
    async fn stopping(&self, config: &ServiceConfig, state: &TargetState) -> Answer<Stopping>;

    /// Counts the tasks that a scale-in would not stop.
    async fn protected_tasks(&self, config: &ServiceConfig) -> Answer<u32>;

    /// Sets the desired count. It fails as superseded if the count is seen to be no longer `from`.
    async fn set_desired(&self, config: &ServiceConfig, from: u32, to: u32) -> Answer<()>;

    /// Stops one task at the moment at which the source shows it idle. Returns true if the count is now `from - 1`, and
    /// false if no task was idle in time. It is called only where [`StopFacts::stops_idle_task`] holds.
    async fn stop_idle_task(&self, _config: &ServiceConfig, _from: u32) -> Answer<bool> {
        Ok(false)
    }
}

/// What a target says of itself.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TargetState {
    pub tasks: Tasks,
    /// The name of what the tasks run, such as a task definition. It changes whenever their settings do.
    pub revision: Option<String>,
    pub fargate: bool,
    /// The counts outside which the target refuses a change.
    pub sizes: Option<Bounds>,
    /// The tags whose keys begin with `headroom:`, which hold the overrides.
    pub tags: Vec<(String, String)>,
    pub account: Option<String>,
    /// A sentence that says why it is unknown whether a rollout is under way. `tasks` then says that one has just begun.
    pub doubt: Option<String>,
    /// A sentence with the platform's own words on why tasks do not start.
    pub complaint: Option<String>,
}

/// A service's tasks, with those that are starting.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TaskList {
    pub tasks: u32,
    /// The host names by which the tasks may know themselves, each up to its first dot.
    pub hosts: BTreeSet<String>,
    /// Several tasks may have one host name, so the hosts do not count the tasks.
    pub share_hosts: bool,
    /// When the oldest task was created, if all were listed.
    pub oldest: Option<i64>,
}

/// What stopping a task would do.
#[derive(Clone, Debug, Default)]
pub struct Stopping {
    pub facts: StopFacts,
    /// A sentence that says why the facts may be wrong, as when the stop timeout may be a sidecar's.
    pub doubt: Option<String>,
}

impl From<StopFacts> for Stopping {
    fn from(facts: StopFacts) -> Self {
        Self { facts, doubt: None }
    }
}
