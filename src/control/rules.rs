//! What the user asked for.

use super::concurrency::Concurrency;
use super::tuning::Tuning;
use crate::units::Seconds;

/// ECS's limit on one service.
pub const MAX_TASKS: u32 = 5000;
pub const MAX_CONCURRENCY: u32 = 10_000;

/// A service's validated settings, as far as they bear on a decision.
#[derive(Clone, Debug, PartialEq)]
pub struct Rules {
    pub policy: Policy,
    /// Messages that one task works on at once; at least 1.
    pub concurrency: u32,
    /// The configuration states none, so `concurrency` is 1.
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
    pub tuning: &'static Tuning,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    /// From 0 to 1, and at least one task.
    Share(f64),
    Tasks(u32),
}

impl Step {
    pub fn of(self, tasks: u32) -> u32 {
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

    /// Returns the concurrency to go by until the tasks have shown theirs.
    pub fn first_concurrency(&self) -> Concurrency {
        Concurrency(self.concurrency.into())
    }

    pub fn workers(&self, tasks: u32) -> f64 {
        self.first_concurrency().workers(tasks)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Policy {
    Wait(Promise),
    /// A task for every so many visible messages.
    Backlog {
        per_task: f64,
    },
    /// `step` tasks out above one count of visible messages, and in below another.
    Threshold {
        above: f64,
        below: f64,
        step: u32,
    },
}

/// The settings of the `wait` policy.
#[derive(Clone, Debug, PartialEq)]
pub struct Promise {
    /// Zero means that a worker is idle when a message arrives.
    pub max_wait: Seconds,
    /// Above 0 and below 100.
    pub percentile: f64,
    /// Replaces the measurement.
    pub service_time: Option<Seconds>,
    /// Replaces the measurement.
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
    /// The share of messages that may be late.
    pub fn allowance(&self) -> f64 {
        1.0 - self.percentile / 100.0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guard {
    Auto,
    InFlight,
    Protected,
    Agent,
    Idle,
    None,
}

/// Limits on the desired count; `min` is never above `max`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    pub min: u32,
    pub max: u32,
}
