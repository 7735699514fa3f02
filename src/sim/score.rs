//! How a run went, in memory that does not grow with the messages.

use serde::Serialize;

use super::scenario::{Played, Scenario};
use super::tasks::TaskSet;

/// A run's timeline has at most this many bins.
const MOST_BINS: usize = 480;
/// Waits are counted in buckets that each end 1% above the one before, from 10 ms to weeks.
const SHORTEST: f64 = 0.01;
const GROWTH: f64 = 1.01;
const BUCKETS: usize = 2000;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Score {
    pub messages: u64,
    /// The share of messages that started within `max_wait`, from 0 to 1.
    pub on_time: f64,
    /// Jobs that a scale-in cut off, and that were done again.
    pub interrupted: u64,
    pub promise_kept: bool,
    /// Seconds, to within 1%.
    pub p95_wait: f64,
    pub task_hours: f64,
    /// Task-hours if no worker were ever idle: nothing can cost less.
    pub work_hours: f64,
    pub launches: u64,
    /// The run wanted more than `MOST_WORKERS`, so its other figures are void.
    #[serde(skip)]
    pub passed_limit: bool,
    #[serde(skip)]
    pub timeline: Vec<Bin>,
    /// Where each has a promise of its own.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub queues: Vec<QueueScore>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct QueueScore {
    pub on_time: f64,
    pub interrupted: u64,
    pub promise_kept: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bin {
    pub arrivals_a_minute: f64,
    pub tasks: f64,
    /// The promised percentile of the waits of the messages that arrived in the bin.
    pub wait: f64,
}

impl Score {
    /// From a tally for each queue.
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
        let (arrivals, last) = (scenario.arrivals(), &tallies[tallies.len() - 1]);
        let timeline = arrivals
            .chunks(last.minutes_a_bin)
            .enumerate()
            .map(|(bin, minutes)| Bin {
                arrivals_a_minute: minutes.iter().sum::<f64>() / minutes.len() as f64,
                tasks: last.task_minutes[bin] / minutes.len() as f64,
                wait: percentile([&last.waits[bin]], scenario.last().percentile),
            });
        let messages = arrivals.iter().sum::<f64>();
        let work_seconds: f64 = tallies.iter().map(|tally| tally.work_seconds).sum();
        Self {
            messages: messages as u64,
            on_time: 1.0
                - tallies.iter().map(|tally| tally.late() as f64).sum::<f64>() / messages.max(1.0),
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

/// What became of one queue's messages.
pub struct Tally {
    pub interrupted: u64,
    pub work_seconds: f64,
    /// By the minute in which they were sent.
    pub late: Vec<u32>,
    max_wait: f64,
    minutes_a_bin: usize,
    task_minutes: Vec<f64>,
    waits: Vec<[u32; BUCKETS]>,
}

impl Tally {
    pub fn new(queue: &Played) -> Self {
        let minutes = queue.traffic.minutes.len();
        let minutes_a_bin = minutes.div_ceil(MOST_BINS).max(1);
        let bins = minutes.div_ceil(minutes_a_bin);
        Self {
            interrupted: 0,
            work_seconds: 0.0,
            max_wait: queue.max_wait.0,
            minutes_a_bin,
            late: vec![0; minutes],
            task_minutes: vec![0.0; bins],
            waits: vec![[0; BUCKETS]; bins],
        }
    }

    fn late(&self) -> u64 {
        self.late.iter().copied().map(u64::from).sum()
    }

    pub fn message_waited(&mut self, arrival: f64, wait: f64) {
        let minute = ((arrival / 60.0) as usize).min(self.late.len() - 1);
        self.late[minute] += u32::from(wait > self.max_wait);
        let bucket = if wait <= SHORTEST {
            0
        } else {
            (wait / SHORTEST).log(GROWTH).ceil() as usize
        };
        let bin = minute / self.minutes_a_bin;
        self.waits[bin][bucket.min(BUCKETS - 1)] += 1;
    }

    pub fn minute_ended(&mut self, minute: usize, tasks: u32) {
        self.task_minutes[minute / self.minutes_a_bin] += f64::from(tasks);
    }
}

fn percentile<'a>(bins: impl IntoIterator<Item = &'a [u32; BUCKETS]>, percentile: f64) -> f64 {
    let mut counts = [0.0; BUCKETS];
    bins.into_iter().for_each(|bin| {
        counts
            .iter_mut()
            .zip(bin)
            .for_each(|(sum, &count)| *sum += f64::from(count))
    });
    let mut left = counts.iter().sum::<f64>() * percentile / 100.0;
    let bucket = counts.iter().position(|count| {
        left -= count;
        left <= 0.0
    });
    bucket
        .filter(|&bucket| bucket > 0)
        .map_or(0.0, |bucket| SHORTEST * GROWTH.powi(bucket as i32))
}
