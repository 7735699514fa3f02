//! What a service's earlier ticks left behind. A new process rebuilds it from CloudWatch.

use serde::{Deserialize, Serialize};

use crate::units::{MINUTE, Seconds, median};

/// Seconds of the past that estimates look at.
pub const WINDOW: i64 = 3600;
/// Ticks closer together than this are one tick, delivered twice.
pub const SAME_TICK: Seconds = Seconds(5.0);
/// After a longer silence between ticks, the points before it say nothing about the time since.
const LONGEST_GAP: Seconds = Seconds(300.0);
/// Further back than this, one tick a minute is remembered.
const IN_DETAIL: i64 = 600;

/// One tick, as remembered.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Point {
    pub at: i64,
    pub waiting: f64,
    /// Workers that were at work.
    pub busy: f64,
    pub running: u32,
    /// The desired count that ECS held after the tick.
    pub desired: u32,
    /// The count below which the policy did not want to go.
    pub needed: u32,
}

/// The figures that outlast the window.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Learnt {
    pub service_time: Option<Seconds>,
    /// The same, smoothed over about an hour: what a thin window falls back on.
    pub usual_service_time: Option<Seconds>,
    pub startup_time: Option<Seconds>,
    pub caution: Option<f64>,
    /// Messages in flight that no worker can have held, fading since they were last seen.
    pub parked: f64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Memory {
    /// Oldest first.
    pub points: Vec<Point>,
    pub learnt: Learnt,
    pub last_desired: Option<u32>,
    pub scaled_out_at: Option<i64>,
    pub scaled_in_at: Option<i64>,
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
        if let Some(point) = self.points.last_mut().filter(|point| point.at == at) {
            point.desired = desired;
        }
    }

    pub fn remember(&mut self, point: Point) {
        self.points.truncate(self.before(point.at).len());
        self.points.push(point);
        self.saw_desired(point.at, point.desired);
    }

    /// Takes in what other processes remembered. Our own points are exact, so they stay.
    pub fn absorb(&mut self, other: Self) {
        let newest = |memory: &Self| memory.points.last().map(|point| point.at.div_euclid(60));
        if newest(&other) > newest(self) {
            self.learnt = Learnt { parked: self.learnt.parked.max(other.learnt.parked), ..other.learnt };
        }
        let own_minutes: Vec<i64> = self.points.iter().map(|point| point.at.div_euclid(60)).collect();
        let new = |point: &Point| own_minutes.binary_search(&point.at.div_euclid(60)).is_err();
        self.points.extend(other.points.into_iter().filter(new));
        self.points.sort_by_key(|point| point.at);
        self.last_desired = self.last_desired.or(other.last_desired);
        self.scaled_out_at = self.scaled_out_at.max(other.scaled_out_at);
        self.scaled_in_at = self.scaled_in_at.max(other.scaled_in_at);
    }

    /// Forgets what lies ahead of a clock that was set back, and what is too old to use.
    pub fn align(&mut self, now: i64) {
        self.points.retain(|point| (0..=WINDOW).contains(&(now - point.at)));
        self.points.dedup_by(|later, earlier| now - later.at > IN_DETAIL && later.at / 60 == earlier.at / 60);
        for at in [&mut self.scaled_out_at, &mut self.scaled_in_at].into_iter().flatten() {
            *at = now.min(*at);
        }
    }

    /// The points of earlier ticks: without the first delivery of this one.
    pub fn before(&self, now: i64) -> &[Point] {
        &self.points[..self.points.partition_point(|point| Seconds::between(point.at, now) >= SAME_TICK)]
    }

    /// The earlier points that lead up to now without a gap.
    pub fn unbroken(&self, now: i64) -> &[Point] {
        let points = self.before(now);
        let mut next = now;
        let gap = |point: &Point| Seconds::between(point.at, std::mem::replace(&mut next, point.at)) > LONGEST_GAP;
        &points[points.iter().rposition(gap).map_or(0, |index| index + 1)..]
    }

    /// The middle one of the last gaps between ticks, so that one lost or doubled tick changes nothing.
    pub fn tick(&self, now: i64) -> Seconds {
        let earlier = self.unbroken(now).iter().rev().take(5).map(|point| point.at);
        let times: Vec<i64> = [now].into_iter().chain(earlier).collect();
        let gap = median(times.windows(2).map(|pair| (pair[0] - pair[1]) as f64).collect());
        gap.map_or(MINUTE, |gap| Seconds(gap).max(SAME_TICK * 2.0))
    }
}
