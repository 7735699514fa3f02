//! Plays a stretch of a dry run's recording through the real scaler.

use std::ops::Range;

use super::recording::{self, RecordedMinute, Recording, median};
use crate::config::ServiceConfig;
use crate::control::pace;
use crate::control::{Guard, StopFacts};
use crate::sim::{Played, Rerun, Scenario, Shield, Traffic, Workers};
use crate::units::{MINUTE, Seconds};

/// The seconds between the ticks of a default deployment.
const TICK: i64 = 15;
/// Jobs keep their mean length for this many minutes of a replay.
const BLOCK: usize = 20;

/// A stretch of a recording, with what the dry run measured about a task.
pub struct Replay<'a> {
    pub recording: &'a Recording,
    pub stretch: Range<usize>,
    /// The entry, as it would be live.
    pub service: ServiceConfig,
    pub queues: Vec<Played>,
    pub workers: Workers,
    /// The mean length of a job in each block of the stretch, for each queue.
    service_times: Vec<Vec<Seconds>>,
}

impl<'a> Replay<'a> {
    /// Returns `None` if the scaler measured no service time in the stretch.
    pub fn new(
        recording: &'a Recording,
        stretch: Range<usize>,
        config: &ServiceConfig,
        stop: StopFacts,
    ) -> Option<Self> {
        let minutes = &recording.whole()[stretch.clone()];
        let service_time = recording::service_time(minutes)?;
        let measured_startup = median(minutes.iter().filter_map(|minute| minute.startup_time));
        let startup_time = pace::startup_time(&config.rules, measured_startup.map(Seconds));
        let mut workers = Workers::new(service_time, startup_time);
        workers.stop_timeout = stop.timeout.unwrap_or(workers.stop_timeout);
        workers.fargate = stop.fargate;
        workers.hold = stop.hold;
        if stop.has_agent(&config.rules) {
            workers.shield = Shield::Agent;
        } else if config.rules.guard == Guard::Protected {
            workers.shield = Shield::Protection;
        }

        let mut service = config.clone();
        service.dry_run = false;
        service.rules.paused = false;
        if let Some(pool) = &mut service.pool {
            pool.invalid_member = None;
        }
        let queues = config.tiers().enumerate().map(|(index, tier)| {
            let promise = tier.rules.promise().cloned().unwrap_or_default();
            Played {
                traffic: Traffic {
                    start: recording.start + stretch.start as i64 * MINUTE.whole(),
                    history: recording.arrivals(index, 0..stretch.start),
                    minutes: recording.arrivals(index, stretch.clone()),
                },
                max_wait: promise.max_wait,
                percentile: promise.percentile,
            }
        });
        let blocks = stretch.clone().step_by(BLOCK).map(|first| {
            let block = first..stretch.end.min(first + BLOCK);
            service_times_of_queues(recording, &stretch, block, service_time)
        });
        Some(Self {
            recording,
            service,
            queues: queues.collect(),
            workers,
            service_times: blocks.collect(),
            stretch,
        })
    }

    /// Returns the stretch's minutes, for all queues together.
    pub fn minutes(&self) -> &[RecordedMinute] {
        &self.recording.whole()[self.stretch.clone()]
    }

    /// Plays the stretch with tasks that run `concurrency` jobs at once.
    pub fn play(&self, concurrency: u32) -> Rerun {
        let mut workers = self.workers;
        workers.concurrency = Some(concurrency);
        // A replayed job must not outlast its message's timeout merely because it is of a slower queue or hour.
        let longest = self
            .service_times
            .iter()
            .flatten()
            .fold(workers.service_time, |longest, &time| longest.max(time));
        workers.visibility_timeout = Workers::new(longest, workers.startup_time).visibility_timeout;
        let scenario = Scenario {
            queues: &self.queues,
            service: &self.service,
            workers,
            tick: TICK,
            seed: 1,
        };
        scenario.rerun(|queue, minute| self.service_times[minute / BLOCK][queue])
    }
}

/// Returns the mean length of each queue's jobs in a block. A tier's service time is the mean over its own queue and
/// those before it, so the work of those is taken off.
fn service_times_of_queues(
    recording: &Recording,
    stretch: &Range<usize>,
    block: Range<usize>,
    usual: Seconds,
) -> Vec<Seconds> {
    /// The subtraction is noisy, so a queue's jobs are taken to last at least this share of its tier's.
    const LEAST_SHARE: f64 = 0.01;
    let mut earlier_jobs = 0.0;
    let mut earlier_work = 0.0;
    let mut times = Vec::new();
    for tier in &recording.tiers {
        let minutes = &tier[block.clone()];
        let mean = recording::service_time(minutes)
            .or_else(|| recording::service_time(&tier[stretch.clone()]))
            .unwrap_or(usual);
        let jobs: f64 = minutes
            .iter()
            .map(|minute| minute.done.unwrap_or(minute.sent))
            .sum();
        let work = jobs * mean.0;
        if jobs > earlier_jobs {
            let own = Seconds((work - earlier_work) / (jobs - earlier_jobs));
            times.push(own.max(mean * LEAST_SHARE));
        } else {
            times.push(mean);
        }
        earlier_jobs = jobs;
        earlier_work = work;
    }
    times
}
