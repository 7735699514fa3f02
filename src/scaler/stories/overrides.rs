//! Pins and pauses.

use super::Story;
use crate::control::Reason;
use crate::formats::sparse::JOBS_AT_UNKNOWN_RISK;

fn tagged(story: &Story, key: &str, value: &str) {
    story.service().tags = vec![(format!("headroom:{key}"), value.into())];
}

#[test]
fn a_pin_holds_from_the_next_tick_survives_new_processes_and_ends_by_itself() {
    Story::warm_and_cold("", 1, |mut story| {
        tagged(&story, "pin", "30 until 2026-03-04T12:20:00Z");
        assert!(matches!(
            story.next_reason(),
            Reason::Pinned { tasks: 30, .. }
        ));
        let counts = story.run(35);
        assert_eq!((&counts[..18], counts[34]), (&[30; 18][..], 1));
    });
}

#[test]
fn only_a_forced_pin_passes_the_maximum() {
    let mut story = Story::new("max_tasks: 10", 1);
    tagged(&story, "pin", "30 until 2026-03-04T13:00Z");
    assert!(story.tick().errors[0].contains("above max_tasks (10)") && story.desired() == 1);
    tagged(&story, "pin", "30 until 2026-03-04T13:00Z forced");
    assert_eq!(story.run(3), [30; 3]);
}

#[test]
fn a_pause_may_be_spelt_as_a_flag_is_or_end_by_itself() {
    for (value, counts) in [
        ("yes", [0, 0, 0]),
        ("2026-03-04T12:02:30Z", [0, 0, 5]),
        ("off", [5, 5, 5]),
    ] {
        let mut story = Story::new("min_tasks: 5", 0);
        tagged(&story, "paused", value);
        assert_eq!(story.run(3), counts, "{value}");
    }
}

#[test]
fn a_tag_that_was_typed_wrongly_is_an_error_and_changes_nothing() {
    for (key, value) in [
        ("paused", "maybe"),
        ("pin", "30"),
        ("pin", "30 until noon"),
        ("pasued", "true"),
    ] {
        let mut story = Story::new("min_tasks: 5", 0);
        tagged(&story, key, value);
        assert!(
            story.tick().errors[0].contains(&format!("headroom:{key} is ignored"))
                && story.desired() == 5
        );
    }
}

#[test]
fn a_cap_acts_at_once_beats_a_pin_and_a_guard_and_ends_by_itself() {
    let mut story = Story::new("scale_in_guard: idle", 40);
    story.depth(0, 40);
    story.service().tags = [
        ("pin", "30 until 2026-03-04T13:00Z"),
        ("cap", "5 until 2026-03-04T12:03:30Z"),
        ("cap:note", "ana: database"),
    ]
    .map(|(key, value)| (format!("headroom:{key}"), value.into()))
    .into();
    assert_eq!(story.tick().notes["cap"], "ana: database");
    assert_eq!(story.run(3), [5, 5, 30]);
}

#[test]
fn the_jobs_that_the_cap_command_itself_stops_are_stored_as_at_risk() {
    let mut story = Story::new("max_tasks: 10", 10);
    story.steady(2.0, 10);
    story.run(5);
    tagged(&story, "cap", "2 until 2030-01-01T00:00Z");
    story.service().tasks.desired = 2;
    story.steady(0.4, 2);
    story.run(24 * 60);
    let written = story.cloud.written.borrow();
    let at_risk = written
        .iter()
        .filter(|datum| datum.metric.name == JOBS_AT_UNKNOWN_RISK);
    assert_eq!(at_risk.map(|datum| datum.value).sum::<f64>(), 8.0);
}
