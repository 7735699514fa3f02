use super::*;
use crate::config::testing::service;
use crate::control::{Minute, Pace, Point, Tasks};
use crate::units::Seconds;

const NOW: i64 = 1_772_582_400;

/// Ten tasks, which have had jobs of 10 s for an hour, at 30 a minute.
fn read(keys: &str, reader: &mut Memory, sample: Sample, now: i64) -> Reading {
    let service_time = Some(Seconds(10.0));
    let point = |ago: i64| Point {
        at: now - 60 * ago,
        busy: 5.0,
        running: 10,
        desired: 10,
        service_time,
        ..Point::default()
    };
    let memory = Memory {
        points: (1..=60).rev().map(point).collect(),
        ..reader.clone()
    };
    let tasks = Tasks {
        desired: 10,
        running: 10,
        ..Tasks::default()
    };
    let rules = &service(keys).rules;
    let context = Context {
        now,
        rules,
        tasks,
        pace: Pace::new(rules, None, &memory, now),
        memory: &memory,
        is_whole: true,
    };
    let Reconciled {
        reading,
        memory: next,
        ..
    } = reconcile(&sample, &context);
    *reader = next;
    reading.unwrap()
}

fn sqs_reader() -> Memory {
    let minutes = (2..10).rev().map(|ago| Minute {
        start: NOW - 60 * ago,
        sent: Some(30.0),
        ..Minute::default()
    });
    Memory {
        minutes: minutes.collect(),
        ..Memory::default()
    }
}

fn sqs(visible: u64, in_flight: u64) -> Sample {
    Sample::of_sqs(NOW, [visible, in_flight, 0], 30, false)
}

#[test]
fn messages_in_a_batch_are_waiting_and_what_no_batch_can_hold_is_parked() {
    let seen = |keys, in_flight| {
        let mut reader = sqs_reader();
        let reading = read(keys, &mut reader, sqs(500, in_flight), NOW);
        (reading.waiting, reading.jobs, reader.parked)
    };
    assert_eq!(seen("", 60), (550.0, Some(10.0), None));
    assert_eq!(seen("", 150), (590.0, Some(10.0), Some(50.0)));
    // The policies by depth are told a count of visible messages.
    assert_eq!(
        seen("policy: backlog, backlog_per_task: 100", 60),
        (500.0, Some(10.0), None)
    );
}

#[test]
fn among_parked_messages_the_jobs_are_those_that_the_traffic_explains() {
    let reader = &mut sqs_reader();
    read("", reader, sqs(0, 40), NOW);
    let reading = read("", reader, sqs(0, 40), NOW + 15);
    assert_eq!(
        (reading.jobs, reading.counted, reader.parked),
        (Some(5.0), false, Some(35.0))
    );
    assert!(read("", reader, sqs(0, 5), NOW + 30).counted);
}

#[test]
fn a_brokers_running_total_becomes_minutes_and_its_reset_counts_as_what_the_jobs_explain() {
    let reader = &mut Memory::default();
    for (tick, done) in [100.0, 110.0, 120.0, 130.0, 140.0, 0.0, 10.0, 20.0, 30.0]
        .into_iter()
        .enumerate()
    {
        let at = NOW + 15 * tick as i64;
        let (waiting, running, done) = (
            Figure::count(tick as u64),
            Figure::count(5),
            Figure::Exact(done),
        );
        read(
            "",
            reader,
            Sample {
                at,
                waiting,
                running,
                done,
                ..Sample::default()
            },
            at,
        );
    }
    let minutes: Vec<_> = reader
        .minutes
        .iter()
        .map(|minute| (minute.sent, minute.done))
        .collect();
    assert_eq!(
        minutes,
        [(Some(44.0), Some(40.0)), (Some(41.5), Some(37.5))]
    );
}

#[test]
fn queues_are_fifo_together_only_if_each_is() {
    assert!(
        !Sample::sum(&[Sample::of_sqs(NOW, [0; 3], 30, true), sqs(0, 0)])
            .unwrap()
            .delivery
            .fifo
    );
}
