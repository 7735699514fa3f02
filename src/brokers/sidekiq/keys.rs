//! Sidekiq's keys, and the jobs in them. A job's arguments are never kept.

use serde::Deserialize;

use crate::brokers::redis::{HeavyKeys, Link, Payloads};

/// One poll's access to Sidekiq's keys.
pub struct Keys<'a> {
    pub redis: &'a Link,
    pub payloads: Payloads<'a>,
    prefix: String,
    pub now: i64,
}

impl<'a> Keys<'a> {
    pub fn new(redis: &'a Link, heavy_keys: &'a HeavyKeys, prefix: String, now: i64) -> Self {
        Self {
            redis,
            payloads: Payloads::new(redis, heavy_keys, now),
            prefix,
            now,
        }
    }

    /// Returns a key's full name, with the entry's prefix.
    pub fn key(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }
}

/// The fields of a job's payload that matter for scaling.
#[derive(Deserialize)]
pub struct Job {
    #[serde(default)]
    pub queue: String,
    class: Option<String>,
    /// The application's class, where `class` is only Active Job's wrapper.
    wrapped: Option<String>,
    pub enqueued_at: Option<f64>,
}

impl Job {
    /// Returns the job with the queue in which it was found, whichever queue its payload names.
    pub fn in_queue(self, queue: &str) -> Self {
        Self {
            queue: queue.into(),
            ..self
        }
    }

    pub fn class(&self) -> Option<&str> {
        self.wrapped.as_deref().or(self.class.as_deref())
    }
}

/// Converts one of Sidekiq's timestamps to seconds. Versions up to 7 write seconds, and 8 writes milliseconds.
pub fn epoch_seconds(time: f64) -> f64 {
    const MAX_PLAUSIBLE_SECONDS: f64 = 1e11;
    if time > MAX_PLAUSIBLE_SECONDS {
        time / 1000.0
    } else {
        time
    }
}
