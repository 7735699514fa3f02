//! A new service on ticks of 5 s, whose tasks start within a tick. Each step of a trial then follows the last at once.

use super::idle::pods;
use super::*;
use crate::control::Tuning;
use crate::sim::days::Day;
use crate::sim::source::SourceModel;

/// Returns the highest count of a scaler that first runs in minute `first_tick` of this traffic.
fn most_tasks(workers: Workers, minutes: Vec<u32>, first_tick: usize) -> u32 {
    let day = Day {
        seed: 1,
        keys: "min_tasks: 0, max_tasks: 40".into(),
        workers: Workers {
            startup_time: Seconds(2.0),
            ..workers
        },
        traffic: Traffic {
            minutes,
            ..traffic(1, &[])
        },
        events: Vec::new(),
        tick: 5,
        processes: 1,
        unattended: first_tick,
        tags: Vec::new(),
    };
    let mut most = 0;
    day.play(&Tuning::DEFAULT, |record| {
        most = most.max(record.counts().unwrap().1)
    });
    most
}

#[test]
fn tasks_that_still_load_do_not_count_as_busy_and_so_call_for_no_more() {
    let workers = Workers {
        boot: Seconds(50.0),
        ..pods(SourceModel::Sidekiq, 5.0, 1)
    };
    for messages in 1..=3 {
        let mut minutes = vec![0; 60];
        minutes[49] = messages;
        let most = most_tasks(workers, minutes, 50);
        assert!(most <= 2 * messages, "{most} tasks for {messages}");
    }
}

#[test]
fn messages_that_a_worker_has_prefetched_start_no_more_tasks() {
    // This traffic keeps 2.5 tasks busy.
    let most = most_tasks(pods(SourceModel::Celery, 5.0, 1), vec![30; 60], 0);
    assert!(most <= 7, "{most} tasks");
}
