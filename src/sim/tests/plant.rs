//! The simulator against theory.

use super::*;
use crate::sim::events::Event;
use crate::sim::source::SourceModel;

#[test]
fn at_a_fixed_count_the_queue_agrees_with_erlang_c() {
    for (tasks, concurrency, max_wait) in [(14, 1, 2.0), (6, 2, 5.0), (13, 1, 0.0)] {
        let config = service(&format!("concurrency: {concurrency}, max_wait: {max_wait}"));
        let traffic = played(traffic(7, &[(20_000, 60.0)]), &config);
        let score = Peer::Fixed.play(
            &scenario(&traffic, &config, workers(10.0)),
            f64::from(tasks),
        );
        let theory = 1.0
            - Steady {
                load: 10.0,
                service_time: 10.0,
            }
            .late_chance(tasks * concurrency, max_wait);
        assert!(
            (score.on_time - theory).abs() < 0.01,
            "{} against {theory}",
            score.on_time
        );
        assert!((score.task_hours - f64::from(tasks) * 20_000.0 / 60.0).abs() < 1e-6);
    }
}

#[test]
fn a_stopped_task_cuts_off_the_jobs_that_outlast_its_timeout_and_they_are_done_again() {
    let config = service("");
    let queues = played(traffic(1, &[(10, 600.0), (200, 0.0)]), &config);
    let mut plant = Plant::with_tasks(&scenario(&queues, &config, workers(30.0)), 250);
    plant.advance(300);
    plant.set_desired(50);
    plant.advance(200 * 60);
    let deleted: u64 = plant.queues[0]
        .reported
        .iter()
        .map(|minute| u64::from(minute.deleted))
        .sum();
    let score = plant.finish();
    // Of 200 busy workers, 1 in e has more than its mean left.
    assert!(
        (55..95).contains(&score.interrupted) && deleted == score.messages,
        "{}",
        score.interrupted
    );
}

/// Builds a plant with a fixed number of tasks, and hands it to `play` at its start.
fn on_tasks<T>(
    tasks: u32,
    workers: Workers,
    stretches: &[(usize, f64)],
    play: impl FnOnce(Plant) -> T,
) -> T {
    let config = service("");
    let queues = played(traffic(1, stretches), &config);
    play(Plant::with_tasks(
        &scenario(&queues, &config, workers),
        tasks,
    ))
}

fn deleted(plant: &Plant) -> u32 {
    plant.queues[0]
        .reported
        .iter()
        .map(|minute| minute.deleted)
        .sum()
}

#[test]
fn beside_a_backlog_each_habit_and_limit_gets_done_what_theory_says() {
    let plain = Workers {
        concurrency: Some(4),
        ..workers(10.0)
    };
    // The longest of four exponential lengths is 25/12 of their mean.
    for (a_minute, workers) in [
        (120.0, plain),
        (120.0, Workers { batch: 10, ..plain }),
        (
            120.0,
            Workers {
                prefetch: 4,
                ..plain
            },
        ),
        (
            120.0 * 12.0 / 25.0,
            Workers {
                rounds: true,
                ..plain
            },
        ),
        (
            80.0,
            Workers {
                rest: Seconds(5.0),
                ..plain
            },
        ),
        (
            42.0,
            Workers {
                limit: Some(7),
                ..plain
            },
        ),
        (
            42.0,
            Workers {
                limit: Some(7),
                prefetch: 4,
                ..plain
            },
        ),
        (
            42.0,
            Workers {
                database: Some(7),
                ..plain
            },
        ),
        (
            30.0,
            Workers {
                rate_limit: Some(30),
                ..plain
            },
        ),
    ] {
        let done = on_tasks(5, workers, &[(1, 20_000.0), (119, 0.0)], |mut plant| {
            plant.advance(120 * 60);
            f64::from(deleted(&plant)) / 120.0
        });
        assert!(
            (done / a_minute - 1.0).abs() < 0.05,
            "{done} for {workers:?}"
        );
    }
}

#[test]
fn a_message_that_always_fails_is_received_each_time_and_ages_only_in_a_fifo_queue() {
    for (fifo, ages) in [(false, [540.0, 0.0]), (true, [540.0, 3600.0])] {
        let workers = Workers {
            fifo,
            visibility_timeout: Seconds(300.0),
            ..workers(10.0)
        };
        on_tasks(1, workers, &[(60, 0.0)], |mut plant| {
            plant.undergo(Event::Poison);
            plant.advance(3600);
            let reported = &plant.queues[0].reported;
            let received: u32 = reported.iter().map(|minute| minute.received).sum();
            assert_eq!((received, deleted(&plant)), (12, 0));
            assert_eq!([8, 59].map(|minute| reported[minute].oldest_age), ages);
        });
    }
}

#[test]
fn messages_in_a_batch_are_in_flight_and_wait_and_go_back_when_their_task_stops() {
    let workers = Workers {
        batch: 10,
        clump: 1000,
        variation: Some(0.0),
        ..workers(25.0)
    };
    let config = service("");
    let mut queues = played(traffic(1, &[(20, 0.0)]), &config);
    queues[0].traffic.minutes[0] = 10;
    let mut plant = Plant::with_tasks(&scenario(&queues, &config, workers), 10);
    plant.advance(60);
    assert_eq!((plant.sqs_counts(0).visible, plant.jobs(0).count()), (0, 1));
    let held = plant.held(0).count() as u64;
    plant.set_desired(0);
    plant.advance(120);
    assert!(held >= 7 && plant.sqs_counts(0).visible == held, "{held}");
    // Beside nine idle tasks, only those that begin after 0, 25 and 50 s are on time.
    let score = Peer::Fixed.play(&scenario(&queues, &config, workers), 10.0);
    assert!((score.on_time - 0.3).abs() < 1e-9, "{}", score.on_time);
}

#[test]
fn a_worker_gives_up_at_its_own_timeout_and_a_job_that_was_acknowledged_early_is_lost() {
    let plain = Workers {
        stop_timeout: Seconds(120.0),
        ..workers(10.0)
    };
    let impatient = Workers {
        shutdown_timeout: Some(Seconds(25.0)),
        ..plain
    };
    let celery = Workers {
        source: SourceModel::Celery,
        ..plain
    };
    for (workers, job, cut_and_back) in [
        (plain, 100.0, (0, 0)),
        (impatient, 100.0, (1, 1)),
        (plain, 200.0, (1, 1)),
        (celery, 200.0, (1, 0)),
    ] {
        on_tasks(1, workers, &[(10, 0.0)], |mut plant| {
            plant.undergo(Event::LongJob(job));
            plant.advance(10);
            plant.set_desired(0);
            plant.advance(600);
            assert_eq!(
                (plant.interrupted(), plant.sqs_counts(0).visible),
                cut_and_back
            );
        });
    }
}
