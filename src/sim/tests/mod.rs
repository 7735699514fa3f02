//! What the simulator's tests share.

mod bad_days;
mod days;
mod estimates;
mod first_hour;
mod first_minute;
mod guards;
mod idle;
mod plant;
mod policy;
mod status;

use futures::FutureExt;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rand_distr::Poisson;

use super::peers::Peer;
use super::workers::{Hosts, Portion};
use super::*;
use crate::cloudwatch::{DEFAULT_NAMESPACE, Process};
use crate::config::ServiceConfig;
use crate::config::testing::service;
use crate::control::Promise;
use crate::control::erlang::Steady;
use crate::formats::{Record, Situation};
use crate::scaler::Mode;
use crate::units::Seconds;

/// This guard never holds a scale-in back for a job. It is for tests of the count, and not of jobs that are cut off.
const FREE: &str = "scale_in_guard: in_flight";

/// Draws Poisson traffic. Each stretch is a number of minutes and the mean messages a minute.
pub fn traffic(seed: u64, stretches: &[(usize, f64)]) -> Traffic {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let rates = stretches
        .iter()
        .flat_map(|&(minutes, rate)| std::iter::repeat_n(rate, minutes));
    let minutes = rates
        .map(|rate| Poisson::new(rate).map_or(0, |poisson| rng.sample::<f64, _>(poisson) as u32));
    Traffic {
        start: 1_772_582_400,
        history: Vec::new(),
        minutes: minutes.collect(),
    }
}

pub fn workers(service_time: f64) -> Workers {
    Workers::new(Seconds(service_time), Seconds(60.0))
}

pub fn played(traffic: Traffic, service: &ServiceConfig) -> [Played; 1] {
    let Promise {
        max_wait,
        percentile,
        ..
    } = service.rules.promise().cloned().unwrap_or_default();
    [Played {
        traffic,
        max_wait,
        percentile,
    }]
}

pub fn scenario<'a>(
    queues: &'a [Played],
    service: &'a ServiceConfig,
    workers: Workers,
) -> Scenario<'a> {
    Scenario {
        queues,
        service,
        workers,
        tick: 15,
        seed: 1,
    }
}

fn play_traffic(keys: &str, workers: Workers, traffic: Traffic) -> (Score, Vec<Record>) {
    let config = service(keys);
    let mut records = Vec::new();
    let score =
        scenario(&played(traffic, &config), &config, workers).run(|record| records.push(record));
    (score, records)
}

fn play(keys: &str, workers: Workers, stretches: &[(usize, f64)]) -> (Score, Vec<Record>) {
    play_traffic(keys, workers, traffic(1, stretches))
}

fn estimate<T>(record: &Record, field: fn(&Situation) -> T) -> T {
    field(record.situation.as_ref().unwrap())
}

fn service_time(record: &Record) -> f64 {
    estimate(record, |situation| {
        situation.estimate.service_time.unwrap().0
    })
}

/// Returns the share of messages on time, as the records of 15 s ticks counted it.
fn counted_on_time(records: &[Record], score: &Score) -> f64 {
    let late: f64 = records
        .iter()
        .map(|record| estimate(record, |situation| situation.estimate.late) / 4.0)
        .sum();
    1.0 - late / score.messages as f64
}

/// Returns a generated day with one in `one_in` of its messages, which is work enough if jobs are long.
fn thin_day(one_in: u32) -> Traffic {
    let day = generated_day(2);
    let thinned = |counts: &[u32]| counts.iter().map(|count| count.div_ceil(one_in)).collect();
    Traffic {
        history: thinned(&day.history),
        minutes: thinned(&day.minutes),
        ..day
    }
}
