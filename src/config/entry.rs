//! Reads an entry into its type, with errors that name the key and the remedy, and the value where it is harmless.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use serde_path_to_error::Segment;

use crate::redact;

/// A known key is suggested if its Jaro-Winkler similarity to the unknown one is at least this many percent.
const MIN_LIKENESS: u32 = 85;
/// Longer text is not taken for a mistyped key.
const MAX_KEY_LENGTH: usize = 32;

/// A parsed value, or a remedy that tells the user what to write instead.
pub type Parsed<T> = Result<T, String>;

/// An entry as it was written, which is what messages quote.
pub struct Entry<'a> {
    /// The keys that the entry itself sets.
    stated: &'a Map<String, Value>,
    /// The entry's keys, laid over the defaults.
    merged: Map<String, Value>,
    /// Builds the JSON Schema of the entry's type. Only errors need it.
    schema: fn() -> Value,
}

impl<'a> Entry<'a> {
    /// Reads the entry's keys as a `T`, with `defaults` for those that it leaves out. Also returns the entry, from
    /// which later checks make their errors.
    pub fn read<T: DeserializeOwned + JsonSchema>(
        value: &'a Value,
        defaults: &Value,
    ) -> Result<(T, Self), String> {
        const NOT_A_MAP: &str = "it is not a map; write `key: value` lines";
        let stated = value.as_object().ok_or(NOT_A_MAP)?;
        let mut merged = match defaults {
            Value::Null => Map::new(),
            other => other
                .as_object()
                .cloned()
                .ok_or_else(|| format!("defaults: {NOT_A_MAP}"))?,
        };
        merged.extend(stated.clone());
        let entry = Self {
            stated,
            merged,
            schema: || schemars::schema_for!(T).to_value(),
        };
        let keys = serde_path_to_error::deserialize(&entry.merged).map_err(|error| match error
            .path()
            .iter()
            .next()
        {
            Some(Segment::Map { key }) => entry.explain_refusal(key, &error.inner().to_string()),
            _ => NOT_A_MAP.into(),
        })?;
        Ok((keys, entry))
    }

    /// Returns the message for a key that could not be read, because it is unknown or because its value is wrong.
    fn explain_refusal(&self, key: &str, remedy: &str) -> String {
        let schema = (self.schema)();
        let properties = schema["properties"].as_object().into_iter();
        let known: Vec<&str> = properties.flat_map(Map::keys).map(String::as_str).collect();
        if known.contains(&key) {
            self.error(key, remedy)
        } else {
            unknown_key(key, &self.merged[key], &known)
        }
    }

    /// Returns true if the entry itself sets the key, as opposed to the defaults.
    pub fn sets(&self, key: &str) -> bool {
        self.stated.get(key).is_some_and(|value| !value.is_null())
    }

    /// Returns a message with the key, its value if that is harmless, and the remedy.
    pub fn error(&self, key: &str, remedy: &str) -> String {
        let origin = if self.merged.contains_key(key) && !self.stated.contains_key(key) {
            " (from defaults)"
        } else {
            ""
        };
        match self.merged.get(key) {
            None => format!("{key}: its default: {remedy}"),
            Some(value) if self.is_harmless(key, value) => {
                format!("{key}: {value}{origin}: {remedy}")
            }
            Some(_) => format!("{key}{origin}: {remedy}"),
        }
    }

    /// Returns true if the value may be shown. A value that was refused may be anything, and only a quantity under a
    /// key that takes one is known not to be a secret.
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

/// Returns the value of a key that must be set, or an error that says to add it with `what`.
pub fn required<T>(value: Option<T>, key: &str, what: &str) -> Result<T, String> {
    value.ok_or_else(|| format!("{key} is missing; add it with {what}"))
}

/// Returns a list's items. A single value stands for a list of one.
pub fn items(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(items) => items,
        single => std::slice::from_ref(single),
    }
}

/// Returns the message for an unknown key, with the known key that was probably meant. A comma or a colon in a password
/// can turn a part of it into a key, so the key is shown only if it looks like one.
pub fn unknown_key(key: &str, value: &Value, known: &[&str]) -> String {
    let likeness =
        |other: &&&str| (strsim::jaro_winkler(&key.to_lowercase(), other) * 100.0) as u32;
    let nearest = known
        .iter()
        .max_by_key(likeness)
        .filter(|other| likeness(other) >= MIN_LIKENESS);
    let is_spelt_as_a_key = key.len() <= MAX_KEY_LENGTH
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
