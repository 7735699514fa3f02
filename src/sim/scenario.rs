//! Everything about a run but who does the scaling.

use super::arrivals::Traffic;
use super::workers::Workers;
use crate::config::ServiceConfig;
use crate::units::Seconds;

#[derive(Clone, Copy)]
pub struct Scenario<'a> {
    /// At least one, all of the same period, in the order in which workers take from them. Where there is
    /// only one, it stands for all of the service's queues.
    pub queues: &'a [Played],
    pub service: &'a ServiceConfig,
    pub workers: Workers,
    /// Seconds between headroom's ticks.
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
    /// In seconds.
    pub fn duration(&self) -> i64 {
        self.queues[0].traffic.duration()
    }

    /// The jobs that a task truly runs at once, when the run begins.
    pub fn concurrency(&self) -> u32 {
        self.workers
            .concurrency
            .unwrap_or(self.service.rules.concurrency)
    }

    /// The queue with the last word: the only one, or the one that waits for all others.
    pub fn last(&self) -> &Played {
        &self.queues[self.queues.len() - 1]
    }

    /// Of all queues together.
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
