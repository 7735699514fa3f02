//! Everything that a decision depends on. A record holds it whole, so the decision can be replayed.

use serde::{Deserialize, Serialize};

use super::estimate::Estimate;
use super::{Bounds, Depth, Recent, Rules, Tasks};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Situation {
    pub rules: Rules,
    /// With the schedules that are active applied.
    pub bounds: Bounds,
    pub tasks: Tasks,
    /// `None` when SQS could not be read.
    pub depth: Option<Depth>,
    /// CloudWatch answered for the state and for the rates.
    pub metrics_read: bool,
    pub estimate: Estimate,
    pub recent: Recent,
    pub stop: StopFacts,
}

/// What stopping a task would do. It is looked up only when a scale-in depends on it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StopFacts {
    /// Seconds from SIGTERM to SIGKILL.
    pub timeout: Option<f64>,
    /// Tasks under ECS scale-in protection.
    pub protected_tasks: Option<u32>,
}

impl StopFacts {
    /// ECS's stop timeout for a container that sets none.
    pub const DEFAULT_TIMEOUT: f64 = 30.0;
}

impl Situation {
    /// Seconds until a task that the next tick launches takes its first message.
    pub fn reaction_time(&self) -> f64 {
        self.estimate.tick + self.estimate.slow_startup()
    }
}
