//! Reads one entry of `pools`, and finds the pools that an unreadable entry or document may belong to.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::document::Document;
use super::entry::{Entry, items, required};
use super::key_types::{Name, PoolTasks};
use super::values::text;

/// The typing slips that are allowed for in an invalid member's key `pool`, and in the name under it.
const MAX_SLIPS_IN_KEY: usize = 1;
const MAX_SLIPS_IN_NAME: usize = 2;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pool {
    pub name: String,
    /// The most tasks that the pool's services may run together.
    pub max_tasks: u32,
    /// The place of a member that cannot be read. Nobody knows what that member runs, so the pool does not grow.
    pub invalid_member: Option<String>,
}

/// A service's entry, or a document, that cannot be read.
pub enum InvalidMember {
    Entry { pool: Option<String> },
    Document { pools: Vec<String> },
}

impl InvalidMember {
    /// Finds the pool that an entry names. The mistake may be in that very key, so one slip in it is allowed for.
    pub fn from_entry(entry: &Value, defaults: &Value) -> Self {
        let is_pool_key = |key: &str| {
            strsim::damerau_levenshtein(&key.to_lowercase(), "pool") <= MAX_SLIPS_IN_KEY
        };
        let Some(keys) = [entry, defaults]
            .into_iter()
            .filter_map(Value::as_object)
            .find(|keys| keys.keys().any(|key| is_pool_key(key)))
        else {
            return Self::Entry { pool: None };
        };
        let mut values = keys.iter().filter(|(key, _)| is_pool_key(key));
        let named = values.find(|(_, value)| !value.is_null());
        Self::Entry {
            pool: named.map(|(_, value)| items(value).iter().flat_map(text).collect()),
        }
    }

    /// Finds the words that follow the key `pool` in a document that is not YAML.
    pub fn from_document(document: &Document) -> Self {
        let words = document.words();
        let pairs = words.windows(2).filter(|pair| pair[0] == "pool");
        Self::Document {
            pools: pairs.map(|pair| pair[1].to_owned()).collect(),
        }
    }

    /// Returns true if this may be a member of `pool`. A name that is none of `all_pools` may be a slip for a similar one.
    pub fn may_join(&self, pool: &str, all_pools: &[&str]) -> bool {
        match self {
            Self::Entry { pool: None } => false,
            Self::Entry { pool: Some(named) } => {
                let is_similar = strsim::damerau_levenshtein(named, pool) <= MAX_SLIPS_IN_NAME;
                named == pool || (is_similar && !all_pools.contains(&named.as_str()))
            }
            Self::Document { pools } => pools.iter().any(|named| named == pool),
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "pool", extend("required" = ["pool", "max_tasks"]))]
pub struct Keys {
    /// The name by which services of any document join the pool.
    pool: Option<Name>,
    /// The most tasks that its services may run together.
    max_tasks: Option<PoolTasks>,
}

pub fn read(value: &Value) -> Result<Pool, String> {
    let (keys, _) = Entry::read::<Keys>(value, &Value::Null)?;
    Ok(Pool {
        name: required(keys.pool, "pool", "the name by which services join it")?.0,
        max_tasks: required(
            keys.max_tasks,
            "max_tasks",
            "the most tasks that its services may run together",
        )?
        .0,
        invalid_member: None,
    })
}
