//! Each minute's counts, set beside what the ticks saw of the workers in it.

use crate::control::evidence::Evidence;
use crate::control::memory::Point;
use crate::control::observation::Minute;
use crate::units::Seconds;

/// Readings further than this from a minute's edge say nothing about it.
const NEAR: i64 = 65;

#[derive(Clone, Copy)]
pub struct Shift {
    pub start: i64,
    pub received: Option<f64>,
    pub done: f64,
    /// The mean of the readings.
    pub busy: f64,
    /// Workers that could take messages.
    pub ready: f64,
    pub pressure: Pressure,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pressure {
    /// Workers may have been idle.
    Slack,
    /// A backlog began or ended, so the readings do not stand for the time between them.
    Changing,
    /// Messages waited throughout.
    Backlog,
}

/// Oldest first. Leaves out the minutes that no tick saw, and those in which most tasks were missing:
/// what got done then was somebody else's work.
pub fn watched(evidence: &Evidence, startup_time: Seconds) -> Vec<Shift> {
    let shift = |minute: &Minute| {
        let (readings, done) = (readings_of(evidence.memory.before(evidence.now), minute)?, minute.deleted?);
        let (first, last) = (readings.first()?, readings.last()?);
        let ready = evidence.ready_workers(minute.start, minute.end(), startup_time);
        // A queue's length wanders by about the root of its throughput, so a shorter one may have emptied.
        let standing = |point: &Point| point.waiting > 0.0 && point.waiting.powi(2) >= evidence.tuning.standing * done;
        let pressure = match readings.iter().filter(|point| standing(point)).count() {
            0 => Pressure::Slack,
            count if count == readings.len() => Pressure::Backlog,
            _ => Pressure::Changing,
        };
        let busy = readings.iter().map(|point| point.busy).sum::<f64>() / readings.len() as f64;
        let manned = ready > 0.0 && 2 * u64::from(last.running) >= u64::from(first.desired.min(first.running));
        manned.then_some(Shift { start: minute.start, received: minute.received, done, busy, ready, pressure })
    };
    evidence.seen.traffic.iter().filter_map(shift).collect()
}

/// From the point nearest to the minute's start to the one nearest to its end.
pub fn readings_of<'a>(points: &'a [Point], minute: &Minute) -> Option<&'a [Point]> {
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
