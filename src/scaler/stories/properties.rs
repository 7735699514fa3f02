//! What holds whatever the readings are.

use proptest::prelude::*;

use super::Story;
use crate::formats::{Record, state};
use crate::metrics::Datum;

const POLICIES: [&str; 5] = [
    "max_wait: 0s",
    "max_wait: 30s, concurrency: 4",
    "max_wait: 1h, service_time: 2m",
    "policy: backlog, backlog_per_task: 7, scale_out_cooldown: 0, scale_in_cooldown: 0",
    "policy: threshold, scale_out_above: 20, scale_in_below: 5, scale_out_cooldown: 0, scale_in_cooldown: 0",
];

/// A step has the seconds since the last tick, the visible messages, those in flight, and the flow.
type Step = (i64, u64, u64, [f64; 3]);

fn steps(
    count: impl Strategy<Value = u64> + Clone,
    flow: impl Strategy<Value = f64>,
    gap: impl Strategy<Value = i64>,
) -> impl Strategy<Value = Vec<Step>> {
    prop::collection::vec(
        (gap, count.clone(), count, prop::array::uniform3(flow)),
        1..25,
    )
}

fn play(story: &mut Story, (seconds, visible, in_flight, flow): Step) -> Record {
    story.depth(visible, in_flight);
    story.queue().flow = flow;
    story.tick_after(seconds)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 96, ..crate::seeded_cases() })]

    #[test]
    fn whatever_is_read_bounds_hold_metrics_are_sane_and_the_record_replays(
        policy in prop::sample::select(&POLICIES[..]),
        (min, room, tasks) in (0..5_u32, 1..60_u32, 0..90_u32),
        steps in steps(
            prop_oneof![Just(0), 0..50_u64, 0..5000_u64, Just(u64::MAX)],
            prop_oneof![4 => 0.0..500.0, 2 => Just(0.0), 1 => prop::num::f64::ANY],
            prop_oneof![8 => Just(60), 2 => 0..200_i64, 1 => -4000..4000_i64],
        ),
        junk in prop::collection::vec(prop_oneof![prop::num::f64::ANY, 0.0..1e12], 8),
        cold: bool,
    ) {
        let mut story = Story { cold, ..Story::new(&format!("min_tasks: {min}, max_tasks: {}, {policy}", min + room), tasks) };
        for (query, value) in state::queries("", &story.services[0].last_tier(), 0).into_iter().zip(junk) {
            story.cloud.store.borrow_mut().write(&Datum { metric: query.metric, at: story.cloud.now - 60, value, fine: false }, 0);
        }
        for step in steps {
            let record = play(&mut story, step);
            prop_assert!((min..=min + room).contains(&story.desired()));
            let read: Record = serde_json::from_str(&serde_json::to_string(&record).unwrap()).unwrap();
            prop_assert_eq!(read.replay(), record.decision);
        }
        prop_assert!(story.cloud.written.borrow().iter().all(|datum| datum.value.is_finite()));
    }

    #[test]
    fn a_repeated_tick_changes_nothing(
        policy in prop::sample::select(&POLICIES[..]),
        steps in steps(prop_oneof![Just(0), 0..300_u64], 0.0..300.0, Just(60)),
    ) {
        let mut story = Story::new(&format!("min_tasks: 0, scale_in_guard: none, {policy}"), 10);
        for step in steps {
            play(&mut story, step);
            let first = story.desired();
            let again = story.tick_after(0);
            prop_assert_eq!(story.desired(), first, "{:?}", again);
        }
    }

    #[test]
    fn more_load_never_means_fewer_tasks(
        policy in prop::sample::select(&POLICIES[..]),
        (busy, more_busy, visible, more_visible) in (1..40_u64, 0..40_u64, 0..500_u64, 0..500_u64),
    ) {
        let tasks = |busy: u64, visible: u64| {
            let mut story = Story::new(&format!("max_tasks: 5000, scale_in_guard: in_flight, {policy}"), 80);
            story.steady(busy as f64 / 2.0, busy);
            story.run(20);
            story.depth(visible, busy);
            story.run(1)[0]
        };
        prop_assert!(tasks(busy + more_busy, 0) >= tasks(busy, 0));
        prop_assert!(tasks(busy, visible + more_visible) >= tasks(busy, visible));
    }
}
