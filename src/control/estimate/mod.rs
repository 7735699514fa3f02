//! From readings and memory to the state of the queue. Each file is one measurement.

mod arrivals;
mod backlog;
mod caution;
mod occupancy;
mod progress;
mod service_time;
mod startup;

use serde::{Deserialize, Serialize};

use super::forecast::{History, Outlook};
use super::{Depth, Memory, Point, Rules, Tasks};
pub use arrivals::Arrivals;
pub use backlog::Cohort;
pub use progress::Stall;
pub use startup::{DEFAULT_STARTUP_TIME, Launch};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    /// Seconds between ticks.
    pub tick: f64,
    /// Messages that no worker has begun.
    pub waiting: f64,
    pub smoothed_waiting: f64,
    /// Change in `waiting`, a second.
    pub waiting_trend: f64,
    /// The waiting messages by age, oldest first.
    pub cohorts: Vec<Cohort>,
    /// Workers that hold a message.
    pub occupied: f64,
    /// Workers at work: all of them, while messages keep waiting.
    pub busy: f64,
    /// Messages in flight that have failed and only wait to be delivered again.
    pub failed: f64,
    /// Seconds since the last sign of a message.
    pub quiet_for: f64,
    pub arrivals: Option<Arrivals>,
    pub outlook: Outlook,
    /// Mean seconds of a worker's time for each message that gets done.
    pub service_time: Option<f64>,
    /// Seconds that some message is known to have been worked on in the last hour.
    pub longest_job: Option<f64>,
    /// Mean seconds from a task's launch until it runs.
    pub startup_time: f64,
    /// Tasks on their way, the soonest first.
    pub starting: Vec<Launch>,
    /// The safety margin, in standard deviations.
    pub caution: f64,
    pub stall: Option<Stall>,
}

/// One tick's view of one service.
pub struct Evidence<'a> {
    pub now: i64,
    pub rules: &'a Rules,
    pub tasks: &'a Tasks,
    pub depth: Option<&'a Depth>,
    pub memory: &'a Memory,
    pub history: Option<&'a History>,
    /// As last measured from ECS's task timestamps.
    pub startup_time: Option<f64>,
    /// The count cannot be raised, so a late message says nothing about the margin.
    pub hands_tied: bool,
}

impl Evidence<'_> {
    fn age(&self, at: i64) -> f64 {
        (self.now - at) as f64
    }

    fn running_workers(&self) -> f64 {
        self.rules.workers(self.tasks.running)
    }
}

impl Estimate {
    pub fn new(evidence: &Evidence) -> Self {
        let promise = evidence.rules.promise();
        let startup_time = startup::time(evidence);
        let mut estimate = Self {
            tick: tick_length(evidence),
            startup_time,
            caution: promise.map_or(0.0, |promise| caution::current(evidence, promise)),
            ..Self::default()
        };
        let Some(depth) = evidence.depth else {
            return estimate;
        };
        let occupancy::Occupancy { waiting, occupied, busy, failed } = occupancy::measure(evidence, depth);
        let present = Point { at: evidence.now, waiting, busy, ..Point::default() };
        (estimate.waiting, estimate.occupied, estimate.busy, estimate.failed) = (waiting, occupied, busy, failed);
        estimate.starting = startup::starting(evidence, estimate.slow_startup());
        estimate.stall = progress::stall(evidence, depth, &present, startup_time);
        estimate.longest_job = service_time::longest_job(evidence.memory);
        estimate.service_time = promise.and_then(|promise| promise.service_time).or_else(|| match estimate.stall {
            // Workers that get nothing done would measure as ever slower, and so ask for ever more.
            Some(Stall::NoProgress) => evidence.memory.latest(|point| point.service_time),
            _ => service_time::measure(evidence, estimate.tick),
        });

        let samples = arrivals::samples(evidence, &present, estimate.service_time, startup_time);
        let horizon = estimate.tick + estimate.slow_startup();
        estimate.quiet_for = if depth.is_empty() { backlog::quiet_for(evidence) } else { 0.0 };
        estimate.arrivals = arrivals::smooth(evidence, &samples, horizon, estimate.quiet_for);
        (estimate.smoothed_waiting, estimate.waiting_trend) = backlog::smooth(evidence, waiting);
        if let Some(promise) = promise {
            estimate.cohorts = backlog::cohorts(evidence, &samples, waiting, promise.max_wait);
            estimate.caution = caution::update(evidence, promise, &estimate);
            if let Some(history) = evidence.history {
                // As far as the next tick's tasks cannot reach, and a tick more unless the queue bridges it.
                let ahead = horizon + (estimate.tick - promise.max_wait).max(0.0);
                estimate.outlook = history.outlook(evidence.now, ahead);
            }
        }
        estimate
    }

    /// A start-up time that most tasks beat.
    pub fn slow_startup(&self) -> f64 {
        self.startup_time * startup::SLOW_START
    }

    pub fn oldest_wait(&self) -> f64 {
        self.cohorts.first().map_or(0.0, |cohort| cohort.oldest)
    }

    pub fn has_waited(&self, seconds: f64) -> bool {
        self.waiting > 0.0 && self.oldest_wait() >= seconds
    }

    pub fn waiting_longer_than(&self, age: f64) -> f64 {
        self.cohorts.iter().map(|cohort| cohort.older_than(age)).sum()
    }
}

/// The middle one of the last gaps between ticks, so that one lost or doubled tick changes nothing.
fn tick_length(evidence: &Evidence) -> f64 {
    let earlier = evidence.memory.unbroken(evidence.now).iter().rev().take(5).map(|point| point.at);
    let times: Vec<i64> = [evidence.now].into_iter().chain(earlier).collect();
    median(times.windows(2).map(|pair| (pair[0] - pair[1]) as f64).collect()).map_or(60.0, |gap| gap.max(10.0))
}

/// The lower of the two middle values, where there are two.
pub fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    values.get(values.len().checked_sub(1)? / 2).copied()
}
