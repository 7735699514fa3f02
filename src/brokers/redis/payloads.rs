//! Reading jobs within a bound on memory and traffic.
//!
//! Redis cannot send a part of a job, nor say how large one is. So few are on their way at once, only the fields that
//! matter are kept, and a key whose jobs have turned out large is spared.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use redis::Cmd;
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;

use super::link::Link;
use crate::failure::Answer;

/// Jobs that may be on their way at once.
const AT_ONCE: u32 = 8;
/// A key that gives this many bytes in a reading is spared for so many seconds.
const HEAVY: usize = 1 << 20;
const SPARED_FOR: i64 = 600;
/// Bytes after which a reading spares every key.
const BUDGET: usize = 16 << 20;

/// When each key was found heavy. It outlives a reading.
#[derive(Default)]
pub struct HeavyKeys(RefCell<HashMap<String, i64>>);

pub struct Payloads<'a> {
    link: &'a Link,
    heavy: &'a HeavyKeys,
    now: i64,
    room: Semaphore,
    by_key: RefCell<HashMap<String, usize>>,
    total: Cell<usize>,
}

impl<'a> Payloads<'a> {
    pub fn new(link: &'a Link, heavy: &'a HeavyKeys, now: i64) -> Self {
        heavy
            .0
            .borrow_mut()
            .retain(|_, at| (0..SPARED_FOR).contains(&(now - *at)));
        Self {
            link,
            heavy,
            now,
            room: Semaphore::new(AT_ONCE as usize),
            by_key: RefCell::default(),
            total: Cell::new(0),
        }
    }

    /// `None` if the key is spared. `jobs` is how many the command may return.
    pub async fn unless_spared<T: DeserializeOwned>(
        &self,
        key: &str,
        command: &Cmd,
        jobs: u32,
    ) -> Answer<Option<Vec<T>>> {
        let _room = self.room.acquire_many(jobs.clamp(1, AT_ONCE)).await;
        if self.total.get() > BUDGET || self.heavy.0.borrow().contains_key(key) {
            return Ok(None);
        }
        self.read(key, command).await.map(Some)
    }

    /// For a command that returns a few jobs, and that cannot be done without. What is not such JSON is left out.
    pub async fn read<T: DeserializeOwned>(&self, key: &str, command: &Cmd) -> Answer<Vec<T>> {
        let payloads: Vec<Vec<u8>> = self.link.get(command).await?;
        let bytes: usize = payloads.iter().map(Vec::len).sum();
        self.total.set(self.total.get() + bytes);
        let mut by_key = self.by_key.borrow_mut();
        let of_key = by_key.entry(key.into()).or_default();
        *of_key += bytes;
        if *of_key > HEAVY {
            self.heavy
                .0
                .borrow_mut()
                .entry(key.into())
                .or_insert(self.now);
        }
        Ok(payloads
            .iter()
            .filter_map(|bytes| serde_json::from_slice(bytes).ok())
            .collect())
    }
}
