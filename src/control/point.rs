//! What is remembered of each tick of the last hour.

use serde::{Deserialize, Serialize};

use super::concurrency::Concurrency;
use super::minute::Minute;
use crate::units::{Seconds, mean};

/// A tick that is more seconds than this from a minute's start or end says nothing about that moment.
const NEAR: i64 = 65;

/// One tick, or one minute's ticks merged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Point {
    pub at: i64,
    pub waiting: f64,
    pub in_flight: f64,
    /// The share of the ticks at which enough messages waited to keep every task in use.
    pub saturated: f64,
    /// The busy workers, which are the tasks in use times the concurrency.
    pub busy: f64,
    pub concurrency: Concurrency,
    pub running: u32,
    /// The desired count after the tick.
    pub desired: u32,
    /// The tasks that were worth keeping.
    pub needed: u32,
    pub service_time: Option<Seconds>,
    /// The messages a minute that became late since the tick before.
    pub late: f64,
}

impl Point {
    pub fn tasks_in_use(&self) -> f64 {
        self.busy / self.concurrency.0
    }

    /// Returns the workers of all running tasks.
    pub fn workers(&self) -> f64 {
        self.concurrency.workers(self.running)
    }

    /// Returns true if every task was in use at each tick of this point.
    pub fn was_saturated(&self) -> bool {
        self.saturated == 1.0
    }

    /// Returns the task-seconds that a message took.
    pub fn cost(&self) -> Option<Seconds> {
        Some(self.concurrency.cost(self.service_time?))
    }

    /// Returns the last of these points, with the means of what moves within a minute, and their highest need.
    pub fn merged(points: &[Self]) -> Option<Self> {
        let last = *points.last()?;
        let mean = |figure: fn(&Self) -> f64| mean(points.iter().map(figure));
        Some(Self {
            in_flight: rounded(mean(|point| point.in_flight)?),
            saturated: rounded(mean(|point| point.saturated)?),
            busy: rounded(mean(Self::tasks_in_use)? * last.concurrency.0),
            needed: points.iter().map(|point| point.needed).max()?,
            late: mean(|point| point.late)?,
            ..last
        })
    }
}

/// Returns the points from the one nearest to a minute's start to the one nearest to its end, if those are two.
pub fn points_of<'a>(points: &'a [Point], minute: &Minute) -> Option<&'a [Point]> {
    let nearest = |at: i64| {
        let after = points.partition_point(|point| point.at < at);
        let distance = |&index: &usize| (points[index].at - at).abs();
        (after.saturating_sub(1)..points.len().min(after + 1))
            .min_by_key(distance)
            .filter(|index| distance(index) <= NEAR)
    };
    let first = nearest(minute.start)?;
    let last = nearest(minute.end())?;
    (first < last).then(|| &points[first..=last])
}

/// Rounds a point's figure to three decimals, since every point goes into every record.
pub fn rounded(value: f64) -> f64 {
    (value * 1000.0).round() / 1000.0
}
