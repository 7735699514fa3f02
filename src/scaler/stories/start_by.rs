//! A batch that is sent in the evening, and must have begun by a time of day.

use crate::config::testing::service;
use crate::formats::{Record, Situation};
use crate::sim::tests::{played, scenario, traffic, workers};
use crate::sim::{Scenario, Score, Traffic};

/// 2026-03-04T21:00:00Z, which is 22:00 in Berlin.
const EVENING: i64 = 1_772_658_000;
/// The jobs must have begun four hours after `EVENING`.
const CUTOFF: i64 = EVENING + 4 * 3600;
const START_BY: &str = "start_by: '02:00', time_zone: Europe/Berlin";

/// About 6,000 jobs of 30 s are sent soon after 22:00. They are 50 hours of work.
fn night(keys: &str, tick: i64) -> (Score, Vec<Record>) {
    let config = service(&format!(
        "max_wait: 20h, concurrency: 1, scale_in_guard: in_flight, {keys}"
    ));
    let batch = Traffic {
        start: EVENING,
        ..traffic(1, &[(10, 0.0), (5, 1200.0), (345, 0.0)])
    };
    let queues = played(batch, &config);
    let mut records = Vec::new();
    let night = Scenario {
        tick,
        ..scenario(&queues, &config, workers(30.0))
    };
    (night.run(|record| records.push(record)), records)
}

fn situation(record: &Record) -> &Situation {
    record.situation.as_ref().unwrap()
}

fn waiting_at(records: &[Record], time: i64) -> f64 {
    let last = records
        .iter()
        .rfind(|record| record.time.as_second() <= time);
    situation(last.unwrap()).depth.unwrap().visible as f64
}

fn counted_late(records: &[Record], tick: i64) -> f64 {
    let rates = records.iter().map(|record| situation(record).estimate.late);
    rates.sum::<f64>() * tick as f64 / 60.0
}

#[test]
fn a_batch_has_begun_by_the_time_of_day_for_little_more_than_its_work() {
    for tick in [15, 60] {
        let (score, records) = night(START_BY, tick);
        assert_eq!(
            (waiting_at(&records, CUTOFF), counted_late(&records, tick)),
            (0.0, 0.0),
            "at a tick of {tick} s"
        );
        // The minimum of one task may idle for the rest of the six hours.
        let cost = score.task_hours / score.work_hours;
        assert!(cost < 1.2, "{cost} at a tick of {tick} s");
    }
}

#[test]
fn no_tasks_stand_by_for_a_cutoff_once_the_batch_is_done() {
    let (_, records) = night(START_BY, 15);
    let is_near = |record: &&Record| (CUTOFF - 600..=CUTOFF).contains(&record.time.as_second());
    let counts = Vec::from_iter(records.iter().filter(is_near).filter_map(Record::counts));
    assert!(
        counts.iter().all(|&(before, after)| after <= before),
        "{counts:?}"
    );
}

#[test]
fn under_its_long_max_wait_alone_that_batch_still_waits_then_and_is_not_late() {
    let (_, records) = night("", 60);
    assert!(waiting_at(&records, CUTOFF) > 1000.0);
    assert_eq!(counted_late(&records, 60), 0.0);
}

#[test]
fn what_too_few_tasks_leave_waiting_at_the_time_of_day_is_counted_late_once() {
    for tick in [15, 60] {
        let (_, records) = night(&format!("{START_BY}, max_tasks: 10"), tick);
        let after = records.partition_point(|record| record.time.as_second() < CUTOFF);
        let left = waiting_at(&records, CUTOFF);
        let late = counted_late(&records, tick);
        assert_eq!(counted_late(&records[..after], tick), 0.0);
        assert!(
            left > 1000.0 && (late / left - 1.0).abs() < 0.1,
            "{late} late of {left} at a tick of {tick} s"
        );
        assert!(records[after].promise_at_risk());
    }
}
