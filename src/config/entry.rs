//! One entry read into its type, with errors that name the key, the value and the remedy.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use serde_path_to_error::Segment;

/// On failure, the remedy.
pub type Parsed<T> = Result<T, String>;

/// An entry as it was written, which is what messages quote.
pub struct Entry<'a> {
    own: &'a Map<String, Value>,
    /// With the defaults.
    all: Map<String, Value>,
}

impl<'a> Entry<'a> {
    pub fn read<T: DeserializeOwned + JsonSchema>(value: &'a Value, defaults: &Value) -> Result<(T, Self), String> {
        let not_a_map = |value| format!("{} is not a map; write `key: value` lines", shown(value));
        let own = value.as_object().ok_or_else(|| not_a_map(value))?;
        let mut all = match defaults {
            Value::Null => Map::new(),
            other => other.as_object().cloned().ok_or_else(|| format!("defaults: {}", not_a_map(other)))?,
        };
        all.extend(own.clone());
        let entry = Self { own, all };
        let keys = serde_path_to_error::deserialize(&entry.all).map_err(|error| {
            let Some(Segment::Map { key }) = error.path().iter().next() else { return error.to_string() };
            let schema = schemars::schema_for!(T);
            let known = schema.as_value()["properties"].as_object().into_iter().flat_map(Map::keys);
            let known: Vec<&str> = known.map(String::as_str).collect();
            match known.contains(&key.as_str()) {
                true => entry.error(key, &error.inner().to_string()),
                false => entry.error(key, &format!("unknown key; {}", suggestion(key, &known))),
            }
        })?;
        Ok((keys, entry))
    }

    /// Whether the entry itself sets the key, as opposed to the defaults.
    pub fn sets(&self, key: &str) -> bool {
        self.own.get(key).is_some_and(|value| !value.is_null())
    }

    pub fn error(&self, key: &str, remedy: &str) -> String {
        let origin = if self.all.contains_key(key) && !self.own.contains_key(key) { " (from defaults)" } else { "" };
        // These may hold a password that was written in the wrong place.
        let value = if ["url", "secret", "password"].contains(&key) { Some("(not shown)".into()) } else { None };
        format!("{key}: {}{origin}: {remedy}", value.or(self.all.get(key).map(shown)).unwrap_or("its default".into()))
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

pub fn place(document: &str, list: &str, index: usize, name: Option<&Value>) -> String {
    let name = name.and_then(Value::as_str).map_or(String::new(), |name| format!(" ({})", name.escape_debug()));
    format!("{document}, {list}[{index}]{name}")
}

fn shown(value: &Value) -> String {
    const LONGEST: usize = 120;
    let text = value.to_string();
    text.char_indices().nth(LONGEST).map_or(text.clone(), |(end, _)| format!("{}...", &text[..end]))
}

fn suggestion(key: &str, known: &[&str]) -> String {
    let likeness = |other: &&&str| (strsim::jaro_winkler(&key.to_lowercase(), other) * 100.0) as u32;
    match known.iter().max_by_key(likeness).filter(|other| likeness(other) >= 85) {
        Some(other) => format!("did you mean {other}?"),
        None => format!("remove it, or use one of {}", known.join(", ")),
    }
}
