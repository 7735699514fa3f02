//! One entry of `pools`.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::entry::{Entry, required};
use super::kinds::{Name, PoolTasks};
use super::strays::Stray;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pool {
    pub name: String,
    /// For all its services together.
    pub max_tasks: u32,
    pub strays: Arc<[Stray]>,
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
        strays: Arc::default(),
    })
}
