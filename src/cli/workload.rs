//! The flags that `simulate` and `backtest` share. With a configuration, they override it.

use std::path::PathBuf;

use anyhow::bail;
use serde_json::json;

use super::values;
use crate::config::{Author, Config, Document, ServiceConfig};
use crate::control::{Guard, MAX_TASKS, Policy, Promise, StopFacts};
use crate::sim::{Played, Scenario, Shield, Traffic, Workers};
use crate::units::Seconds;

#[derive(clap::Args, Default)]
pub struct Workload {
    /// How long a message may wait [default: 60s]
    #[arg(long, value_name = "DURATION", value_parser = values::max_wait)]
    max_wait: Option<Seconds>,
    /// The percentage of messages that start within it [default: 95]
    #[arg(long, value_parser = values::percentile)]
    percentile: Option<f64>,
    /// The mean time that a message takes; the scaler is not told, and measures it
    #[arg(long, value_name = "DURATION", value_parser = values::service_time)]
    service_time: Option<Seconds>,
    /// The mean time that a task takes to start; the scaler measures this too
    #[arg(long, value_name = "DURATION", value_parser = values::startup_time)]
    startup_time: Option<Seconds>,
    /// Messages that one task works on at once [default: what the history shows, or 1]
    #[arg(long, value_parser = values::concurrency)]
    pub concurrency: Option<u32>,
    /// The fewest tasks; 0 scales to zero [default: 1]
    #[arg(long, value_name = "TASKS", value_parser = values::tasks)]
    min_tasks: Option<u32>,
    /// The most tasks [default: 5000]
    #[arg(long, value_name = "TASKS", value_parser = values::tasks)]
    max_tasks: Option<u32>,
    /// How long a stopped task has before it is killed [default: the service's, or 30s]
    #[arg(long, value_name = "DURATION", value_parser = values::stop_timeout)]
    stop_timeout: Option<Seconds>,
    /// What keeps a scale-in from cutting jobs off: auto, agent, protected, in_flight, idle or none [default: auto]
    #[arg(long, value_name = "GUARD", value_parser = values::guard)]
    scale_in_guard: Option<Guard>,
    /// The share of jobs that scale-ins may cut off, such as 0.1%
    #[arg(long, value_name = "PERCENT", value_parser = values::share)]
    max_interrupted: Option<f64>,
    /// Time between ticks, as HEADROOM_TICK
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = crate::config::parse_tick)]
    tick: u64,
    /// Seeds the arrival, service and start-up times
    #[arg(long, default_value_t = 1)]
    pub seed: u64,
    /// Dollars that one task costs an hour
    #[arg(long, value_name = "DOLLARS", value_parser = values::price)]
    pub task_price: Option<f64>,
    /// Also write a self-contained HTML page, with the comparison
    #[arg(long, value_name = "FILE.html")]
    pub report: Option<PathBuf>,
}

/// Returns a service with every default, for when there is no configuration.
pub fn plain_service(
    cluster: &str,
    service: &str,
    queues: &[String],
) -> anyhow::Result<ServiceConfig> {
    let entry =
        json!({ "cluster": cluster, "service": service, "queue": queues, "max_tasks": MAX_TASKS });
    service_from_flags(json!({ "services": [entry] }))
}

/// Returns an ECS service or a group with every default.
#[cfg(feature = "cli")]
pub fn plain_target(
    address: &crate::config::Address,
    queues: &[String],
) -> anyhow::Result<ServiceConfig> {
    let crate::config::Address::Group(group) = address else {
        return plain_service(address.scope(), address.name(), queues);
    };
    let entry = json!({ "group": group, "queue": queues, "max_tasks": MAX_TASKS });
    service_from_flags(json!({ "services": [entry] }))
}

/// Returns the only service of a document that was made from flags, so that they are validated as a file would be.
pub fn service_from_flags(document: serde_json::Value) -> anyhow::Result<ServiceConfig> {
    let mut config = Config::load(&[Document {
        author: Author::Deployer,
        name: "flags".into(),
        text: document.to_string(),
    }]);
    match config.problems.first() {
        Some(problem) => bail!("{}", problem.message),
        None => Ok(config.services.remove(0)),
    }
}

impl Workload {
    /// Returns the flags' defaults, with this promise.
    #[cfg(feature = "cli")]
    pub fn promising(max_wait: Seconds) -> Self {
        Self {
            max_wait: Some(max_wait),
            tick: 15,
            seed: 1,
            ..Self::default()
        }
    }

    /// Returns the service as it is simulated: live, and with the flags applied.
    pub fn apply(&self, mut service: ServiceConfig) -> anyhow::Result<ServiceConfig> {
        service.dry_run = false;
        service.rules.paused = false;
        // The flags bound the whole, and so take the place of an overflow's own bounds.
        if self.min_tasks.or(self.max_tasks).is_some() {
            service.bounds = service.whole_bounds();
            service.overflow = None;
        }
        if let Some(pool) = &mut service.pool {
            pool.invalid_member = None;
        }
        service.rules.concurrency = self.concurrency.unwrap_or(service.rules.concurrency);
        service.rules.finds_concurrency &= self.concurrency.is_none();
        service.bounds.max = self.max_tasks.unwrap_or(service.bounds.max);
        service.bounds.min = self
            .min_tasks
            .unwrap_or(service.bounds.min.min(service.bounds.max));
        if service.bounds.min > service.bounds.max {
            bail!(
                "--min-tasks {} is above the maximum of {}; lower it, or raise --max-tasks",
                service.bounds.min,
                service.bounds.max
            );
        }
        service.rules.guard = self.scale_in_guard.unwrap_or(service.rules.guard);
        service.rules.max_interrupted = self.max_interrupted.or(service.rules.max_interrupted);
        if self.max_interrupted.is_some() && service.rules.guard != Guard::Auto {
            bail!(
                "--max-interrupted applies only under the guard auto; pass --scale-in-guard auto, or leave it out"
            );
        }
        if let Policy::Wait(promise) = &mut service.rules.policy {
            *promise = self.promise(promise.clone());
        }
        Ok(service)
    }

    fn promise(&self, base: Promise) -> Promise {
        Promise {
            max_wait: self.max_wait.unwrap_or(base.max_wait),
            percentile: self.percentile.unwrap_or(base.percentile),
            ..base
        }
    }

    pub fn stated_service_time(&self, service: &ServiceConfig) -> Option<Seconds> {
        self.service_time
            .or_else(|| service.rules.promise()?.service_time)
    }

    pub fn stated_startup_time(&self, service: &ServiceConfig) -> Option<Seconds> {
        self.startup_time
            .or_else(|| service.rules.promise()?.startup_time)
    }

    /// Pairs each queue's traffic with its promise. A policy without a promise is scored against the flags' promise.
    pub fn played(&self, traffic: Vec<Traffic>, service: &ServiceConfig) -> Vec<Played> {
        let promises = service
            .earlier_promises
            .iter()
            .cloned()
            .chain([self.promise(service.rules.promise().cloned().unwrap_or_default())]);
        traffic
            .into_iter()
            .zip(promises)
            .map(
                |(
                    traffic,
                    Promise {
                        max_wait,
                        percentile,
                        ..
                    },
                )| Played {
                    traffic,
                    max_wait,
                    percentile,
                },
            )
            .collect()
    }

    /// Returns the run to simulate. A guard that counts on a shield is taken to have it.
    pub fn scenario<'a>(
        &self,
        queues: &'a [Played],
        service: &'a ServiceConfig,
        mut workers: Workers,
    ) -> Scenario<'a> {
        workers.stop_timeout = self.stop_timeout.unwrap_or(workers.stop_timeout);
        workers.fargate &= workers.stop_timeout <= StopFacts::LONGEST_ON_FARGATE;
        workers.shield = match service.rules.guard {
            Guard::Agent => Shield::Agent,
            Guard::Protected => Shield::Protection,
            _ => workers.shield,
        };
        Scenario {
            queues,
            service,
            workers,
            tick: self.tick as i64,
            seed: self.seed,
        }
    }
}
