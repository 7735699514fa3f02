//! Reads jobs within a bound on memory and traffic.
//!
//! Redis cannot send a part of a job, nor say how large one is. So few are fetched at once, only the fields that
//! matter are kept, and a key whose jobs have turned out large is skipped for a while.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use redis::Cmd;
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;

use super::link::Link;
use crate::failure::Answer;

/// The most jobs that are being fetched at one time.
const JOBS_AT_ONCE: u32 = 8;
/// A key that gives more than this many bytes in one poll is heavy.
const HEAVY_BYTES: usize = 1 << 20;
/// The seconds for which a heavy key is skipped.
const SKIP_DURATION: i64 = 600;
/// Once a poll has read this many bytes, it skips every key.
const MAX_BYTES_PER_POLL: usize = 16 << 20;

/// The time at which each key was found heavy. It is kept from one poll to the next.
#[derive(Default)]
pub struct HeavyKeys(RefCell<HashMap<String, i64>>);

/// Reads the jobs of one poll, and counts their bytes.
pub struct Payloads<'a> {
    link: &'a Link,
    heavy: &'a HeavyKeys,
    now: i64,
    permits: Semaphore,
    bytes_by_key: RefCell<HashMap<String, usize>>,
    total_bytes: Cell<usize>,
}

impl<'a> Payloads<'a> {
    pub fn new(link: &'a Link, heavy: &'a HeavyKeys, now: i64) -> Self {
        heavy
            .0
            .borrow_mut()
            .retain(|_, at| (0..SKIP_DURATION).contains(&(now - *at)));
        Self {
            link,
            heavy,
            now,
            permits: Semaphore::new(JOBS_AT_ONCE as usize),
            bytes_by_key: RefCell::default(),
            total_bytes: Cell::new(0),
        }
    }

    /// Runs a command that returns up to `jobs` jobs from `key`. Returns `None` instead if the key is heavy or the
    /// poll has read too much.
    pub async fn read_if_light<T: DeserializeOwned>(
        &self,
        key: &str,
        command: &Cmd,
        jobs: u32,
    ) -> Answer<Option<Vec<T>>> {
        let _permits = self.permits.acquire_many(jobs.clamp(1, JOBS_AT_ONCE)).await;
        if self.total_bytes.get() > MAX_BYTES_PER_POLL || self.heavy.0.borrow().contains_key(key) {
            return Ok(None);
        }
        self.read(key, command).await.map(Some)
    }

    /// Runs a command that returns a few jobs, however heavy `key` is. A job that does not parse as `T` is left out.
    pub async fn read<T: DeserializeOwned>(&self, key: &str, command: &Cmd) -> Answer<Vec<T>> {
        let payloads: Vec<Vec<u8>> = self.link.get(command).await?;
        let bytes: usize = payloads.iter().map(Vec::len).sum();
        self.total_bytes.set(self.total_bytes.get() + bytes);
        let mut bytes_by_key = self.bytes_by_key.borrow_mut();
        let key_bytes = bytes_by_key.entry(key.into()).or_default();
        *key_bytes += bytes;
        if *key_bytes > HEAVY_BYTES {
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
