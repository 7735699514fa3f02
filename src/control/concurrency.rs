//! The conversion between tasks and workers.

use serde::{Deserialize, Serialize};

use crate::units::Seconds;

/// The jobs that a full task runs at once, on average. It is a fraction where workers rest or poll in rounds.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
pub struct Concurrency(pub f64);

impl Default for Concurrency {
    fn default() -> Self {
        Self(1.0)
    }
}

impl Concurrency {
    /// Returns the workers that so many tasks hold.
    pub fn workers(self, tasks: u32) -> f64 {
        f64::from(tasks) * self.0
    }

    /// Returns the fewest tasks that hold this many workers. The cast saturates, and takes NaN to 0.
    pub fn tasks(self, workers: f64) -> u32 {
        const ROUNDING_NOISE: f64 = 1e-9;
        (workers / self.0 - ROUNDING_NOISE).ceil() as u32
    }

    /// Returns the task-seconds that a job of this length takes.
    pub fn cost(self, service_time: Seconds) -> Seconds {
        service_time * self.0.recip()
    }

    /// Returns the count of tasks whose workers come nearest to this many.
    pub fn nearest_tasks(self, workers: f64) -> u32 {
        (workers / self.0).round() as u32
    }
}
