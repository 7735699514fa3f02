//! What a release stored must open in every later one. A sample is never edited; a new format adds one.

use std::collections::{BTreeMap, BTreeSet};

use super::Story;
use crate::config::testing::service;
use crate::control::{Learnt, Point, Tasks};
use crate::scaler::state::Witness;
use crate::scaler::{Action, Record, Series, state};
use crate::units::Seconds;

#[test]
fn state_metrics_of_format_1_are_recalled_whole() {
    let sample: BTreeMap<String, Series> =
        serde_json::from_str(include_str!("../../../docs/samples/state-1.json")).unwrap();
    let now = 1_772_625_727;
    let config = service("");
    let queries = state::queries("Headroom", &config, now);
    assert_eq!(queries[0].metric.dimensions, [("Cluster", "prod".into()), ("Service", "worker".into())]);
    let series: Vec<Series> =
        queries.iter().map(|query| sample.get(query.metric.name).cloned().unwrap_or_default()).collect();
    let memory = state::recall(&config, &series, &Witness { tasks: Tasks::default(), depth: None, traffic: &[] }, now);
    let newest = Point { at: now - 60, waiting: 42.0, busy: 12.0, running: 12, desired: 15, needed: 16 };
    assert_eq!((memory.points.len(), memory.points[1], memory.scaled_out_at), (2, newest, Some(now - 60)));
    let Learnt { service_time, startup_time, caution, .. } = memory.learnt;
    assert_eq!((service_time, startup_time, caution), (Some(Seconds(6.1)), Some(Seconds(48.0)), Some(1.3)));
}

#[test]
fn a_scaler_that_is_upgraded_carries_on_from_an_hour_of_format_1_without_a_dip() {
    let mut story = Story::new("max_wait: 20s, scale_in_guard: in_flight", 24);
    story.steady(200.0, 20);
    let stored = [
        ("WaitingMessages", 0.0),
        ("BusyWorkers", 20.0),
        ("DesiredTasks", 24.0),
        ("NeededTasks", 24.0),
        ("ArrivalRate", 3.33),
        ("ServiceTime", 6.0),
        ("StartupTime", 60.0),
        ("Caution", 1.6),
    ];
    for _ in 0..60 {
        story.cloud.advance(60);
        stored.into_iter().for_each(|(name, value)| story.store(name, value));
    }
    // Erlang C asks for 21.
    let counts = story.run(30);
    assert!(counts.is_sorted_by(|a, b| a >= b) && counts[29] >= 21, "{counts:?}");
}

#[test]
fn the_packed_state_is_recalled_as_the_full_one_is() {
    let recall = |text: &str| {
        let (sample, config, now) =
            (serde_json::from_str::<BTreeMap<String, Series>>(text).unwrap(), service(""), 1_772_625_727);
        let series: Vec<Series> = state::queries("", &config, now)
            .iter()
            .map(|query| sample.get(query.metric.name).cloned().unwrap_or_default())
            .collect();
        state::recall(&config, &series, &Witness { tasks: Tasks::default(), depth: None, traffic: &[] }, now)
    };
    assert_eq!(
        recall(include_str!("../../../docs/samples/state-1-essential.json")),
        recall(include_str!("../../../docs/samples/state-1.json"))
    );
}

#[test]
fn essential_metrics_are_two_and_can_be_switched_either_way_between_new_processes() {
    let mut story = Story { cold: true, ..Story::new("scale_in_guard: in_flight", 12) };
    story.steady(100.0, 10);
    story.run(20);
    for essential in [true, false] {
        story.services[0].essential_metrics = essential;
        story.cloud.written.take();
        story.run(20);
        let names: BTreeSet<_> = story.cloud.written.take().iter().map(|datum| datum.metric.name).collect();
        let situation = story.tick().situation.unwrap();
        assert!((names.len() == 2) == essential && situation.recent.watched_for >= Seconds(2400.0), "{names:?}");
    }
}

#[test]
fn a_record_of_format_1_opens_whole() {
    let mut sample: serde_json::Value =
        serde_json::from_str(include_str!("../../../docs/samples/record-1.json")).unwrap();
    let record: Record = serde_json::from_value(sample.clone()).unwrap();
    assert_eq!((record.action, record.replay()), (Action::Changed, None));
    sample.as_object_mut().unwrap().retain(|key, _| key != "level" && key != "message");
    assert_contains(&serde_json::to_value(record).unwrap(), &sample);
}

/// The manual follows this record by hand, so when the model changes it needs a new sample beside this one.
#[test]
fn a_record_with_readings_opens_whole_and_is_decided_as_the_manual_says() {
    let sample = include_str!("../../../docs/samples/record-1-readings.json");
    let record: Record = serde_json::from_str(sample).unwrap();
    assert_eq!(record.replay().map(|decision| (decision.desired, decision.needed)), Some((49, 50)));
    assert_contains(&serde_json::to_value(record).unwrap(), &serde_json::from_str(sample).unwrap());
}

/// Later formats may add fields, but may lose none.
fn assert_contains(actual: &serde_json::Value, stored: &serde_json::Value) {
    match stored {
        serde_json::Value::Object(fields) => {
            fields.iter().for_each(|(key, value)| assert_contains(&actual[key], value))
        }
        serde_json::Value::Array(items) => {
            items.iter().enumerate().for_each(|(index, value)| assert_contains(&actual[index], value))
        }
        _ => assert_eq!(actual, stored),
    }
}
