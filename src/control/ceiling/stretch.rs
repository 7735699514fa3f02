//! Stretches of counted minutes, with the tasks that did their work.
//!
//! What ends in a minute began up to a job's length before it. So a stretch has the least and the most tasks of that
//! time, and two stretches are compared only by the counts that they are sure to differ in.

use crate::control::capacity::output::Output;
use crate::control::memory::Point;
use crate::control::observation::Observation;
use crate::control::tuning::Tuning;
use crate::units::{MINUTE, Rate, Seconds};

/// One minute alone may hold the start or the end of what is looked for.
const LEAST_MINUTES: usize = 2;

#[derive(Clone, Copy, Debug, Default)]
pub struct Stretch {
    pub minutes: usize,
    pub duration: Seconds,
    pub end: i64,
    pub done: f64,
    /// These four are means over the minutes.
    pub least_tasks: f64,
    pub most_tasks: f64,
    /// The tasks' worth of messages that were in flight.
    pub least_holding: f64,
    pub most_holding: f64,
}

/// Returns the newest minutes in which there was always more to do. There are none once the backlog has gone.
pub fn under_backlog<'a, 'b>(seen: &Observation, minutes: &'a [Output<'b>]) -> &'a [Output<'b>] {
    let had_backlog = |output: &&Output| {
        // A backlog that takes less than a tick may have been cleared between two ticks.
        let a_tick = output.done * (seen.pace.tick / MINUTE);
        let stood = |point: &Point| point.saturated == 1.0 && point.waiting >= a_tick;
        seen.mostly_came_back(output.minute)
            || output.points.iter().all(stood)
            || was_piling_up(seen, output)
    };
    &minutes[..minutes
        .iter()
        .take_while(had_backlog)
        .filter(|_| has_backlog(seen, minutes, MINUTE))
        .count()]
}

/// Returns true if there has lately been more to do than got done.
pub fn has_backlog(seen: &Observation, minutes: &[Output], within: Seconds) -> bool {
    let are_full = seen
        .tasks_holding_messages()
        .is_some_and(|tasks| tasks * seen.rules.tuning.clear_factor > seen.ready_tasks().into());
    seen.had_backlog_within(within)
        || (are_full
            && minutes
                .first()
                .is_some_and(|output| was_piling_up(seen, output)))
}

/// Returns true if far more jobs were running than the minute's work took before, and their number was rising. Tasks that
/// slow each other down may take every message at once, so that no backlog shows.
fn was_piling_up(seen: &Observation, output: &Output) -> bool {
    let tuning = seen.rules.tuning;
    let Some(job) = seen
        .memory
        .points
        .iter()
        .find_map(|point| point.service_time)
    else {
        return false;
    };
    let then = seen
        .memory
        .points
        .iter()
        .find(|point| Seconds::between(point.at, output.minute.start) <= seen.recent());
    let jobs = output.last().in_flight;
    !seen.may_have_parked
        && output.mean(|point| point.in_flight)
            > ((output.done + 1.0) * (job / MINUTE) + 1.0) * tuning.far_off
        && then.is_some_and(|then| jobs > then.in_flight + tuning.chance_in(then.in_flight + 1.0))
}

impl Stretch {
    /// Returns an earlier stretch of the same backlog in which far fewer tasks got about as much done.
    pub fn as_much_with_fewer(self, seen: &Observation, minutes: &[Output]) -> Option<Self> {
        let tuning = seen.rules.tuning;
        // The queue may have run empty for a moment as tasks were added.
        let was_full = |output: &&Output| output.mean(|point| point.saturated) >= 0.5;
        let full = &minutes[..minutes.iter().take_while(was_full).count()];
        let fewer = Self::pooled(seen, full, |minute| {
            minute.most_tasks * tuning.trial_step <= self.least_tasks
        })?;
        let is_telling = fewer.done >= tuning.least_jobs
            && self.can_be_told_from(fewer, tuning)
            && self.falls_short_of(fewer.cost(), tuning.clear_factor, tuning);
        // If clearly less gets done now, the jobs have changed.
        let did_less = self.throughput() * tuning.clear_factor.sqrt() < fewer.throughput();
        (is_telling && !did_less && !self.did_more_than(fewer, tuning)).then_some(fewer)
    }

    /// Returns true if the tasks held few messages, and always as many, which no habit of a worker brings about.
    pub fn is_pinned(self, tuning: &Tuning) -> bool {
        self.most_holding * tuning.far_off <= self.least_tasks
            && self.holds_as_many_throughout(tuning)
    }

    pub fn holds_as_many_throughout(self, tuning: &Tuning) -> bool {
        self.least_holding > 0.0
            && self.least_holding >= self.most_holding * (1.0 - tuning.tolerance)
    }

    pub fn throughput(self) -> Rate {
        Rate::of(self.done, self.duration)
    }

    pub fn cost(self) -> Seconds {
        self.duration * (self.least_tasks / self.done.max(1.0))
    }

    /// Returns a stretch at this throughput, of the length that it took to measure that.
    pub fn at_rate(throughput: Rate, tasks: f64, tuning: &Tuning) -> Self {
        let for_enough_jobs = (Self::enough_jobs(tuning) / (throughput * MINUTE)) as usize;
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

    /// Returns the jobs that it takes to tell a clear difference from chance.
    fn enough_jobs(tuning: &Tuning) -> f64 {
        (tuning.beyond_chance / (tuning.clear_factor - 1.0)).powi(2)
    }

    pub fn is_firm(self, tuning: &Tuning) -> bool {
        self.done >= 2.0 * Self::enough_jobs(tuning) || self.minutes >= tuning.measured_minutes
    }

    /// Returns true if these tasks did less than they would at this cost, by a factor and beyond chance.
    pub fn falls_short_of(self, cost: Seconds, factor: f64, tuning: &Tuning) -> bool {
        let expected = self.least_tasks * (self.duration / cost);
        self.done * factor < expected && self.done < expected - tuning.chance_in(expected)
    }

    /// Returns true if there are jobs enough to tell whether the further tasks of this stretch worked in proportion.
    pub fn can_be_told_from(self, fewer: Self, tuning: &Tuning) -> bool {
        let growth = self.least_tasks / fewer.most_tasks;
        let as_before = fewer.throughput() * self.duration;
        let variance = growth * as_before * (1.0 + self.duration / fewer.duration);
        as_before * (growth - 1.0) >= tuning.chance_in(variance)
            || self.minutes >= tuning.measured_minutes
    }

    /// Returns true if the further tasks of this stretch brought a worthwhile share of what they should.
    pub fn did_more_than(self, fewer: Self, tuning: &Tuning) -> bool {
        let growth = (self.least_tasks / fewer.most_tasks).min(tuning.far_off);
        self.done
            > fewer.throughput() * self.duration * (1.0 + tuning.least_return * (growth - 1.0))
    }

    /// Returns the newest of the minutes that `keep` selects, together, until they hold enough jobs for a firm figure.
    pub fn pooled(
        seen: &Observation,
        minutes: &[Output],
        keep: impl Fn(&Self) -> bool,
    ) -> Option<Self> {
        let tuning = seen.rules.tuning;
        let mut stretch = Self::default();
        for minute in minutes
            .iter()
            .map(|output| Self::of_minute(seen, output))
            .filter(keep)
        {
            stretch = stretch.with(minute);
            // So many jobs tell a difference of one tolerance from chance.
            let is_exact = stretch.done >= (tuning.beyond_chance / tuning.tolerance).powi(2);
            let is_long =
                stretch.done >= tuning.measured_jobs && stretch.minutes >= tuning.measured_minutes;
            if stretch.minutes >= LEAST_MINUTES && (is_exact || is_long) {
                break;
            }
        }
        (stretch.minutes >= LEAST_MINUTES).then_some(stretch)
    }

    /// Returns the newest of these minutes, until enough jobs were done in them, or none though some were due.
    pub fn newest(seen: &Observation, minutes: &[Output]) -> Option<Self> {
        let tuning = seen.rules.tuning;
        let cost = seen.memory.points.iter().find_map(Point::cost);
        let mut stretch = Self::default();
        for output in minutes {
            stretch = stretch.with(Self::of_minute(seen, output));
            let due = cost.map_or(f64::INFINITY, |cost| {
                stretch.least_tasks * (stretch.duration / cost)
            });
            let is_telling = stretch.done >= Self::enough_jobs(tuning)
                || (stretch.done == 0.0 && due >= tuning.least_jobs);
            if stretch.minutes >= LEAST_MINUTES
                && (is_telling || stretch.minutes >= tuning.measured_minutes)
            {
                return Some(stretch);
            }
        }
        None
    }

    fn of_minute(seen: &Observation, output: &Output) -> Self {
        let job = seen.job_length().min(seen.recent());
        let from = output.first().at - job.0 as i64;
        let points = &seen.memory.points;
        let first = points.partition_point(|point| point.at < from);
        let last = points.partition_point(|point| point.at <= output.last().at);
        let points = &points[first..last];
        let ready = seen.ready_tasks_at(from, points[0].running);
        let running = || points.iter().map(|point| point.running);
        let holding = || {
            points
                .iter()
                .map(|point| point.in_flight / seen.concurrency.0)
        };
        Self {
            minutes: 1,
            duration: MINUTE,
            end: output.minute.end(),
            done: output.done,
            least_tasks: running().fold(ready, u32::min).into(),
            most_tasks: running().fold(0, u32::max).into(),
            least_holding: holding().fold(f64::INFINITY, f64::min),
            most_holding: holding().fold(0.0, f64::max),
        }
    }

    fn with(self, other: Self) -> Self {
        let minutes = self.minutes + other.minutes;
        let mean = |figure: fn(&Self) -> f64| {
            (figure(&self) * self.minutes as f64 + figure(&other) * other.minutes as f64)
                / minutes as f64
        };
        Self {
            minutes,
            duration: self.duration + other.duration,
            end: self.end.max(other.end),
            done: self.done + other.done,
            least_tasks: mean(|stretch| stretch.least_tasks),
            most_tasks: mean(|stretch| stretch.most_tasks),
            most_holding: mean(|stretch| stretch.most_holding),
            least_holding: mean(|stretch| stretch.least_holding),
        }
    }
}
