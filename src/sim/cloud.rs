//! Plants, seen through the scaler's cloud.

use std::cell::{RefCell, RefMut};

use futures::FutureExt;

use super::plant::Plant;
use super::scenario::Scenario;
use super::score::Score;
use super::store::MetricStore;
use super::workers::Workers;
use crate::cloudwatch::counters::{self, DELETED, IN_FLIGHT, OLDEST_AGE, RECEIVED, SENT, VISIBLE};
use crate::cloudwatch::sqs;
use crate::cloudwatch::{DEFAULT_NAMESPACE, Process};
use crate::config::{Address, Queue, ServiceConfig};
use crate::control::pace::Launches;
use crate::control::{Figure, Sample};
use crate::failure::Answer;
use crate::formats::Record;
use crate::metrics::Metrics;
use crate::metrics::{Datum, Query, Statistic};
use crate::scaler::{CounterRequest, Counters, HistoryRequest, Stopping};
use crate::scaler::{Mode, SampleRequest, Samples, Source, Target, TargetState, TaskList};
use crate::series::Series;
use async_trait::async_trait;

/// EventBridge fires some seconds into the minute.
pub const FIRST_TICK: i64 = 7;

impl Scenario<'_> {
    /// Plays the traffic with the real scaler in charge.
    pub fn run(&self, on_record: impl FnMut(Record)) -> Score {
        self.run_disturbed(|_, _| {}, on_record)
    }

    /// `disturb` is called before each tick, with the seconds into the run.
    pub(super) fn run_disturbed(
        &self,
        disturb: impl Fn(&SimCloud, i64),
        mut on_record: impl FnMut(Record),
    ) -> Score {
        let cloud = SimCloud::new([Plant::new(self)]);
        let mut scaler = Process::new(DEFAULT_NAMESPACE, Mode::Live);
        for elapsed in (FIRST_TICK..self.duration()).step_by(self.tick as usize) {
            let now = cloud.advance(elapsed);
            disturb(&cloud, elapsed);
            let tick = scaler.tick(&cloud, std::slice::from_ref(self.service), now);
            tick.now_or_never()
                .expect("the simulated cloud answers at once")
                .into_iter()
                .for_each(&mut on_record);
            if cloud.plant(0).tasks.passed_limit {
                break;
            }
        }
        cloud.finish().remove(0)
    }
}

pub struct SimCloud<'a> {
    plants: Vec<RefCell<Plant<'a>>>,
    pub store: RefCell<MetricStore>,
    /// What a source makes of the truth.
    pub distort: RefCell<Box<dyn FnMut(Sample) -> Sample>>,
}

impl<'a> SimCloud<'a> {
    /// One for each service, all of the same period.
    pub fn new(plants: impl IntoIterator<Item = Plant<'a>>) -> Self {
        let plants = plants.into_iter().map(RefCell::new).collect();
        Self {
            plants,
            store: RefCell::default(),
            distort: RefCell::new(Box::new(|sample| sample)),
        }
    }

    pub fn plant(&self, index: usize) -> RefMut<'_, Plant<'a>> {
        self.plants[index].borrow_mut()
    }

    /// Moves to so many seconds into the run, and returns the time of day.
    pub fn advance(&self, elapsed: i64) -> i64 {
        self.plants
            .iter()
            .for_each(|plant| plant.borrow_mut().advance(elapsed));
        self.now()
    }

    pub fn finish(self) -> Vec<Score> {
        self.plants
            .into_iter()
            .map(|plant| plant.into_inner().finish())
            .collect()
    }

    fn now(&self) -> i64 {
        self.plant(0).time()
    }

    fn find(
        &self,
        place: impl Fn(&Plant) -> Option<usize>,
    ) -> Option<(RefMut<'_, Plant<'a>>, usize)> {
        self.plants
            .iter()
            .map(RefCell::borrow_mut)
            .find_map(|plant| place(&plant).map(|index| (plant, index)))
    }

    fn target(&self, address: &Address) -> (RefMut<'_, Plant<'a>>, usize) {
        self.find(|plant| {
            plant
                .scenario
                .service
                .targets()
                .position(|own| own.address == *address)
        })
        .expect("every service has a plant")
    }

    /// A queue with no traffic of its own is not played.
    fn queue(&self, name: &str) -> Option<(RefMut<'_, Plant<'a>>, usize)> {
        self.find(|plant| {
            plant
                .scenario
                .service
                .queues
                .iter()
                .take(plant.queues.len())
                .position(|queue| queue.name == name)
        })
    }

    fn sample_queue(&self, queue: &Queue) -> Sample {
        let (at, none) = (self.now(), Figure::ZERO);
        match (self.queue(&queue.name), queue.source.keeps_history()) {
            (Some((mut plant, index)), is_sqs) => plant.sample(index, is_sqs),
            (None, false) => {
                let ages = Some(Vec::new());
                Sample {
                    at,
                    waiting: none,
                    running: none,
                    ages,
                    oldest_wait: none,
                    done: none,
                    ..Sample::default()
                }
            }
            (None, true) => Sample::of_sqs(at, [0; 3], 0, false),
        }
    }

    /// Minutes late, and the newest minute of a counter is only half there.
    fn queue_metric(&self, query: &Query) -> Option<Series> {
        let (plant, index) = self.queue(&query.metric.dimensions[0].1)?;
        let queue = &plant.queues[index];
        let newest = (plant.now - plant.workers.metric_lag.0 as i64).div_euclid(60);
        let value = |minute: i64| {
            let reported = usize::try_from(minute)
                .ok()
                .and_then(|index| queue.reported.get(index));
            let value = match &*query.metric.name {
                name if name == SENT.name => {
                    f64::from(queue.traffic.sent(minute)? + reported.map_or(0, |own| own.also_sent))
                }
                name if name == RECEIVED.name => f64::from(reported?.received),
                name if name == DELETED.name => f64::from(reported?.deleted),
                name if name == VISIBLE.name => reported?.depth.visible as f64,
                name if name == IN_FLIGHT.name => reported?.depth.in_flight as f64,
                name if name == OLDEST_AGE.name => reported?.oldest_age.floor(),
                _ => return None,
            };
            match query.statistic {
                _ if minute < newest => Some(value),
                Statistic::Sum if minute == newest => Some((value / 2.0).floor()),
                _ => None,
            }
        };
        let periods = (query.range.start..query.range.end).step_by(query.range.period as usize);
        let period = |start: i64| {
            let first = (start - queue.traffic.start).div_euclid(60);
            let total = (first..first + query.range.period / 60)
                .filter_map(value)
                .reduce(|a, b| a + b)?;
            Some((
                start,
                if query.statistic == Statistic::Sum {
                    total
                } else {
                    total / (query.range.period / 60) as f64
                },
            ))
        };
        Some(periods.filter_map(period).collect())
    }
}

#[async_trait(?Send)]
impl Source for SimCloud<'_> {
    async fn sample(&self, subjects: &[SampleRequest<'_>], _: i64) -> Vec<Answer<Samples>> {
        let samples = subjects.iter().map(|subject| {
            subject
                .queues
                .iter()
                .map(|queue| self.distort.borrow_mut()(self.sample_queue(queue)))
                .collect()
        });
        samples.map(|samples| Ok(Samples::of(samples))).collect()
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
impl Target for SimCloud<'_> {
    async fn describe(&self, services: &[&Address], _: i64) -> Vec<Answer<TargetState>> {
        let service = |address: &&Address| {
            let (plant, target) = self.target(address);
            Ok(TargetState {
                tasks: plant.tasks.counts(target, plant.now as f64),
                revision: Some(format!("worker:{}", plant.tasks.revision)),
                ..TargetState::default()
            })
        };
        services.iter().map(service).collect()
    }

    async fn task_list(&self, config: &ServiceConfig) -> Answer<TaskList> {
        let (plant, target) = self.target(&config.address);
        let (tasks, start) = (
            plant.tasks.counts(target, plant.now as f64),
            plant.time() - plant.now,
        );
        Ok(TaskList {
            tasks: tasks.desired + tasks.surplus,
            oldest: plant.tasks.first_launch(target).map(|at| start + at as i64),
            ..TaskList::default()
        })
    }

    async fn launches(&self, config: &ServiceConfig) -> Answer<Launches> {
        let (plant, target) = self.target(&config.address);
        let start = (plant.time() - plant.now) as f64;
        let launches = plant.tasks.launch_times(target, plant.now as f64);
        Ok(launches
            .map(|(launched, running)| (start + launched, running.map(|at| start + at)))
            .collect())
    }

    async fn stopping(&self, config: &ServiceConfig, _: &TargetState) -> Answer<Stopping> {
        let (plant, target) = self.target(&config.address);
        let workers = Workers {
            shield: plant.tasks.targets[target].shield,
            ..plant.workers
        };
        Ok(workers.stop_facts().into())
    }

    async fn protected_tasks(&self, config: &ServiceConfig) -> Answer<u32> {
        let (plant, target) = self.target(&config.address);
        Ok(plant.tasks.protected(target, plant.now as f64))
    }

    async fn set_desired(&self, config: &ServiceConfig, _: u32, count: u32) -> Answer<()> {
        let (mut plant, target) = self.target(&config.address);
        plant.set_target(target, count);
        Ok(())
    }
}

#[async_trait(?Send)]
impl Metrics for SimCloud<'_> {
    async fn read_metrics(&self, queries: &[Query]) -> Vec<Answer<Series>> {
        let read = |query: &Query| match query.namespace.as_str() {
            counters::SQS_NAMESPACE => self.queue_metric(query).unwrap_or_default(),
            _ => self.store.borrow().read(query, self.now()),
        };
        queries.iter().map(read).map(Ok).collect()
    }

    async fn write_metrics(&self, _: &str, data: &[Datum]) -> Vec<Answer<()>> {
        data.iter()
            .for_each(|datum| self.store.borrow_mut().write(datum, self.now()));
        vec![Ok(()); data.len()]
    }
}
