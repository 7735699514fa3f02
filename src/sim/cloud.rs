//! A plant, seen through the scaler's [`Cloud`].

use std::cell::RefCell;

use futures::FutureExt;

use super::plant::Plant;
use super::scenario::Scenario;
use super::score::Score;
use super::store::MetricStore;
use crate::config::{Queue, ServiceConfig};
use crate::control::{Depth, StopFacts};
use crate::failure::Answer;
use crate::scaler::traffic::{self, DELETED, IN_FLIGHT, OLDEST_AGE, RECEIVED, SENT, VISIBLE};
use crate::scaler::{Cloud, DEFAULT_NAMESPACE, Datum, Mode, Query, Record, Scaler, Series, Service, Statistic};
use crate::units::Seconds;

impl Scenario<'_> {
    /// Plays the traffic with the real scaler in charge.
    pub fn run(&self, mut on_record: impl FnMut(Record)) -> Score {
        // EventBridge fires some seconds into the minute.
        const FIRST_TICK: i64 = 7;
        let cloud = SimCloud::new(Plant::new(self), self.service);
        let mut scaler = Scaler::new(DEFAULT_NAMESPACE, Mode::Live);
        for elapsed in (FIRST_TICK..self.duration()).step_by(self.tick as usize) {
            let now = cloud.advance(elapsed);
            let tick = scaler.tick(&cloud, std::slice::from_ref(self.service), now);
            tick.now_or_never().expect("the simulated cloud answers at once").into_iter().for_each(&mut on_record);
        }
        cloud.plant.into_inner().finish()
    }
}

pub struct SimCloud<'a> {
    pub plant: RefCell<Plant<'a>>,
    queues: &'a [Queue],
    store: RefCell<MetricStore>,
}

impl<'a> SimCloud<'a> {
    pub fn new(plant: Plant<'a>, service: &'a ServiceConfig) -> Self {
        Self { plant: RefCell::new(plant), queues: &service.queues, store: RefCell::default() }
    }

    /// Moves to so many seconds into the run, and returns the time of day.
    pub fn advance(&self, elapsed: i64) -> i64 {
        self.plant.borrow_mut().advance(elapsed);
        self.now()
    }

    fn now(&self) -> i64 {
        self.plant.borrow().time()
    }

    /// A queue with no traffic of its own is empty.
    fn line(&self, name: &str) -> Option<usize> {
        self.queues.iter().position(|queue| queue.name == name).filter(|&index| index < self.plant.borrow().lines.len())
    }

    /// Minutes late, and the newest minute of a counter is only half there.
    fn queue_metric(&self, query: &Query) -> Option<Series> {
        let plant = self.plant.borrow();
        let line = &plant.lines[self.line(&query.metric.dimensions[0].1)?];
        let newest = (plant.now - plant.workers.metric_lag.0 as i64).div_euclid(60);
        let value = |minute: i64| {
            let reported = usize::try_from(minute).ok().and_then(|index| line.reported.get(index));
            let value = match query.metric.name {
                name if name == SENT.name => f64::from(line.traffic.sent(minute)?),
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
            let first = (start - line.traffic.start).div_euclid(60);
            let total = (first..first + query.range.period / 60).filter_map(value).reduce(|a, b| a + b)?;
            Some((
                start,
                if query.statistic == Statistic::Sum { total } else { total / (query.range.period / 60) as f64 },
            ))
        };
        Some(periods.filter_map(period).collect())
    }
}

impl Cloud for SimCloud<'_> {
    async fn depth(&self, queue: &Queue) -> Answer<Depth> {
        Ok(self.line(&queue.name).map(|index| self.plant.borrow().depth(index)).unwrap_or_default())
    }

    async fn services(&self, services: &[&ServiceConfig], _: i64) -> Vec<Answer<Service>> {
        vec![Ok(Service { tasks: self.plant.borrow().tasks(), ..Service::default() }); services.len()]
    }

    async fn read_metrics(&self, queries: &[Query]) -> Vec<Answer<Series>> {
        let read = |query: &Query| match query.namespace.as_str() {
            traffic::NAMESPACE => self.queue_metric(query).unwrap_or_default(),
            _ => self.store.borrow().read(query, self.now()),
        };
        queries.iter().map(read).map(Ok).collect()
    }

    async fn startup_times(&self, _: &ServiceConfig) -> Answer<Vec<Seconds>> {
        let plant = self.plant.borrow();
        Ok(plant.crew.startup_times(plant.now as f64).collect())
    }

    async fn stop_facts(&self, _: &ServiceConfig, _: &Service) -> Answer<StopFacts> {
        Ok(self.plant.borrow().workers.stop_facts())
    }

    async fn protected_tasks(&self, _: &ServiceConfig) -> Answer<u32> {
        let plant = self.plant.borrow();
        Ok(plant.crew.protected(plant.now as f64))
    }

    async fn set_desired(&self, _: &ServiceConfig, _: u32, count: u32) -> Answer<()> {
        self.plant.borrow_mut().set_desired(count);
        Ok(())
    }

    async fn write_metrics(&self, _: &str, data: &[Datum]) -> Vec<Answer<()>> {
        data.iter().for_each(|datum| self.store.borrow_mut().write(datum, self.now()));
        vec![Ok(()); data.len()]
    }
}
