use super::*;
use crate::config::testing::service;
use crate::control::{Counts, Minute, Pace, Point, Tasks};
use crate::units::Seconds;

const NOW: i64 = 1_772_582_400;

/// Ten tasks, which have had jobs of 10 s for an hour, at 30 a minute.
fn read(keys: &str, reader: &mut Memory, depth: Depth, now: i64) -> Reading {
    let service_time = Some(Seconds(10.0));
    let point =
        |ago: i64| Point { at: now - 60 * ago, busy: 5.0, running: 10, desired: 10, service_time, ..Point::default() };
    let memory = Memory { points: (1..=60).rev().map(point).collect(), ..reader.clone() };
    let tasks = Tasks { desired: 10, running: 10, ..Tasks::default() };
    let rules = &service(keys).rules;
    let context = Context { now, rules, tasks, pace: Pace::new(rules, None, &memory, now), memory: &memory };
    let (reading, next) = reconcile(&depth, &context);
    *reader = next;
    reading
}

fn sqs_reader() -> Memory {
    let minutes = (2..10).rev().map(|ago| Minute { start: NOW - 60 * ago, sent: Some(30.0), ..Minute::default() });
    Memory { minutes: minutes.collect(), ..Memory::default() }
}

fn sqs(visible: u64, in_flight: u64) -> Depth {
    Depth { visible, in_flight, ..Depth::default() }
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
    assert_eq!(seen("policy: backlog, backlog_per_task: 100", 60), (500.0, Some(10.0), None));
}

#[test]
fn among_parked_messages_the_jobs_are_those_that_the_traffic_explains() {
    let reader = &mut sqs_reader();
    read("", reader, sqs(0, 40), NOW);
    let reading = read("", reader, sqs(0, 40), NOW + 15);
    assert_eq!((reading.jobs, reading.counted, reader.parked), (Some(5.0), false, Some(35.0)));
    assert!(read("", reader, sqs(0, 5), NOW + 30).counted);
}

#[test]
fn a_brokers_running_total_becomes_minutes_and_its_reset_counts_as_nothing() {
    let reader = &mut Memory::default();
    for (tick, done) in [100.0, 110.0, 120.0, 130.0, 140.0, 0.0, 10.0, 20.0, 30.0].into_iter().enumerate() {
        let at = NOW + 15 * tick as i64;
        let counts = Counts { at, running: Some(5), done: Some(done), found: true, ..Counts::default() };
        read("", reader, Depth { visible: tick as u64, broker: Some(counts), ..Depth::default() }, at);
    }
    let minutes: Vec<_> = reader.minutes.iter().map(|minute| (minute.sent, minute.done)).collect();
    assert_eq!(minutes, [(Some(44.0), Some(40.0)), (Some(34.0), Some(30.0))]);
}

#[test]
fn queues_are_fifo_together_only_if_each_is() {
    assert!(!Depth { fifo: true, ..Depth::default() }.plus(Depth::default()).fifo);
}
