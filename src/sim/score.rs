//! How a run went, in memory that does not grow with the messages.

use serde::Serialize;

use super::{Scenario, Traffic};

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
    pub promise_kept: bool,
    /// Seconds, to within 1%.
    pub p95_wait: f64,
    pub task_hours: f64,
    /// Task-hours if no worker were ever idle: nothing can cost less.
    pub work_hours: f64,
    pub launches: u64,
    #[serde(skip)]
    pub timeline: Vec<Bin>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bin {
    pub arrivals_a_minute: f64,
    pub tasks: f64,
    /// The promised percentile of the waits of the messages that arrived in the bin.
    pub wait: f64,
}

pub struct Tally {
    pub launches: u64,
    pub work_seconds: f64,
    max_wait: f64,
    percentile: f64,
    duration: f64,
    minutes_a_bin: usize,
    late: u64,
    task_seconds: f64,
    task_minutes: Vec<f64>,
    waits: Vec<[u32; BUCKETS]>,
}

impl Tally {
    pub fn new(scenario: &Scenario) -> Self {
        let minutes = scenario.traffic.minutes.len();
        let minutes_a_bin = minutes.div_ceil(MOST_BINS).max(1);
        let bins = minutes.div_ceil(minutes_a_bin);
        Self {
            launches: 0,
            work_seconds: 0.0,
            max_wait: scenario.max_wait,
            percentile: scenario.percentile,
            duration: scenario.traffic.duration() as f64,
            minutes_a_bin,
            late: 0,
            task_seconds: 0.0,
            task_minutes: vec![0.0; bins],
            waits: vec![[0; BUCKETS]; bins],
        }
    }

    pub fn message_waited(&mut self, arrival: f64, wait: f64) {
        self.late += u64::from(wait > self.max_wait);
        let bucket = if wait <= SHORTEST { 0 } else { (wait / SHORTEST).log(GROWTH).ceil() as usize };
        let bin = ((arrival / 60.0) as usize / self.minutes_a_bin).min(self.waits.len() - 1);
        self.waits[bin][bucket.min(BUCKETS - 1)] += 1;
    }

    pub fn minute_ended(&mut self, minute: usize, tasks: usize) {
        self.task_minutes[minute / self.minutes_a_bin] += tasks as f64;
    }

    pub fn bill(&mut self, from: f64, to: f64) {
        self.task_seconds += to.min(self.duration) - from.max(0.0);
    }

    pub fn score(self, traffic: &Traffic) -> Score {
        let timeline = traffic.minutes.chunks(self.minutes_a_bin).enumerate().map(|(bin, minutes)| Bin {
            arrivals_a_minute: minutes.iter().copied().map(f64::from).sum::<f64>() / minutes.len() as f64,
            tasks: self.task_minutes[bin] / minutes.len() as f64,
            wait: percentile(&self.waits[bin..=bin], self.percentile),
        });
        let on_time = 1.0 - self.late as f64 / traffic.messages().max(1) as f64;
        Score {
            messages: traffic.messages(),
            on_time,
            promise_kept: on_time >= self.percentile / 100.0,
            p95_wait: percentile(&self.waits, 95.0),
            task_hours: self.task_seconds / 3600.0,
            work_hours: self.work_seconds / 3600.0,
            launches: self.launches,
            timeline: timeline.collect(),
        }
    }
}

fn percentile(bins: &[[u32; BUCKETS]], percentile: f64) -> f64 {
    let counts: Vec<f64> = (0..BUCKETS).map(|bucket| bins.iter().map(|bin| f64::from(bin[bucket])).sum()).collect();
    let mut left = counts.iter().sum::<f64>() * percentile / 100.0;
    let bucket = counts.iter().position(|count| {
        left -= count;
        left <= 0.0
    });
    bucket.filter(|&bucket| bucket > 0).map_or(0.0, |bucket| SHORTEST * GROWTH.powi(bucket as i32))
}
