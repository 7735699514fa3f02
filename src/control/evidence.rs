//! What every stage may consult, and the questions that several of them ask of it.

use super::memory::{Memory, Point};
use super::observation::Observation;
use super::rules::Rules;
use super::tuning::Tuning;
use crate::units::Seconds;

/// Ticks come a few seconds early or late; a period of one tick should not last two.
pub const TICK_JITTER: Seconds = Seconds(3.0);

pub struct Evidence<'a> {
    pub rules: &'a Rules,
    pub tuning: &'a Tuning,
    pub memory: &'a Memory,
    pub seen: &'a Observation,
    pub now: i64,
    /// The earlier ticks that lead up to this one without a gap.
    pub points: &'a [Point],
    pub tick: Seconds,
}

impl<'a> Evidence<'a> {
    pub fn new(rules: &'a Rules, tuning: &'a Tuning, memory: &'a Memory, seen: &'a Observation, now: i64) -> Self {
        Self { rules, tuning, memory, seen, now, points: memory.unbroken(now), tick: memory.tick(now) }
    }

    pub fn age(&self, at: i64) -> Seconds {
        Seconds::between(at, self.now)
    }

    /// This tick has been delivered before.
    pub fn is_repeat(&self) -> bool {
        self.memory.before(self.now).len() < self.memory.points.len()
    }

    pub fn watched_for(&self) -> Seconds {
        self.points.first().map_or(Seconds::ZERO, |point| self.age(point.at))
    }

    /// Since the figures in memory were learnt: nothing, on a tick's second delivery.
    pub fn since_learnt(&self) -> Seconds {
        self.memory.points.last().map_or(Seconds::ZERO, |point| self.age(point.at))
    }

    /// What is left of a period that began at `start`, if anything.
    pub fn remaining(&self, period: Seconds, start: Option<i64>) -> Option<Seconds> {
        start.map(|start| period - self.age(start)).filter(|&left| left > TICK_JITTER)
    }

    /// The points that cover the last `span`, if they reach back that far.
    pub fn covering(&self, points: &'a [Point], span: Seconds) -> Option<&'a [Point]> {
        Some(&points[points.iter().rposition(|point| self.age(point.at) + TICK_JITTER >= span)?..])
    }

    pub fn running_workers(&self) -> f64 {
        self.rules.workers(self.seen.tasks.running)
    }

    /// The mean of the workers that could take messages between two times: those of the tasks that had
    /// been wanted for a whole start-up time, and were running at the next reading.
    pub fn ready_workers(&self, from: i64, to: i64, startup_time: Seconds) -> f64 {
        const SAMPLES: i64 = 4;
        let points = self.memory.before(self.now);
        let next = points.partition_point(|point| point.at < to);
        let ready_at = |at: i64| {
            let after = points[..next].iter().rposition(|point| point.at <= at).map_or(0, |index| index + 1);
            let mut tasks = points.get(after).map_or(self.seen.tasks.running, |point| point.running);
            for point in points[..after].iter().rev() {
                tasks = tasks.min(point.desired);
                if Seconds::between(point.at, at) >= startup_time {
                    break;
                }
            }
            self.rules.workers(tasks)
        };
        let times = (0..SAMPLES).map(|sample| from + (to - from) * (2 * sample + 1) / (2 * SAMPLES));
        times.map(ready_at).sum::<f64>() / SAMPLES as f64
    }
}
