//! How the simulated workers, their tasks and their queue behave.

use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use rand_distr::{Exp1, StandardNormal};

use crate::control::{Hold, StopFacts};
use crate::units::Seconds;

#[derive(Clone, Copy, Debug)]
pub struct Workers {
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
    /// What ECS tells the scaler about stopping a task, and then does.
    pub stop_timeout: Seconds,
    pub fargate: bool,
    pub hold: Hold,
    pub shield: Shield,
    /// The share of deliveries that fail at once, and stay in flight until the visibility timeout.
    pub failing: f64,
    /// The share of messages that stay in flight with no worker holding them, and for how long.
    pub parked: (f64, Seconds),
    pub visibility_timeout: Seconds,
    /// Messages that a worker receives at once.
    pub batch: u32,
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
            metric_lag: Seconds(120.0),
        }
    }

    pub fn stop_facts(&self) -> StopFacts {
        let (fargate, agent) = (self.fargate, self.shield == Shield::Agent);
        StopFacts {
            timeout: Some(self.stop_timeout),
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
