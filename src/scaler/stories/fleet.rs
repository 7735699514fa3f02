//! Many services in one tick.

use super::{START, Story};
use crate::config::testing::service;
use crate::scaler::Action;

fn fleet(size: usize, keys: &str, tasks: u32) -> Story {
    Story::of(
        (0..size).map(|n| service(&format!("service: s{n}, queue: q{n}, max_tasks: 5000, {keys}"))).collect(),
        tasks,
        START,
    )
}

const BACKLOG: &str =
    "policy: backlog, backlog_per_task: 1, scale_out_cooldown: 0, scale_in_cooldown: 0, scale_in_guard: none";

#[test]
fn one_services_failure_never_costs_another_its_tick() {
    let mut story = fleet(3, BACKLOG, 1);
    story.cloud.failing = vec!["s0", "q1"];
    (0..3).for_each(|n| story.cloud.queue(&format!("q{n}")).depth.visible = 9);
    let outcomes: Vec<_> =
        story.tick_all_after(60).into_iter().map(|record| (record.action, record.errors.len())).collect();
    assert_eq!(outcomes, [(Action::Failed, 1), (Action::Held, 1), (Action::Changed, 0)]);
}

#[test]
fn under_a_rate_limit_the_most_urgent_scale_out_goes_first_and_nobody_starves() {
    let mut story = fleet(4, BACKLOG, 10);
    story.cloud.updates_a_tick = Some(1);
    let mut served = Vec::new();
    for _ in 0..12 {
        // s0 wants to go in and s1 a little out, while s2 and s3 are always far too small.
        for (name, tasks, visible) in [(0, 10, 2), (1, 10, 11), (2, 10, 50), (3, 10, 900)] {
            story.cloud.service(&format!("s{name}")).tasks.desired = tasks;
            story.cloud.queue(&format!("q{name}")).depth.visible = visible;
        }
        story.tick_all_after(60);
        served.extend(story.cloud.updates.take());
    }
    assert_eq!(served[0], "s3");
    assert!(["s0", "s1", "s2"].iter().all(|name| served.iter().any(|served| served == name)), "{served:?}");
}

#[test]
fn history_is_spread_over_ticks() {
    let mut story = fleet(50, "", 1);
    let mut read_history = || {
        story.tick_all_after(60);
        story.cloud.reads.take().iter().filter(|query| query.range.period == 300).count()
    };
    assert_eq!([read_history(), read_history(), read_history(), read_history()], [20, 20, 10, 0]);
}
