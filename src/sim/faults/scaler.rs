//! The scaler under faults. Invariants: bounds hold, nothing is scaled in on missing data, and in each of
//! the ten minutes that begin ten after the last fault, waits and the count are sensible.

use std::cell::{Cell, RefCell};

use futures::future::join_all;

use super::{Broken, Luck, RECOVERY, for_each_seed, run_to_end};
use crate::cloudwatch::sqs;
use crate::cloudwatch::{DEFAULT_NAMESPACE, Process};
use crate::config::testing::service;
use crate::config::{Address, ServiceConfig};
use crate::control::pace::Launches;
use crate::control::{Bounds, WINDOW};
use crate::failure::Answer;
use crate::metrics::Metrics;
use crate::metrics::{Datum, Query};
use crate::scaler::{CounterRequest, Counters, HistoryRequest, Stopping};
use crate::scaler::{Mode, SampleRequest, Samples, Source, Target, TargetState};
use crate::series::Series;
use crate::sim::tests::{played, scenario, traffic};
use crate::sim::{Plant, Scenario, SimCloud, Workers};
use crate::units::Seconds;
use async_trait::async_trait;

const CALM_MINUTES: i64 = 15;

fn is_outside(bounds: Bounds, count: u32) -> bool {
    !(bounds.min..=bounds.max).contains(&count)
}

/// The cloud as one invocation sees it, with faults. It checks each change of the count that the invocation makes.
struct Faulty<'a> {
    cloud: &'a SimCloud<'a>,
    luck: &'a Luck,
    described_count: Cell<u32>,
    data_missing: Cell<bool>,
    /// True if the count was read, and no change of it was refused.
    in_charge: Cell<bool>,
    broken: &'a RefCell<Option<Broken>>,
}

impl Faulty<'_> {
    async fn needed_call(&self) -> Answer<()> {
        self.luck
            .call()
            .await
            .inspect_err(|_| self.data_missing.set(true))
    }
}

#[async_trait(?Send)]
impl Source for Faulty<'_> {
    async fn sample(&self, services: &[SampleRequest<'_>], now: i64) -> Vec<Answer<Samples>> {
        match self.needed_call().await {
            Ok(()) => self.cloud.sample(services, now).await,
            Err(failure) => vec![Err(failure); services.len()],
        }
    }

    async fn counters(
        &self,
        requests: &[CounterRequest<'_>],
        now: i64,
    ) -> Vec<Answer<Option<Counters>>> {
        sqs::counters(self, requests, now).await
    }

    async fn history(&self, requests: &[HistoryRequest<'_>], now: i64) -> Vec<Answer<Vec<Series>>> {
        sqs::history(self, requests, now).await
    }
}

#[async_trait(?Send)]
impl Target for Faulty<'_> {
    async fn describe(&self, services: &[&Address], now: i64) -> Vec<Answer<TargetState>> {
        if let Err(failure) = self.needed_call().await {
            return vec![Err(failure); services.len()];
        }
        self.in_charge.set(true);
        self.described_count
            .set(self.cloud.plant(0).counts().desired);
        self.cloud.describe(services, now).await
    }

    async fn launches(&self, service: &ServiceConfig) -> Answer<Launches> {
        self.luck.call().await?;
        self.cloud.launches(service).await
    }

    async fn stopping(&self, config: &ServiceConfig, service: &TargetState) -> Answer<Stopping> {
        self.luck.call().await?;
        self.cloud.stopping(config, service).await
    }

    async fn protected_tasks(&self, service: &ServiceConfig) -> Answer<u32> {
        self.luck.call().await?;
        self.cloud.protected_tasks(service).await
    }

    async fn set_desired(&self, service: &ServiceConfig, from: u32, count: u32) -> Answer<()> {
        let bounds = service.bounds;
        let described = self.described_count.get();
        if is_outside(bounds, count) {
            self.broken
                .replace(Some(format!("{count} tasks is outside {bounds:?}")));
        } else if self.data_missing.get() && count < described.min(bounds.max) {
            self.broken.replace(Some(format!(
                "scaled in from {described} to {count} on missing data"
            )));
        }
        self.luck
            .call()
            .await
            .inspect_err(|_| self.in_charge.set(false))?;
        self.cloud.set_desired(service, from, count).await?;
        // The change went through, but its answer may not.
        self.luck.call().await
    }
}

#[async_trait(?Send)]
impl Metrics for Faulty<'_> {
    async fn read_metrics(&self, queries: &[Query]) -> Vec<Answer<Series>> {
        let mut answers = self.cloud.read_metrics(queries).await;
        let partial = self.luck.strikes();
        let stale = self.luck.strikes();
        for (answer, query) in answers.iter_mut().zip(queries) {
            let is_history = query.range.end - query.range.start > 2 * WINDOW;
            if partial
                && let Err(failure) = if is_history {
                    self.luck.call().await
                } else {
                    self.needed_call().await
                }
            {
                *answer = Err(failure);
            } else if stale && let Ok(series) = answer {
                series.truncate(
                    series
                        .len()
                        .saturating_sub(self.luck.between(1..8) as usize),
                );
            }
        }
        answers
    }

    async fn write_metrics(&self, namespace: &str, data: &[Datum]) -> Vec<Answer<()>> {
        match self.luck.call().await {
            Ok(()) => self.cloud.write_metrics(namespace, data).await,
            failed => vec![failed; data.len()],
        }
    }
}

fn run(seed: u64) -> Result<(), Broken> {
    let luck = Luck::new(seed);
    let max_wait = luck.pick(&[20, 60, 180]);
    let concurrency = luck.pick(&[1, 4]);
    let min = luck.pick(&[0, 2]);
    let config = service(&format!(
        "max_wait: {max_wait}, concurrency: {concurrency}, min_tasks: {min}, max_tasks: 150"
    ));
    let service_time = luck.pick(&[5.0, 20.0]);
    let bad_minutes = luck.between(3..30);
    let load_before = luck.between(3..25) as f64;
    let load = luck.between(3..25) as f64;
    let a_minute = |load: f64| load * 60.0 / service_time;
    let traffic = traffic(
        seed,
        &[
            (CALM_MINUTES as usize + 1, a_minute(load_before)),
            (60, a_minute(load)),
        ],
    );
    let workers = Workers::new(Seconds(service_time), Seconds(luck.pick(&[30.0, 60.0])));
    let queues = played(traffic, &config);
    let workers = Workers {
        stop_timeout: Seconds(600.0),
        ..workers
    };
    let cloud = SimCloud::new([Plant::new(&Scenario {
        seed,
        ..scenario(&queues, &config, workers)
    })]);

    let faults_end = CALM_MINUTES + bad_minutes;
    let severity = luck.pick(&[0.1, 0.3, 0.6]);
    let new_process = || Process::new(DEFAULT_NAMESPACE, Mode::Live);
    let mut processes = [new_process(), new_process()];
    let broken = RefCell::new(None);
    let mut by_minute = Vec::new();
    for minute in 0..faults_end + 2 * RECOVERY {
        luck.severity
            .set(if (CALM_MINUTES..faults_end).contains(&minute) {
                severity
            } else {
                0.0
            });
        for (second, overlapping) in luck.invocations() {
            let now = cloud.advance(minute * 60 + second);
            if luck.strikes() {
                processes = if luck.strikes() {
                    [new_process(), new_process()]
                } else {
                    processes
                };
                processes.swap(0, 1);
            }
            if luck.strikes() && luck.strikes() {
                // A second writer, who knows no bounds.
                cloud.plant(0).set_desired(luck.between(0..200) as u32);
            }
            let ticks =
                processes
                    .iter_mut()
                    .take(1 + usize::from(overlapping))
                    .map(async |process| {
                        let view = Faulty {
                            cloud: &cloud,
                            luck: &luck,
                            described_count: Cell::new(0),
                            data_missing: Cell::new(false),
                            in_charge: Cell::new(false),
                            broken: &broken,
                        };
                        process
                            .tick(&view, std::slice::from_ref(&config), now)
                            .await;
                        let count = cloud.plant(0).counts().desired;
                        if view.in_charge.get() && is_outside(config.bounds, count) {
                            broken.replace(Some(format!(
                                "left {count} tasks, outside {:?}",
                                config.bounds
                            )));
                        }
                    });
            run_to_end(join_all(ticks));
            broken
                .take()
                .map_or(Ok(()), |what| Err(format!("minute {minute}: {what}")))?;
        }
        if minute >= faults_end {
            let plant = cloud.plant(0);
            let age = (plant.now as f64 - plant.queues[0].next_visible()).max(0.0);
            let workers = config.rules.workers(plant.counts().desired);
            by_minute.push((age.round(), workers));
        }
    }
    // Chance may make one message a little late in a minute that is normal.
    let is_normal = |&(age, workers): &(f64, f64)| {
        age <= 2.0 * f64::from(max_wait) && (load / 2.0..=3.0 * load + 12.0).contains(&workers)
    };
    if by_minute[RECOVERY as usize..].iter().all(is_normal) {
        return Ok(());
    }
    Err(format!(
        "no lasting return to normal at a load of {load}; (longest wait, workers) by minute: {by_minute:?}"
    ))
}

#[test]
fn the_scaler_holds_its_invariants() {
    for_each_seed(run);
}
