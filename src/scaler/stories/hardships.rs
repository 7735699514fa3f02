//! Readings that mislead.

use super::Story;
use crate::control::{Reason, Stall};

#[test]
fn a_rush_asks_for_as_many_tasks_while_a_few_are_being_replaced() {
    let after_rush = |replaced: u32| {
        let mut story = Story::new(
            "max_tasks: 5000, scale_in_guard: in_flight, min_tasks: 24",
            24,
        );
        story.steady(120.0, 20);
        story.run(30);
        story.service().tasks_never_start = true;
        story.service().tasks.running -= replaced;
        story.depth(2000, u64::from(24 - replaced));
        f64::from(story.run(1)[0])
    };
    let whole = after_rush(0);
    let short = after_rush(3);
    assert!(
        whole > 200.0 && (short / whole - 1.0).abs() < 0.1,
        "{whole} and {short}"
    );
}

#[test]
fn another_consumers_work_is_not_taken_for_that_of_tasks_that_cannot_start() {
    let mut story = Story::new("scale_in_guard: in_flight", 12);
    story.steady(60.0, 10);
    story.run(30);
    story.service().tasks_never_start = true;
    story.service().tasks.running = 0;
    story.steady(600.0, 1);
    story.run(40);
    assert!((9.0..11.0).contains(&story.next_service_time()));
    assert!(story.tick().reasons().any(|reason| matches!(
        reason,
        Reason::Stalled {
            stall: Stall::NotStarting { .. },
            ..
        }
    )));
}

#[test]
fn without_rates_a_backlog_that_does_not_shrink_gets_more_tasks_long_before_it_is_due() {
    Story::warm_and_cold(
        "queue: 'arn:aws:sqs:us-east-1:999999999999:jobs', max_wait: 5h",
        1,
        |mut story| {
            story.depth(5000, 1);
            assert!(story.run(30)[29] >= 16);
        },
    );
}

#[test]
fn a_worker_that_deletes_on_receipt_keeps_its_task_until_the_job_can_have_ended() {
    Story::warm_and_cold(
        "min_tasks: 0, max_wait: 10m, service_time: 10m",
        1,
        |mut story| {
            let counts = story.run_with(70, |story, minute| {
                story.steady(f64::from(minute == 0 || minute == 14), 0)
            });
            let last_stop = counts.iter().rposition(|&tasks| tasks > 0).unwrap();
            assert!(
                counts[4..=34].iter().all(|&tasks| tasks > 0) && last_stop < 60,
                "{counts:?}"
            );
        },
    );
}

#[test]
fn state_that_contradicts_the_readings_is_not_trusted() {
    for name in [
        "BusyWorkers",
        "WaitingMessages",
        "NeededTasks",
        "ServiceTime",
        "StartupTime",
        "Caution",
        "ArrivalRate",
    ] {
        let mut story = Story {
            cold: true,
            ..Story::new("max_tasks: 5000, scale_in_guard: in_flight", 10)
        };
        story.steady(80.0, 8);
        story.run(20);
        let counts = story.run_with(10, |story, _| story.store(name, 1e12));
        assert!(
            counts.iter().all(|&tasks| tasks <= 12),
            "{name}: {counts:?}"
        );
    }
}

#[test]
fn parked_messages_stay_known_in_a_new_process_and_behind_many_workers() {
    Story::warm_and_cold(
        "min_tasks: 10, max_tasks: 5000, scale_in_guard: in_flight",
        10,
        |mut story| {
            story.steady(60.0, 4);
            story.run(30);
            story.queue().oldest_age = 1800.0;
            story.steady(60.0, 150);
            story.run(30);
            story.service().tasks.desired = 200;
            assert_eq!(story.run(20)[19], 10);
        },
    );
}

#[test]
fn one_old_message_behind_a_high_minimum_does_not_wear_the_service_time_down() {
    Story::warm_and_cold("min_tasks: 30", 30, |mut story| {
        story.steady(60.0, 11);
        story.queue().oldest_age = 300.0;
        story.run(if story.cold { 150 } else { 600 });
        let measured = story.next_service_time();
        assert!((9.0..12.0).contains(&measured), "{measured}");
    });
}

#[test]
fn delayed_messages_get_no_tasks_until_they_are_due() {
    let mut story = Story::new("service_time: 10s, scale_in_guard: in_flight", 1);
    story.queue().flow = [600.0, 0.0, 0.0];
    let counts = story.run_with(14, |story, minute| {
        story.queue().depth.delayed = 600 * (minute + 1)
    });
    assert_eq!(counts, [1; 14]);
}

#[test]
fn messages_that_all_fail_are_not_messages_on_time() {
    let mut story = Story::new("", 5);
    story.depth(0, 3);
    story.queue().flow = [60.0, 180.0, 0.0];
    story.run(20);
    let record = story.tick();
    assert!(
        record.promise_at_risk()
            && record
                .warnings
                .iter()
                .any(|warning| warning.contains("deliveries failed"))
    );
}

#[test]
fn a_new_process_carries_a_stall_on() {
    let mut story = Story::new("max_tasks: 200, service_time: 5s", 10);
    story.steady(100.0, 8);
    story.run(20);
    story.queue().flow = [100.0, 0.0, 0.0];
    let flood = |story: &Story, minute: u64| story.depth(5000 + 100 * minute, 0);
    let held = *story.run_with(25, flood).iter().min().unwrap();
    story.cold = true;
    let counts = story.run_with(20, |story, minute| flood(story, 25 + minute));
    assert!(
        counts.iter().all(|&count| count <= 4 * held.max(12)),
        "{held}, and then {counts:?}"
    );
}

#[test]
fn a_service_that_is_slow_to_start_still_scales_in() {
    Story::warm_and_cold(
        "startup_time: 30m, scale_in_guard: none",
        50,
        |mut story| {
            story.steady(12.0, 2);
            assert!(story.run(70)[69] < 10);
        },
    );
}
