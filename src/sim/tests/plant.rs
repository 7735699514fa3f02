//! The simulator against theory.

use super::*;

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
