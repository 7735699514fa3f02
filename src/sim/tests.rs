//! The simulator against theory, and the scaler against the simulator.

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rand_distr::Poisson;

use super::peers::Peer;
use super::*;
use crate::config::testing::service;
use crate::control::erlang::Steady;

/// Poisson traffic, from (minutes, messages a minute).
pub fn traffic(seed: u64, stretches: &[(usize, f64)]) -> Traffic {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let rates = stretches.iter().flat_map(|&(minutes, rate)| std::iter::repeat_n(rate, minutes));
    let minutes = rates.map(|rate| Poisson::new(rate).map_or(0, |poisson| rng.sample::<f64, _>(poisson) as u32));
    Traffic { start: 1_772_582_400, history: Vec::new(), minutes: minutes.collect() }
}

pub fn scenario<'a>(traffic: &'a Traffic, service: &'a ServiceConfig, workers: Workers) -> Scenario<'a> {
    let promise = service.rules.promise().cloned().unwrap_or_default();
    Scenario {
        traffic,
        service,
        workers,
        max_wait: promise.max_wait,
        percentile: promise.percentile,
        tick: 60,
        seed: 1,
    }
}

fn play(keys: &str, workers: Workers, stretches: &[(usize, f64)]) -> (Score, Vec<Record>) {
    let mut records = Vec::new();
    let score = scenario(&traffic(1, stretches), &service(keys), workers).run(|record| records.push(record));
    (score, records)
}

fn service_time(record: &Record) -> f64 {
    record.situation.as_ref().unwrap().estimate.service_time.unwrap()
}

#[test]
fn at_a_fixed_count_the_queue_agrees_with_erlang_c() {
    for (tasks, concurrency, max_wait) in [(14, 1, 2.0), (6, 2, 5.0), (13, 1, 0.0)] {
        let config = service(&format!("concurrency: {concurrency}, max_wait: {max_wait}"));
        let traffic = traffic(7, &[(20_000, 60.0)]);
        let score = Peer::Fixed.play(&scenario(&traffic, &config, Workers::new(10.0, 60.0)), f64::from(tasks));
        let theory = 1.0 - Steady { load: 10.0, service_time: 10.0 }.late_chance(tasks * concurrency, max_wait);
        assert!((score.on_time - theory).abs() < 0.01, "{} against {theory}", score.on_time);
        assert!((score.task_hours - f64::from(tasks) * 20_000.0 / 60.0).abs() < 1e-6);
    }
}

#[test]
fn on_steady_traffic_the_promise_is_kept_without_flapping() {
    for max_wait in ["5s", "60s", "5m"] {
        let (score, records) = play(&format!("max_wait: {max_wait}"), Workers::new(10.0, 60.0), &[(600, 120.0)]);
        let steps: Vec<i64> = records
            .iter()
            .filter_map(Record::counts)
            .map(|(from, to)| (i64::from(to) - i64::from(from)).signum())
            .collect();
        let undone_at_once = steps.windows(2).filter(|pair| *pair == [1, -1]).count();
        assert!(score.promise_kept && undone_at_once == 0, "{max_wait}: {}, {undone_at_once}", score.on_time);
        assert!(score.task_hours < 1.4 * score.work_hours, "{max_wait}: {}", score.task_hours / score.work_hours);
    }
}

#[test]
fn a_batch_due_in_a_day_gets_one_worker_which_goes_promptly() {
    let (score, records) =
        play("max_wait: 1d, min_tasks: 0", Workers::new(10.0, 60.0), &[(15, 0.0), (2, 1500.0), (600, 0.0)]);
    assert_eq!((score.on_time, score.launches), (1.0, 1));
    assert!(
        score.task_hours < score.work_hours + 0.1 && records.last().unwrap().counts() == Some((0, 0)),
        "{}",
        score.task_hours
    );
}

#[test]
fn a_longer_wait_buys_higher_utilisation_and_fewer_launches() {
    let run = |max_wait| {
        scenario(&generated_day(1), &service(&format!("max_wait: {max_wait}")), Workers::new(10.0, 60.0)).run(drop)
    };
    let (tight, loose) = (run("20s"), run("15m"));
    assert!(tight.promise_kept && loose.promise_kept);
    assert!(
        loose.task_hours < 0.85 * tight.task_hours && loose.launches < tight.launches / 2,
        "{} {}",
        loose.launches,
        tight.launches
    );
}

#[test]
fn batch_receives_and_failed_messages_do_not_fool_the_service_time() {
    let plain = Workers::new(5.0, 60.0);
    for workers in [Workers { batch: 10, ..plain }, Workers { failing: 0.03, visibility_timeout: 600, ..plain }] {
        let (score, records) = play("", workers, &[(180, 300.0)]);
        let mean = records[60..].iter().map(service_time).sum::<f64>() / 120.0;
        assert!((4.5..5.7).contains(&mean) && score.promise_kept, "{mean} and {} for {workers:?}", score.on_time);
    }
}

#[test]
fn the_service_time_follows_a_change_within_minutes() {
    let (traffic, config) = (traffic(1, &[(60, 300.0)]), service(""));
    let cloud = SimCloud::new(Plant::new(&scenario(&traffic, &config, Workers::new(4.0, 60.0))));
    let mut scaler = Scaler::new(DEFAULT_NAMESPACE, Mode::Live);
    let mut tick = |minute: i64| {
        scaler
            .tick(&cloud, std::slice::from_ref(&config), cloud.advance(minute * 60 + 7))
            .now_or_never()
            .unwrap()
            .remove(0)
    };
    let before = service_time(&(0..40).map(&mut tick).last().unwrap());
    cloud.plant.borrow_mut().workers.service_time = 12.0;
    let after = service_time(&(40..50).map(&mut tick).last().unwrap());
    assert!((3.4..4.6).contains(&before) && (10.5..13.5).contains(&after), "{before}, then {after}");
}

#[test]
fn each_peer_is_tuned_to_keep_the_promise_and_headroom_costs_less() {
    let (day, config) = (generated_day(3), service("max_tasks: 500"));
    let scenario = scenario(&day, &config, Workers::new(10.0, 60.0));
    let ours = scenario.run(drop);
    for peer in Peer::ALL {
        let (_, theirs) = peer.tune(&scenario, || ());
        assert!(ours.promise_kept && theirs.promise_kept && ours.task_hours < theirs.task_hours, "{peer:?}");
    }
}
