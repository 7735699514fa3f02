//! How the simulated workers, their tasks and their queue behave.

use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use rand_distr::{Exp1, StandardNormal};

use super::source::Source;
use crate::control::{Hold, StopFacts};
use crate::units::Seconds;

#[derive(Clone, Copy, Debug)]
pub struct Workers {
    /// The jobs that a task runs at once. Without it, the entry is right.
    pub concurrency: Option<u32>,
    /// The mean.
    pub service_time: Seconds,
    /// The standard deviation of log-normal service times, over their mean. Without it they are exponential.
    pub variation: Option<f64>,
    /// Messages that are sent at the same instant.
    pub clump: u32,
    /// The share of jobs that are of a second kind, and their mean.
    pub long_jobs: (f64, Seconds),
    /// What a worker spends between two messages.
    pub rest: Seconds,
    /// The mean time from a launch until the task is running, and from then until it takes messages.
    pub startup_time: Seconds,
    pub boot: Seconds,
    /// The hosts that stand ready for a task each, and the time that it takes to get another.
    pub hosts: Option<(u32, Seconds)>,
    /// The share of new tasks that never take a message.
    pub duds: f64,
    /// How long a stopped worker waits for its jobs, if it gives up by itself.
    pub patience: Option<Seconds>,
    /// What ECS tells the scaler about stopping a task, and then does.
    pub stop_timeout: Seconds,
    pub fargate: bool,
    pub hold: Hold,
    pub shield: Shield,
    /// The share of deliveries that fail, and stay in flight until the visibility timeout.
    pub failing: f64,
    /// The share of messages that fail every time.
    pub poison: f64,
    /// What a failure takes of a worker's time.
    pub failure_time: Seconds,
    /// The share of messages that stay in flight with no worker holding them, and for how long.
    pub parked: (f64, Seconds),
    pub visibility_timeout: Seconds,
    /// Messages that a worker receives at once, and works off one by one.
    pub batch: u32,
    /// A task receives a message for each worker, and polls again only when all those jobs have ended.
    pub rounds: bool,
    /// Messages that a busy task takes in advance, for each worker.
    pub prefetch: u32,
    /// The most jobs that run at once.
    pub limit: Option<u32>,
    /// That limit is the groups of a FIFO queue, so a failed message keeps its place until it is back.
    pub fifo: bool,
    /// With more jobs than this, a database slows each in proportion.
    pub database: Option<u32>,
    /// The jobs that may begin in a minute. The other messages are hidden for a minute.
    pub rate_limit: Option<u32>,
    pub source: Source,
    /// The age of the counts that the source gives, and the share by which those of SQS may be off.
    pub staleness: Seconds,
    pub noise: f64,
    /// From the end of a minute until SQS's metrics for it are whole.
    pub metric_lag: Seconds,
}

/// What lets a surplus task finish its jobs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shield {
    /// Nothing does: it is killed at the stop timeout.
    None,
    /// The worker protects its task while it has a job, so ECS stops the idle ones first.
    Protection,
    Agent,
}

impl Workers {
    pub fn new(service_time: Seconds, startup_time: Seconds) -> Self {
        Self {
            service_time,
            variation: None,
            clump: 1,
            long_jobs: (0.0, Seconds::ZERO),
            rest: Seconds::ZERO,
            startup_time,
            boot: Seconds::ZERO,
            stop_timeout: StopFacts::DEFAULT_TIMEOUT,
            fargate: true,
            hold: Hold::ByProtection,
            shield: Shield::None,
            failing: 0.0,
            parked: (0.0, Seconds::ZERO),
            // Long enough that hardly any job outlasts it.
            visibility_timeout: service_time * 6.0,
            batch: 1,
            concurrency: None,
            hosts: None,
            duds: 0.0,
            patience: None,
            poison: 0.0,
            failure_time: Seconds::ZERO,
            rounds: false,
            prefetch: 0,
            limit: None,
            fifo: false,
            database: None,
            rate_limit: None,
            source: Source::Plain,
            staleness: Seconds::ZERO,
            noise: 0.0,
            metric_lag: Seconds(120.0),
        }
    }

    /// How long a stopped task's jobs may go on.
    pub fn grace(&self) -> Seconds {
        self.patience
            .unwrap_or(self.stop_timeout)
            .min(self.stop_timeout)
    }

    pub fn stop_facts(&self) -> StopFacts {
        let (fargate, agent) = (self.fargate, self.shield == Shield::Agent);
        let timeout = if agent {
            self.stop_timeout
        } else {
            self.grace()
        };
        StopFacts {
            timeout: Some(timeout),
            impatient: timeout < self.stop_timeout,
            fargate,
            agent,
            hold: self.hold,
            ..StopFacts::default()
        }
    }

    /// In seconds.
    pub fn draw_job(&self, rng: &mut ChaCha8Rng) -> f64 {
        let mean = if happens(self.long_jobs.0, rng) {
            self.long_jobs.1
        } else {
            self.service_time
        };
        let Some(variation) = self.variation else {
            return mean.0 * rng.sample::<f64, _>(Exp1);
        };
        let variance = variation.powi(2).ln_1p();
        mean.0 * (variance.sqrt() * rng.sample::<f64, _>(StandardNormal) - variance / 2.0).exp()
    }
}

/// What never happens draws no number, which saves time.
pub fn happens(chance: f64, rng: &mut ChaCha8Rng) -> bool {
    chance > 0.0 && rng.random_bool(chance)
}
