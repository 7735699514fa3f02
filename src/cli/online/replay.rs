//! A real service's past, made ready for the simulator.

use std::collections::BTreeMap;

use anyhow::{Context, ensure};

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
use crate::sim::{Played, Shield, Workers};
use crate::units::Seconds;

pub struct Replay {
    pub past: Past,
    pub played: Vec<Played>,
    pub workers: Workers,
    /// The dollars that a task-hour costs, if that is known.
    pub price: Option<f64>,
    pub assumptions: Vec<String>,
}

impl Replay {
    /// Without `service`, only the queues are known. `namespace` is the scaler's.
    pub async fn read(
        aws: &Aws,
        config: &ServiceConfig,
        service: Option<&TargetState>,
        (namespace, range): (&str, Range),
        flags: &Workload,
    ) -> anyhow::Result<Self> {
        let queues = config
            .queues
            .iter()
            .map(ToString::to_string)
            .collect::<Vec<_>>()
            .join(", ");
        let origin = Origin {
            tier: &config.last_tier(),
            account: service.and_then(|service| service.account.as_deref()),
            namespace,
        };
        let visibility_timeout = if config.source().keeps_history() {
            let look = aws
                .sample(&[SampleRequest::of(&config.queues)], range.end)
                .await
                .remove(0)?;
            look.whole()
                .map(|sample| sample.delivery.visibility_timeout)
        } else {
            None
        };
        let mut past = Past::read(aws, origin, range).await?;
        if service.is_some() {
            past = past.with_tasks(aws, origin, range).await?;
        }
        ensure!(
            config.source().keeps_history() || past.minutes.len() >= 60,
            "a broker keeps no history, and the scaler has stored less than an hour of {queues}; deploy its entry with dry_run, and try again in a day"
        );
        let sent: Vec<(i64, f64)> = past
            .minutes
            .iter()
            .filter_map(|minute| Some((minute.start, minute.sent?.round())))
            .collect();
        ensure!(
            sent.iter().any(|&(_, count)| count > 0.0),
            "CloudWatch has no history of messages sent to {queues} in the last {} days; check the region, or try `headroom simulate`",
            (range.end - range.start) / 86_400
        );
        let mut traffic = vec![trace::from_minutes(&sent)?];
        if config.last_tier().promised_queue().is_some() {
            traffic.clear();
            let mut earlier = Series::new();
            for tier in config.tiers() {
                let (own, queries) = (
                    tier.queues.len() - 1,
                    SENT.queries(
                        Origin {
                            tier: &tier,
                            ..origin
                        },
                        range,
                    ),
                );
                let mut series = aws
                    .read_metrics(&queries[own.min(queries.len() - 1)..])
                    .await
                    .remove(0)?;
                // A broker's counter for a queue includes those before it.
                if !config.source().keeps_history() {
                    let before: BTreeMap<i64, f64> =
                        std::mem::replace(&mut earlier, series.clone())
                            .into_iter()
                            .collect();
                    series.iter_mut().for_each(|(at, sent)| {
                        *sent = (*sent - before.get(at).unwrap_or(&0.0)).max(0.0).round()
                    });
                }
                let ends = [sent[0], sent[sent.len() - 1]].map(|(at, _)| (at, 0.0));
                let within = series
                    .into_iter()
                    .filter(|(at, _)| (ends[0].0..=ends[1].0).contains(at));
                traffic.push(trace::from_minutes(
                    &[ends[0]]
                        .into_iter()
                        .chain(within)
                        .chain([ends[1]])
                        .collect::<Vec<_>>(),
                )?);
            }
        }

        let mut assumptions = Vec::new();
        let service_time = match flags.stated_service_time(config) {
            Some(stated) => stated,
            None => {
                assumptions.push(
                    "The service time is estimated from messages in flight and deleted; --service-time replaces it."
                        .into(),
                );
                let estimate =
                    past.service_time(config.rules.concurrency, visibility_timeout.unwrap_or(0));
                estimate.with_context(|| {
                    format!("the history of {queues} shows no messages being worked on; pass --service-time")
                })?
            }
        };
        let startup_time = match flags.stated_startup_time(config) {
            Some(stated) => stated,
            None => startup_time(aws, service.map(|_| config), &mut assumptions).await?,
        };
        let price = task_price::find(aws, config, service, flags.task_price).await?;
        if flags.task_price.or(config.task_price).is_none() {
            assumptions.push(task_price::assumption(price));
        }
        let mut workers = Workers::new(service_time, startup_time);
        workers.visibility_timeout =
            visibility_timeout.map_or(workers.visibility_timeout, |time| Seconds(time.into()));
        if let Some(service) = service {
            let stop = aws.stopping(config, service).await?.facts;
            (workers.stop_timeout, workers.fargate, workers.hold) = (
                stop.timeout.unwrap_or(workers.stop_timeout),
                stop.fargate,
                stop.hold,
            );
            if stop.agent {
                workers.shield = Shield::Agent;
            } else if aws.protected_tasks(config).await? > 0 {
                workers.shield = Shield::Protection;
            }
        }
        Ok(Self {
            past,
            played: flags.played(traffic, config),
            workers,
            price,
            assumptions,
        })
    }

    /// The task-hours that really ran, and how that is known. Minutes without a count are taken at the mean.
    pub fn actual_task_hours(&self) -> Option<(f64, String)> {
        let (traffic, (tasks, source)) = (&self.played[0].traffic, self.past.tasks.as_ref()?);
        let counts = tasks.range(traffic.start..traffic.start + traffic.duration());
        let (minutes, sum) = counts.fold((0, 0.0), |(minutes, sum), (_, count)| {
            (minutes + 1, sum + count)
        });
        let how = format!(
            "What really ran comes from {source}, recorded for {minutes} of {} minutes; the rest count at that mean.",
            traffic.minutes.len()
        );
        (minutes > 0).then(|| {
            (
                sum / f64::from(minutes) * traffic.duration() as f64 / 3600.0,
                how,
            )
        })
    }
}

/// The jobs that a task runs at once, where a broker's workers say so. If it is out of reach, the scaler's record tells.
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

async fn startup_time(
    aws: &Aws,
    service: Option<&ServiceConfig>,
    assumptions: &mut Vec<String>,
) -> anyhow::Result<Seconds> {
    let measured = match service {
        Some(service) => aws.launches(service).await?.mean(),
        None => None,
    };
    assumptions.push(match measured {
        Some(_) => "The start-up time is that of the tasks running now; --startup-time replaces it.".into(),
        None => format!(
            "No task was there to time, so one is taken to start in {}; --startup-time replaces it.",
            DEFAULT_STARTUP_TIME
        ),
    });
    Ok(measured.unwrap_or(DEFAULT_STARTUP_TIME))
}
