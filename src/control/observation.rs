//! What a tick reads.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::rules::Bounds;
use crate::units::{Rate, Seconds};

#[derive(Clone, Debug, PartialEq)]
pub struct Observation {
    pub tasks: Tasks,
    /// With the schedules that are active applied.
    pub bounds: Bounds,
    /// `None` when SQS could not be read.
    pub depth: Option<Depth>,
    /// The last hour, oldest first.
    pub traffic: Vec<Minute>,
    /// CloudWatch answered for the state and for the rates.
    pub metrics_read: bool,
    /// From launch to running, by ECS's task timestamps.
    pub launch_time: Option<Seconds>,
    pub outlook: Outlook,
    pub stop: StopFacts,
    /// Nothing that is decided will be done, so a late message says nothing about the margin.
    pub dry_run: bool,
    pub claims: Claims,
}

/// What others ask of the service's count.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Claims {
    /// Of the queues that workers take from first: their messages a second, and the one that needs most tasks.
    pub ahead: Rate,
    pub neediest: Option<(String, u32)>,
    pub pin: Option<Pin>,
    pub pool: Option<Allotment>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pin {
    pub tasks: u32,
    pub until: Timestamp,
}

/// A member's part of its pool.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Allotment {
    /// With more, it scales in, as far as its guard allows.
    pub share: u32,
    /// It scales out no further, because the others have not made room yet.
    pub most: u32,
}

/// Messages in the workload's queues right now.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Depth {
    pub visible: u64,
    pub in_flight: u64,
    pub delayed: u64,
    /// Seconds for which a failed message stays in flight.
    pub visibility_timeout: u32,
    /// Every queue is FIFO, so the count of message groups caps the useful workers.
    pub fifo: bool,
}

impl Depth {
    pub fn is_empty(&self) -> bool {
        self.visible == 0 && self.in_flight == 0 && self.delayed == 0
    }

    /// Two queues as one workload.
    pub fn plus(self, other: Self) -> Self {
        Self {
            visible: self.visible.saturating_add(other.visible),
            in_flight: self.in_flight.saturating_add(other.in_flight),
            delayed: self.delayed.saturating_add(other.delayed),
            // The shorter one takes fewer messages for failed, which errs towards more workers.
            visibility_timeout: self.visibility_timeout.min(other.visibility_timeout),
            fifo: self.fifo && other.fifo,
        }
    }
}

/// The service as ECS describes it right now.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tasks {
    pub desired: u32,
    pub running: u32,
    /// Since an unfinished deployment began.
    pub rollout_age: Option<Seconds>,
    /// The service carries the tag `headroom:paused=true`.
    pub paused_by_tag: bool,
}

/// One finished minute of the queues' own metrics. What was not reported is `None`, never zero.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Minute {
    pub start: i64,
    pub sent: Option<f64>,
    pub received: Option<f64>,
    pub deleted: Option<f64>,
    /// Read only while the service time is unknown, to measure it on the first tick.
    pub in_flight: Option<f64>,
    /// How long the oldest message had been in the queue, being worked on or not.
    pub oldest_age: Option<Seconds>,
}

impl Minute {
    pub fn end(&self) -> i64 {
        self.start + 60
    }

    /// The one of `minutes` that begins at `start`, which is added if it is missing.
    pub fn entry(minutes: &mut Vec<Self>, start: i64) -> &mut Self {
        let index = minutes.binary_search_by_key(&start, |minute| minute.start).unwrap_or_else(|index| {
            minutes.insert(index, Self { start, ..Self::default() });
            index
        });
        &mut minutes[index]
    }
}

/// What weeks of the queue's history come to for this tick.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Outlook {
    /// What recurring traffic is about to add.
    pub rise: Rate,
    /// Of the cycle that expects the rise.
    pub period: Option<Seconds>,
    /// The share of the last day's messages that would have found the service at zero tasks.
    pub waking_share: f64,
    /// The spare capacity that the rushes of recent days would have taken.
    #[serde(default)]
    pub rush: Rate,
}

/// What stopping a task would do. It is looked up only when a scale-in depends on it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StopFacts {
    /// From SIGTERM to SIGKILL, for the worker's container.
    pub timeout: Option<Seconds>,
    /// Tasks under ECS scale-in protection.
    pub protected_tasks: Option<u32>,
    /// The tasks run on Fargate, which limits the timeout.
    #[serde(default)]
    pub fargate: bool,
    /// A task finishes its jobs before it goes: `headroom-agent` runs the worker, or a terminate hook holds it.
    #[serde(default)]
    pub agent: bool,
    /// The tasks are EC2 instances.
    #[serde(default)]
    pub group: bool,
}

impl StopFacts {
    /// ECS's stop timeout for a container that sets none.
    pub const DEFAULT_TIMEOUT: Seconds = Seconds(30.0);
    pub const LONGEST_ON_FARGATE: Seconds = Seconds(120.0);
}
