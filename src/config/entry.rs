//! One entry read into its type, with errors that name the key and the remedy, and the value where it is harmless.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use serde_path_to_error::Segment;

use crate::redact;

/// On failure, the remedy.
pub type Parsed<T> = Result<T, String>;

/// An entry as it was written, which is what messages quote.
pub struct Entry<'a> {
    own: &'a Map<String, Value>,
    /// With the defaults.
    all: Map<String, Value>,
    schema: fn() -> Value,
}

impl<'a> Entry<'a> {
    pub fn read<T: DeserializeOwned + JsonSchema>(
        value: &'a Value,
        defaults: &Value,
    ) -> Result<(T, Self), String> {
        const NOT_A_MAP: &str = "it is not a map; write `key: value` lines";
        let own = value.as_object().ok_or(NOT_A_MAP)?;
        let mut all = match defaults {
            Value::Null => Map::new(),
            other => other
                .as_object()
                .cloned()
                .ok_or_else(|| format!("defaults: {NOT_A_MAP}"))?,
        };
        all.extend(own.clone());
        let entry = Self {
            own,
            all,
            schema: || schemars::schema_for!(T).to_value(),
        };
        let keys = serde_path_to_error::deserialize(&entry.all).map_err(|error| {
            let Some(Segment::Map { key }) = error.path().iter().next() else {
                return NOT_A_MAP.into();
            };
            let schema = (entry.schema)();
            let known = Vec::from_iter(
                schema["properties"]
                    .as_object()
                    .into_iter()
                    .flat_map(Map::keys)
                    .map(String::as_str),
            );
            match known.contains(&key.as_str()) {
                true => entry.error(key, &error.inner().to_string()),
                false => unknown_key(key, &entry.all[key], &known),
            }
        })?;
        Ok((keys, entry))
    }

    /// Whether the entry itself sets the key, as opposed to the defaults.
    pub fn sets(&self, key: &str) -> bool {
        self.own.get(key).is_some_and(|value| !value.is_null())
    }

    pub fn error(&self, key: &str, remedy: &str) -> String {
        let origin = if self.all.contains_key(key) && !self.own.contains_key(key) {
            " (from defaults)"
        } else {
            ""
        };
        match self.all.get(key) {
            None => format!("{key}: its default: {remedy}"),
            Some(value) if self.is_harmless(key, value) => {
                format!("{key}: {value}{origin}: {remedy}")
            }
            Some(_) => format!("{key}{origin}: {remedy}"),
        }
    }

    /// A value that was refused may be anything. Only a quantity under a key that takes one is known not to be a secret.
    fn is_harmless(&self, key: &str, value: &Value) -> bool {
        let schema = (self.schema)();
        let types = items(&schema["properties"][key]["type"]);
        let takes_a_number = types
            .iter()
            .any(|kind| kind == "number" || kind == "integer");
        let is_bounded = ["minimum", "pattern"]
            .iter()
            .any(|rule| !schema["properties"][key][rule].is_null());
        takes_a_number
            && is_bounded
            && redact::is_quantity(&value.as_str().map_or(value.to_string(), String::from))
    }
}

pub fn required<T>(value: Option<T>, key: &str, what: &str) -> Result<T, String> {
    value.ok_or_else(|| format!("{key} is missing; add it with {what}"))
}

/// A list's items. A single value stands for a list of one.
pub fn items(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(items) => items,
        single => std::slice::from_ref(single),
    }
}

/// A comma or a colon in a password can turn a part of it into a key, so even the key is shown only if it looks like one.
pub fn unknown_key(key: &str, value: &Value, known: &[&str]) -> String {
    let likeness =
        |other: &&&str| (strsim::jaro_winkler(&key.to_lowercase(), other) * 100.0) as u32;
    let nearest = known
        .iter()
        .max_by_key(likeness)
        .filter(|other| likeness(other) >= 85);
    let is_spelt_as_a_key = key.len() <= 32
        && key
            .bytes()
            .all(|byte| byte.is_ascii_alphabetic() || b"_- ".contains(&byte));
    let key = if is_spelt_as_a_key && (nearest.is_some() || !value.is_null()) {
        key
    } else {
        redact::WITHHELD
    };
    match nearest {
        Some(other) => format!("{key}: unknown key; did you mean {other}?"),
        None => format!(
            "{key}: unknown key; remove it, or use one of {}",
            known.join(", ")
        ),
    }
}
