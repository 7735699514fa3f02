//! Each stage on a case that is small enough to work out by hand. The scaler's stories test them together.

mod forecast;
mod memory;
mod queue;
mod scale_in;
mod size;
mod stall;
mod workload;

use super::*;
use crate::config::testing::service;
use crate::units::{MINUTE, Rate, Seconds};

/// 2026-03-04T00:00:00Z
const NOW: i64 = 1_772_582_400;

struct Case {
    rules: Rules,
    memory: Memory,
    seen: Observation,
}

impl Case {
    /// For an hour, so many messages a minute have kept so many workers busy, and none has waited.
    /// CloudWatch has yet to report the last two minutes.
    fn steady(keys: &str, tasks: u32, a_minute: f64, busy: f64) -> Self {
        let point =
            |ago: i64| Point { at: NOW - 60 * ago, waiting: 0.0, busy, running: tasks, desired: tasks, needed: 0 };
        let (count, service_time) = (Some(a_minute), Some(MINUTE * (busy / a_minute)));
        let minute = |ago: i64| Minute {
            start: NOW - 60 * ago,
            sent: count,
            received: count,
            deleted: count,
            ..Minute::default()
        };
        let memory = Memory {
            points: (1..=60).rev().map(point).collect(),
            learnt: Learnt { service_time, usual_service_time: service_time, ..Learnt::default() },
            ..Memory::default()
        };
        let seen = Observation {
            tasks: Tasks { desired: tasks, running: tasks, ..Tasks::default() },
            bounds: Bounds { min: 0, max: 1000 },
            depth: Some(Depth { in_flight: busy as u64, visibility_timeout: 30, ..Depth::default() }),
            traffic: (3..=60).rev().map(minute).collect(),
            metrics_read: true,
            launch_time: None,
            outlook: Outlook::default(),
            stop: StopFacts { timeout: Some(Seconds(30.0)), protected_tasks: Some(0), ..StopFacts::default() },
            dry_run: false,
            claims: Claims::default(),
        };
        Self { rules: service(keys).rules, memory, seen }
    }

    fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    fn depth(mut self, visible: u64, in_flight: u64) -> Self {
        self.seen.depth = self.seen.depth.map(|depth| Depth { visible, in_flight, ..depth });
        self
    }

    /// Changes the readings of the last `minutes`.
    fn lately(mut self, minutes: usize, change: impl FnMut(&mut Point)) -> Self {
        self.memory.points.iter_mut().rev().take(minutes).for_each(change);
        self
    }

    /// Changes CloudWatch's counts of the last `minutes`, as far as it has them.
    fn counted(mut self, minutes: i64, change: impl FnMut(&mut Minute)) -> Self {
        self.seen.traffic.iter_mut().filter(|minute| minute.start >= NOW - 60 * minutes).for_each(change);
        self
    }

    /// So many messages have been waiting for an hour, behind workers that were all busy.
    fn backlog(self, waiting: u64) -> Self {
        let workers = self.seen.tasks.running;
        self.depth(waiting, workers.into())
            .lately(60, |point| (point.waiting, point.busy) = (waiting as f64, workers.into()))
    }

    /// The count has been `tasks`, all running, since the tick `minutes` ago.
    fn scaled(mut self, minutes: usize, tasks: u32) -> Self {
        (self.seen.tasks.desired, self.seen.tasks.running) = (tasks, tasks);
        self.lately(minutes, |point| point.desired = tasks).lately(minutes - 1, |point| point.running = tasks)
    }

    fn aged(self, seconds: f64) -> Self {
        self.counted(60, |minute| minute.oldest_age = Some(Seconds(seconds)))
    }

    fn outcome(self) -> Outcome {
        step(&self.rules, &Tuning::default(), self.memory, &self.seen, NOW).0
    }

    fn desired(self) -> u32 {
        self.outcome().decision.desired
    }
}

#[track_caller]
fn assert_near(actual: f64, expected: f64) {
    assert!((actual - expected).abs() <= 0.005 * expected.abs(), "{actual} is not {expected}");
}

/// Scatter from -1 to 1 that has no period.
fn noise(index: i64) -> f64 {
    use rand::{RngExt, SeedableRng};
    rand::rngs::ChaCha8Rng::seed_from_u64(index as u64).random_range(-1.0..1.0)
}

#[test]
fn durations_are_written_as_people_write_them() {
    let written = [0.0, 0.25, 1.0, 1.54, 10.4, 90.0].map(|seconds| Seconds(seconds).to_string());
    assert_eq!(written, ["0s", "250ms", "1s", "1.5s", "10s", "1m 30s"]);
}
