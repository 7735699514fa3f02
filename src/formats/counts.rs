//! A sample's plain counts, which every record holds as `depth`. For SQS, and up to version 0.3, they are all that a record
//! holds of its sample.

use serde::{Deserialize, Serialize};

use crate::control::{Delivery, Figure, Prefetch, Presence, Sample};
use crate::units::Seconds;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct QueueCounts {
    pub visible: u64,
    pub in_flight: u64,
    delayed: u64,
    visibility_timeout: u32,
    fifo: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    broker: Option<BrokerCounts>,
}

/// The figures that only a broker gives.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct BrokerCounts {
    at: i64,
    running: Option<u64>,
    /// True if `running` includes messages that workers have prefetched.
    prefetches: bool,
    #[serde(rename = "oldest_age")]
    oldest_wait: Option<f64>,
    longest_job: Option<Seconds>,
    service_time: Option<Seconds>,
    done: Option<f64>,
    done_last_minute: Option<f64>,
    /// True if the broker had a trace of the queue.
    found: bool,
}

impl From<&Sample> for QueueCounts {
    fn from(sample: &Sample) -> Self {
        let broker = BrokerCounts {
            at: sample.at,
            running: sample.running.value().map(|jobs| jobs as u64),
            prefetches: sample.delivery.prefetch == Prefetch::Pushed,
            oldest_wait: sample.oldest_wait.exact(),
            longest_job: sample.longest_job(),
            service_time: sample.timed,
            done: sample.done.value(),
            done_last_minute: sample.done_last_minute.value(),
            found: sample.presence == Presence::Found,
        };
        Self {
            visible: sample.waiting.or_zero() as u64,
            in_flight: sample.in_flight() as u64,
            delayed: sample.delayed as u64,
            visibility_timeout: sample.delivery.visibility_timeout,
            fifo: sample.delivery.fifo,
            broker: (!sample.delivery.keeps_history).then_some(broker),
        }
    }
}

impl QueueCounts {
    /// Returns the sample that these counts stand for, in a record of the moment `at`.
    pub fn sample(&self, at: i64) -> Sample {
        let counts = [self.visible, self.in_flight, self.delayed];
        let as_sqs = Sample::from_sqs(at, counts, self.visibility_timeout, self.fifo);
        let Some(broker) = self.broker else {
            return as_sqs;
        };
        let running = match broker.running {
            Some(jobs) if broker.prefetches => Figure::AtMost(jobs as f64),
            Some(jobs) => Figure::count(jobs),
            None => Figure::Unknown,
        };
        let prefetch = if broker.prefetches {
            Prefetch::Pushed
        } else {
            Prefetch::None
        };
        Sample {
            at: broker.at,
            running,
            parked: (self.in_flight as f64 - running.or_zero()).max(0.0),
            oldest_wait: Figure::if_known(broker.oldest_wait),
            done: Figure::if_known(broker.done),
            done_last_minute: Figure::if_known(broker.done_last_minute),
            timed: broker.service_time,
            presence: if broker.found {
                Presence::Found
            } else {
                Presence::NoTrace
            },
            delivery: Delivery {
                prefetch,
                ..Delivery::default()
            },
            ..as_sqs
        }
    }
}
