//! Sidekiq's keys, and the jobs in them. A job's arguments are never kept.

use serde::Deserialize;

use crate::brokers::redis::{Link, Payloads};

pub struct Keys<'a> {
    pub redis: &'a Link,
    pub payloads: Payloads<'a>,
    pub prefix: String,
    pub now: i64,
}

impl Keys<'_> {
    pub fn key(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }
}

#[derive(Deserialize)]
pub struct Job {
    #[serde(default)]
    pub queue: String,
    class: Option<String>,
    /// Active Job's own class.
    wrapped: Option<String>,
    pub enqueued_at: Option<f64>,
}

impl Job {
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

/// Versions up to 7 write seconds, and 8 milliseconds.
pub fn seconds(time: f64) -> f64 {
    if time > 1e11 { time / 1000.0 } else { time }
}
