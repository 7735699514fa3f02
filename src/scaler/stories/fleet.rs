//! Many services in one tick.

use std::collections::HashSet;

use super::{START, Story};
use crate::cloudwatch::{DEFAULT_NAMESPACE, Process};
use crate::config::testing::service;
use crate::formats::Action;
use crate::scaler::Mode;

fn fleet(size: usize, keys: &str, tasks: u32) -> Story {
    Story::of(
        (0..size)
            .map(|n| {
                service(&format!(
                    "service: s{n}, queue: q{n}, max_tasks: 5000, {keys}"
                ))
            })
            .collect(),
        tasks,
        START,
    )
}

const BACKLOG: &str = "policy: backlog, backlog_per_task: 1, scale_out_cooldown: 0, scale_in_cooldown: 0, scale_in_guard: none";

#[test]
fn one_services_failure_never_costs_another_its_tick() {
    let mut story = fleet(3, BACKLOG, 1);
    story.cloud.failing = vec!["s0", "q1"];
    for n in 0..3 {
        story.cloud.queue(&format!("q{n}")).depth.visible = 9;
    }
    let outcomes: Vec<_> = story
        .tick_all_after(60)
        .into_iter()
        .map(|record| (record.action, record.errors.len()))
        .collect();
    assert_eq!(
        outcomes,
        [(Action::Failed, 1), (Action::Held, 1), (Action::Changed, 0)]
    );
}

#[test]
fn where_changes_are_scarce_the_most_urgent_goes_first_and_nobody_starves_even_in_new_processes() {
    let mut story = Story {
        cold: true,
        ..fleet(200, BACKLOG, 10)
    };
    story.cloud.updates_a_tick = Some(50);
    let mut served = HashSet::new();
    for _ in 0..16 {
        // Half want a little more, and the others are always far too small.
        for number in 0..200 {
            story.cloud.service(&format!("s{number}")).tasks.desired = 10;
            let queue = &mut *story.cloud.queue(&format!("q{number}"));
            queue.depth.visible = if number < 100 { 11 } else { 10 * number };
            queue.flow = [60.0; 3];
        }
        story.tick_all_after(60);
        assert!(
            story
                .cloud
                .updates
                .borrow()
                .first()
                .is_none_or(|first| first == "s199")
        );
        served.extend(story.cloud.updates.take());
    }
    assert_eq!(served.len(), 200);
}

#[test]
fn where_reads_are_scarce_every_queue_is_read_in_turn_even_in_new_processes() {
    let mut story = Story {
        cold: true,
        ..fleet(1000, BACKLOG, 1)
    };
    story.cloud.depths_a_tick = Some(400);
    for number in 0..1000 {
        story.cloud.queue(&format!("q{number}")).depth.visible = 9;
    }
    for _ in 0..5 {
        story.tick_all_after(60);
    }
    assert!((0..1000).all(|number| story.cloud.service(&format!("s{number}")).tasks.desired == 9));
}

#[test]
fn a_whole_fleet_makes_its_first_scale_in_on_one_tick() {
    let mut story = fleet(
        60,
        "policy: backlog, backlog_per_task: 1, scale_in_cooldown: 0",
        10,
    );
    for number in 0..60 {
        story.cloud.queue(&format!("q{number}")).depth.in_flight = 2;
        story.cloud.service(&format!("s{number}")).protected = 2;
    }
    story.tick_all_after(60);
    assert!(
        story
            .tick_all_after(60)
            .iter()
            .all(|record| record.counts() == Some((10, 2)))
    );
}

#[test]
fn history_is_spread_over_ticks() {
    let mut story = fleet(50, "", 1);
    let mut read_history = || {
        story.tick_all_after(60);
        story
            .cloud
            .reads
            .take()
            .iter()
            .filter(|query| query.range.end - query.range.start > 7 * 86_400)
            .count()
    };
    assert_eq!(
        [
            read_history(),
            read_history(),
            read_history(),
            read_history()
        ],
        [20, 20, 10, 0]
    );
}

#[test]
fn a_scale_out_waits_for_nobodys_look_up() {
    let mut story = fleet(200, "service_time: 10m", 10);
    for number in 0..200 {
        story.cloud.queue(&format!("q{number}")).depth.in_flight = 2;
    }
    story.tick_all_after(60);
    story.cloud.calls.take();
    story.cloud.queue("q150").depth.visible = 500;
    story.tick_all_after(15);
    let calls = story.cloud.calls.take();
    assert!(calls[0] == "update" && calls.len() > 1, "{calls:?}");
}

#[test]
fn a_dry_run_that_would_scale_everything_in_looks_up_little() {
    let mut story = fleet(500, "dry_run: true, service_time: 10m", 10);
    for number in 0..500 {
        story.cloud.queue(&format!("q{number}")).depth.in_flight = 2;
    }
    for _ in 0..12 {
        story.tick_all_after(15);
        assert!(story.cloud.calls.take().len() <= 300);
    }
}

#[test]
fn only_a_process_that_ran_the_last_tick_says_that_a_stranger_changed_the_count() {
    for interval in [Some(15), None] {
        let mut story = Story::new(BACKLOG, 1);
        let new_process = || Process::new(DEFAULT_NAMESPACE, Mode::Live).ticking_every(interval);
        let mut other = new_process();
        story.scaler = new_process();
        for tick in 0..20 {
            story.depth(3 * tick, 0);
            std::mem::swap(&mut story.scaler, &mut other);
            assert_eq!(story.tick_after(15).changed_from, None);
        }
        let left = std::mem::replace(&mut story.service().tasks.desired, 99);
        assert_eq!(story.tick_after(15).changed_from, Some(left));
    }
}
