//! Each minute's count of messages done, set beside what the ticks saw of the workers in it.

use crate::control::memory::Point;
use crate::control::minute::Minute;
use crate::control::observation::Observation;
use crate::control::pace::Pace;

/// Readings further than this many seconds from a minute's edge say nothing about it.
const NEAR: i64 = 65;

#[derive(Clone, Copy)]
pub struct Work<'a> {
    pub minute: &'a Minute,
    pub done: f64,
    /// The mean of the workers that were at work.
    pub busy: f64,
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

    /// Messages waited at every reading.
    pub fn had_backlog(&self) -> bool {
        self.points.iter().all(|point| point.waiting > 0.0)
    }
}

/// Newest first. It leaves out the minutes that no tick saw, and those in which most tasks were missing: what got
/// done then was somebody else's work.
pub fn minutes<'a>(seen: &Observation<'a>) -> impl Iterator<Item = Work<'a>> + use<'a> {
    let (points, pace) = (&seen.memory.points, seen.pace);
    let watched = seen.minutes.iter().rev().filter_map(move |minute| {
        let points = points_of(points, minute)?;
        Some(Work {
            minute,
            done: minute.done?,
            busy: mean_busy(points, minute, pace),
            points,
        })
    });
    watched.filter(|work| {
        work.last().running > 0
            && work.last().running >= work.first().desired.min(work.first().running) / 2
    })
}

/// One tick a minute sees only a minute's two edges. Several see the minute itself, and an older minute's point holds
/// their mean, so its neighbour's would only blur it.
fn mean_busy(points: &[Point], minute: &Minute, pace: Pace) -> f64 {
    let is_within = |point: &&Point| (minute.start..minute.end()).contains(&point.at);
    let sees_within =
        pace.has_several_ticks_a_minute() && points.iter().any(|point| is_within(&point));
    let telling = points
        .iter()
        .filter(|point| !sees_within || is_within(point));
    telling.clone().map(|point| point.busy).sum::<f64>() / telling.count() as f64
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
