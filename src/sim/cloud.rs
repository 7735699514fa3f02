//! A plant, seen through the scaler's [`Cloud`].

use std::cell::RefCell;

use super::Plant;
use super::store::MetricStore;
use crate::config::{Queue, ServiceConfig};
use crate::control::Depth;
use crate::failure::Answer;
use crate::scaler::traffic::{self, DELETED, IN_FLIGHT, OLDEST_AGE, RECEIVED, SENT};
use crate::scaler::{Cloud, Datum, Query, Series, Service, Statistic};

pub struct SimCloud<'a> {
    pub plant: RefCell<Plant<'a>>,
    store: RefCell<MetricStore>,
}

impl<'a> SimCloud<'a> {
    pub fn new(plant: Plant<'a>) -> Self {
        Self { plant: RefCell::new(plant), store: RefCell::default() }
    }

    /// Moves to so many seconds into the run, and returns the time of day.
    pub fn advance(&self, elapsed: i64) -> i64 {
        self.plant.borrow_mut().advance(elapsed);
        self.now()
    }

    pub fn into_plant(self) -> Plant<'a> {
        self.plant.into_inner()
    }

    fn now(&self) -> i64 {
        let plant = self.plant.borrow();
        plant.traffic.start + plant.now
    }

    /// Minutes late, and the newest minute of a counter is only half there.
    fn queue_metric(&self, query: &Query) -> Series {
        let plant = self.plant.borrow();
        let newest = (plant.now - plant.workers.metric_lag).div_euclid(60);
        let value = |minute: i64| {
            let reported = usize::try_from(minute).ok().and_then(|index| plant.reported.get(index));
            let value = match query.metric.name {
                name if name == SENT.name => f64::from(plant.traffic.sent(minute)?),
                name if name == RECEIVED.name => f64::from(reported?.received),
                name if name == DELETED.name => f64::from(reported?.deleted),
                name if name == IN_FLIGHT.name => reported?.in_flight as f64,
                name if name == OLDEST_AGE.name => reported?.oldest_age,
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
            let first = (start - plant.traffic.start).div_euclid(60);
            Some((start, (first..first + query.range.period / 60).filter_map(value).reduce(|a, b| a + b)?))
        };
        periods.filter_map(period).collect()
    }
}

impl Cloud for SimCloud<'_> {
    async fn depth(&self, _: &Queue) -> Answer<Depth> {
        Ok(self.plant.borrow().depth())
    }

    async fn services(&self, services: &[&ServiceConfig], _: i64) -> Vec<Answer<Service>> {
        let service =
            Service { tasks: self.plant.borrow().tasks(), task_definition: Some("simulated".into()), account: None };
        vec![Ok(service); services.len()]
    }

    async fn read_metrics(&self, queries: &[Query]) -> Vec<Answer<Series>> {
        let read = |query: &Query| match query.namespace.as_str() {
            traffic::NAMESPACE => self.queue_metric(query),
            _ => self.store.borrow().read(query, self.now()),
        };
        queries.iter().map(read).map(Ok).collect()
    }

    async fn startup_times(&self, _: &ServiceConfig) -> Answer<Vec<f64>> {
        Ok(self.plant.borrow().startup_times().collect())
    }

    /// A simulated task always finishes its messages.
    async fn stop_timeout(&self, _: &str) -> Answer<f64> {
        Ok(f64::MAX)
    }

    async fn protected_tasks(&self, _: &ServiceConfig) -> Answer<u32> {
        Ok(0)
    }

    async fn set_desired(&self, _: &ServiceConfig, count: u32) -> Answer<()> {
        self.plant.borrow_mut().set_desired(count);
        Ok(())
    }

    async fn write_metrics(&self, _: &str, data: &[Datum]) -> Vec<Answer<()>> {
        data.iter().for_each(|datum| self.store.borrow_mut().write(datum, self.now()));
        vec![Ok(()); data.len()]
    }
}
