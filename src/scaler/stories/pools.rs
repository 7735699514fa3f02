//! Three services that may each run 150 tasks, and together 200.

use proptest::prelude::*;

use super::{START, Story};
use crate::config::testing::load;
use crate::control::Reason;

const NAMES: [&str; 3] = ["a", "b", "c"];

fn pool(keys: &str) -> Story {
    let members = NAMES
        .map(|name| format!("{{service: {name}, queue: {name}}}"))
        .join(",");
    let defaults =
        format!("cluster: prod, pool: db, min_tasks: 2, max_tasks: 150, service_time: 2s, {keys}");
    Story::of(
        load(&format!("{{pools: [{{pool: db, max_tasks: 200}}], defaults: {{{defaults}}}, services: [{members}]}}"))
            .services,
        2,
        START,
    )
}

fn counts(story: &Story) -> [u32; 3] {
    NAMES.map(|name| story.cloud.service(name).tasks.desired)
}

fn run(story: &mut Story, backlogs: [u64; 3], minutes: usize) -> [u32; 3] {
    for _ in 0..minutes {
        for ((name, visible), tasks) in NAMES.into_iter().zip(backlogs).zip(counts(story)) {
            let queue = &mut *story.cloud.queue(name);
            let busy = u64::from(tasks).min(visible);
            queue.depth.visible = visible;
            queue.depth.in_flight = busy;
            queue.flow = [30.0 * busy as f64; 3];
        }
        story.tick_all_after(60);
    }
    counts(story)
}

#[test]
fn spare_capacity_goes_to_whoever_has_a_backlog_and_a_new_backlog_gets_its_share_back() {
    let story = &mut pool("");
    story.switch_off_standby();
    assert_eq!(run(story, [900_000, 0, 0], 20), [150, 2, 2]);
    assert_eq!(run(story, [900_000, 900_000, 0], 6), [99, 99, 2]);
    assert_eq!(run(story, [0, 900_000, 0], 15), [2, 150, 2]);
}

#[test]
fn after_a_flood_an_idle_member_keeps_tasks_standing_by_and_gives_them_up_within_half_an_hour() {
    let story = &mut pool("");
    run(story, [900_000, 0, 0], 20);
    run(story, [900_000, 900_000, 0], 6);
    assert_eq!(run(story, [0, 900_000, 0], 21), [41, 150, 2]);
    assert!(matches!(story.next_reason(), Reason::Standby { .. }));
    assert_eq!(run(story, [0, 900_000, 0], 8), [2, 150, 2]);
}

#[test]
fn a_share_is_not_taken_back_past_a_guard() {
    let story = &mut pool("scale_in_guard: idle");
    run(story, [900_000, 0, 0], 20);
    assert_eq!(run(story, [900_000, 900_000, 0], 6), [150, 48, 2]);
}

#[test]
fn a_member_that_cannot_be_described_takes_nothing_from_the_others() {
    let story = &mut pool("");
    run(story, [900_000, 0, 0], 20);
    story.cloud.failing = vec!["b"];
    assert_eq!(run(story, [900_000, 0, 0], 5), [150, 2, 2]);
}

#[test]
fn a_member_that_was_pinned_past_its_maximum_still_counts_in_full_when_it_cannot_be_described() {
    let story = &mut pool("");
    story.cloud.service("a").tags = vec![(
        "headroom:pin".into(),
        "180 until 2030-01-01T00:00Z forced".into(),
    )];
    run(story, [0, 0, 0], 3);
    story.cloud.failing = vec!["a"];
    story.cold = true;
    assert_eq!(run(story, [0, 900_000, 0], 5), [180, 18, 2]);
}

#[test]
fn a_pool_neither_grows_nor_shrinks_while_a_member_is_mistyped() {
    for keys in ["maxTasks: 9", "pool: null, pools: db", "overflow_to: c"] {
        let story = &mut pool("");
        story.services = load(&format!(
            "{{pools: [{{pool: db, max_tasks: 200}}], defaults: {{cluster: prod, pool: db, max_tasks: 150, service_time: 2s}},
            services: [{{service: a, queue: a, {keys}}}, {{service: b, queue: b}}]}}"
        ))
        .services;
        story.cloud.service("b").tasks.desired = 30;
        assert_eq!(run(story, [0, 900_000, 0], 10)[1], 30, "{keys}");
        let warnings = story.tick().warnings.concat();
        assert!(
            warnings.contains("does not grow until test.yaml, services[0] (a)"),
            "{warnings}"
        );
    }
}

#[test]
fn a_member_of_another_pool_that_is_faulty_takes_no_room() {
    let story = &mut pool("");
    let text = "{pools: [{pool: db, max_tasks: 200}, {pool: mongo, maxTasks: 9}], defaults: {cluster: prod, max_tasks: 150, service_time: 2s},
        services: [{service: a, queue: a, pool: mongo}, {service: b, queue: b, pool: db}]}";
    story.services = load(text).services;
    story.cloud.service("a").tasks.desired = 160;
    assert_eq!(run(story, [0, 900_000, 0], 10)[1], 150);
}

#[test]
fn tasks_that_are_still_leaving_keep_their_room() {
    let story = &mut pool("");
    story.cloud.service("a").tasks.surplus = 150;
    assert_eq!(run(story, [900_000, 0, 0], 10), [46, 2, 2]);
}

#[test]
fn each_keeps_its_minimum_and_gets_an_equal_part_of_the_rest() {
    let story = &mut pool("");
    story.services[0].bounds.min = 60;
    assert_eq!(run(story, [900_000, 900_000, 0], 30), [128, 70, 2]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, ..crate::seeded_cases() })]

    #[test]
    fn the_sum_never_passes_the_limit(
        steps in prop::collection::vec((
            prop::array::uniform3(prop_oneof![Just(0), 0..5000_u64, Just(900_000)]),
            prop_oneof![4 => Just(60), 1 => Just(0), 1 => Just(180)],
            prop::sample::select(&["none", "none", "none", "a", "b", "update a", "update b", "read", "depth"][..]),
            any::<[bool; 2]>(),
        ), 1..30),
    ) {
        let mut story = pool("scale_in_guard: none");
        for (backlogs, seconds, failing, [cold, pinned]) in steps {
            for (name, visible) in NAMES.into_iter().zip(backlogs) {
                story.cloud.queue(name).depth.visible = visible;
            }
            story.cloud.service("c").tags = Vec::from_iter(pinned.then(|| ("headroom:pin".into(), "400 until 2030-01-01T00:00Z forced".into())));
            story.cloud.failing = vec![failing];
            story.cold = cold;
            story.tick_all_after(seconds);
            prop_assert!(counts(&story).iter().sum::<u32>() <= 200, "{:?}", counts(&story));
        }
    }
}
