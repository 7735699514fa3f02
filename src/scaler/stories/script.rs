//! A cloud that reports what it is told to.

use std::cell::{Cell, RefCell, RefMut};
use std::collections::{BTreeMap, HashMap};

use crate::cloudwatch::counters::{self, COUNTERS};
use crate::cloudwatch::sqs;
use crate::config::{Address, Queue, ServiceConfig};
use crate::control::pace::Launches;
use crate::control::{Sample, StopFacts, Tasks};
use crate::failure::{Answer, Failure, FailureKind};
use crate::metrics::Metrics;
use crate::metrics::{Datum, Query};
use crate::scaler::{CounterRequest, Counters, HistoryRequest, Stopping};
use crate::scaler::{SampleRequest, Samples, Source, Target, TargetState};
use crate::series::Series;
use crate::sim::SimMetrics;
use crate::units::Seconds;
use async_trait::async_trait;

const METRIC_LAG: i64 = 120;
pub const OWN_ACCOUNT: &str = "123456789012";

#[derive(Clone, Copy, Default)]
pub struct Depth {
    pub visible: u64,
    pub in_flight: u64,
    pub delayed: u64,
}

#[derive(Default)]
pub struct ScriptedQueue {
    pub depth: Depth,
    /// The sample that a broker gives, in place of the depth.
    pub sample: Option<Sample>,
    /// The messages sent, received and deleted a minute.
    pub flow: [f64; 3],
    pub oldest_age: f64,
    /// Each past minute's values, in the order of [`COUNTERS`].
    pub minutes: BTreeMap<i64, [f64; 5]>,
}

#[derive(Default)]
pub struct ScriptedService {
    pub tasks: Tasks,
    /// If false, tasks are running half a minute after they are asked for.
    pub tasks_never_start: bool,
    pub startup_times: Vec<f64>,
    pub stop_timeout: Option<f64>,
    pub protected: u32,
    pub agent: bool,
    pub event: Option<String>,
    pub tags: Vec<(String, String)>,
}

#[derive(Default)]
pub struct Script {
    pub now: i64,
    /// Calls that fail: `depth`, `services`, `read`, `write`, `update`, `tasks`, or a queue's or service's name.
    pub failing: Vec<&'static str>,
    pub updates_a_tick: Option<usize>,
    pub depths_a_tick: Option<usize>,
    depths_read: Cell<usize>,
    pub foreign_metrics_shared: bool,
    /// The updates since the clock last moved.
    pub updates: RefCell<Vec<String>>,
    /// The look-ups and updates, in order.
    pub calls: RefCell<Vec<&'static str>>,
    pub reads: RefCell<Vec<Query>>,
    pub written: RefCell<Vec<Datum>>,
    pub store: RefCell<SimMetrics>,
    queues: RefCell<HashMap<String, ScriptedQueue>>,
    services: RefCell<HashMap<String, ScriptedService>>,
}

impl Script {
    pub fn new(services: &[ServiceConfig], tasks: u32, now: i64) -> Self {
        let script = Self {
            now,
            ..Self::default()
        };
        for config in services {
            script.service(config.address.name()).tasks = Tasks {
                desired: tasks,
                running: tasks,
                ..Tasks::default()
            };
        }
        script
    }

    pub fn queue(&self, name: &str) -> RefMut<'_, ScriptedQueue> {
        RefMut::map(self.queues.borrow_mut(), |queues| {
            queues.entry(name.into()).or_default()
        })
    }

    pub fn service(&self, name: &str) -> RefMut<'_, ScriptedService> {
        RefMut::map(self.services.borrow_mut(), |services| {
            services.entry(name.into()).or_default()
        })
    }

    pub fn advance(&mut self, seconds: i64) {
        for minute in self.now / 60..(self.now + seconds) / 60 {
            for queue in self.queues.get_mut().values_mut() {
                let [sent, received, deleted] = queue.flow;
                queue.minutes.insert(
                    minute * 60,
                    [
                        sent,
                        received,
                        deleted,
                        queue.oldest_age,
                        queue.depth.in_flight as f64,
                    ],
                );
            }
        }
        self.now += seconds;
        self.updates.get_mut().clear();
        self.depths_read.set(0);
        for service in self.services.get_mut().values_mut() {
            let started = seconds >= 30 && !service.tasks_never_start;
            service.tasks.running = if started {
                service.tasks.desired
            } else {
                service.tasks.running.min(service.tasks.desired)
            };
        }
    }

    fn unless_failing<T>(&self, names: [&str; 2], value: T) -> Answer<T> {
        names
            .iter()
            .find(|name| self.failing.contains(name))
            .map_or(Ok(value), |name| {
                Err(Failure::other(format!("{name} failed")))
            })
    }

    fn sample_queue(&self, queue: &Queue) -> Answer<Sample> {
        if Some(self.depths_read.get()) == self.depths_a_tick {
            return Err(Failure::new(
                FailureKind::Deferred,
                "no room in the rate limit",
            ));
        }
        self.depths_read.update(|read| read + 1);
        let scripted = self.queue(&queue.name);
        let Depth {
            visible,
            in_flight,
            delayed,
        } = scripted.depth;
        let as_sqs = Sample::from_sqs(self.now, [visible, in_flight, delayed], 30, queue.is_fifo());
        self.unless_failing(
            ["depth", &queue.name],
            Sample {
                at: self.now,
                ..scripted.sample.clone().unwrap_or(as_sqs)
            },
        )
    }

    fn series(&self, query: &Query) -> Series {
        if query.namespace != counters::SQS_NAMESPACE {
            return self.store.borrow().read(query, self.now);
        }
        let Some(field) = COUNTERS
            .iter()
            .position(|field| field.name == query.metric.name)
        else {
            return Series::new();
        };
        let mut periods = BTreeMap::new();
        let visible = query.account.is_none() || self.foreign_metrics_shared;
        for (&start, values) in self
            .queue(&query.metric.dimensions[0].1)
            .minutes
            .range(query.range.start..query.range.end)
        {
            if visible && start <= self.now - METRIC_LAG {
                *periods
                    .entry(start - start % query.range.period)
                    .or_default() += values[field];
            }
        }
        periods.into_iter().collect()
    }
}

#[async_trait(?Send)]
impl Source for Script {
    async fn sample(&self, subjects: &[SampleRequest<'_>], _: i64) -> Vec<Answer<Samples>> {
        let samples = |subject: &SampleRequest| {
            subject
                .queues
                .iter()
                .map(|queue| self.sample_queue(queue))
                .collect::<Answer<_>>()
        };
        subjects
            .iter()
            .map(|subject| samples(subject).map(Samples::of))
            .collect()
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
impl Target for Script {
    async fn describe(&self, services: &[&Address], _: i64) -> Vec<Answer<TargetState>> {
        let describe = |name: &str| {
            let scripted = self.service(name);
            let service = TargetState {
                doubt: None,
                complaint: scripted
                    .event
                    .as_ref()
                    .map(|event| format!("ECS says: {event}")),
                tasks: scripted.tasks,
                revision: Some(name.into()),
                fargate: true,
                sizes: None,
                tags: scripted.tags.clone(),
                account: Some(OWN_ACCOUNT.into()),
            };
            self.unless_failing(["services", name], service)
        };
        services
            .iter()
            .map(|address| describe(address.name()))
            .collect()
    }

    async fn launches(&self, service: &ServiceConfig) -> Answer<Launches> {
        self.calls.borrow_mut().push("start-up times");
        self.unless_failing(
            ["tasks", ""],
            self.service(service.address.name())
                .startup_times
                .iter()
                .map(|&time| (0.0, Some(time)))
                .collect(),
        )
    }

    async fn stopping(&self, config: &ServiceConfig, _: &TargetState) -> Answer<Stopping> {
        let ScriptedService {
            stop_timeout,
            agent,
            ..
        } = *self.service(config.address.name());
        let timeout = Some(Seconds(stop_timeout.unwrap_or(30.0)));
        self.calls.borrow_mut().push("stop facts");
        let facts = StopFacts {
            timeout,
            agent,
            fargate: true,
            ..StopFacts::default()
        };
        self.unless_failing(["tasks", ""], facts.into())
    }

    async fn protected_tasks(&self, service: &ServiceConfig) -> Answer<u32> {
        self.calls.borrow_mut().push("protection");
        self.unless_failing(
            ["tasks", ""],
            self.service(service.address.name()).protected,
        )
    }

    async fn set_desired(&self, service: &ServiceConfig, _: u32, count: u32) -> Answer<()> {
        self.unless_failing(
            ["update", &format!("update {}", service.address.name())],
            (),
        )?;
        if Some(self.updates.borrow().len()) == self.updates_a_tick {
            return Err(Failure::new(
                FailureKind::Deferred,
                "no room in the rate limit",
            ));
        }
        self.calls.borrow_mut().push("update");
        self.updates
            .borrow_mut()
            .push(service.address.name().to_owned());
        self.service(service.address.name()).tasks.desired = count;
        Ok(())
    }
}

#[async_trait(?Send)]
impl Metrics for Script {
    async fn read_metrics(&self, queries: &[Query]) -> Vec<Answer<Series>> {
        self.reads.borrow_mut().extend_from_slice(queries);
        queries
            .iter()
            .map(|query| self.unless_failing(["read", ""], self.series(query)))
            .collect()
    }

    async fn write_metrics(&self, _: &str, data: &[Datum]) -> Vec<Answer<()>> {
        let write = |datum: &Datum| {
            self.unless_failing(["write", ""], ())?;
            self.store.borrow_mut().write(datum, self.now);
            self.written.borrow_mut().push(datum.clone());
            Ok(())
        };
        data.iter().map(write).collect()
    }
}
