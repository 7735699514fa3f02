//! One entry of `pools`, and the services that join it.

use serde_json::Value;

use super::entry::Entry;
use super::values::{count, name};

pub const KEYS: [&str; 2] = ["pool", "max_tasks"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pool {
    pub name: String,
    /// For all its services together.
    pub max_tasks: u32,
}

pub fn read(value: &Value) -> Result<Pool, String> {
    let entry = Entry::new(value, &Value::Null, &KEYS)?;
    Ok(Pool {
        name: entry.required("pool", name, "the name by which services join it")?,
        max_tasks: entry.required(
            "max_tasks",
            count(0..=1_000_000),
            "the most tasks that its services may run together",
        )?,
    })
}
