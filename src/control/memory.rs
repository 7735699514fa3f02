//! What a queue's earlier ticks left behind. A new process rebuilds it from CloudWatch.

use super::concurrency::Concurrency;
use super::learnt::{Backlog, Excess, Limit, UsualLoad};
use super::minute::Minute;
use super::stops::Stops;
use super::totals::Totals;
use crate::units::{MINUTE, Seconds, mean};

/// Seconds of the past that are remembered.
pub const WINDOW: i64 = 3600;
/// No rule waits for more of the past than this, or it would wait for ever.
pub const LONGEST_SPAN: Seconds = Seconds(2700.0);
/// Ticks closer together than this are one tick, delivered twice.
pub const SAME_TICK: Seconds = Seconds(5.0);
/// Ticks come a few seconds early or late; a period of one tick should not last two.
pub const TICK_JITTER: Seconds = Seconds(3.0);
/// After a longer silence between ticks, the points before it say nothing about the time since.
const LONGEST_GAP: i64 = 300;
/// Further back than this many seconds, a minute's ticks are merged into one point.
const IN_DETAIL: i64 = 120;

/// Ticks further than this many seconds from a minute's edge say nothing about it.
const NEAR: i64 = 65;

/// One tick, or one minute's ticks.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Point {
    pub at: i64,
    pub waiting: f64,
    pub in_flight: f64,
    /// The share of the ticks at which enough messages waited to keep every task in use.
    pub saturated: f64,
    /// The tasks in use, times the concurrency.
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

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Lateness {
    /// The waiting messages that are past the promise.
    pub overdue: f64,
    /// The waiting messages that have been counted as late, though some may seem younger now.
    pub counted: f64,
    /// More may be late inside the workers' batches, where no figure tells them from jobs.
    pub is_unknown: bool,
    /// The messages that will be overdue before the next tick, if the backlog is a batch.
    pub doomed: f64,
    /// The messages a minute that became late since the last tick.
    pub a_minute: f64,
}

impl Point {
    pub fn tasks_in_use(&self) -> f64 {
        self.busy / self.concurrency.0
    }

    /// Returns the task-seconds that a message took.
    pub fn cost(&self) -> Option<Seconds> {
        Some(self.service_time? * self.concurrency.0.recip())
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

/// Returns the points from the one nearest to a minute's start to the one nearest to its end.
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

/// Every point goes into every record, so it has few digits.
fn rounded(value: f64) -> f64 {
    (value * 1000.0).round() / 1000.0
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Memory {
    /// Oldest first.
    pub points: Vec<Point>,
    /// These, down to `old_backlog`, are as of the newest point.
    pub load: Option<f64>,
    pub lagging_load: Option<f64>,
    pub usual_load: UsualLoad,
    pub lateness: Option<Lateness>,
    pub margin: Option<f64>,
    /// From a launch until the task is running, and from then until it takes messages.
    pub startup_time: Option<Seconds>,
    pub boot_time: Seconds,
    /// The guess from which the concurrency was learnt.
    pub stated_concurrency: Option<u32>,
    pub excess: Excess,
    pub limit: Option<Limit>,
    /// The last time at which there was a limit. What was measured before that says nothing about a task.
    pub limited_until: Option<i64>,
    /// The last time at which a job may have begun, where the source does not show those that run.
    pub job_began_at: Option<i64>,
    /// The waiting messages that are about to be older than every point.
    pub old_backlog: Backlog,
    pub last_desired: Option<u32>,
    pub scaled_out_at: Option<i64>,
    pub scaled_in_at: Option<i64>,
    /// The last hour's counters, oldest first. SQS's come from CloudWatch, and a broker's are added up from `totals`.
    pub minutes: Vec<Minute>,
    pub totals: Totals,
    pub stops: Stops,
    /// Its pool gave it less than it wanted on the last tick.
    pub pool_was_short: bool,
}

impl Memory {
    /// Takes note of the desired count, whoever set it. A count that differs from the last one seen
    /// starts a cooldown: it may be our own change, from a tick whose state is not readable yet.
    pub fn saw_desired(&mut self, at: i64, desired: u32) {
        match self.last_desired.replace(desired) {
            Some(before) if desired > before => self.scaled_out_at = Some(at),
            Some(before) if desired < before => self.scaled_in_at = Some(at),
            _ => {}
        }
    }

    pub fn with_desired(mut self, at: i64, desired: u32) -> Self {
        self.saw_desired(at, desired);
        self
    }

    /// Returns the concurrency as the last tick left it.
    pub fn concurrency(&self) -> Option<Concurrency> {
        self.points.last().map(|point| point.concurrency)
    }

    /// Over so long a time before now. The arrivals are counted later than that, so their mean stands in.
    pub fn share_on_time(&self, span: Seconds, now: i64) -> Option<f64> {
        let is_recent = |at: i64| Seconds::between(at, now) <= span;
        let steps = self
            .unbroken(now)
            .windows(2)
            .filter(|pair| is_recent(pair[0].at));
        let (late, minutes) = steps.fold((0.0, 0.0), |(late, minutes), pair| {
            let step = Seconds::between(pair[0].at, pair[1].at) / MINUTE;
            (late + pair[1].late * step, minutes + step)
        });
        let a_minute = |count: fn(&Minute) -> Option<f64>| {
            let counts = Vec::from_iter(
                self.minutes
                    .iter()
                    .filter(|minute| is_recent(minute.start))
                    .filter_map(count),
            );
            counts.iter().sum::<f64>() / counts.len().max(1) as f64
        };
        // A batch may have been sent before that time, and be late within it.
        let messages = (a_minute(|minute| minute.sent).max(a_minute(|minute| minute.done))
            * minutes)
            .max(late);
        (messages > 0.0).then(|| 1.0 - late / messages)
    }

    pub fn has_seen_work(&self) -> bool {
        self.points
            .iter()
            .any(|point| point.waiting + point.busy > 0.0)
    }

    pub fn remember(&mut self, point: Point) {
        let service_time = point
            .service_time
            .map(|time| Seconds(rounded(time.0).max(0.001)));
        self.points.push(Point {
            in_flight: rounded(point.in_flight),
            busy: rounded(point.busy),
            service_time,
            ..point
        });
    }

    /// Takes in what other processes remembered. Our own points are exact, so they stay.
    pub fn absorb(&mut self, other: Self) {
        let newest = |memory: &Self| memory.points.last().map(|point| point.at.div_euclid(60));
        if newest(&other) > newest(self) {
            self.load = other.load;
            self.lagging_load = other.lagging_load;
            self.usual_load = other.usual_load;
            self.lateness = other.lateness;
            self.margin = other.margin;
            self.startup_time = other.startup_time;
            self.boot_time = other.boot_time;
            self.stated_concurrency = other.stated_concurrency;
            self.excess = other.excess;
            self.limit = other.limit;
            self.limited_until = other.limited_until;
            self.job_began_at = other.job_began_at;
            self.old_backlog = other.old_backlog;
        }
        let own_minutes: Vec<i64> = self
            .points
            .iter()
            .map(|point| point.at.div_euclid(60))
            .collect();
        let new = |point: &Point| own_minutes.binary_search(&point.at.div_euclid(60)).is_err();
        self.points.extend(other.points.into_iter().filter(new));
        self.points.sort_by_key(|point| point.at);
        self.last_desired = self.last_desired.or(other.last_desired);
        // Later ones show as a change from the count that this process last saw.
        if self.stops.since.is_none() {
            self.stops = other.stops;
        }
        self.scaled_out_at = self.scaled_out_at.max(other.scaled_out_at);
        self.scaled_in_at = self.scaled_in_at.max(other.scaled_in_at);
    }

    /// Forgets what lies ahead of a clock that was set back and what is too old, and merges old minutes.
    pub fn align(&mut self, now: i64) {
        self.stops.align(now);
        self.limit.take_if(|limit| limit.set_at > now);
        self.limited_until
            .take_if(|at| !(0..=WINDOW).contains(&(now - *at)));
        self.points
            .retain(|point| (0..=WINDOW).contains(&(now - point.at)));
        self.minutes
            .retain(|minute| (0..=WINDOW).contains(&(now - minute.end())));
        let minute = |point: &Point| point.at.div_euclid(60);
        let old = self
            .points
            .partition_point(|point| minute(point) < (now - IN_DETAIL).div_euclid(60));
        if self.points[..old]
            .windows(2)
            .any(|pair| minute(&pair[0]) == minute(&pair[1]))
        {
            let minutes = self.points[..old].chunk_by(|a, b| minute(a) == minute(b));
            let merged: Vec<Point> = minutes.filter_map(Point::merged).collect();
            self.points.splice(..old, merged);
        }
        for at in [
            &mut self.scaled_out_at,
            &mut self.scaled_in_at,
            &mut self.job_began_at,
        ]
        .into_iter()
        .flatten()
        {
            *at = now.min(*at);
        }
    }

    pub fn is_repeat(&self, now: i64) -> bool {
        self.points
            .last()
            .is_some_and(|point| Seconds::between(point.at, now) < SAME_TICK)
    }

    pub fn service_time(&self) -> Option<Seconds> {
        self.points
            .iter()
            .rev()
            .find_map(|point| point.service_time)
    }

    /// The longer of today's and that of up to an hour ago, since a wrong count shortens it within minutes.
    pub fn cautious_service_time(&self) -> Option<Seconds> {
        Some(
            self.service_time()?
                .max(self.points.iter().find_map(|point| point.service_time)?),
        )
    }

    /// The points that lead up to now without a gap.
    pub fn unbroken(&self, now: i64) -> &[Point] {
        let mut next = now;
        let gap = |point: &Point| std::mem::replace(&mut next, point.at) - point.at > LONGEST_GAP;
        &self.points[self
            .points
            .iter()
            .rposition(gap)
            .map_or(0, |index| index + 1)..]
    }

    pub fn watched_for(&self, now: i64) -> Seconds {
        self.unbroken(now)
            .first()
            .map_or(Seconds::ZERO, |point| Seconds::between(point.at, now))
    }

    /// The points from the newest one that is at least `span` old, if there is one.
    pub fn covering(&self, span: Seconds, now: i64) -> Option<&[Point]> {
        let (points, span) = (self.unbroken(now), span.min(LONGEST_SPAN));
        Some(
            &points[points
                .iter()
                .rposition(|point| Seconds::between(point.at, now) + TICK_JITTER >= span)?..],
        )
    }

    /// Returns the lowest that a count has been in the `span` before a time.
    pub fn least_within(&self, span: Seconds, at: i64, count: fn(&Point) -> u32) -> u32 {
        if span == Seconds::ZERO {
            return u32::MAX;
        }
        let earlier = &self.points[..self.points.partition_point(|point| point.at < at)];
        let first = earlier
            .iter()
            .rposition(|point| Seconds::between(point.at, at) >= span);
        earlier[first.unwrap_or(0)..]
            .iter()
            .map(count)
            .fold(u32::MAX, u32::min)
    }

    /// The middle one of the last three gaps between ticks, so that one lost or late tick changes nothing.
    pub fn tick(&self, now: i64) -> Seconds {
        let mut next = now;
        let mut gaps = [MINUTE.0; 3];
        for (gap, point) in gaps.iter_mut().zip(self.points.iter().rev()) {
            *gap = (std::mem::replace(&mut next, point.at) - point.at) as f64;
        }
        gaps.sort_by(f64::total_cmp);
        Seconds(gaps[1].clamp(2.0 * SAME_TICK.0, MINUTE.0))
    }
}

/// What is left of a period that began at `start`, if anything.
pub fn remaining(period: Seconds, start: Option<i64>, now: i64) -> Option<Seconds> {
    start
        .map(|start| period - Seconds::between(start, now))
        .filter(|&left| left > TICK_JITTER)
}
