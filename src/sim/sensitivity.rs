//! What each tuning value is worth: it is halved and doubled on drawn days, against the defaults on the same days.

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use super::day::generated_day;
use super::scenario::{Played, Scenario};
use super::score::Score;
use super::workers::Workers;
use crate::config::{Config, Document};
use crate::control::Tuning;
use crate::units::Seconds;

const DAYS: u64 = 8;
/// The minutes of each day that are played: its lunch rush, and its burst.
const PLAYED: std::ops::Range<usize> = 660..1080;

/// Every second day is a broker's, and every fourth has parked messages, or jobs that may outlast a stop.
fn play(day: u64, tuning: &'static Tuning) -> Score {
    let mut rng = ChaCha8Rng::seed_from_u64(day);
    let mut pick = |choices: &[f64]| choices[rng.random_range(0..choices.len())];
    let (job, max_wait, concurrency) = (pick(&[2.0, 10.0, 40.0]), pick(&[10.0, 60.0, 600.0]), pick(&[1.0, 4.0]));
    let text = format!(
        "{{brokers: [{{broker: b, kind: bullmq, url: 'redis://127.0.0.1/0'}}], services: [{{cluster: c, service: s, queue: q,
        max_wait: {max_wait}, concurrency: {concurrency}, max_tasks: 500{}}}]}}",
        if day % 2 == 1 { ", broker: b" } else { "" }
    );
    let mut service = Config::load(&[Document { name: "day".into(), text }]).services.remove(0);
    service.rules.tuning = tuning;

    let mut traffic = generated_day(day);
    traffic.history.extend(&traffic.minutes[..PLAYED.start]);
    (traffic.start, traffic.minutes) = (traffic.start + 60 * PLAYED.start as i64, traffic.minutes[PLAYED].to_vec());
    let workers = Workers {
        clump: pick(&[1.0, 5.0]) as u32,
        parked: (if day.is_multiple_of(4) { 0.02 } else { 0.0 }, Seconds(600.0)),
        stop_timeout: Seconds(job * if day % 4 == 3 { 2.0 } else { 12.0 }),
        ..Workers::new(Seconds(job), Seconds(pick(&[30.0, 60.0, 120.0])))
    };
    let queues = &[Played { traffic, max_wait: Seconds(max_wait), percentile: 95.0 }];
    Scenario { queues, service: &service, workers, tick: 15, seed: day }.run(drop)
}

/// Prints, for each value, the change in task-hours, in launches and in late messages.
pub fn run_tuning_benchmark() {
    let days = |tuning: Tuning| {
        let tuning = &*Box::leak(Box::new(tuning));
        Vec::from_iter((0..DAYS).map(|day| play(day, tuning)))
    };
    let usual = days(Tuning::DEFAULT);
    let against_usual = |scores: Vec<Score>| {
        let mean = |of: fn(&Score, &Score) -> f64| {
            100.0 * scores.iter().zip(&usual).map(|(own, usual)| of(own, usual)).sum::<f64>() / DAYS as f64
        };
        let cost = mean(|own, usual| own.task_hours / usual.task_hours - 1.0);
        let launches = mean(|own, usual| (own.launches as f64 + 1.0) / (usual.launches as f64 + 1.0) - 1.0);
        format!("{cost:+7.1}% {launches:+8.1}% {:+7.2}", mean(|own, usual| usual.on_time - own.on_time))
    };
    println!("{:22} halved: cost launches    late  doubled: cost launches    late", "");
    for ((name, halved), (_, doubled)) in Tuning::each_scaled(0.5).into_iter().zip(Tuning::each_scaled(2.0)) {
        println!("{name:26} {}       {}", against_usual(days(halved)), against_usual(days(doubled)));
    }
}
