//! The JSON Schema that editors complete from. It is written from the keys and limits that the reader uses, and
//! the manual's sentence on each. `UPDATE=1 cargo test generated` writes it anew.

use std::ops::RangeInclusive;

use serde_json::{Map, Value, json};

use super::{group, limits, pool, rules, schedule, service};

const REFERENCE: &str = include_str!("../../docs/configuration.md");

fn kind(key: &str, section: &str) -> Value {
    let one_or_many = |item: Value| json!({ "anyOf": [item, { "type": "array", "items": item }] });
    let whole =
        |range: RangeInclusive<u32>| json!({ "type": "integer", "minimum": range.start(), "maximum": range.end() });
    let text = json!({ "type": "string" });
    match key {
        "max_tasks" if section == "Pools" => json!({ "type": "integer", "minimum": 0 }),
        "min_tasks" | "max_tasks" | "step" => whole(limits::TASKS),
        "concurrency" => whole(limits::CONCURRENCY),
        "percentile" => {
            json!({ "type": "number", "minimum": limits::PERCENTILE.start(), "maximum": limits::PERCENTILE.end() })
        }
        "backlog_per_task" | "scale_out_above" | "scale_in_below" => json!({ "type": "number", "minimum": 0 }),
        "paused" | "dry_run" | "forecast" => json!({ "type": "boolean" }),
        "policy" => json!({ "enum": rules::policy_names() }),
        "scale_in_guard" => json!({ "enum": rules::GUARDS.map(|(name, _)| name) }),
        "signal" => json!({ "enum": group::SIGNALS }),
        "metrics" => json!({ "enum": ["full", "essential"] }),
        "on_deadline" => json!({ "enum": ["continue", "abandon"] }),
        "queue" => {
            one_or_many(json!({ "anyOf": [text, object("A promise for each queue", &service::QUEUE_KEYS, &["name"])] }))
        }
        "overflow_to" => object("Overflow", &service::OVERFLOW_KEYS, &["service", "max_tasks"]),
        "schedules" => one_or_many(object("Schedules", &schedule::KEYS, &["duration"])),
        "pid_file" | "signal_pid_file" | "process" | "ignore_tasks" => one_or_many(text),
        _ => json!({ "type": ["string", "number"] }),
    }
}

/// The last cell of the key's first row from the section's heading on, or else anywhere.
fn meaning(key: &str, section: &str) -> &'static str {
    let lines = REFERENCE.lines().skip_while(|line| !line.ends_with(&format!("# {section}"))).chain(REFERENCE.lines());
    let row = lines.into_iter().find(|line| line.starts_with(&format!("| `{key}` |")));
    row.and_then(|row| row.trim_end_matches(" |").rsplit("| ").next())
        .unwrap_or_else(|| panic!("{key} is not in the reference"))
}

fn object(section: &str, keys: &[&str], required: &[&str]) -> Value {
    let property = |&key: &&str| {
        let mut property = kind(key, section);
        property["description"] = meaning(key, section).into();
        (key.to_owned(), property)
    };
    json!({ "type": "object", "additionalProperties": false, "required": required, "properties": keys.iter().map(property).collect::<Map<_, _>>() })
}

#[test]
fn the_generated_schema_is_current() {
    let list = |item: Value| json!({ "type": "array", "items": item });
    let service = json!({ "$ref": "#/definitions/service" });
    let schema = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "headroom configuration",
        "type": "object",
        "additionalProperties": false,
        "patternProperties": { "^x-": {} },
        "properties": {
            "defaults": service,
            "services": list(service.clone()),
            "groups": list(object("Groups to drain", &group::KEYS, &["group", "hook"])),
            "pools": list(object("Pools", &pool::KEYS, &pool::KEYS)),
        },
        "definitions": { "service": object("Services", &service::keys(), &[]) },
    });
    let (path, text) =
        (concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/shared/config.schema.json"), format!("{schema:#}\n"));
    if std::env::var_os("UPDATE").is_some() {
        std::fs::write(path, &text).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == text, "run UPDATE=1 cargo test generated");
}
