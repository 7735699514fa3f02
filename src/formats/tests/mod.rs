//! These tests pin every stored name, so that a rename in the core fails here. `record.json` and `memory.json` have each
//! field at a value that is written out.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::reasons::RetiredReason;
use super::{Action, Record};
use crate::control::{
    Figure, Guard, Memory, Phase, Policy, Prefetch, Presence, Reason, Remedy, Stall, Step,
};

const RECORD: &str = include_str!("record.json");

/// The fields of earlier records that are no longer written, and that are passed over when such a record is opened.
const RETIRED_FIELDS: [&str; 9] = [
    "/situation/estimate/occupied",
    "/situation/estimate/arrivals/spread",
    "/situation/estimate/outlook/rush",
    "/situation/readings/learnt/service_time",
    "/situation/readings/learnt/usual_service_time",
    "/situation/readings/learnt/parked",
    "/situation/inputs/reading",
    "/situation/inputs/load_ahead",
    "/situation/inputs/in_charge",
];

fn parse<T: DeserializeOwned>(text: &str) -> T {
    serde_json::from_str(text).unwrap()
}

/// Asserts that `stored` opens as a `T`, and is written back just as it was.
#[track_caller]
fn assert_round_trip<T: Serialize + DeserializeOwned>(stored: &Value) {
    let opened: T = serde_json::from_value(stored.clone()).unwrap();
    assert_eq!(&serde_json::to_value(opened).unwrap(), stored);
}

/// Asserts that `stored` has one value of each kind of the enum `T`, and that each is written back as it was.
#[track_caller]
fn assert_all_kinds<T: Serialize + DeserializeOwned>(stored: &Value) {
    let values = stored.as_array().unwrap();
    for value in values {
        assert_round_trip::<T>(value);
    }
    // Serde's error for an unknown kind quotes that one, and then each that there is.
    let is_tagged = values[0].get("kind").is_some();
    let unknown = if is_tagged {
        json!({"kind": "?"})
    } else {
        json!("?")
    };
    let error = serde_json::from_value::<T>(unknown)
        .err()
        .unwrap()
        .to_string();
    let quoted = error.matches('`').count() / 2;
    assert_eq!(values.len(), quoted - 1, "{error}");
}

/// Asserts that `written` has all that `stored` has at this path, apart from the retired fields.
fn assert_keeps(written: &Value, stored: &Value, path: &str) {
    match stored {
        _ if RETIRED_FIELDS.contains(&path) => assert!(written.is_null(), "{path}"),
        Value::Object(fields) => {
            for (key, value) in fields {
                assert_keeps(&written[key], value, &format!("{path}/{key}"));
            }
        }
        Value::Array(items) => {
            for (index, value) in items.iter().enumerate() {
                assert_keeps(&written[index], value, &format!("{path}/{index}"));
            }
        }
        _ => assert_eq!(written, stored, "{path}"),
    }
}

#[test]
fn every_field_of_a_record_keeps_its_name() {
    assert_round_trip::<Record>(&parse(RECORD));
}

#[test]
fn every_field_of_a_memory_keeps_its_name_and_may_be_missing() {
    assert_round_trip::<Memory>(&parse(include_str!("memory.json")));
    assert_eq!(parse::<Memory>("{}"), Memory::default());
    let sparse: Memory = parse(
        r#"{"points": [{}], "minutes": [{}], "usual_load": {}, "lateness": {}, "excess": {}, "bottleneck": {},
            "old_backlog": [{}], "totals": {"recent": [{}]}, "stops": {"all": [{}]}, "from_a_later_version": 1}"#,
    );
    assert_eq!(sparse.points, [Default::default()]);
}

#[test]
fn every_kind_of_reason_and_remedy_keeps_its_name() {
    let record: Value = parse(RECORD);
    let reasons = record["decision"]["reasons"].as_array().unwrap();
    let first_retired = reasons
        .iter()
        .position(|reason| reason["kind"] == "base_load");
    let (current, retired) = reasons.split_at(first_retired.unwrap());
    assert_all_kinds::<Reason>(&json!(current));
    assert_all_kinds::<RetiredReason>(&json!(retired));
    let remedies = reasons.iter().find_map(|reason| reason.get("remedies"));
    assert_all_kinds::<Remedy>(remedies.unwrap());
}

#[test]
fn every_other_kind_keeps_its_name() {
    assert_all_kinds::<Stall>(&json!([
        {"kind": "not_starting", "missing": 1},
        {"kind": "loading"},
        {"kind": "slowdown"},
        {"kind": "no_progress"},
        {"kind": "few_groups", "workers": 1.0},
    ]));
    let wait = parse::<Value>(RECORD)["situation"]["rules"]["policy"].take();
    assert_all_kinds::<Policy>(&json!([
        wait,
        {"kind": "backlog", "per_task": 1.0},
        {"kind": "threshold", "above": 2.0, "below": 1.0, "step": 3},
    ]));
    assert_all_kinds::<Action>(&json!([
        "held", "changed", "proposed", "deferred", "failed"
    ]));
    assert_all_kinds::<Guard>(&json!([
        "auto",
        "in_flight",
        "protected",
        "agent",
        "idle",
        "none"
    ]));
    assert_all_kinds::<Step>(&json!([{"share": 0.5}, {"tasks": 1}]));
    assert_all_kinds::<Phase>(&json!(["suspected", "taken_back", "retreating", "settled"]));
    assert_all_kinds::<Figure>(
        &json!([{"exact": 1.0}, {"at_least": 1.0}, {"at_most": 1.0}, "unknown"]),
    );
    assert_all_kinds::<Presence>(&json!(["found", "no_trace", "missing"]));
    assert_all_kinds::<Prefetch>(&json!(["none", {"batches": 10.0}, "pushed"]));
}

#[test]
fn each_versions_record_opens_whole_and_still_tells_its_story() {
    for (sample, from, to) in [
        (include_str!("../../../docs/samples/record-1.json"), 23, 37),
        (
            include_str!("../../../docs/samples/record-1-readings.json"),
            21,
            49,
        ),
        (
            include_str!("../../../docs/samples/record-1-inputs.json"),
            25,
            29,
        ),
        (
            include_str!("../../../docs/samples/record-1-sample.json"),
            18,
            30,
        ),
        (
            include_str!("../../../docs/samples/record-1-capacity.json"),
            20,
            21,
        ),
    ] {
        let record: Record = parse(sample);
        assert_eq!(record.action, Action::Changed);
        assert_eq!(record.counts(), Some((from, to)));
        let why = record.why();
        assert!(why.contains(&format!("takes {to} tasks")), "{why}");
        // The first two versions did not record all inputs.
        assert_eq!(record.replay().is_some(), record.version.as_str() >= "0.3");

        // The log adds these two to a record.
        let mut stored: serde_json::Map<String, Value> = parse(sample);
        stored.retain(|key, _| key != "level" && key != "message");
        assert_keeps(&json!(record), &stored.into(), "");
    }
}

#[test]
fn a_brokers_record_opens_with_the_field_that_is_no_longer_written() {
    let mut stored: Value = parse(RECORD);
    stored["situation"]["depth"]["broker"]["of_service"] = false.into();
    let record: Record = serde_json::from_value(stored).unwrap();
    assert_eq!(record, parse(RECORD));
}

#[test]
fn the_decision_that_the_manual_works_by_hand_is_still_this_versions() {
    let record: Record = parse(include_str!("../../../docs/samples/record-1-capacity.json"));
    let decision = record.replay().unwrap();
    let sentences = Vec::from_iter(decision.reasons.iter().map(ToString::to_string));
    assert_eq!(decision.desired, 21);
    assert!(
        sentences[0].contains("69.8 workers") && sentences[1].contains("35 messages"),
        "{sentences:?}"
    );
}
