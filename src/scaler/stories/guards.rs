//! Scale-in guards. Unless a story says otherwise, ten tasks run and three hold a message.

use super::Story;
use crate::control::{Reason, Remedy};

fn three_of_ten_busy(keys: &str) -> Story {
    let story = Story::new(keys, 10);
    story.depth(0, 3);
    story
}

const EAGER: &str = "policy: backlog, backlog_per_task: 100";

#[test]
fn with_defaults_three_half_hour_jobs_on_ten_tasks_lose_no_job() {
    let mut story = three_of_ten_busy("");
    assert_eq!(story.run(30), [10; 30]);
    let warning = story.tick().warnings.remove(0);
    assert!(
        warning.contains("Keeping 3 tasks more") && warning.contains("headroom-agent"),
        "{warning}"
    );
    story.depth(0, 0);
    assert_eq!(story.run(12)[11], 1);
}

#[test]
fn auto_sees_long_jobs_behind_a_short_mean() {
    Story::warm_and_cold("", 10, |mut story| {
        story.steady(600.0, 4);
        for _ in 0..30 {
            story.queue().oldest_age += 60.0;
            assert_eq!(story.run(1), [10]);
        }
    });
}

#[test]
fn auto_scales_in_where_jobs_end_within_the_stop_timeout() {
    for (stop_timeout, scales_in) in [(30.0, false), (120.0, true)] {
        let mut story = three_of_ten_busy("");
        story.steady(6.0, 3);
        story.service().stop_timeout = Some(stop_timeout);
        assert_eq!(story.run(30)[29] < 10, scales_in);
    }
}

#[test]
fn a_budget_is_spent_on_scale_ins_and_a_budget_of_nothing_allows_none() {
    let tasks_left = |keys: &str| {
        let mut story = three_of_ten_busy(keys);
        story.steady(6.0, 3);
        story.run(50)[49]
    };
    let left = [
        "max_interrupted: 0",
        "max_interrupted: 0.1%",
        "max_interrupted: 10%",
    ]
    .map(tasks_left);
    assert!(
        left[0] == 10 && (6..10).contains(&left[1]) && left[2] <= 5,
        "{left:?}"
    );
}

#[test]
fn a_longer_stop_timeout_is_offered_only_where_fargate_has_one_that_would_do() {
    let offers_it = |a_minute: f64, stop_timeout: f64| {
        let mut story = three_of_ten_busy("");
        story.steady(a_minute, 3);
        story.service().stop_timeout = Some(stop_timeout);
        story.run(30);
        let Reason::GuardCuts { remedies, .. } = story.next_reason() else {
            panic!("the guard does not hold")
        };
        matches!(remedies[0], Remedy::StopTimeout { .. })
    };
    assert_eq!(
        [
            offers_it(6.0, 30.0),
            offers_it(1.0, 30.0),
            offers_it(1.0, 120.0)
        ],
        [true, false, false]
    );
}

#[test]
fn auto_scales_in_freely_where_the_agent_runs_the_worker() {
    let mut story = three_of_ten_busy(EAGER);
    story.service().agent = true;
    story.service().protected = 10;
    assert_eq!(story.run(8)[7], 3);
}

#[test]
fn auto_trusts_task_protection_where_tasks_use_it() {
    let mut story = three_of_ten_busy(EAGER);
    story.service().protected = 4;
    assert_eq!(story.run(8)[7], 4);
    assert_eq!(
        story.next_reason(),
        Reason::GuardProtected {
            protected: 4,
            occupied: 3
        }
    );
}

#[test]
fn each_named_guard_has_its_floor() {
    for (guard, floor) in [
        ("none", 1),
        ("in_flight", 3),
        ("in_flight, concurrency: 2", 2),
        ("protected", 5),
        ("idle", 10),
        ("agent", 3),
    ] {
        let mut story = three_of_ten_busy(&format!("{EAGER}, scale_in_guard: {guard}"));
        story.service().protected = 5;
        assert_eq!(story.run(10)[9], floor, "{guard}");
    }
}

#[test]
fn a_guard_that_cannot_look_holds() {
    for guard in ["auto", "protected"] {
        let mut story = three_of_ten_busy(&format!("{EAGER}, scale_in_guard: {guard}"));
        story.cloud.failing = vec!["tasks"];
        assert_eq!(story.run(10), [10; 10]);
        assert_eq!(story.tick().errors, ["tasks failed"]);
    }
}

#[test]
fn an_agent_that_protects_no_task_holds_the_count_and_counts_as_failing() {
    let mut story = Story::new(EAGER, 60);
    story.depth(0, 12);
    story.service().agent = true;
    assert_eq!(story.run(20), [60; 20]);
    assert!(story.tick().errors[0].contains("none is protected"));
}

#[test]
fn one_protected_task_does_not_speak_for_forty_jobs() {
    let mut story = Story::new(&format!("{EAGER}, max_interrupted: 0"), 100);
    story.depth(0, 40);
    story.service().protected = 1;
    assert_eq!(story.run(30), [100; 30]);
}

#[test]
fn far_more_messages_in_flight_than_workers_is_blamed_on_concurrency() {
    let mut story = Story::new("service_time: 300ms, concurrency: 1", 10);
    story.steady(600.0, 80);
    story.queue().oldest_age = 200.0;
    story.run(20);
    let warnings = story.tick().warnings;
    assert!(
        warnings
            .iter()
            .any(|warning| warning.contains("messages, but concurrency is 1")),
        "{warnings:?}"
    );
}

#[test]
fn the_count_falls_by_max_scale_in_a_minute_however_often_it_ticks_unless_a_maximum_says_otherwise()
{
    for (step, counts) in [
        ("25%", [75, 57, 43]),
        ("10", [90, 80, 70]),
        ("10, max_tasks: 20", [20, 10, 1]),
    ] {
        let mut story = Story::new(
            &format!("{EAGER}, scale_in_cooldown: 0, max_scale_in: {step}"),
            100,
        );
        let mut steps: Vec<(i64, u32)> = Vec::new();
        for _ in 0..40 {
            story.tick_after(15);
            steps.push((story.cloud.now, story.desired()));
        }
        steps.retain(|&(_, tasks)| tasks < 100);
        steps.dedup_by_key(|&mut (_, tasks)| tasks);
        assert_eq!(
            Vec::from_iter(steps[..3].iter().map(|&(_, tasks)| tasks)),
            counts,
            "{step}"
        );
        assert!(
            steps.windows(2).all(|pair| pair[1].0 - pair[0].0 >= 60),
            "{steps:?}"
        );
    }
}
