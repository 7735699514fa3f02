//! Stretches of counted minutes, with the tasks that did their work.
//!
//! What ends in a minute began up to a job's length before it. So a stretch has the least and the most tasks of that
//! time, and two stretches are compared only by the counts that they are sure to differ in.

use crate::control::capacity::counted::{CountedMinute, LEAST_MINUTES};
use crate::control::observation::Observation;
use crate::control::point::Point;
use crate::control::tuning::Tuning;
use crate::units::{MINUTE, Rate, Seconds};

/// A count near the bottleneck's is judged by this share of the tolerance, since a task there changes the throughput little.
pub const FINE_SHARE: f64 = 0.5;
/// A firm figure is held against another noisy one, so it takes this many times the jobs that one figure alone would.
const FIRM_FACTOR: f64 = 2.0;

#[derive(Clone, Copy, Debug, Default)]
pub struct Stretch {
    pub minutes: usize,
    pub duration: Seconds,
    /// The end of the newest minute.
    pub end: i64,
    pub done: f64,
    /// The fewest and the most tasks that worked on a minute's jobs, each as a mean over the minutes.
    pub least_tasks: f64,
    pub most_tasks: f64,
    /// The fewest and the most tasks that the messages in flight filled, each as a mean over the minutes.
    pub least_filled: f64,
    pub most_filled: f64,
}

impl Stretch {
    /// Returns the time before a minute in which the jobs that end in that minute began.
    pub fn lead(observation: &Observation) -> Seconds {
        observation
            .last_service_time()
            .min(observation.recent_span())
    }

    fn from_minute(observation: &Observation, minute: &CountedMinute) -> Self {
        let from = minute.first().at - Self::lead(observation).whole();
        let points = &observation.memory.points;
        let first = points.partition_point(|point| point.at < from);
        let end = points.partition_point(|point| point.at <= minute.last().at);
        let points = &points[first..end];
        let ready = observation.ready_tasks_at(from, points[0].running);
        let running = points.iter().map(|point| point.running);
        let filled = points
            .iter()
            .map(|point| observation.filled_tasks_at(point));
        Self {
            minutes: 1,
            duration: MINUTE,
            end: minute.counters.end(),
            done: minute.done,
            least_tasks: running.clone().fold(ready, u32::min).into(),
            most_tasks: running.fold(0, u32::max).into(),
            least_filled: filled.clone().fold(f64::INFINITY, f64::min),
            most_filled: filled.fold(0.0, f64::max),
        }
    }

    /// Returns this stretch and another as one.
    fn joined(self, other: Self) -> Self {
        let minutes = self.minutes + other.minutes;
        let mean =
            |a: f64, b: f64| (a * self.minutes as f64 + b * other.minutes as f64) / minutes as f64;
        Self {
            minutes,
            duration: self.duration + other.duration,
            end: self.end.max(other.end),
            done: self.done + other.done,
            least_tasks: mean(self.least_tasks, other.least_tasks),
            most_tasks: mean(self.most_tasks, other.most_tasks),
            least_filled: mean(self.least_filled, other.least_filled),
            most_filled: mean(self.most_filled, other.most_filled),
        }
    }

    /// Joins the newest of the minutes that `keep` selects, until they hold enough jobs for a precise figure.
    pub fn pooled(
        observation: &Observation,
        minutes: &[CountedMinute],
        keep: impl Fn(&Self) -> bool,
    ) -> Option<Self> {
        let tuning = observation.tuning;
        let mut stretch = Self::default();
        let minutes = minutes
            .iter()
            .map(|minute| Self::from_minute(observation, minute));
        for minute in minutes.filter(keep) {
            stretch = stretch.joined(minute);
            let is_precise = stretch.done >= jobs_to_detect(tuning.tolerance, tuning);
            let is_long = stretch.done >= tuning.measured_jobs && stretch.is_long(tuning);
            if stretch.minutes >= LEAST_MINUTES && (is_precise || is_long) {
                break;
            }
        }
        (stretch.minutes >= LEAST_MINUTES).then_some(stretch)
    }

    /// Joins the newest minutes, until enough jobs were done in them to show a clear change, or none though some were due.
    pub fn newest(observation: &Observation, minutes: &[CountedMinute]) -> Option<Self> {
        let tuning = observation.tuning;
        let oldest_cost = observation.memory.points.iter().find_map(Point::cost);
        let mut stretch = Self::default();
        for minute in minutes {
            stretch = stretch.joined(Self::from_minute(observation, minute));
            let were_due =
                oldest_cost.is_none_or(|cost| stretch.expected_at(cost) >= tuning.least_jobs);
            let is_enough =
                stretch.done >= jobs_for_clear_change(tuning) || (stretch.done == 0.0 && were_due);
            if stretch.minutes >= LEAST_MINUTES && (is_enough || stretch.is_long(tuning)) {
                return Some(stretch);
            }
        }
        None
    }

    /// Returns a stretch at this throughput, of the length that it took to measure that.
    pub fn at_rate(throughput: Rate, tasks: f64, tuning: &Tuning) -> Self {
        let for_enough_jobs = (jobs_for_clear_change(tuning) / (throughput * MINUTE)) as usize;
        let minutes = for_enough_jobs.clamp(LEAST_MINUTES, tuning.measured_minutes);
        let duration = MINUTE * minutes as f64;
        Self {
            minutes,
            duration,
            done: throughput * duration,
            least_tasks: tasks,
            most_tasks: tasks,
            ..Self::default()
        }
    }

    pub fn throughput(self) -> Rate {
        Rate::of(self.done, self.duration)
    }

    pub fn cost(self) -> Seconds {
        self.duration * (self.least_tasks / self.done.max(1.0))
    }

    /// Returns the jobs that these tasks would have done at this cost.
    fn expected_at(self, cost: Seconds) -> f64 {
        self.least_tasks * (self.duration / cost)
    }

    /// Returns true if this stretch is as long as any verdict waits, however few jobs it holds.
    fn is_long(self, tuning: &Tuning) -> bool {
        self.minutes >= tuning.measured_minutes
    }

    /// Returns true if this stretch's throughput is sure enough to hold others against.
    pub fn is_firm(self, tuning: &Tuning) -> bool {
        self.done >= FIRM_FACTOR * jobs_for_clear_change(tuning) || self.is_long(tuning)
    }

    /// Returns true if about as many messages were in flight throughout.
    pub fn has_steady_jobs(self, tuning: &Tuning) -> bool {
        self.least_filled > 0.0 && self.least_filled >= self.most_filled * (1.0 - tuning.tolerance)
    }

    /// Returns true if the tasks held few messages, and always as many, which only a limit on the running jobs brings about.
    pub fn has_capped_jobs(self, tuning: &Tuning) -> bool {
        self.most_filled * tuning.outlier_factor <= self.least_tasks && self.has_steady_jobs(tuning)
    }

    /// Returns true if these tasks did less than they would at this cost, clearly and beyond chance.
    pub fn falls_short_of(self, cost: Seconds, tuning: &Tuning) -> bool {
        let expected = self.expected_at(cost);
        self.done * tuning.clear_factor < expected && self.done < expected - tuning.noise(expected)
    }

    /// Returns true if there are jobs enough to tell whether this stretch's further tasks worked in proportion.
    pub fn can_be_compared_with(self, fewer: Self, tuning: &Tuning) -> bool {
        let growth = self.least_tasks / fewer.most_tasks;
        let as_before = fewer.throughput() * self.duration;
        let variance = growth * as_before * (1.0 + self.duration / fewer.duration);
        as_before * (growth - 1.0) >= tuning.noise(variance) || self.is_long(tuning)
    }

    /// Returns true if this stretch's further tasks brought a worthwhile share of what they should.
    pub fn did_more_than(self, fewer: Self, tuning: &Tuning) -> bool {
        let growth = (self.least_tasks / fewer.most_tasks).min(tuning.outlier_factor);
        let as_before = fewer.throughput() * self.duration;
        self.done > as_before * (1.0 + tuning.least_return * (growth - 1.0))
    }
}

/// Returns the jobs that it takes to tell a change by this share from chance.
fn jobs_to_detect(share: f64, tuning: &Tuning) -> f64 {
    (tuning.sigmas / share).powi(2)
}

fn jobs_for_clear_change(tuning: &Tuning) -> f64 {
    jobs_to_detect(tuning.clear_factor - 1.0, tuning)
}
