//! How the simulated workers, their tasks and their queue behave.

use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use rand_distr::{Exp1, StandardNormal};

use super::source::SourceModel;
use crate::control::{Hold, StopFacts};
use crate::units::Seconds;

/// The true behaviour of a service's workers, tasks and source, which the scaler has to find out.
#[derive(Clone, Copy, Debug)]
pub struct Workers {
    /// The jobs that a task runs at once. `None` means the concurrency that the entry states.
    pub concurrency: Option<u32>,
    /// The mean length of a job.
    pub service_time: Seconds,
    /// The standard deviation of log-normal job lengths, over their mean. `None` makes the lengths exponential.
    pub variation: Option<f64>,
    /// The number of messages that are sent at the same instant.
    pub clump: u32,
    /// The share of jobs that are of a second kind, and their mean length.
    pub long_jobs: Portion,
    /// The time that a worker spends between two messages.
    pub rest: Seconds,
    /// The mean time from a task's launch until it is running.
    pub startup_time: Seconds,
    /// The time from when a task is running until it takes messages.
    pub boot: Seconds,
    /// The hosts that tasks must wait for. `None` means that there is always room.
    pub hosts: Option<Hosts>,
    /// The share of new tasks that never take a message.
    pub duds: f64,
    /// The time for which a stopped worker waits for its jobs, if it gives up by itself.
    pub shutdown_timeout: Option<Seconds>,
    /// The time from `TERM` until ECS kills a task.
    pub stop_timeout: Seconds,
    pub fargate: bool,
    /// How the agent keeps a busy task from being stopped.
    pub hold: Hold,
    pub shield: Shield,
    /// If true, the tasks are pods, and the target can stop one that a heartbeat has just shown idle.
    pub stops_idle_task: bool,
    /// The Sidekiq processes among which a task's workers are divided. Each has a heartbeat of its own.
    pub processes: u32,
    /// The share of deliveries that fail, and stay in flight until the visibility timeout.
    pub failing: f64,
    /// The share of messages that fail every time.
    pub poison: f64,
    /// The time that a failing delivery takes a worker.
    pub failure_time: Seconds,
    /// The share of messages that stay in flight with no worker holding them, and for how long.
    pub parked: Portion,
    pub visibility_timeout: Seconds,
    /// The number of messages that a worker receives at once, and works off one by one.
    pub batch: u32,
    /// If true, a task receives a message for each worker, and polls again only when all those jobs have ended.
    pub rounds: bool,
    /// The number of messages that a busy task takes in advance, for each worker.
    pub prefetch: u32,
    /// The most jobs that can run at once in all tasks together.
    pub limit: Option<u32>,
    /// If true, `limit` is the number of a FIFO queue's groups, and a failed message blocks its group until it is back.
    pub fifo: bool,
    /// The number of jobs that a shared database can serve. More jobs than this slow each other in proportion.
    pub database: Option<u32>,
    /// The jobs that may begin in a minute. The other messages are hidden for a minute.
    pub rate_limit: Option<u32>,
    pub source: SourceModel,
    /// The age of the counts that the source gives.
    pub staleness: Seconds,
    /// The share by which SQS's counts may be off.
    pub noise: f64,
    /// The time from the end of a minute until SQS's metrics for that minute are whole.
    pub metric_lag: Seconds,
}

/// A share of the messages, and a time that applies to them.
#[derive(Clone, Copy, Debug)]
pub struct Portion {
    pub share: f64,
    pub time: Seconds,
}

/// The hosts of a cluster in which each task needs a host to itself.
#[derive(Clone, Copy, Debug)]
pub struct Hosts {
    /// The number of hosts that stand ready.
    pub spare: u32,
    /// The time that it takes to get another host.
    pub startup_time: Seconds,
}

/// What lets a surplus task finish its jobs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shield {
    /// The task has no shield, and is killed at the stop timeout.
    None,
    /// The worker protects its task while it has a job, so ECS stops the idle ones first.
    Protection,
    /// `headroom-agent` keeps the task until its jobs have ended.
    Agent,
}

impl Workers {
    /// Returns well-behaved workers on Fargate, which take one message at a time from SQS.
    pub fn new(service_time: Seconds, startup_time: Seconds) -> Self {
        Self {
            service_time,
            variation: None,
            clump: 1,
            long_jobs: Portion {
                share: 0.0,
                time: Seconds::ZERO,
            },
            rest: Seconds::ZERO,
            startup_time,
            boot: Seconds::ZERO,
            stop_timeout: StopFacts::DEFAULT_TIMEOUT,
            fargate: true,
            hold: Hold::ByProtection,
            shield: Shield::None,
            stops_idle_task: false,
            processes: 1,
            failing: 0.0,
            parked: Portion {
                share: 0.0,
                time: Seconds::ZERO,
            },
            // Long enough that hardly any job outlasts it.
            visibility_timeout: service_time * 6.0,
            batch: 1,
            concurrency: None,
            hosts: None,
            duds: 0.0,
            shutdown_timeout: None,
            poison: 0.0,
            failure_time: Seconds::ZERO,
            rounds: false,
            prefetch: 0,
            limit: None,
            fifo: false,
            database: None,
            rate_limit: None,
            source: SourceModel::Plain,
            staleness: Seconds::ZERO,
            noise: 0.0,
            metric_lag: Seconds(120.0),
        }
    }

    /// Returns the time for which a stopped task's jobs may go on.
    pub fn grace(&self) -> Seconds {
        self.shutdown_timeout
            .unwrap_or(self.stop_timeout)
            .min(self.stop_timeout)
    }

    /// Returns what the scaler would look up about how these tasks stop.
    pub fn stop_facts(&self) -> StopFacts {
        let agent = self.shield == Shield::Agent;
        let timeout = if agent {
            self.stop_timeout
        } else {
            self.grace()
        };
        StopFacts {
            timeout: Some(timeout),
            is_shutdown_timeout: timeout < self.stop_timeout,
            fargate: self.fargate,
            agent,
            hold: self.hold,
            stops_idle_task: self.stops_idle_task,
            on_kubernetes: self.stops_idle_task,
            ..StopFacts::default()
        }
    }

    /// Draws the length of a job, in seconds.
    pub fn draw_job(&self, rng: &mut ChaCha8Rng) -> f64 {
        let mean = if happens(self.long_jobs.share, rng) {
            self.long_jobs.time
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

/// Returns true with the given chance. A chance of zero draws no random number, which saves time.
pub fn happens(chance: f64, rng: &mut ChaCha8Rng) -> bool {
    chance > 0.0 && rng.random_bool(chance)
}
