//! The types of the keys. Each reads a value as people write it, and tells the schema what it takes.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use super::entry::items;
use super::limits;
use super::values::{self, DAY};
use crate::units::Seconds;

/// Defines the type of a key: `key_type!(Name(Inner), parser, schema)`. The parser takes a JSON value, and fails with
/// the remedy.
macro_rules! key_type {
    ($name:ident($inner:ty), $parse:expr, $schema:expr) => {
        #[derive(Clone)]
        pub struct $name(pub $inner);

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let parse: &dyn Fn(&serde_json::Value) -> Result<$inner, String> = &$parse;
                parse(&serde::Deserialize::deserialize(deserializer)?)
                    .map(Self)
                    .map_err(serde::de::Error::custom)
            }
        }

        impl schemars::JsonSchema for $name {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::Schema::try_from($schema).unwrap_or_default()
            }
        }
    };
}

/// Defines the type of a key that takes one of the names in a table of names and values.
macro_rules! choice {
    ($name:ident($inner:ty), $table:expr) => {
        key_type!($name($inner), |value: &serde_json::Value| super::values::one_of(&$table)(value), serde_json::json!({ "enum": $table.map(|(name, _)| name) }));
    };
}

/// Defines the types of keys that take a number within a range.
macro_rules! ranged {
    ($($name:ident($inner:ty) = $parse:ident($range:expr) as $json:literal;)*) => {$(
        key_type!($name($inner), values::$parse($range), json!({ "type": $json, "minimum": $range.start(), "maximum": $range.end() }));
    )*};
}

/// Defines the types of keys that take a duration within a range of seconds.
macro_rules! durations {
    ($($name:ident = $range:expr;)*) => {$(
        key_type!($name(Seconds), values::duration($range), json!({ "type": ["string", "number"], "pattern": DURATION }));
    )*};
}

pub(super) use {choice, key_type};

/// The pattern by which editors and Terraform check a duration. It is no stricter than the parser.
pub const DURATION: &str = r"^ *([0-9.]+|[Pp][0-9Tt][0-9A-Za-z.]+|[0-9]+:[0-9:.]+|([0-9.]+ *(w|wks?|weeks?|d|days?|h|hrs?|hours?|m|mins?|minutes?|s|secs?|seconds?|ms|msecs?|millis?|milliseconds?),? *)+) *$";

pub fn string_schema() -> Value {
    json!({ "type": "string" })
}

key_type!(
    Name(String),
    values::name,
    json!({ "type": ["string", "number"] })
);
key_type!(Text(String), values::text, string_schema());
key_type!(Flag(bool), values::flag, json!({ "type": "boolean" }));
key_type!(
    Share(f64),
    values::share,
    json!({ "type": ["string", "number"], "pattern": "^(0|[0-9.]+ *%)$" })
);

ranged! {
    Tasks(u32) = count(limits::TASKS) as "integer";
    StepTasks(u32) = count(1..=*limits::TASKS.end()) as "integer";
    PoolTasks(u32) = count(0..=1_000_000) as "integer";
    Concurrency(u32) = count(limits::CONCURRENCY) as "integer";
    Percentile(f64) = number(limits::PERCENTILE) as "number";
    Price(f64) = number(limits::PRICE) as "number";
    Messages(f64) = number(0.0..=1e9) as "number";
    MessagesPerTask(f64) = number(0.01..=1e9) as "number";
}

durations! {
    MaxWait = limits::MAX_WAIT;
    ServiceTime = limits::SERVICE_TIME;
    StartupTime = limits::STARTUP_TIME;
    Cooldown = 0.0..=DAY;
    Window = 60.0..=366.0 * DAY;
    Grace = 0.0..=2.0 * DAY;
    Deadline = 1.0..=366.0 * DAY;
}

/// A list, or a single value that stands for a list of one.
pub struct List<T>(pub Vec<T>);

impl<'de, T: DeserializeOwned> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        items(&value)
            .iter()
            .map(T::deserialize)
            .collect::<Result<_, _>>()
            .map(Self)
            .map_err(D::Error::custom)
    }
}

impl<T: JsonSchema> JsonSchema for List<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        format!("List of {}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let item = generator.subschema_for::<T>();
        json_schema!({ "anyOf": [item, { "type": "array", "items": item }] })
    }
}
