//! The settings of an entry that bear on its count.

use serde::{Deserialize, Serialize};

use super::concurrency::Concurrency;
use super::serialise::is_default;
use super::tuning::Tuning;
use crate::units::Seconds;

/// The most tasks that ECS allows one service.
pub const MAX_TASKS: u32 = 5000;
pub const MAX_CONCURRENCY: u32 = 10_000;

/// A service's validated settings, as far as they bear on a decision.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rules {
    pub policy: Policy,
    /// The jobs that one task runs at once, which is at least 1.
    pub concurrency: u32,
    /// True if the entry states no concurrency, so that `concurrency` is 1 and the true one has to be found.
    #[serde(default, skip_serializing_if = "is_default")]
    pub finds_concurrency: bool,
    /// The least time between scale-outs.
    pub scale_out_cooldown: Seconds,
    /// The least time from any change to a scale-in.
    pub scale_in_cooldown: Seconds,
    pub guard: Guard,
    /// The share of jobs, from 0 to 1, that scale-ins under [`Guard::Auto`] may cut off.
    pub max_interrupted: Option<f64>,
    /// The most that the count falls in a minute.
    pub max_scale_in: Option<Step>,
    pub paused: bool,
    #[serde(skip)]
    pub tuning: &'static Tuning,
}

/// The size of a change in the count.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    /// A share of the count, from 0 to 1. It comes to at least one task.
    Share(f64),
    Tasks(u32),
}

impl Step {
    /// Returns the tasks that this step comes to at a count of `tasks`.
    pub fn size_at(self, tasks: u32) -> u32 {
        match self {
            Self::Share(share) => ((f64::from(tasks) * share) as u32).max(1),
            Self::Tasks(step) => step,
        }
    }
}

impl Rules {
    pub fn promise(&self) -> Option<&Promise> {
        match &self.policy {
            Policy::Wait(promise) => Some(promise),
            _ => None,
        }
    }

    pub fn max_wait(&self) -> Option<Seconds> {
        self.promise().map(|promise| promise.max_wait)
    }

    pub fn stated_service_time(&self) -> Option<Seconds> {
        self.promise()?.service_time
    }

    pub fn stated_startup_time(&self) -> Option<Seconds> {
        self.promise()?.startup_time
    }

    /// Returns the concurrency to go by until the tasks have shown theirs.
    pub fn first_concurrency(&self) -> Concurrency {
        Concurrency(self.concurrency.into())
    }

    /// Returns the workers of so many tasks, at the concurrency that the entry states.
    pub fn workers(&self, tasks: u32) -> f64 {
        self.first_concurrency().workers(tasks)
    }
}

/// The way in which the demand is worked out. `Backlog` and `Threshold` are the *policies by depth*.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Policy {
    /// Runs the fewest tasks that keep a promise.
    Wait(Promise),
    /// Runs a task for every so many visible messages.
    Backlog { per_task: f64 },
    /// Adds `step` tasks above one count of visible messages, and removes as many below another.
    Threshold { above: f64, below: f64, step: u32 },
}

/// The settings of the `wait` policy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Promise {
    /// The longest wait that is on time. Zero means that a worker is idle when a message arrives.
    pub max_wait: Seconds,
    /// The percentage of messages that must be on time, above 0 and below 100.
    pub percentile: f64,
    /// The service time and the start-up time that the entry states, in place of measured ones.
    pub service_time: Option<Seconds>,
    pub startup_time: Option<Seconds>,
    pub forecast: bool,
}

impl Default for Promise {
    fn default() -> Self {
        Self {
            max_wait: Seconds(60.0),
            percentile: 95.0,
            service_time: None,
            startup_time: None,
            forecast: true,
        }
    }
}

impl Promise {
    /// Returns the share of messages that may be late.
    pub fn allowance(&self) -> f64 {
        1.0 - self.percentile / 100.0
    }
}

/// The setting `scale_in_guard`, which says what a scale-in must spare.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Guard {
    /// Keeps the jobs that are cut off within a budget, and finds out what protects the tasks.
    Auto,
    /// Keeps as many tasks as the running jobs fill.
    InFlight,
    /// Acts as `Auto`, and is told that the workers protect their own tasks.
    Protected,
    /// Acts as `Auto`, and is told that the agent protects the tasks.
    Agent,
    /// Keeps every task while any job runs.
    Idle,
    None,
}

/// The fewest and the most tasks that may be asked for. `min` is never above `max`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bounds {
    pub min: u32,
    pub max: u32,
}
