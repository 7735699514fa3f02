use super::*;
use crate::config::testing::service;
use crate::control::assess::observe;
use crate::control::estimate::estimate;
use crate::control::observation::Parking;
use crate::control::{Concurrency, Minute, Outlook, Pace, Point, Tasks, Workload};

const NOW: i64 = 1_772_582_400;

/// Reconciles a sample for ten tasks that have had jobs of 10 s for an hour, at 30 a minute. `kept` takes the counters in.
fn read(keys: &str, kept: &mut Memory, sample: Sample, in_flight: f64) -> (Reading, Workload) {
    let now = sample.at;
    let point = |ago: i64| Point {
        at: now - 60 * ago,
        in_flight,
        busy: 5.0,
        running: 10,
        desired: 10,
        service_time: Some(Seconds(10.0)),
        ..Point::default()
    };
    let memory = Memory {
        points: (1..=60).rev().map(point).collect(),
        ..kept.clone()
    };
    let rules = &service(keys).rules;
    let unread = Observation {
        now,
        rules,
        tuning: rules.tuning,
        reading: Reading::default(),
        parking: Parking::default(),
        tasks: Tasks {
            desired: 10,
            running: 10,
            ..Tasks::default()
        },
        concurrency: Concurrency(1.0),
        least_count: 0,
        pace: Pace::new(rules, None, &memory, now),
        outlook: Outlook::default(),
        cutoff: None,
        load_ahead: 0.0,
        waiting_ahead: 0.0,
        done_ahead: 0.0,
        service_time_ahead: None,
        is_whole: true,
        can_scale_out: true,
        memory: &memory,
    };
    let reconciled = reconcile(Some(&sample), &unread);
    *kept = reconciled.memory.clone();
    let observation = observe(&reconciled, &unread).unwrap();
    (observation.reading, estimate(&observation))
}

fn workload_on_sqs(keys: &str, visible: u64, in_flight: u64, usually_in_flight: f64) -> Workload {
    let minute = |ago: i64| Minute {
        start: NOW - 60 * ago,
        sent: Some(30.0),
        done: Some(30.0),
        ..Minute::default()
    };
    let mut kept = Memory {
        minutes: (2..10).rev().map(minute).collect(),
        ..Memory::default()
    };
    let sample = Sample::from_sqs(NOW, [visible, in_flight, 0], 30, false);
    read(keys, &mut kept, sample, usually_in_flight).1
}

#[test]
fn messages_in_a_batch_are_waiting_and_what_no_batch_can_hold_is_parked() {
    let figures = |keys, in_flight| {
        let workload = workload_on_sqs(keys, 500, in_flight, 5.0);
        (workload.waiting, workload.busy, workload.excess.parked)
    };
    assert_eq!(figures("", 60), (550.0, 10.0, 0.0));
    assert_eq!(figures("", 150), (590.0, 10.0, 50.0));
    // The policies by depth go by the visible messages alone.
    assert_eq!(
        figures("policy: backlog, backlog_per_task: 100", 60),
        (500.0, 10.0, 0.0)
    );
}

#[test]
fn among_parked_messages_the_jobs_are_those_that_the_traffic_explains() {
    let workload = workload_on_sqs("service_time: 10s", 0, 40, 40.0);
    assert_eq!((workload.waiting, workload.busy), (0.0, 5.0));
}

#[test]
fn a_brokers_running_total_becomes_minutes_and_its_reset_counts_as_what_the_jobs_explain() {
    let kept = &mut Memory::default();
    for (tick, done) in [100.0, 110.0, 120.0, 130.0, 140.0, 0.0, 10.0, 20.0, 30.0]
        .into_iter()
        .enumerate()
    {
        let sample = Sample {
            at: NOW + 15 * tick as i64,
            waiting: Figure::count(tick as u64),
            running: Figure::count(5),
            done: Figure::Exact(done),
            ..Sample::default()
        };
        read("", kept, sample, 5.0);
    }
    let minutes = Vec::from_iter(kept.minutes.iter().map(|minute| (minute.sent, minute.done)));
    assert_eq!(
        minutes,
        [(Some(44.0), Some(40.0)), (Some(41.5), Some(37.5))]
    );
}

#[test]
fn a_source_is_blind_only_if_it_counts_neither_the_running_jobs_nor_those_that_are_done() {
    let is_blind = |running, done| {
        let sample = Sample {
            at: NOW,
            waiting: Figure::ZERO,
            running,
            done,
            ..Sample::default()
        };
        read("", &mut Memory::default(), sample, 0.0).0.is_blind
    };
    assert!(is_blind(Figure::Unknown, Figure::Unknown));
    assert!(is_blind(Figure::AtLeast(0.0), Figure::Unknown));
    assert!(!is_blind(Figure::AtLeast(0.0), Figure::Exact(7.0)));
    assert!(!is_blind(Figure::ZERO, Figure::Unknown));
}

#[test]
fn queues_are_fifo_together_only_if_each_is() {
    let queues = [true, false].map(|fifo| Sample::from_sqs(NOW, [0; 3], 30, fifo));
    assert!(!Sample::sum(&queues).unwrap().delivery.fifo);
}
