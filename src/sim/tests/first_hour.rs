//! A service's first hour on pods. The scaler has no history, so it knows the jobs only by those of that hour.

use rand::seq::IndexedRandom;

use super::idle::{play_on_pods, pods};
use super::*;
use crate::control::Reason;
use crate::sim::source::SourceModel;
use crate::units::mean;

/// Plays the workers, the promise and the rush that a seed draws.
fn play_drawn_hour(source: SourceModel, seed: u64) -> Score {
    let rng = &mut ChaCha8Rng::seed_from_u64(seed);
    let service_time = 2_f64.powf(rng.random_range(0.0..7.0));
    let concurrency = *[1, 2, 5, 10].choose(rng).unwrap();
    let max_wait = (service_time * rng.random_range(2.0..8.0)).max(10.0);
    let workers = Workers {
        variation: *[Some(0.2), Some(0.5), Some(1.2), None].choose(rng).unwrap(),
        long_jobs: Portion {
            share: *[0.0, 0.0, 0.0, 0.001].choose(rng).unwrap(),
            time: Seconds(service_time * 30.0),
        },
        stops_idle_task: matches!(source, SourceModel::Sidekiq | SourceModel::Celery),
        ..pods(source, service_time, concurrency)
    };
    let peak = rng.random_range(4.0..20.0) * f64::from(concurrency) * 60.0 / service_time;
    let quiet = peak / rng.random_range(2.0..5.0);
    let between = (quiet + peak) / 2.0;
    let stretches = [
        (rng.random_range(3..15), quiet),
        (3, between),
        (rng.random_range(5..15), peak),
        (2, between),
        (rng.random_range(10..25), quiet),
    ];
    let keys = format!("max_wait: {max_wait:.0}s");
    play_on_pods(&keys, workers, &stretches, seed).0
}

#[test]
fn drawn_first_hours_keep_the_promise_and_the_budget_of_cuts() {
    for (source, most_cost) in [(SourceModel::Sidekiq, 1.35), (SourceModel::BullMq, 1.6)] {
        let scores = Vec::from_iter((0..30).map(|seed| play_drawn_hour(source, seed)));
        let log_costs = scores
            .iter()
            .map(|score| (score.task_hours / score.work_hours).ln());
        let cost = mean(log_costs).unwrap().exp();
        let cuts: u64 = scores.iter().map(|score| score.interrupted).sum();
        let jobs: u64 = scores.iter().map(|score| score.messages).sum();
        assert!(scores.iter().all(|score| score.promise_kept), "{source:?}");
        assert!(
            cost < most_cost && cuts * 10_000 < jobs,
            "{source:?}: {cost} times the work, and {cuts} of {jobs} jobs cut off"
        );
    }
}

#[test]
fn a_guess_from_jobs_that_have_just_begun_gives_way_as_jobs_end() {
    let workers = pods(SourceModel::Sidekiq, 240.0, 1);
    let final_estimate = |seed| {
        let (_, records) = play_on_pods("max_wait: 10m", workers, &[(20, 1.5)], seed);
        service_time(records.last().unwrap())
    };
    let estimates = Vec::from_iter((1..=10).map(final_estimate));
    let mean_estimate = mean(estimates.iter().copied()).unwrap();
    assert!((mean_estimate / 240.0 - 1.0).abs() < 0.1, "{estimates:?}");
}

#[test]
fn many_jobs_whose_ages_stay_far_below_the_grace_period_soon_free_the_guard() {
    let workers = Workers {
        stops_idle_task: false,
        ..pods(SourceModel::BullMq, 6.0, 10)
    };
    for seed in 1..=5 {
        let stretches = [(4, 600.0), (16, 200.0)];
        let (score, records) = play_on_pods("max_wait: 30s", workers, &stretches, seed);
        let is_held = |record: &&Record| {
            matches!(
                record.reasons().last(),
                Some(Reason::GuardCuts { .. } | Reason::JobsNotWatched)
            )
        };
        let minutes_held = records.iter().filter(is_held).count() / 12;
        assert!(minutes_held <= 8, "seed {seed}: {minutes_held} minutes");
        assert_eq!(score.interrupted, 0);
    }
}

#[test]
fn equal_jobs_that_outlast_the_grace_period_are_not_taken_for_short_ones() {
    let workers = Workers {
        variation: Some(0.01),
        stops_idle_task: false,
        ..pods(SourceModel::BullMq, 40.0, 10)
    };
    let (score, _) = play_on_pods("max_wait: 2m", workers, &[(10, 400.0), (40, 100.0)], 1);
    assert_eq!(score.interrupted, 0);
}

#[test]
fn a_length_that_the_first_few_jobs_gave_does_not_hold_the_guard_for_an_hour() {
    let workers = pods(SourceModel::Celery, 8.0, 4);
    for seed in 1..=20 {
        let stretches = [(2, 2.0), (12, 180.0), (15, 45.0)];
        let (_, records) = play_on_pods("max_wait: 30s", workers, &stretches, seed);
        let (_, tasks) = records.last().unwrap().counts().unwrap();
        // The last quarter of an hour keeps 1.5 tasks busy.
        assert!(tasks <= 3, "seed {seed}: {tasks} tasks");
    }
}
