//! What a release stored must open in every later one. A sample is never edited; a new format adds one.

use std::collections::BTreeMap;

use super::Story;
use crate::control::Point;
use crate::scaler::{Action, Record, Series, state};

#[test]
fn state_metrics_of_format_1_are_recalled_whole() {
    let sample: BTreeMap<String, Series> =
        serde_json::from_str(include_str!("../../../docs/samples/state-1.json")).unwrap();
    let now = 1_772_625_727;
    let queries = state::queries("Headroom", &Story::new("", 0).services[0], now);
    assert_eq!(queries[0].metric.dimensions, [("Cluster", "prod".into()), ("Service", "worker".into())]);
    let series: Vec<Series> = queries.iter().map(|query| sample[query.metric.name].clone()).collect();
    let memory = state::recall(&series, now);
    let newest = Point {
        at: now - 60,
        waiting: 42.0,
        busy: 12.0,
        desired: 15,
        needed: 16,
        arrival_rate: Some(2.25),
        service_time: Some(6.1),
        startup_time: Some(48.0),
        caution: Some(1.3),
    };
    assert_eq!((memory.points.len(), memory.points[1], memory.recent(now).since_scale_out), (2, newest, Some(60.0)));
}

#[test]
fn a_record_of_format_1_opens_whole() {
    let mut sample: serde_json::Value =
        serde_json::from_str(include_str!("../../../docs/samples/record-1.json")).unwrap();
    let record: Record = serde_json::from_value(sample.clone()).unwrap();
    assert_eq!(record.action, Action::Changed);
    sample.as_object_mut().unwrap().retain(|key, _| key != "level" && key != "message");
    assert_contains(&serde_json::to_value(record).unwrap(), &sample);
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
