//! What a tier's earlier ticks left for the next one, and the questions that the steps ask of it.

use serde::{Deserialize, Serialize};

use super::concurrency::Concurrency;
use super::learnt::{Backlog, Bottleneck, Excess, Lateness, UsualLoad};
use super::minute::Minute;
use super::point::Point;
use super::stops::Stops;
use super::totals::Totals;
use crate::units::{HOUR, MINUTE, Seconds, mean, start_of};

/// The seconds of the past that are remembered.
pub const WINDOW: i64 = HOUR.whole();
/// No rule waits for more of the past than this, or it would wait for ever.
pub const LONGEST_SPAN: Seconds = Seconds(2700.0);
/// Ticks closer together than this are one tick, delivered twice.
pub const SAME_TICK: Seconds = Seconds(5.0);
/// The shortest time that surely lies between two different ticks.
pub const SHORTEST_TICK: Seconds = Seconds(2.0 * SAME_TICK.0);
/// Ticks come this much early or late, and a period of one tick should not last two because of that.
pub const TICK_JITTER: Seconds = Seconds(3.0);
/// After more seconds than this without a tick, the earlier points say nothing about the time since.
const LONGEST_GAP: i64 = 300;
/// Further back than this many seconds, a minute's ticks are merged into one point.
const IN_DETAIL: i64 = 120;

/// The last hour and what has been learnt. Each learnt figure is as of the newest point.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    /// The last hour's ticks, oldest first.
    pub points: Vec<Point>,
    /// The smoothed load, and that load smoothed once more.
    pub load: Option<f64>,
    pub lagging_load: Option<f64>,
    pub usual_load: UsualLoad,
    pub lateness: Option<Lateness>,
    pub margin: Option<f64>,
    /// The time from a launch until the task is running.
    pub launch_time: Option<Seconds>,
    /// The time from when a task is running until it takes messages.
    pub boot_time: Seconds,
    /// The concurrency that the entry or the workers stated, from which the true one was learnt.
    pub stated_concurrency: Option<u32>,
    pub excess: Excess,
    pub bottleneck: Option<Bottleneck>,
    /// The last moment at which there was a bottleneck. What was measured before that says nothing about a task.
    pub bottleneck_until: Option<i64>,
    /// The last moment at which a job may have begun, where the source does not show the running jobs.
    pub job_began_at: Option<i64>,
    /// The waiting messages that are about to be older than every point.
    pub old_backlog: Backlog,
    pub last_desired: Option<u32>,
    pub scaled_out_at: Option<i64>,
    pub scaled_in_at: Option<i64>,
    /// The last hour's counters, oldest first. They are added up from `totals`, unless the source keeps its own.
    pub minutes: Vec<Minute>,
    pub totals: Totals,
    pub stops: Stops,
    /// True if the service's pool gave it less than it wanted on the last tick.
    pub pool_was_short: bool,
}

impl Memory {
    /// Takes note of the desired count. Any change starts a cooldown, whoever made it, since it may be the scaler's own
    /// change from a tick whose memory is not readable yet.
    pub fn saw_desired(&mut self, at: i64, desired: u32) {
        match self.last_desired.replace(desired) {
            Some(before) if desired > before => self.scaled_out_at = Some(at),
            Some(before) if desired < before => self.scaled_in_at = Some(at),
            _ => {}
        }
    }

    /// Takes in what other processes remembered. This process's points are exact, so they stay.
    pub fn absorb(&mut self, other: Self) {
        if other.points.last().map(minute_of) > self.points.last().map(minute_of) {
            self.load = other.load;
            self.lagging_load = other.lagging_load;
            self.usual_load = other.usual_load;
            self.lateness = other.lateness;
            self.margin = other.margin;
            self.launch_time = other.launch_time;
            self.boot_time = other.boot_time;
            self.stated_concurrency = other.stated_concurrency;
            self.excess = other.excess;
            self.bottleneck = other.bottleneck;
            self.bottleneck_until = other.bottleneck_until;
            self.job_began_at = other.job_began_at;
            self.old_backlog = other.old_backlog;
        }
        let known_minutes = Vec::from_iter(self.points.iter().map(minute_of));
        let is_new = |point: &Point| known_minutes.binary_search(&minute_of(point)).is_err();
        self.points.extend(other.points.into_iter().filter(is_new));
        self.points.sort_by_key(|point| point.at);
        self.last_desired = self.last_desired.or(other.last_desired);
        // Other processes' later stops show as a change from the count that this process last saw.
        if self.stops.since.is_none() {
            self.stops = other.stops;
        }
        self.scaled_out_at = self.scaled_out_at.max(other.scaled_out_at);
        self.scaled_in_at = self.scaled_in_at.max(other.scaled_in_at);
    }

    /// Forgets what is too old and what lies ahead of a clock that was set back, and merges the ticks of old minutes.
    pub fn align(&mut self, now: i64) {
        let is_in_window = |at: i64| (0..=WINDOW).contains(&(now - at));
        self.stops.align(now);
        self.bottleneck
            .take_if(|bottleneck| bottleneck.set_at > now);
        self.bottleneck_until.take_if(|at| !is_in_window(*at));
        self.points.retain(|point| is_in_window(point.at));
        self.minutes.retain(|minute| is_in_window(minute.end()));
        self.scaled_out_at = self.scaled_out_at.map(|at| at.min(now));
        self.scaled_in_at = self.scaled_in_at.map(|at| at.min(now));
        self.job_began_at = self.job_began_at.map(|at| at.min(now));

        let detailed_from = start_of(MINUTE, now - IN_DETAIL);
        let old = self
            .points
            .partition_point(|point| point.at < detailed_from);
        let by_minute = self.points[..old].chunk_by(|a, b| minute_of(a) == minute_of(b));
        if by_minute.clone().count() < old {
            let merged = Vec::from_iter(by_minute.filter_map(Point::merged));
            self.points.splice(..old, merged);
        }
    }

    /// Returns true if the tick at `now` has already run.
    pub fn is_repeat(&self, now: i64) -> bool {
        let last = self.points.last();
        last.is_some_and(|point| Seconds::between(point.at, now) < SAME_TICK)
    }

    /// Returns true if any tick of the last hour saw a waiting message or a job.
    pub fn has_seen_work(&self) -> bool {
        let had_work = |point: &Point| point.waiting + point.busy > 0.0;
        self.points.iter().any(had_work)
    }

    /// Returns the concurrency as the last tick left it.
    pub fn concurrency(&self) -> Option<Concurrency> {
        self.points.last().map(|point| point.concurrency)
    }

    /// Returns the service times of the ticks that knew one, oldest first.
    pub fn service_times(&self) -> impl DoubleEndedIterator<Item = Seconds> {
        self.points.iter().filter_map(|point| point.service_time)
    }

    /// Returns the newest service time.
    pub fn service_time(&self) -> Option<Seconds> {
        self.service_times().next_back()
    }

    /// Returns the longer of the newest service time and an old one, since a wrong count shortens it within minutes.
    /// The old one is from `minutes` after the oldest, which in a new service rests on few jobs.
    pub fn cautious_service_time(&self, minutes: usize) -> Option<Seconds> {
        let mut known = self
            .points
            .iter()
            .filter(|point| point.service_time.is_some());
        let oldest = known.next()?;
        let is_firm =
            |point: &&Point| Seconds::between(oldest.at, point.at) >= MINUTE * minutes as f64;
        let old = known.find(is_firm).unwrap_or(oldest);
        Some(self.service_time()?.max(old.service_time?))
    }

    /// Returns the messages done in each minute that has been counted, oldest first.
    pub fn done_counts(&self) -> impl Iterator<Item = f64> {
        self.minutes.iter().filter_map(|minute| minute.done)
    }

    /// Returns the minutes up to the newest one whose finished jobs have been counted.
    pub fn counted_minutes(&self) -> &[Minute] {
        let newest = self
            .minutes
            .iter()
            .rposition(|minute| minute.done.is_some());
        &self.minutes[..newest.map_or(0, |index| index + 1)]
    }

    /// Returns the end of the newest minute in which a job was done.
    pub fn last_done_at(&self) -> Option<i64> {
        let newest = self.minutes.iter().rfind(|minute| minute.done > Some(0.0));
        newest.map(Minute::end)
    }

    /// Returns the points that lead up to `now` without a gap.
    pub fn unbroken(&self, now: i64) -> &[Point] {
        let mut next = now;
        for (index, point) in self.points.iter().enumerate().rev() {
            if next - point.at > LONGEST_GAP {
                return &self.points[index + 1..];
            }
            next = point.at;
        }
        &self.points
    }

    /// Returns the time for which ticks have followed one another without a gap.
    pub fn watched_for(&self, now: i64) -> Seconds {
        let first = self.unbroken(now).first();
        first.map_or(Seconds::ZERO, |point| Seconds::between(point.at, now))
    }

    /// Returns the fewest unbroken points that cover the last `span`, or `None` if they do not reach back that far.
    pub fn covering(&self, span: Seconds, now: i64) -> Option<&[Point]> {
        let points = self.unbroken(now);
        let span = span.min(LONGEST_SPAN);
        let is_old_enough = |point: &Point| Seconds::between(point.at, now) + TICK_JITTER >= span;
        Some(&points[points.iter().rposition(is_old_enough)?..])
    }

    /// Returns the lowest that a count has been in the `span` before the moment `at`, or `u32::MAX` without a point.
    pub fn least_within(&self, span: Seconds, at: i64, count: fn(&Point) -> u32) -> u32 {
        if span == Seconds::ZERO {
            return u32::MAX;
        }
        let earlier = &self.points[..self.points.partition_point(|point| point.at < at)];
        let is_old_enough = |point: &Point| Seconds::between(point.at, at) >= span;
        let first = earlier.iter().rposition(is_old_enough).unwrap_or(0);
        earlier[first..].iter().map(count).fold(u32::MAX, u32::min)
    }

    /// Returns the time between ticks. It is the median of the last three gaps, so that one lost or late tick changes nothing.
    pub fn tick(&self, now: i64) -> Seconds {
        let mut next = now;
        let mut gaps = [MINUTE.0; 3];
        for (gap, point) in gaps.iter_mut().zip(self.points.iter().rev()) {
            *gap = (next - point.at) as f64;
            next = point.at;
        }
        gaps.sort_by(f64::total_cmp);
        Seconds(gaps[1].clamp(SHORTEST_TICK.0, MINUTE.0))
    }

    /// Returns the share of the last `span`'s messages that were on time, or `None` if there were none.
    pub fn share_on_time(&self, span: Seconds, now: i64) -> Option<f64> {
        let is_recent = |at: i64| Seconds::between(at, now) <= span;
        let mut late = 0.0;
        let mut watched_minutes = 0.0;
        for pair in self.unbroken(now).windows(2) {
            if is_recent(pair[0].at) {
                let minutes = Seconds::between(pair[0].at, pair[1].at) / MINUTE;
                late += pair[1].late * minutes;
                watched_minutes += minutes;
            }
        }
        // The newest minutes are not counted yet, so the mean of the others stands in for them.
        let recent = || self.minutes.iter().filter(|minute| is_recent(minute.start));
        let sent = mean(recent().filter_map(|minute| minute.sent)).unwrap_or(0.0);
        let done = mean(recent().filter_map(|minute| minute.done)).unwrap_or(0.0);
        // A batch may have been sent before the span, and be late within it.
        let messages = (sent.max(done) * watched_minutes).max(late);
        (messages > 0.0).then(|| 1.0 - late / messages)
    }
}

/// Returns the start of the minute in which a point lies.
fn minute_of(point: &Point) -> i64 {
    start_of(MINUTE, point.at)
}

/// Returns what is left of a period that began at `start`, or `None` if it is over or never began.
pub fn remaining(period: Seconds, start: Option<i64>, now: i64) -> Option<Seconds> {
    let left = period - Seconds::between(start?, now);
    (left > TICK_JITTER).then_some(left)
}
