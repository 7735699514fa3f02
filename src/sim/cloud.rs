//! Connects plants to the real scaler, as its source, its targets and its metrics.

use std::cell::{RefCell, RefMut};

use async_trait::async_trait;
use futures::FutureExt;

use super::metrics::SimMetrics;
use super::plant::Plant;
use super::queue::SimQueue;
use super::scenario::Scenario;
use super::score::Score;
use super::workers::Workers;
use crate::cloudwatch::counters::{self, DELETED, IN_FLIGHT, OLDEST_AGE, RECEIVED, SENT, VISIBLE};
use crate::cloudwatch::sqs;
use crate::cloudwatch::{DEFAULT_NAMESPACE, Process};
use crate::config::{Address, Queue, ServiceConfig};
use crate::control::pace::Launches;
use crate::control::{Figure, Sample};
use crate::failure::Answer;
use crate::formats::Record;
use crate::metrics::{Datum, Metrics, Query, Statistic};
use crate::scaler::{CounterRequest, Counters, HistoryRequest, Stopping};
use crate::scaler::{Mode, SampleRequest, Samples, Source, Target, TargetState, TaskList};
use crate::series::Series;

/// EventBridge fires some seconds into the minute.
pub const FIRST_TICK: i64 = 7;

impl Scenario<'_> {
    /// Plays the traffic with the real scaler in charge.
    pub fn run(&self, on_record: impl FnMut(Record)) -> Score {
        self.run_disturbed(|_, _| {}, on_record)
    }

    /// Plays the traffic as `run` does, and calls `disturb` before each tick with the seconds into the run.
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
            let records = tick
                .now_or_never()
                .expect("the simulated cloud answers at once");
            for record in records {
                on_record(record);
            }
            if cloud.plant(0).tasks.passed_limit {
                break;
            }
        }
        cloud.finish().remove(0)
    }
}

pub struct SimCloud<'a> {
    plants: Vec<RefCell<Plant<'a>>>,
    pub store: RefCell<SimMetrics>,
    /// Changes each sample before the scaler sees it, so that a test can make a source lie.
    pub distort: RefCell<Box<dyn FnMut(Sample) -> Sample>>,
}

impl<'a> SimCloud<'a> {
    /// Takes a plant for each service. All plants must cover the same period.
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

    /// Plays every plant on to `elapsed` seconds into the run, and returns that time in seconds since 1970.
    pub fn advance(&self, elapsed: i64) -> i64 {
        for plant in &self.plants {
            plant.borrow_mut().advance(elapsed);
        }
        self.now()
    }

    /// Plays every plant to the end, and returns their scores.
    pub fn finish(self) -> Vec<Score> {
        self.plants
            .into_iter()
            .map(|plant| plant.into_inner().finish())
            .collect()
    }

    fn now(&self) -> i64 {
        self.plant(0).time()
    }

    /// Returns the first plant in which `index_in` finds an index, and that index.
    fn find(
        &self,
        index_in: impl Fn(&Plant) -> Option<usize>,
    ) -> Option<(RefMut<'_, Plant<'a>>, usize)> {
        self.plants
            .iter()
            .map(RefCell::borrow_mut)
            .find_map(|plant| index_in(&plant).map(|index| (plant, index)))
    }

    /// Returns the plant that has this target, and the target's index in it.
    fn find_target(&self, address: &Address) -> (RefMut<'_, Plant<'a>>, usize) {
        self.find(|plant| {
            plant
                .scenario
                .service
                .targets()
                .position(|target| target.address == *address)
        })
        .expect("every service has a plant")
    }

    /// Returns the plant that plays this queue, and the queue's index in it. A queue with no traffic of its own is not
    /// played.
    fn find_queue(&self, name: &str) -> Option<(RefMut<'_, Plant<'a>>, usize)> {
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

    /// Samples a queue. A queue that is not played is empty.
    fn sample_queue(&self, queue: &Queue) -> Sample {
        let is_sqs = queue.source.keeps_history();
        if let Some((mut plant, index)) = self.find_queue(&queue.name) {
            return plant.sample(index, is_sqs);
        }
        let at = self.now();
        if is_sqs {
            return Sample::from_sqs(at, [0; 3], 0, false);
        }
        Sample {
            at,
            waiting: Figure::ZERO,
            running: Figure::ZERO,
            ages: Some(Vec::new()),
            oldest_wait: Figure::ZERO,
            done: Figure::ZERO,
            ..Sample::default()
        }
    }

    /// Answers a query for one of SQS's metrics. As in CloudWatch, the points come minutes late, and the newest minute
    /// of a counter is only half there.
    fn queue_metric(&self, query: &Query) -> Option<Series> {
        let (plant, index) = self.find_queue(&query.metric.dimensions[0].1)?;
        let queue = &plant.queues[index];
        let newest = (plant.now - plant.workers.metric_lag.0 as i64).div_euclid(60);
        let value = |minute: i64| {
            let value = sqs_metric(queue, &query.metric.name, minute)?;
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
            let minutes = (query.range.period / 60) as f64;
            let is_sum = query.statistic == Statistic::Sum;
            Some((start, if is_sum { total } else { total / minutes }))
        };
        Some(periods.filter_map(period).collect())
    }
}

/// Returns the value of one of SQS's metrics in a minute of the run. A negative minute lies in the history.
fn sqs_metric(queue: &SimQueue, name: &str, minute: i64) -> Option<f64> {
    let reported = usize::try_from(minute)
        .ok()
        .and_then(|index| queue.reported.get(index));
    if name == SENT.name {
        let also_sent = reported.map_or(0, |reported| reported.also_sent);
        return Some(f64::from(queue.traffic.sent(minute)? + also_sent));
    }
    let reported = reported?;
    match name {
        _ if name == RECEIVED.name => Some(f64::from(reported.received)),
        _ if name == DELETED.name => Some(f64::from(reported.deleted)),
        _ if name == VISIBLE.name => Some(reported.counts.visible as f64),
        _ if name == IN_FLIGHT.name => Some(reported.counts.in_flight as f64),
        _ if name == OLDEST_AGE.name => Some(reported.oldest_age.floor()),
        _ => None,
    }
}

#[async_trait(?Send)]
impl Source for SimCloud<'_> {
    async fn sample(&self, requests: &[SampleRequest<'_>], _: i64) -> Vec<Answer<Samples>> {
        let samples = requests.iter().map(|request| {
            request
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
            let (plant, target) = self.find_target(address);
            Ok(TargetState {
                tasks: plant.tasks.counts(target, plant.now as f64),
                revision: Some(format!("worker:{}", plant.tasks.revision)),
                ..TargetState::default()
            })
        };
        services.iter().map(service).collect()
    }

    async fn task_list(&self, config: &ServiceConfig) -> Answer<TaskList> {
        let (plant, target) = self.find_target(&config.address);
        let tasks = plant.tasks.counts(target, plant.now as f64);
        let start = plant.time() - plant.now;
        Ok(TaskList {
            tasks: tasks.desired + tasks.surplus,
            oldest: plant.tasks.first_launch(target).map(|at| start + at as i64),
            ..TaskList::default()
        })
    }

    async fn launches(&self, config: &ServiceConfig) -> Answer<Launches> {
        let (plant, target) = self.find_target(&config.address);
        let start = (plant.time() - plant.now) as f64;
        let launches = plant.tasks.launch_times(target, plant.now as f64);
        Ok(launches
            .map(|(launched, running)| (start + launched, running.map(|at| start + at)))
            .collect())
    }

    async fn stopping(&self, config: &ServiceConfig, _: &TargetState) -> Answer<Stopping> {
        let (plant, target) = self.find_target(&config.address);
        let workers = Workers {
            shield: plant.tasks.targets[target].shield,
            ..plant.workers
        };
        Ok(workers.stop_facts().into())
    }

    async fn protected_tasks(&self, config: &ServiceConfig) -> Answer<u32> {
        let (plant, target) = self.find_target(&config.address);
        Ok(plant.tasks.protected(target, plant.now as f64))
    }

    async fn set_desired(&self, config: &ServiceConfig, _: u32, count: u32) -> Answer<()> {
        let (mut plant, target) = self.find_target(&config.address);
        plant.set_target(target, count);
        Ok(())
    }

    async fn stop_idle_task(&self, config: &ServiceConfig, _: u32) -> Answer<bool> {
        let (mut plant, _) = self.find_target(&config.address);
        Ok(plant.stop_idle_task())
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
        for datum in data {
            self.store.borrow_mut().write(datum, self.now());
        }
        vec![Ok(()); data.len()]
    }
}
