//! One entry of `pools`.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::entry::{Entry, required};
use super::kinds::{Name, PoolTasks};
use crate::control::Pool;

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
        max_tasks: required(keys.max_tasks, "max_tasks", "the most tasks that its services may run together")?.0,
        unaccounted: 0,
    })
}
