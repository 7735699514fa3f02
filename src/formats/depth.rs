//! A sample's plain counts, which every record holds. For SQS, and up to version 0.3, they are all that it holds.

use serde::{Deserialize, Serialize};

use crate::control::{Delivery, Figure, Prefetch, Presence, Sample};
use crate::units::Seconds;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Depth {
    pub visible: u64,
    pub in_flight: u64,
    delayed: u64,
    visibility_timeout: u32,
    fifo: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    broker: Option<Counts>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Counts {
    at: i64,
    running: Option<u64>,
    /// `running` includes messages that workers have prefetched.
    prefetches: bool,
    oldest_age: Option<Seconds>,
    longest_job: Option<Seconds>,
    service_time: Option<Seconds>,
    done: Option<f64>,
    done_last_minute: Option<f64>,
    /// Since version 0.4 this is false.
    of_service: bool,
    found: bool,
}

impl From<&Sample> for Depth {
    fn from(sample: &Sample) -> Self {
        let counts = Counts {
            at: sample.at,
            running: sample.running.value().map(|jobs| jobs as u64),
            prefetches: sample.delivery.prefetch == Prefetch::Pushed,
            oldest_age: sample.oldest_wait.exact().map(Seconds),
            longest_job: sample.longest_job(),
            service_time: sample.timed,
            done: sample.done.value(),
            done_last_minute: sample.done_last_minute.value(),
            of_service: false,
            found: sample.presence == Presence::Found,
        };
        Self {
            visible: sample.waiting.or_zero() as u64,
            in_flight: sample.in_flight() as u64,
            delayed: sample.delayed as u64,
            visibility_timeout: sample.delivery.visibility_timeout,
            fifo: sample.delivery.fifo,
            broker: (!sample.delivery.keeps_history).then_some(counts),
        }
    }
}

impl Depth {
    pub fn sample(&self, at: i64) -> Sample {
        let Self {
            visible,
            in_flight,
            delayed,
            visibility_timeout,
            fifo,
            broker,
        } = *self;
        let of_sqs = Sample::of_sqs(at, [visible, in_flight, delayed], visibility_timeout, fifo);
        let Some(counts) = broker else { return of_sqs };
        let running = counts.running.map(|jobs| jobs as f64);
        Sample {
            at: counts.at,
            running: running.map_or(
                Figure::Unknown,
                if counts.prefetches {
                    Figure::AtMost
                } else {
                    Figure::Exact
                },
            ),
            parked: (in_flight as f64 - running.unwrap_or(0.0)).max(0.0),
            oldest_wait: Figure::if_known(counts.oldest_age.map(|age| age.0)),
            done: Figure::if_known(counts.done),
            done_last_minute: Figure::if_known(counts.done_last_minute),
            timed: counts.service_time,
            presence: if counts.found {
                Presence::Found
            } else {
                Presence::NoTrace
            },
            delivery: Delivery {
                prefetch: if counts.prefetches {
                    Prefetch::Pushed
                } else {
                    Prefetch::None
                },
                ..Delivery::default()
            },
            ..of_sqs
        }
    }
}
