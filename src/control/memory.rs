//! What a service's earlier ticks left behind. All of it can be rebuilt from CloudWatch.

use serde::{Deserialize, Serialize};

use super::{Minute, SAME_TICK};

/// Seconds of the past that estimates look at.
pub const WINDOW: i64 = 3600;
/// No policy waits longer than this on an earlier need.
const LONGEST_PATIENCE: f64 = 1800.0;
/// A longer silence between ticks means that the points before it say nothing about the time since.
pub const LONGEST_GAP: i64 = 300;

/// One tick, as remembered.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Point {
    pub at: i64,
    pub waiting: f64,
    /// Workers that were at work.
    pub busy: f64,
    /// The desired count that ECS held after the tick.
    pub desired: u32,
    /// The count below which the policy did not want to go.
    pub needed: u32,
    pub arrival_rate: Option<f64>,
    pub service_time: Option<f64>,
    pub startup_time: Option<f64>,
    pub caution: Option<f64>,
}

#[derive(Clone, Debug, Default)]
pub struct Memory {
    /// Oldest first.
    pub points: Vec<Point>,
    /// Oldest first.
    pub traffic: Vec<Minute>,
    last_desired: Option<u32>,
    scaled_out_at: Option<i64>,
    scaled_in_at: Option<i64>,
}

/// The part of [`Memory`] that hysteresis and cooldowns use, in seconds before now.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Recent {
    /// For how long ticks have followed one another without a gap.
    pub watched_for: f64,
    pub since_scale_out: Option<f64>,
    pub since_scale_in: Option<f64>,
    /// (age, tasks) of each earlier need that no later one has reached, newest first.
    pub needs: Vec<(f64, u32)>,
}

impl Recent {
    pub fn since_change(&self) -> Option<f64> {
        self.since_scale_out.into_iter().chain(self.since_scale_in).reduce(f64::min)
    }

    /// The highest need of the last `span` seconds.
    pub fn peak_need(&self, span: f64) -> u32 {
        let within = self.needs.iter().filter(|&&(age, _)| age <= span);
        within.map(|&(_, tasks)| tasks).max().unwrap_or(0)
    }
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

    pub fn remember(&mut self, point: Point) {
        self.points.retain(|old| (SAME_TICK..=WINDOW as f64).contains(&((point.at - old.at) as f64)));
        self.saw_desired(point.at, point.desired);
        self.points.push(point);
    }

    /// Takes in what other processes remembered. Our own points are exact, so they stay.
    pub fn absorb(&mut self, other: Self) {
        let own_minutes: Vec<i64> = self.points.iter().map(|point| point.at.div_euclid(60)).collect();
        let new = |point: &Point| own_minutes.binary_search(&point.at.div_euclid(60)).is_err();
        self.points.extend(other.points.into_iter().filter(new));
        self.points.sort_by_key(|point| point.at);
        self.last_desired = self.last_desired.or(other.last_desired);
        self.scaled_out_at = self.scaled_out_at.max(other.scaled_out_at);
        self.scaled_in_at = self.scaled_in_at.max(other.scaled_in_at);
    }

    /// The minute of traffic that begins at `start`, to fill in.
    pub fn minute(&mut self, start: i64) -> &mut Minute {
        let index = self.traffic.binary_search_by_key(&start, |minute| minute.start).unwrap_or_else(|index| {
            self.traffic.insert(index, Minute { start, ..Minute::default() });
            index
        });
        &mut self.traffic[index]
    }

    /// Forgets what lies ahead of a clock that was set back, and what is too old to use.
    pub fn align(&mut self, now: i64) {
        self.points.retain(|point| (0..=WINDOW).contains(&(now - point.at)));
        self.traffic.retain(|minute| (0..=WINDOW).contains(&(now - minute.end())));
        for at in [&mut self.scaled_out_at, &mut self.scaled_in_at].into_iter().flatten() {
            *at = now.min(*at);
        }
    }

    /// The points of earlier ticks: without the first delivery of this one.
    pub fn before(&self, now: i64) -> &[Point] {
        &self.points[..self.points.partition_point(|point| (now - point.at) as f64 >= SAME_TICK)]
    }

    /// The earlier points that lead up to now without a gap.
    pub fn unbroken(&self, now: i64) -> &[Point] {
        let points = self.before(now);
        let mut next = now;
        let gap = points.iter().rposition(|point| std::mem::replace(&mut next, point.at) - point.at > LONGEST_GAP);
        &points[gap.map_or(0, |index| index + 1)..]
    }

    /// The desired count that was in force at an earlier time, as far as the points reach.
    pub fn desired_at(&self, at: i64) -> Option<u32> {
        let after = self.points.partition_point(|point| point.at <= at);
        after.checked_sub(1).map(|index| self.points[index].desired)
    }

    /// The newest remembered value of a field.
    pub fn latest(&self, field: impl Fn(&Point) -> Option<f64>) -> Option<f64> {
        self.points.iter().rev().find_map(field)
    }

    pub fn recent(&self, now: i64) -> Recent {
        let age = |at: i64| (now - at) as f64;
        let mut needs: Vec<(f64, u32)> = Vec::new();
        for point in self.before(now).iter().rev().take_while(|point| age(point.at) <= LONGEST_PATIENCE) {
            if point.needed > needs.last().map_or(0, |&(_, tasks)| tasks) {
                needs.push((age(point.at), point.needed));
            }
        }
        Recent {
            watched_for: self.unbroken(now).first().map_or(0.0, |point| age(point.at)),
            since_scale_out: self.scaled_out_at.map(age),
            since_scale_in: self.scaled_in_at.map(age),
            needs,
        }
    }
}
