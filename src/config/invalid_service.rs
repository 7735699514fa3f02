//! What can still be made out of an invalid entry of `services`, so that its service can be steered by hand, and counted in a report.

use std::fmt;

use serde_json::{Map, Value, json};

use super::service::ServiceConfig;
use crate::control::MAX_TASKS;

/// The keys that name the target.
const NAMING_KEYS: [&str; 3] = ["cluster", "service", "group"];
/// The keys that say how far a command may set the count.
const LIMITING_KEYS: [&str; 4] = ["max_tasks", "dry_run", "paused", "overflow_to"];

/// An entry that the scaler leaves alone, because it has a mistake.
#[derive(Clone)]
pub struct InvalidService {
    pub problem: String,
    /// The keys that the commands need, under their right names.
    keys: Map<String, Value>,
}

/// Leaves the keys out, since a value that was refused may be a secret.
impl fmt::Debug for InvalidService {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.problem)
    }
}

impl InvalidService {
    /// Picks the keys out of an entry and its defaults. The mistake may be in one of them, so one slip is allowed for.
    pub fn new(entry: &Value, defaults: &Value, problem: String) -> Self {
        let mut keys = Map::new();
        for key in NAMING_KEYS
            .into_iter()
            .chain(LIMITING_KEYS)
            .chain(["pool", "owner"])
        {
            let is_meant =
                |written: &str| strsim::damerau_levenshtein(&written.to_lowercase(), key) <= 1;
            let mut written = [entry, defaults]
                .into_iter()
                .filter_map(Value::as_object)
                .flatten();
            if let Some((_, value)) = written.find(|(written, _)| is_meant(written)) {
                keys.insert(key.into(), value.clone());
            }
        }
        if keys.contains_key("group") {
            // This one may have come from the defaults.
            keys.remove("cluster");
        }
        Self { problem, keys }
    }

    /// Returns the name of the pool that the entry joins.
    pub fn pool(&self) -> Option<&str> {
        self.keys.get("pool")?.as_str()
    }

    /// Returns the team that owns the service.
    pub fn owner(&self) -> Option<&str> {
        self.keys.get("owner")?.as_str()
    }

    /// Returns a valid entry for the same target, if its name can be read, with each limiting key that is valid.
    /// Its queue is made up, so it must never be given to a tick. `load` reads one entry.
    pub fn stand_in(
        &self,
        load: impl Fn(&Value) -> Option<ServiceConfig>,
    ) -> Option<ServiceConfig> {
        let mut entry = json!({ "queue": "unknown", "min_tasks": 0, "max_tasks": MAX_TASKS });
        for key in NAMING_KEYS {
            if let Some(value) = self.keys.get(key) {
                entry[key] = value.clone();
            }
        }
        for key in LIMITING_KEYS {
            if let Some(value) = self.keys.get(key) {
                let mut fuller = entry.clone();
                fuller[key] = value.clone();
                if load(&fuller).is_some() {
                    entry = fuller;
                }
            }
        }
        load(&entry)
    }
}
