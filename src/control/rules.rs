//! What the user asked for.

use serde::{Deserialize, Serialize};

use super::policy::Policy;

/// ECS's limit on one service.
pub const MAX_TASKS: u32 = 5000;

/// A service's validated settings, as far as they bear on a decision.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rules {
    pub policy: Policy,
    /// Messages that one task works on at once; at least 1.
    pub concurrency: u32,
    /// Least seconds between scale-outs.
    pub scale_out_cooldown: f64,
    /// Least seconds from any change to a scale-in.
    pub scale_in_cooldown: f64,
    pub guard: Guard,
    pub paused: bool,
}

impl Rules {
    pub fn promise(&self) -> Option<&Promise> {
        match &self.policy {
            Policy::Wait(promise) => Some(promise),
            _ => None,
        }
    }

    pub fn workers(&self, tasks: u32) -> f64 {
        f64::from(tasks) * f64::from(self.concurrency)
    }

    /// The fewest tasks that hold this many workers. The cast saturates, and takes NaN to 0.
    pub fn tasks(&self, workers: f64) -> u32 {
        const ROUNDING_NOISE: f64 = 1e-9;
        (workers / f64::from(self.concurrency) - ROUNDING_NOISE).ceil() as u32
    }
}

/// The settings of the `wait` policy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Promise {
    /// Seconds; 0 means that a worker is idle when a message arrives.
    pub max_wait: f64,
    /// Above 0 and below 100.
    pub percentile: f64,
    /// Seconds; replaces the measurement.
    pub service_time: Option<f64>,
    /// Seconds; replaces the measurement.
    pub startup_time: Option<f64>,
    pub forecast: bool,
}

impl Default for Promise {
    fn default() -> Self {
        Self { max_wait: 60.0, percentile: 95.0, service_time: None, startup_time: None, forecast: true }
    }
}

impl Promise {
    /// The share of messages that may be late.
    pub fn allowance(&self) -> f64 {
        1.0 - self.percentile / 100.0
    }

    /// The wait that plans aim at. Aimed at `max_wait` itself, half of the messages would miss it by a little.
    pub fn aim(&self) -> f64 {
        0.95 * self.max_wait
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Guard {
    Auto,
    InFlight,
    Protected,
    Idle,
    None,
}

/// Limits on the desired count; `min` is never above `max`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bounds {
    pub min: u32,
    pub max: u32,
}
