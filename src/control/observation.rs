//! What a tick reads.

use serde::{Deserialize, Serialize};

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
    /// Seconds since an unfinished deployment began.
    pub rollout_age: Option<f64>,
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
    /// Seconds that the oldest message had been in the queue, being worked on or not.
    pub oldest_age: Option<f64>,
}

impl Minute {
    pub fn end(&self) -> i64 {
        self.start + 60
    }
}
