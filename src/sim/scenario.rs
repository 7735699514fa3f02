//! The description of a run: everything but which scaler is in charge.

use super::arrivals::Traffic;
use super::workers::Workers;
use crate::config::ServiceConfig;
use crate::units::Seconds;

#[derive(Clone, Copy)]
pub struct Scenario<'a> {
    /// The queues, in the order in which workers take from them. There is at least one, and all cover the same period.
    /// A single one stands for all of the service's queues.
    pub queues: &'a [Played],
    pub service: &'a ServiceConfig,
    pub workers: Workers,
    /// The seconds between headroom's ticks.
    pub tick: i64,
    pub seed: u64,
}

/// A queue's traffic, and the promise that it is scored against.
#[derive(Clone)]
pub struct Played {
    pub traffic: Traffic,
    pub max_wait: Seconds,
    pub percentile: f64,
}

impl Scenario<'_> {
    /// Returns the length of the run in seconds.
    pub fn duration(&self) -> i64 {
        self.queues[0].traffic.duration()
    }

    /// Returns the jobs that a task truly runs at once when the run begins.
    pub fn concurrency(&self) -> u32 {
        self.workers
            .concurrency
            .unwrap_or(self.service.rules.concurrency)
    }

    /// Returns the queue that workers take from last, whose waits the timeline shows.
    pub fn last(&self) -> &Played {
        &self.queues[self.queues.len() - 1]
    }

    /// Returns the messages sent in each minute to all queues together.
    pub fn arrivals(&self) -> Vec<f64> {
        let sent = |minute: usize| {
            self.queues
                .iter()
                .map(|queue| f64::from(queue.traffic.minutes[minute]))
                .sum()
        };
        (0..self.last().traffic.minutes.len()).map(sent).collect()
    }
}
