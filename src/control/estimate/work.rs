//! Each minute's count of messages done, set beside what the ticks saw of the workers in it.

use crate::control::memory::Point;
use crate::control::minute::Minute;
use crate::control::observation::Observation;

/// Readings further than this many seconds from a minute's edge say nothing about it.
const NEAR: i64 = 65;

#[derive(Clone, Copy)]
pub struct Work<'a> {
    pub minute: &'a Minute,
    pub done: f64,
    /// From the reading nearest to the minute's start to the one nearest to its end.
    pub points: &'a [Point],
}

impl Work<'_> {
    pub fn first(&self) -> &Point {
        &self.points[0]
    }

    pub fn last(&self) -> &Point {
        &self.points[self.points.len() - 1]
    }

    pub fn busy(&self) -> f64 {
        self.points.iter().map(|point| point.busy).sum::<f64>() / self.points.len() as f64
    }

    /// Messages waited at every reading.
    pub fn had_backlog(&self) -> bool {
        self.points.iter().all(|point| point.waiting > 0.0)
    }
}

/// Newest first. It leaves out the minutes that no tick saw, and those in which most tasks were missing: what got
/// done then was somebody else's work.
pub fn minutes<'a>(seen: &Observation<'a>) -> impl Iterator<Item = Work<'a>> + use<'a> {
    let points = &seen.memory.points;
    let all = seen.minutes.iter().rev();
    let watched =
        all.filter_map(|minute| Some(Work { minute, done: minute.done?, points: points_of(points, minute)? }));
    watched.filter(|work| {
        work.last().running > 0 && work.last().running >= work.first().desired.min(work.first().running) / 2
    })
}

pub fn points_of<'a>(points: &'a [Point], minute: &Minute) -> Option<&'a [Point]> {
    let nearest = |at: i64| {
        let after = points.partition_point(|point| point.at < at);
        let distance = |&index: &usize| (points[index].at - at).abs();
        (after.saturating_sub(1)..points.len().min(after + 1))
            .min_by_key(distance)
            .filter(|index| distance(index) <= NEAR)
    };
    let (first, last) = (nearest(minute.start)?, nearest(minute.end())?);
    (first < last).then(|| &points[first..=last])
}
