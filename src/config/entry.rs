//! Reading the keys of one entry, with errors that name the key, the value and the remedy.

use serde_json::{Map, Value};

/// On failure, the remedy.
pub type Parsed<T> = Result<T, String>;

pub struct Entry<'a> {
    own: &'a Map<String, Value>,
    defaults: Option<&'a Map<String, Value>>,
}

impl<'a> Entry<'a> {
    pub fn new(value: &'a Value, defaults: &'a Value, known: &[&str]) -> Result<Self, String> {
        let own =
            value.as_object().ok_or_else(|| format!("{} is not a map; write `key: value` lines", shown(value)))?;
        if !(defaults.is_null() || defaults.is_object()) {
            return Err(format!("defaults: {} is not a map; write `key: value` lines", shown(defaults)));
        }
        let entry = Self { own, defaults: defaults.as_object() };
        match own
            .keys()
            .chain(entry.defaults.into_iter().flat_map(Map::keys))
            .find(|key| !known.contains(&key.as_str()))
        {
            Some(key) => Err(entry.error(key, &format!("unknown key; {}", suggestion(key, known)))),
            None => Ok(entry),
        }
    }

    /// Whether the entry itself sets the key, as opposed to the defaults.
    pub fn sets(&self, key: &str) -> bool {
        self.own.get(key).is_some_and(|value| !value.is_null())
    }

    pub fn optional<T>(&self, key: &str, parse: impl Fn(&Value) -> Parsed<T>) -> Result<Option<T>, String> {
        self.value(key)
            .filter(|value| !value.is_null())
            .map(parse)
            .transpose()
            .map_err(|remedy| self.error(key, &remedy))
    }

    pub fn required<T>(&self, key: &str, parse: impl Fn(&Value) -> Parsed<T>, what: &str) -> Result<T, String> {
        self.optional(key, parse)?.ok_or_else(|| format!("{key} is missing; add it with {what}"))
    }

    pub fn error(&self, key: &str, remedy: &str) -> String {
        let origin = if self.value(key).is_some() && !self.own.contains_key(key) { " (from defaults)" } else { "" };
        format!("{key}: {}{origin}: {remedy}", self.value(key).map_or("its default".into(), shown))
    }

    fn value(&self, key: &str) -> Option<&'a Value> {
        self.own.get(key).or_else(|| self.defaults?.get(key))
    }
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
