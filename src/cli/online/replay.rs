//! Makes a real service's past ready for the simulator.

use std::collections::BTreeMap;

use anyhow::{Context, ensure};

use super::capacity::{Capacity, Stored};
use super::past::Past;
use super::records::last_record;
use super::task_price;
use crate::aws::Aws;
use crate::cli::trace;
use crate::cli::workload::Workload;
use crate::cloudwatch::counters::{Origin, SENT};
use crate::config::ServiceConfig;
use crate::control::pace::DEFAULT_STARTUP_TIME;
use crate::metrics::Metrics;
use crate::scaler::{SampleRequest, Source, Target, TargetState};
use crate::series::{Range, Series};
use crate::sim::{Played, Shield, Traffic, Workers};
use crate::units::{DAY, HOUR, Seconds};

/// A broker's queue is replayed only once the scaler has stored this many minutes of it.
const LEAST_BROKER_MINUTES: usize = 60;

/// A service's traffic and workers, as its history shows them.
pub struct Replay {
    pub past: Past,
    pub played: Vec<Played>,
    pub workers: Workers,
    pub capacity: Capacity,
    /// The dollars that a task-hour costs, if that is known.
    pub price: Option<f64>,
    /// A sentence for each figure that nobody stated.
    pub assumptions: Vec<String>,
}

impl Replay {
    /// Reads a service's history. Without `service`, only the queues are known. `namespace` is the scaler's.
    pub async fn read(
        aws: &Aws,
        config: &ServiceConfig,
        service: Option<&TargetState>,
        (namespace, range): (&str, Range),
        flags: &Workload,
    ) -> anyhow::Result<Self> {
        let origin = Origin {
            tier: &config.last_tier(),
            account: service.and_then(|service| service.account.as_deref()),
            namespace,
        };
        let visibility_timeout = visibility_timeout(aws, config, range.end).await?;
        let mut past = Past::read(aws, origin, range).await?;
        let mut stored = Stored::default();
        if service.is_some() {
            past = past.with_tasks(aws, origin, range).await?;
            stored = Stored::read(aws, origin, range).await?;
        }
        let traffic = traffic(aws, &past, origin, range).await?;
        let capacity = Capacity::find(
            &past,
            &stored,
            &config.rules,
            visibility_timeout.unwrap_or(0),
        );

        let mut assumptions = Vec::from_iter(capacity.assumption());
        let service_time = match flags.stated_service_time(config) {
            Some(stated) => stated,
            None => service_time(&capacity, config, &mut assumptions)?,
        };
        let startup_time = match flags.stated_startup_time(config) {
            Some(stated) => stated,
            None => startup_time(aws, service.map(|_| config), &stored, &mut assumptions).await?,
        };
        let price = task_price::find(aws, config, service, flags.task_price).await?;
        if flags.task_price.or(config.task_price).is_none() {
            assumptions.push(task_price::assumption(price));
        }
        let mut workers = Workers::new(service_time, startup_time);
        workers.concurrency = Some(capacity.concurrency);
        if let Some(seconds) = visibility_timeout {
            workers.visibility_timeout = Seconds(seconds.into());
        }
        if let Some(service) = service {
            read_stopping(aws, config, service, &mut workers).await?;
        }
        Ok(Self {
            past,
            played: flags.played(traffic, config),
            workers,
            capacity,
            price,
            assumptions,
        })
    }

    /// Returns the task-hours that really ran, and a sentence on how that is known.
    pub fn actual_task_hours(&self) -> Option<(f64, String)> {
        let traffic = &self.played[0].traffic;
        let (tasks, source) = self.past.tasks.as_ref()?;
        let counts = tasks.range(traffic.start..traffic.start + traffic.duration());
        let mean_tasks = crate::units::mean(counts.clone().map(|(_, &count)| count))?;
        let how = format!(
            "What really ran comes from {source}, recorded for {} of {} minutes; the rest count at that mean.",
            counts.count(),
            traffic.minutes.len()
        );
        Some((mean_tasks * traffic.duration() as f64 / HOUR.0, how))
    }
}

/// Returns the names of a service's queues, with commas between them.
pub fn queue_names(config: &ServiceConfig) -> String {
    let names: Vec<String> = config.queues.iter().map(ToString::to_string).collect();
    names.join(", ")
}

/// Returns the queues' visibility timeout in seconds, if they have one. A broker need not be within reach.
async fn visibility_timeout(
    aws: &Aws,
    config: &ServiceConfig,
    now: i64,
) -> anyhow::Result<Option<u32>> {
    if !config.source().keeps_history() {
        return Ok(None);
    }
    let samples = aws
        .sample(&[SampleRequest::of(&config.queues)], now)
        .await
        .remove(0)?;
    Ok(samples
        .whole()
        .map(|sample| sample.delivery.visibility_timeout))
}

/// Returns the messages that were sent: to all queues together, or to each one where each has a promise.
async fn traffic(
    aws: &Aws,
    past: &Past,
    origin: Origin<'_>,
    range: Range,
) -> anyhow::Result<Vec<Traffic>> {
    let config = origin.tier.config;
    let keeps_history = config.source().keeps_history();
    let queues = queue_names(config);
    ensure!(
        keeps_history || past.minutes.len() >= LEAST_BROKER_MINUTES,
        "a broker keeps no history, and the scaler has stored less than an hour of {queues}; deploy its entry with dry_run, and try again in a day"
    );
    let sent: Series = past
        .minutes
        .iter()
        .filter_map(|minute| Some((minute.start, minute.sent?.round())))
        .collect();
    ensure!(
        sent.iter().any(|&(_, count)| count > 0.0),
        "CloudWatch has no history of messages sent to {queues} in the last {} days; check the region, or try `headroom simulate`",
        (range.end - range.start) / DAY.whole()
    );
    if origin.tier.promised_queue().is_none() {
        return Ok(vec![trace::from_minutes(&sent)?]);
    }

    let first = sent[0].0;
    let last = sent[sent.len() - 1].0;
    let mut traffic = Vec::new();
    let mut sent_to_earlier_queues = BTreeMap::new();
    for tier in config.tiers() {
        let queries = SENT.queries(
            Origin {
                tier: &tier,
                ..origin
            },
            range,
        );
        let last_queue = (tier.queues.len() - 1).min(queries.len() - 1);
        let counted = aws.read_metrics(&queries[last_queue..]).await.remove(0)?;
        // The empty minutes at both ends make every queue's traffic cover the same period.
        let mut minutes = vec![(first, 0.0)];
        for &(start, count) in counted
            .iter()
            .filter(|(start, _)| (first..=last).contains(start))
        {
            let earlier: f64 = sent_to_earlier_queues.get(&start).copied().unwrap_or(0.0);
            minutes.push((start, (count - earlier).max(0.0).round()));
        }
        minutes.push((last, 0.0));
        traffic.push(trace::from_minutes(&minutes)?);
        // A broker's counter for a queue includes those before it.
        if !keeps_history {
            sent_to_earlier_queues = counted.into_iter().collect();
        }
    }
    Ok(traffic)
}

/// Reads how the service's tasks are stopped, and what shields their jobs, into `workers`.
async fn read_stopping(
    aws: &Aws,
    config: &ServiceConfig,
    service: &TargetState,
    workers: &mut Workers,
) -> anyhow::Result<()> {
    let stop = aws.stopping(config, service).await?.facts;
    workers.stop_timeout = stop.timeout.unwrap_or(workers.stop_timeout);
    workers.fargate = stop.fargate;
    workers.hold = stop.hold;
    if stop.agent {
        workers.shield = Shield::Agent;
    } else if aws.protected_tasks(config).await? > 0 {
        workers.shield = Shield::Protection;
    }
    Ok(())
}

/// Returns the jobs that a task runs at once, where a broker's workers say so. If it is out of reach, the scaler's record tells.
pub async fn workers_concurrency(
    aws: &Aws,
    config: &ServiceConfig,
    service: &TargetState,
    log_group: &str,
    now: i64,
) -> Option<u32> {
    config.source().server()?;
    let (sample, running) = match aws
        .sample(&[SampleRequest::of(&config.queues)], now)
        .await
        .remove(0)
    {
        Ok(look) => (look.whole()?, service.tasks.running),
        Err(_) => {
            let situation = last_record(aws, log_group, &config.address, now)
                .await?
                .situation?;
            (situation.sample(now)?, situation.tasks.running)
        }
    };
    Some(sample.workers.processes?.task_concurrency(running))
}

fn service_time(
    capacity: &Capacity,
    config: &ServiceConfig,
    assumptions: &mut Vec<String>,
) -> anyhow::Result<Seconds> {
    let origin = if capacity.is_stored {
        "the one that the scaler measured"
    } else {
        "estimated from messages in flight and deleted"
    };
    assumptions.push(format!(
        "The service time is {origin}; --service-time replaces it."
    ));
    capacity.service_time.with_context(|| {
        let queues = queue_names(config);
        format!("the history of {queues} shows no messages being worked on; pass --service-time")
    })
}

/// Returns the start-up time that the scaler stored, or else that of the running tasks, or else the default.
async fn startup_time(
    aws: &Aws,
    service: Option<&ServiceConfig>,
    stored: &Stored,
    assumptions: &mut Vec<String>,
) -> anyhow::Result<Seconds> {
    if let Some(time) = stored.startup_time() {
        assumptions.push(
            "The start-up time is the one that the scaler measured; --startup-time replaces it."
                .into(),
        );
        return Ok(time);
    }
    if let Some(service) = service
        && let Some(time) = aws.launches(service).await?.mean()
    {
        assumptions.push(
            "The start-up time is that of the tasks running now; --startup-time replaces it."
                .into(),
        );
        return Ok(time);
    }
    assumptions.push(format!(
        "No task was there to time, so one is taken to start in {DEFAULT_STARTUP_TIME}; --startup-time replaces it."
    ));
    Ok(DEFAULT_STARTUP_TIME)
}
