//! Scale-ins on a target that can stop a task which a heartbeat has just shown idle.

use super::*;
use crate::config::testing::load;
use crate::control::Reason;
use crate::formats::Action;
use crate::sim::source::SourceModel;

/// Returns a service on a broker, which states no concurrency.
fn on_broker(keys: &str) -> ServiceConfig {
    let mut config = load(&format!(
        "{{brokers: [{{broker: redis, kind: sidekiq, url: 'redis://redis'}}], \
         services: [{{cluster: shop, service: worker, broker: redis, queue: jobs, max_tasks: 40, {keys}}}]}}"
    ));
    assert_eq!(config.problems, []);
    config.services.remove(0)
}

pub fn pods(source: SourceModel, service_time: f64, concurrency: u32) -> Workers {
    Workers {
        source,
        concurrency: Some(concurrency),
        variation: Some(0.5),
        prefetch: if source == SourceModel::Celery { 4 } else { 0 },
        fargate: false,
        stops_idle_task: true,
        ..Workers::new(Seconds(service_time), Seconds(20.0))
    }
}

/// Plays a service on a broker, with a tick every five seconds.
pub fn play_on_pods(
    keys: &str,
    workers: Workers,
    stretches: &[(usize, f64)],
    seed: u64,
) -> (Score, Vec<Record>) {
    let config = on_broker(keys);
    let queues = played(traffic(seed, stretches), &config);
    let scenario = Scenario {
        tick: 5,
        seed,
        ..scenario(&queues, &config, workers)
    };
    let mut records = Vec::new();
    let score = scenario.run(|record| records.push(record));
    (score, records)
}

/// Plays a rush of `peak` messages a minute, followed by a fifth of that.
fn play_rush(keys: &str, workers: Workers, peak: f64, seed: u64) -> (Score, Vec<Record>) {
    let stretches = [(10, peak / 2.0), (15, peak), (20, peak / 5.0)];
    play_on_pods(keys, workers, &stretches, seed)
}

/// Returns the mean count of the last five minutes.
fn final_tasks(records: &[Record]) -> f64 {
    let last = &records[records.len() - 60..];
    last.iter()
        .map(|record| f64::from(record.counts().unwrap().0))
        .sum::<f64>()
        / 60.0
}

fn asks_for_idle_task(record: &Record) -> bool {
    matches!(record.reasons().last(), Some(Reason::IdleTaskOnly { .. }))
}

#[test]
fn long_jobs_and_celery_scale_in_after_a_rush_with_no_job_cut_off() {
    for (keys, workers, peak) in [
        ("max_wait: 2m", pods(SourceModel::Sidekiq, 300.0, 1), 6.0),
        ("max_wait: 30s", pods(SourceModel::Celery, 10.0, 4), 200.0),
    ] {
        for seed in 1..=3 {
            let (score, records) = play_rush(keys, workers, peak, seed);
            let blind = Workers {
                stops_idle_task: false,
                ..workers
            };
            let (_, blind_records) = play_rush(keys, blind, peak, seed);
            let tasks = final_tasks(&records);
            let blind_tasks = final_tasks(&blind_records);
            assert!(
                score.interrupted == 0 && tasks < 0.5 * blind_tasks,
                "{keys}, seed {seed}: {} cut off, {tasks} tasks and not {blind_tasks}",
                score.interrupted
            );
        }
    }
}

#[test]
fn an_idle_stop_takes_one_task_or_none_and_finding_none_is_no_error() {
    let (_, records) = play_rush("", pods(SourceModel::Celery, 10.0, 4), 200.0, 1);
    let mut actions = Vec::new();
    for pair in records
        .windows(2)
        .filter(|pair| asks_for_idle_task(&pair[0]))
    {
        let stopped = pair[0].counts().unwrap().0 - pair[1].counts().unwrap().0;
        assert_eq!(stopped, u32::from(pair[0].action == Action::Changed));
        actions.push(pair[0].action);
    }
    assert!(actions.contains(&Action::Changed) && actions.contains(&Action::Held));
    assert!(!actions.contains(&Action::Failed));
}

#[test]
fn a_budget_of_nothing_allows_no_idle_stop_and_the_advice_is_for_pods() {
    let workers = pods(SourceModel::Sidekiq, 90.0, 1);
    let (_, records) = play_rush("max_wait: 2m, max_interrupted: 0", workers, 24.0, 1);
    assert!(!records.iter().any(asks_for_idle_task));
    let mut warnings = records.iter().flat_map(|record| &record.warnings);
    let advice = warnings
        .rfind(|warning| warning.starts_with("Keeping"))
        .unwrap();
    assert!(
        advice.contains("the 30s that a stopped pod gives them")
            && advice.contains("terminationGracePeriodSeconds"),
        "{advice}"
    );
    assert!(
        !advice.contains("agent") && !advice.contains("protection"),
        "{advice}"
    );
}

#[test]
fn no_idle_stop_goes_below_the_minimum_or_is_made_under_another_guard() {
    let workers = pods(SourceModel::Sidekiq, 90.0, 1);
    let (_, records) = play_rush("max_wait: 2m, min_tasks: 8", workers, 8.0, 1);
    assert_eq!(final_tasks(&records), 8.0);
    let (_, records) = play_rush("max_wait: 2m, scale_in_guard: idle", workers, 8.0, 1);
    assert!(!records.iter().any(asks_for_idle_task));
}

#[test]
fn while_long_jobs_keep_coming_even_a_queue_that_shows_none_loses_only_idle_tasks() {
    let workers = pods(SourceModel::Sidekiq, 60.0, 1);
    let runs = (1..=20).map(|seed| play_on_pods("max_wait: 2m", workers, &[(20, 1.5)], seed).1);
    let falls = |record: &Record| record.counts().is_some_and(|(from, to)| to < from);
    let scale_ins = Vec::from_iter(runs.flatten().filter(falls));
    let quiet_for = |record: &Record| estimate(record, |situation| situation.estimate.quiet_for);
    assert!(scale_ins.iter().any(|record| quiet_for(record).0 > 0.0));
    for record in scale_ins {
        assert!(
            asks_for_idle_task(&record) || quiet_for(&record) >= Seconds(300.0),
            "{}: {}",
            record.time,
            record.why()
        );
    }
}

#[test]
fn the_guard_reckons_with_the_older_heartbeats_of_a_pods_other_processes() {
    let workers = Workers {
        processes: 2,
        ..pods(SourceModel::Sidekiq, 120.0, 2)
    };
    let mut reckoned = 0.0;
    let mut cut = 0;
    for seed in 1..=40 {
        let (score, records) = play_rush("max_wait: 4m", workers, 20.0, seed);
        cut += score.interrupted;
        for record in &records {
            if let Some(Reason::IdleTaskOnly { jobs_at_risk }) = record.reasons().last()
                && record.action == Action::Changed
            {
                reckoned += jobs_at_risk;
            }
        }
    }
    assert!(
        cut > 0 && (cut as f64) < reckoned,
        "{cut} cut, {reckoned} reckoned"
    );
}
