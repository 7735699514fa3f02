//! The score of a run: its waits, its cost and the jobs that it cut off.

use serde::Serialize;

use super::scenario::Scenario;
use super::tally::{Tally, percentile};
use super::tasks::TaskSet;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Score {
    pub messages: u64,
    /// The share of messages that started within `max_wait`, from 0 to 1.
    pub on_time: f64,
    /// The number of jobs that a scale-in cut off.
    pub interrupted: u64,
    pub promise_kept: bool,
    /// The 95th percentile of the waits, in seconds and to within 1%.
    pub p95_wait: f64,
    pub task_hours: f64,
    /// The task-hours that the run would take if no worker were ever idle. No scaler can cost less.
    pub work_hours: f64,
    pub launches: u64,
    /// True if the run wanted more than `MOST_WORKERS`, which makes its other figures void.
    #[serde(skip)]
    pub passed_limit: bool,
    #[serde(skip)]
    pub timeline: Vec<Bin>,
    /// The score of each queue. It is empty unless several queues have promises of their own.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub queues: Vec<QueueScore>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct QueueScore {
    pub on_time: f64,
    pub interrupted: u64,
    pub promise_kept: bool,
}

/// The figures of a few consecutive minutes of the timeline.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bin {
    pub arrivals_a_minute: f64,
    pub tasks: f64,
    /// The promised percentile of the waits of the messages that arrived in the bin.
    pub wait: f64,
}

impl Score {
    /// Scores a finished run. `tallies` has a tally for each of the scenario's queues.
    pub fn new(scenario: &Scenario, tallies: &[Tally], tasks: &TaskSet) -> Self {
        let queues = tallies.iter().zip(scenario.queues).map(|(tally, queue)| {
            let on_time = 1.0 - tally.late() as f64 / queue.traffic.messages().max(1) as f64;
            QueueScore {
                on_time,
                promise_kept: on_time >= queue.percentile / 100.0,
                interrupted: tally.interrupted,
            }
        });
        let queues: Vec<QueueScore> = queues.collect();
        let arrivals = scenario.arrivals();
        let last = &tallies[tallies.len() - 1];
        let timeline = arrivals
            .chunks(last.minutes_a_bin)
            .enumerate()
            .map(|(bin, minutes)| Bin {
                arrivals_a_minute: minutes.iter().sum::<f64>() / minutes.len() as f64,
                tasks: last.task_minutes[bin] / minutes.len() as f64,
                wait: percentile([&last.waits[bin]], scenario.last().percentile),
            });
        let messages = arrivals.iter().sum::<f64>();
        let late: f64 = tallies.iter().map(|tally| tally.late() as f64).sum();
        let work_seconds: f64 = tallies.iter().map(|tally| tally.work_seconds).sum();
        Self {
            messages: messages as u64,
            on_time: 1.0 - late / messages.max(1.0),
            interrupted: queues.iter().map(|queue| queue.interrupted).sum(),
            promise_kept: queues.iter().all(|queue| queue.promise_kept),
            p95_wait: percentile(tallies.iter().flat_map(|tally| &tally.waits), 95.0),
            task_hours: tasks.task_hours(scenario.duration() as f64),
            work_hours: work_seconds / f64::from(tasks.concurrency) / 3600.0,
            launches: tasks.launches,
            passed_limit: tasks.passed_limit,
            timeline: timeline.collect(),
            queues: if queues.len() > 1 { queues } else { Vec::new() },
        }
    }
}
