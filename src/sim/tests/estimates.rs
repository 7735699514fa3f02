//! What the ticks make of the service time and of late messages, against the simulator's truth.

use super::*;

/// Checks that the scaler measures jobs of five seconds about right, and pays little more than their work.
fn assert_the_count_is_not_raised(workers: Workers) {
    let (score, records) = play(FREE, workers, &[(180, 300.0)]);
    let mean = records[240..].iter().map(service_time).sum::<f64>() / 480.0;
    let cost = score.task_hours / score.work_hours;
    assert!(
        (4.5..7.5).contains(&mean) && cost < 1.25 && score.promise_kept,
        "{mean}, {cost} and {}",
        score.on_time
    );
}

#[test]
fn batch_receives_do_not_raise_the_count() {
    assert_the_count_is_not_raised(Workers {
        batch: 10,
        ..workers(5.0)
    });
}

#[test]
fn failed_messages_do_not_raise_the_count() {
    assert_the_count_is_not_raised(Workers {
        failing: 0.03,
        visibility_timeout: Seconds(600.0),
        ..workers(5.0)
    });
}

#[test]
fn the_service_time_follows_a_change_within_minutes() {
    let config = service(FREE);
    let traffic = played(traffic(1, &[(60, 300.0)]), &config);
    let cloud = SimCloud::new([Plant::new(&scenario(&traffic, &config, workers(4.0)))]);
    let mut scaler = Process::new(DEFAULT_NAMESPACE, Mode::Live);
    let mut tick = |minute: i64| {
        scaler
            .tick(
                &cloud,
                std::slice::from_ref(&config),
                cloud.advance(minute * 60 + 7),
            )
            .now_or_never()
            .unwrap()
            .remove(0)
    };
    let before = service_time(&(0..40).map(&mut tick).last().unwrap());
    cloud.plant(0).workers.service_time = Seconds(12.0);
    let after = service_time(&(40..55).map(&mut tick).last().unwrap());
    assert!(
        (3.4..4.6).contains(&before) && (10.5..13.5).contains(&after),
        "{before}, then {after}"
    );
}

#[test]
fn the_late_messages_that_the_ticks_count_are_near_the_truth_even_for_a_short_promise() {
    for (job, max_wait, max_tasks) in [
        (2.0, 10, 12),
        (2.0, 30, 11),
        (8.0, 30, 11),
        (8.0, 30, 100),
        (60.0, 120, 11),
    ] {
        // One rush holds too few long jobs to measure a share to 3%, so those get eight.
        let rushes = if job < 60.0 { 1 } else { 8 };
        for broker in ["", ", broker: b"] {
            let config = crate::config::testing::load(&format!(
                "{{brokers: [{{broker: b, kind: bullmq, url: 'redis://127.0.0.1/0'}}], services: [{{cluster: c, service: s,
                queue: q, concurrency: 1, max_wait: {max_wait}, max_tasks: {max_tasks}, {FREE}{broker}}}]}}"
            ));
            let config = &config.services[0];
            let a_minute = 60.0 / job;
            let queues = played(
                traffic(
                    1,
                    &[
                        (40, 3.0 * a_minute),
                        (20, 11.0 * a_minute),
                        (40, 4.0 * a_minute),
                    ]
                    .repeat(rushes),
                ),
                config,
            );
            let mut records = Vec::new();
            let score = scenario(&queues, config, workers(job)).run(|record| records.push(record));
            let counted = counted_on_time(&records, &score);
            assert!(
                (counted - score.on_time).abs() < 0.03,
                "{job} s{broker}, {max_wait} s: {counted} for {}",
                score.on_time
            );
        }
    }
}

#[test]
fn a_backlog_in_the_workers_batches_is_seen_beside_parked_messages() {
    let workers = Workers {
        batch: 10,
        parked: Portion {
            share: 0.02,
            time: Seconds(1800.0),
        },
        ..workers(20.0)
    };
    let (score, records) = play(
        &format!("max_wait: 2m, {FREE}"),
        workers,
        &[(30, 30.0), (30, 150.0)].repeat(6),
    );
    let counted = counted_on_time(&records, &score);
    assert!(
        score.promise_kept && (counted - score.on_time).abs() < 0.03,
        "{counted} for {}",
        score.on_time
    );
}

#[test]
fn jobs_that_become_forty_times_as_long_are_not_measured_with_the_many_short_ones_before_them() {
    let config = service(&format!("max_tasks: 10, {FREE}"));
    let queues = played(traffic(1, &[(60, 240.0)]), &config);
    let slow_down = |cloud: &SimCloud, elapsed| {
        cloud.plant(0).workers.service_time = Seconds(if elapsed < 40 * 60 { 2.0 } else { 80.0 });
    };
    let mut records = Vec::new();
    scenario(&queues, &config, workers(2.0))
        .run_disturbed(slow_down, |record| records.push(record));
    let after_six_minutes = service_time(&records[46 * 4]);
    assert!(
        (40.0..160.0).contains(&after_six_minutes),
        "{after_six_minutes}"
    );
}

#[test]
fn a_first_service_time_from_a_few_jobs_puts_no_tasks_on_standby_for_the_whole_days_traffic() {
    let day = generated_day(1);
    let night = Traffic {
        minutes: day.minutes[..30].to_vec(),
        ..day
    };
    let (_, records) = play_traffic(
        FREE,
        Workers {
            variation: Some(1.2),
            clump: 5,
            ..workers(10.0)
        },
        night,
    );
    let most = records
        .iter()
        .filter_map(Record::counts)
        .map(|(_, tasks)| tasks)
        .max();
    assert!(most <= Some(15), "{most:?}");
}

#[test]
fn the_late_end_of_a_batch_is_counted() {
    for (max_wait, max_tasks) in [("5m", 150), ("10m", 75), ("30m", 25)] {
        let keys = format!("max_wait: {max_wait}, max_tasks: {max_tasks}, {FREE}");
        let (score, records) = play(&keys, workers(10.0), &[(40, 10.0), (1, 5000.0), (60, 10.0)]);
        let error = counted_on_time(&records, &score) - score.on_time;
        assert!(
            !score.promise_kept && (-0.08..0.02).contains(&error),
            "{max_wait}: {} by {error}",
            score.on_time
        );
    }
}
