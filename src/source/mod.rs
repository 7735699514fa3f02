//! From what a queue's server reports to the [`Reading`] that the core goes by. It is all pure: the calls are made
//! in `aws` and `brokers`.

mod counts;
mod sqs;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::config::{Queue, ServiceConfig};
use crate::control::{Memory, Minute, Reading, Rules, Tasks};
pub use counts::Counts;

/// Messages in a queue right now. This is part of the record format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Depth {
    pub visible: u64,
    pub in_flight: u64,
    pub delayed: u64,
    /// Seconds for which a failed message stays in flight.
    pub visibility_timeout: u32,
    /// Every queue is FIFO, so the count of message groups caps the useful workers.
    pub fifo: bool,
    /// What a broker other than SQS adds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub broker: Option<Counts>,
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
            broker: self.broker.zip(other.broker).map(|(own, other)| own.plus(other)),
        }
    }
}

/// One look at a service's queues.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sample {
    /// One for each queue.
    pub depths: Vec<Depth>,
    /// Those of the queues' redrive policies.
    pub dead_letter_queues: Vec<String>,
    /// Each says which figure cannot be had, and what would help.
    pub gaps: Vec<String>,
}

impl Sample {
    /// The one that the configuration names, or else those of the redrive policies.
    pub fn dead_letters(&self, config: &ServiceConfig) -> Vec<Queue> {
        match &config.dead_letter_queue {
            Some(named) => vec![named.clone()],
            None => {
                BTreeSet::from_iter(&self.dead_letter_queues).into_iter().filter_map(|arn| arn.parse().ok()).collect()
            }
        }
    }
}

/// What a reading is made with.
pub struct Context<'a> {
    pub now: i64,
    pub rules: &'a Rules,
    pub tasks: Tasks,
    pub memory: &'a Memory,
}

/// What the source of a queue carries from tick to tick.
#[derive(Default)]
pub struct Reader {
    /// The last hour's counters, oldest first. SQS's come from CloudWatch, and a broker's are added up here.
    pub minutes: Vec<Minute>,
    /// Messages in flight that no worker holds, once some have shown.
    pub parked: Option<f64>,
    totals: counts::Totals,
}

impl Reader {
    pub fn reading(&mut self, depth: &Depth, context: &Context) -> Reading {
        match &depth.broker {
            Some(counts) => {
                let reading = counts.reading(depth, context);
                self.totals.add(counts, &reading, context, &mut self.minutes);
                reading
            }
            None => sqs::reading(depth, context, &self.minutes, &mut self.parked),
        }
    }

    /// For a new process, which has only the stored state and SQS's own metrics.
    pub fn recall_parked(&mut self, memory: &Memory) {
        self.parked = self.parked.or(sqs::parked_lately(&self.minutes, memory));
    }
}
