//! The JSON Schema that editors complete from, and that Terraform checks entries by. `UPDATE=1 cargo test generated`
//! writes it anew.

use regex_lite::Regex;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Value, json};

use super::testing::load;
use super::{broker, group, key_types, parse_duration, pool, schedule, service_keys};

#[derive(JsonSchema)]
#[schemars(title = "headroom configuration", deny_unknown_fields, extend("patternProperties" = { "^x-": {} }))]
#[allow(dead_code, reason = "it only describes a document")]
struct Document {
    defaults: Option<service_keys::Keys>,
    services: Option<Vec<service_keys::Keys>>,
    groups: Option<Vec<group::Keys>>,
    pools: Option<Vec<pool::Keys>>,
    brokers: Option<Vec<broker::Keys>>,
}

/// Removes `null` from the values that a schema allows. A key may be left out, but an editor should not offer `null`
/// for it.
fn without_null(schema: &mut Schema) {
    for (keyword, null) in [
        ("type", json!("null")),
        ("enum", Value::Null),
        ("anyOf", json!({ "type": "null" })),
    ] {
        if let Some(Value::Array(choices)) = schema.get_mut(keyword) {
            choices.retain(|choice| *choice != null);
        }
    }
}

fn schema() -> Value {
    let settings = SchemaSettings::draft07().with_transform(RecursiveTransform(without_null));
    settings
        .into_generator()
        .into_root_schema_for::<Document>()
        .into()
}

#[test]
fn the_generated_schema_is_current() {
    let path = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/deploy/shared/config.schema.json"
    );
    let text = format!("{:#}\n", schema());
    if std::env::var_os("UPDATE").is_some() {
        std::fs::write(path, &text).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).unwrap() == text,
        "run UPDATE=1 cargo test generated"
    );
}

#[test]
fn every_key_has_a_row_in_the_manual() {
    let schema = schema();
    let manual = [
        include_str!("../../docs/reference/configuration.md"),
        include_str!("../../docs/reference/brokers.md"),
    ]
    .concat();
    for entry in schema["definitions"]
        .as_object()
        .unwrap()
        .values()
        .chain([&schema["properties"]["groups"]["items"]])
    {
        for key in entry["properties"].as_object().unwrap().keys() {
            assert!(manual.contains(&format!("| `{key}` |")), "{key}");
        }
    }
}

#[test]
fn the_patterns_agree_with_the_reader() {
    let durations = [
        "90", "1.5s", "1h30m", "1h 30m", "2 days", "30 secs", "250ms", "PT5M", "30 sek", "5 M",
        "soon", "1month", "-5",
    ];
    for text in durations {
        assert_eq!(
            Regex::new(key_types::DURATION).unwrap().is_match(text),
            parse_duration(text).is_ok(),
            "{text}"
        );
    }
    let crons = [
        "30 11 * * MON-FRI",
        "*/15 9-17 L * *",
        "0 0 23-29 11 +FRI",
        "0 0 * 11 THU#4",
        "0 9 * *",
        "0 25 * * *",
        "61 9 * * *",
    ];
    for cron in crons
        .into_iter()
        .chain(["0 9 * * ? *", "cron(0 9 * * ? *)"])
    {
        let schedule = format!("{{cron: '{cron}', duration: 1h, min_tasks: 1}}");
        let config = load(&format!(
            "services: [{{cluster: c, service: s, queue: q, max_tasks: 1, schedules: [{schedule}]}}]"
        ));
        assert_eq!(
            Regex::new(schedule::CRON).unwrap().is_match(cron),
            config.problems.is_empty(),
            "{cron}"
        );
    }
}
