//! Each minute's count of messages done, set beside what the ticks saw of the tasks in that minute.

use crate::control::memory::{Point, points_of};
use crate::control::minute::Minute;
use crate::control::observation::Observation;
use crate::units::{MINUTE, Rate, mean};

#[derive(Clone, Copy)]
pub struct Output<'a> {
    pub minute: &'a Minute,
    pub done: f64,
    /// From the tick nearest to the minute's start to the one nearest to its end.
    pub points: &'a [Point],
    /// Those of `points` whose mean stands for the minute.
    within: &'a [Point],
}

impl Output<'_> {
    pub fn first(&self) -> &Point {
        &self.points[0]
    }

    pub fn last(&self) -> &Point {
        &self.points[self.points.len() - 1]
    }

    pub fn mean(&self, figure: impl Fn(&Point) -> f64) -> f64 {
        mean(self.within.iter().map(figure)).unwrap_or_default()
    }
}

/// Returns the counted minutes, newest first. It leaves out those that no tick saw, and those in which most tasks were
/// missing, since what got done then was somebody else's work.
pub fn minutes<'a>(seen: &Observation<'a>) -> Vec<Output<'a>> {
    let memory = seen.memory;
    let of_minute = |minute: &'a Minute| {
        let done = minute.done?;
        let points = points_of(&memory.points, minute)?;
        // One tick a minute sees only a minute's two edges. Several see the minute itself.
        let start = points.partition_point(|point| point.at < minute.start);
        let end = points.partition_point(|point| point.at < minute.end());
        let sees_within = seen.pace.has_several_ticks_a_minute() && start < end;
        let within = if sees_within {
            &points[start..end]
        } else {
            points
        };
        Some(Output {
            minute,
            done,
            points,
            within,
        })
    };
    let had_tasks = |output: &Output| {
        let expected = output.first().desired.min(output.first().running);
        output.last().running > 0 && output.last().running >= expected / 2
    };
    let counted = memory.minutes.iter().rev().filter_map(of_minute);
    counted.filter(had_tasks).collect()
}

/// Returns the newest counted minutes: two or more, until they hold a job's length and enough jobs to say anything.
pub fn newest_counted<'a>(seen: &Observation<'a>) -> &'a [Minute] {
    let tuning = seen.rules.tuning;
    let minutes = &seen.memory.minutes;
    let is_counted = |minute: &Minute| minute.done.is_some();
    let end = minutes
        .iter()
        .rposition(is_counted)
        .map_or(0, |last| last + 1);
    let least = 2 + (seen.job_length() / MINUTE) as usize;
    let mut jobs = 0.0;
    let mut start = end;
    while start > 0 && end - start < tuning.measured_minutes.max(least) {
        if end - start >= least && jobs >= tuning.least_jobs {
            break;
        }
        start -= 1;
        jobs += minutes[start].done.unwrap_or(0.0);
    }
    &minutes[start..end]
}

/// Returns the rate at which messages were done in the newest counted minutes.
pub fn traffic(seen: &Observation) -> Option<Rate> {
    let done = newest_counted(seen).iter().filter_map(|minute| minute.done);
    mean(done).map(|done| Rate::of(done, MINUTE))
}

/// Returns how many mean lengths the oldest of so many exponential jobs has run: 1 + 1/2 + ... + 1/n.
pub fn oldest_among(jobs: f64) -> f64 {
    /// e to the power of Euler's constant.
    const HARMONIC: f64 = 1.78;
    (1.0 + HARMONIC * jobs).ln()
}

/// Returns the rate of the last hour's deliveries that were not done and are no longer in flight, if it is beyond chance.
pub fn redeliveries(seen: &Observation) -> Option<Rate> {
    let tuning = seen.rules.tuning;
    let mut undone = 0.0;
    let came_back = |minute: &Minute| {
        undone += minute.received? - minute.done?;
        Some(undone - points_of(&seen.memory.points, minute)?.last()?.in_flight)
    };
    let totals = Vec::from_iter(seen.memory.minutes.iter().filter_map(came_back));
    let length = tuning.measured_minutes.min(totals.len() / 2);
    let rise = mean(totals[totals.len() - length..].iter().copied())?
        - mean(totals[..length].iter().copied())?;
    // A tick comes seconds away from a minute's end, by when other messages are in flight.
    let busy = mean(seen.memory.points.iter().map(|point| point.busy))?;
    let is_clear = rise > 1.0 + tuning.chance_in(2.0 * busy / length as f64);
    is_clear.then(|| Rate::of(rise, MINUTE * (totals.len() - length) as f64))
}
