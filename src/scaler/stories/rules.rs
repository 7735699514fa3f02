//! The safety rules, which hold under every policy.

use super::Story;
use crate::control::{Reason, Stall};
use crate::formats::Action;
use crate::units::Seconds;

const KNOWN: &str = "service_time: 6s, max_wait: 30s, scale_in_guard: in_flight";

/// Ten workers' worth of steady traffic, watched for long enough to have settled.
fn settled(keys: &str) -> Story {
    let mut story = Story::new(keys, 12);
    story.steady(100.0, 10);
    story.run(20);
    story
}

#[test]
fn a_doubled_late_or_lost_tick_does_no_harm() {
    let mut story = settled(KNOWN);
    let usual = story.desired();
    for seconds in [0, 1, 95, 25, 180, 60] {
        story.tick_after(seconds);
        assert!(
            story.desired().abs_diff(usual) <= 1,
            "{} after {seconds} s, from {usual}",
            story.desired()
        );
    }
}

#[test]
fn a_clock_that_jumps_either_way_scales_nothing_in() {
    for jump in [-86_400, 86_400 * 400] {
        let mut story = settled(KNOWN);
        let before = story.desired();
        story.depth(0, 0);
        story.cloud.now += jump;
        story.tick_after(0);
        assert_eq!(story.desired(), before);
    }
}

#[test]
fn any_message_at_zero_tasks_starts_one_on_that_tick_even_in_a_cooldown() {
    for policy in [
        "max_wait: 1d",
        "policy: backlog, backlog_per_task: 100",
        "policy: threshold, scale_out_above: 50, scale_in_below: 5",
    ] {
        for (visible, in_flight, delayed) in [(1, 0, 0), (0, 1, 0), (0, 0, 1)] {
            let mut story = Story::new(
                &format!("min_tasks: 0, scale_out_cooldown: 1h, {policy}"),
                0,
            );
            story.run(3);
            story.depth(visible, in_flight);
            story.queue().depth.delayed = delayed;
            // A promise that leaves time to start a task can wait until a delayed message is due.
            assert_eq!(
                story.run(1),
                [u32::from(delayed == 0 || policy != "max_wait: 1d")],
                "{policy}"
            );
        }
    }
}

#[test]
fn one_empty_reading_never_takes_a_service_to_zero() {
    Story::warm_and_cold(
        "min_tasks: 0, max_wait: 1h, service_time: 5s",
        1,
        |mut story| {
            for _ in 0..5 {
                story.depth(0, 1);
                story.run(2);
                story.depth(0, 0);
                assert_eq!(story.run(1), [1]);
            }
            assert_eq!(
                story.run(1),
                [0],
                "a second one does, where the promise allows"
            );
        },
    );
}

#[test]
fn half_an_hour_of_empty_readings_takes_a_tight_promise_to_zero() {
    Story::warm_and_cold(&format!("min_tasks: 0, {KNOWN}"), 12, |mut story| {
        story.steady(100.0, 10);
        story.run(20);
        story.steady(0.0, 0);
        let first_zero = story.run(31).iter().position(|&tasks| tasks == 0);
        assert_eq!(first_zero, Some(30));
    });
}

#[test]
fn without_standby_a_tight_promise_keeps_only_its_last_task_through_that_half_hour() {
    Story::warm_and_cold(&format!("min_tasks: 0, {KNOWN}"), 12, |mut story| {
        story.switch_off_standby();
        story.steady(100.0, 10);
        story.run(20);
        story.steady(0.0, 0);
        let counts = story.run(31);
        assert!(counts[15..30] == [1; 15] && counts[30] == 0, "{counts:?}");
    });
}

#[test]
fn short_jobs_that_no_reading_catches_hold_the_last_task() {
    let mut story = Story::new("min_tasks: 0, max_wait: 10m", 1);
    story.steady(60.0, 0);
    assert!(story.run(90).iter().all(|&tasks| tasks == 1));
}

#[test]
fn without_depth_the_count_holds() {
    let mut story = settled(KNOWN);
    let before = story.desired();
    story.steady(0.0, 0);
    story.cloud.failing = vec!["depth"];
    assert_eq!(story.run(45), [before; 45]);
    let record = story.tick();
    assert_eq!(
        (&record.errors, record.reasons().collect()),
        (&vec!["depth failed".into()], vec![&Reason::NoDepth])
    );
}

#[test]
fn without_state_a_service_scales_out_but_never_in() {
    let mut story = Story {
        cold: true,
        ..Story::new(KNOWN, 50)
    };
    story.cloud.failing = vec!["write"];
    story.steady(10.0, 1);
    assert_eq!(story.run(40), [50; 40]);
    story.depth(5000, 50);
    assert_eq!(story.run(1), [100]);
}

#[test]
fn without_cloudwatch_a_backlog_is_still_served_and_nothing_scales_in() {
    Story::warm_and_cold("", 2, |mut story| {
        story.cloud.failing = vec!["read", "write"];
        let counts = story.run_with(4, |story, _| story.depth(10_000, story.desired().into()));
        assert_eq!(counts, [4, 8, 16, 32]);
        story.depth(0, 0);
        assert_eq!(story.run(40), [32; 40]);
    });
}

#[test]
fn a_rollout_holds_scale_in_for_up_to_an_hour_and_only_the_maximum_overrides_it() {
    let mut story = Story::new(KNOWN, 150);
    story.service().tasks.rollout_age = Some(Seconds(600.0));
    assert_eq!(story.run(15), [100; 15]);
    assert!(matches!(story.next_reason(), Reason::Rollout { .. }));
    story.service().tasks.rollout_age = Some(Seconds(3600.0));
    assert_eq!(story.run(1), [1]);
}

#[test]
fn a_dead_dependency_stops_the_adding_and_a_step_is_tried_later() {
    Story::warm_and_cold(
        "max_tasks: 5000, scale_in_guard: in_flight",
        12,
        |mut story| {
            story.steady(100.0, 10);
            story.run(20);
            story.queue().flow = [100.0, 2000.0, 0.0];
            let counts = story.run_with(30, |story, minute| story.depth(100 * (minute + 1), 1000));
            let record = story.tick();
            assert!(
                record.warnings[0].contains("More tasks have not got more messages done"),
                "{record:?}"
            );
            let (before, after) = counts.split_at(8);
            let has_trial = after.windows(2).any(|pair| pair[1] > pair[0]);
            assert!(
                has_trial
                    && after.iter().max() <= before.iter().max()
                    && after.iter().min() < Some(&60),
                "{counts:?}"
            );
        },
    );
}

#[test]
fn work_that_stays_level_while_tasks_are_added_is_a_stall() {
    let mut story = Story::new("max_tasks: 5000, max_wait: 10m", 10);
    story.steady(300.0, 10);
    story.run(20);
    story.queue().flow = [400.0, 300.0, 300.0];
    let mut stalls = Vec::new();
    for minute in 1..=55 {
        story.depth(100 * minute, u64::from(story.desired()));
        stalls.push((
            story.tick().situation.unwrap().estimate.stall,
            story.desired(),
        ));
    }
    assert!(
        stalls.iter().all(|&(_, tasks)| tasks < 60)
            && stalls[40..]
                .iter()
                .all(|(stall, _)| *stall == Some(Stall::NoProgress)),
        "{stalls:?}"
    );
}

#[test]
fn a_limit_gets_the_tasks_that_it_can_serve_and_now_and_then_a_trial() {
    let mut story = Story::new(
        "max_tasks: 5000, max_wait: 5m, scale_in_guard: in_flight",
        10,
    );
    story.steady(300.0, 10);
    story.run(20);
    // Ten tasks get done all that the limit lets through.
    let counts = story.run_with(120, |story, minute| {
        let done = f64::from(30 * story.desired().min(10));
        story.queue().flow = [400.0, done, done];
        story.depth(100 * (minute + 1), story.desired().into());
    });
    let later = &counts[60..];
    let has_trial = later.iter().any(|&tasks| tasks >= 20);
    let at_the_limit = later.iter().filter(|tasks| (10..=12).contains(*tasks));
    assert!(has_trial && at_the_limit.count() >= 40, "{counts:?}");
}

#[test]
fn tasks_that_cannot_start_stop_the_adding() {
    let mut story = settled(&format!("max_tasks: 5000, {KNOWN}"));
    story.service().tasks_never_start = true;
    story.queue().flow = [300.0, 120.0, 120.0];
    let counts = story.run_with(14, |story, minute| story.depth(180 * (minute + 1), 12));
    assert_eq!(counts[5], counts[12], "{counts:?}");
    story.service().event = Some("CannotPullContainerError".into());
    assert!(story.tick().warnings[1].contains("ECS says: CannotPullContainerError"));
    assert!(matches!(
        story.next_reason(),
        Reason::Stalled {
            stall: Stall::NotStarting { .. },
            ..
        }
    ));
}

#[test]
fn long_jobs_that_have_begun_are_work_and_get_one_worker_a_message_at_most() {
    let mut story = Story::new("max_tasks: 5000", 1);
    for _ in 0..25 {
        let begun = u64::from(story.desired()).min(700);
        let newly = begun - story.queue().depth.in_flight;
        story.queue().flow = [0.0, newly as f64, 0.0];
        story.depth(700 - begun, begun);
        assert_eq!(story.tick().warnings, [""; 0]);
    }
    assert_eq!(story.desired(), 700);
}

#[test]
fn a_few_minutes_with_nothing_done_are_a_stall_only_where_chance_cannot_explain_them() {
    for (done_a_minute, stalls) in [(0.5, false), (60.0, true)] {
        let mut story = Story::new("paused: true", 1);
        story.steady(done_a_minute, 1);
        story.depth(30, 1);
        story.run(12);
        story.service().tasks.desired = 2;
        story.depth(30, 2);
        story.queue().flow = [done_a_minute, 0.0, 0.0];
        let mut stall = || story.tick().situation.unwrap().estimate.stall;
        assert_eq!((0..8).any(|_| stall().is_some()), stalls);
    }
}

#[test]
fn the_live_count_is_the_truth_whoever_set_it() {
    let mut story = settled(KNOWN);
    let usual = story.desired();
    story.service().tasks.desired = 2;
    story.depth(80, 2);
    assert!(story.run(1)[0] >= usual);
    story.steady(100.0, 10);
    story.service().tasks.desired = 60;
    assert_eq!(story.tick().counts(), Some((60, 60)));
    assert!(story.run(6)[5] <= usual + 2);
}

#[test]
fn a_cooldown_starts_only_once_ecs_accepted_the_change() {
    Story::warm_and_cold(
        "policy: backlog, backlog_per_task: 10, scale_out_cooldown: 10m",
        1,
        |mut story| {
            story.depth(100, 0);
            story.cloud.failing = vec!["update"];
            for _ in 0..4 {
                assert_eq!(story.tick().action, Action::Failed);
            }
            story.cloud.failing.clear();
            assert_eq!(story.run(1), [10]);
        },
    );
}

#[test]
fn a_paused_service_is_left_alone_whatever_the_bounds() {
    let mut story = Story::new("paused: true, max_tasks: 0", 7);
    assert_eq!(
        (story.next_reason(), story.desired()),
        (Reason::Paused { by_tag: false }, 7)
    );

    let mut story = Story::new("min_tasks: 5", 0);
    story.service().tasks.paused_by_tag = true;
    assert_eq!(
        (story.next_reason(), story.desired()),
        (Reason::Paused { by_tag: true }, 0)
    );
    story.service().tasks.paused_by_tag = false;
    assert_eq!(story.run(1), [5]);
}

#[test]
fn a_dry_run_decides_and_records_but_changes_nothing_and_keeps_its_state_apart() {
    let mut story = Story::new("dry_run: true, policy: backlog, backlog_per_task: 10", 1);
    story.depth(100, 0);
    let record = story.tick();
    assert_eq!(
        (record.action, record.counts(), story.desired()),
        (Action::Proposed, Some((1, 10)), 1)
    );
    let written = story.cloud.written.borrow();
    assert!(
        !written.is_empty()
            && written.iter().all(|datum| datum
                .metric
                .dimensions
                .contains(&("Mode".into(), "dry-run".into())))
    );
}

#[test]
fn a_maximum_of_zero_stops_the_service_past_every_guard() {
    let mut story = Story::new("max_tasks: 0, min_tasks: 2, scale_in_guard: idle", 5);
    story.depth(100, 5);
    assert_eq!(story.run(2), [0, 0]);
}
