//! The further ticks within a minute. A schedule fires at most once a minute, so the minute's first tick triggers the others.
//!
//! The first tick sends a delayed message for each further tick to `HEADROOM_TICK_QUEUE`, which invokes the function. It
//! sends them only when it has finished, and each further tick ends before the next is due, so no two ticks overlap.

use std::time::Duration;

use serde_json::{Value, json};

use super::environment::variable;
use crate::aws::queues::DelayedMessage;
use crate::config::{parse_duration, parse_tick};

/// A tick is not begun with less time than this left.
pub const SHORTEST_TICK: Duration = Duration::from_secs(5);

/// What an invocation is for.
#[derive(Debug, PartialEq)]
pub enum Trigger {
    /// The schedule, or anything else that is not one of our messages.
    Minute,
    /// A tick within the minute, which must end by this time.
    Until(i64),
    /// Messages whose time has passed.
    Stale,
}

impl Trigger {
    /// Tells from an invocation's event what the invocation is for.
    pub fn of(event: &Value, now: i64) -> Self {
        let records = event["Records"].as_array().into_iter().flatten();
        let deadlines: Vec<i64> = records.filter_map(tick_deadline).collect();
        if deadlines.is_empty() {
            return Self::Minute;
        }
        let usable = now + SHORTEST_TICK.as_secs() as i64..=now + 60;
        let earliest = deadlines
            .into_iter()
            .filter(|deadline| usable.contains(deadline))
            .min();
        earliest.map_or(Self::Stale, Self::Until)
    }
}

/// Returns the time by which a tick must end, if this record of an SQS event is a tick's message.
fn tick_deadline(record: &Value) -> Option<i64> {
    let body: Value = record["body"].as_str()?.parse().ok()?;
    body["headroom_tick_until"].as_i64()
}

/// Returns a message for each tick that is still ahead in the minute that began at `start`.
pub fn messages(start: i64, interval: Duration, now: i64) -> Vec<DelayedMessage> {
    let interval = interval.as_secs() as i64;
    (1..60 / interval)
        .map(|tick| start + tick * interval)
        .filter(|&due| due >= now)
        .map(|due| DelayedMessage {
            delay_seconds: (due - now) as i32,
            body: json!({ "headroom_tick_until": due + interval - 1 }).to_string(),
        })
        .collect()
}

/// How the ticks after a minute's first are triggered.
pub struct FurtherTicks {
    pub interval: Duration,
    pub queue_url: String,
}

impl FurtherTicks {
    /// Reads `HEADROOM_TICK` and `HEADROOM_TICK_QUEUE`. Returns `None` if there is only one tick a minute.
    pub fn from_env() -> Result<Option<Self>, String> {
        let Some(text) = variable("HEADROOM_TICK") else {
            return Ok(None);
        };
        let seconds =
            parse_tick(&text).map_err(|remedy| format!("HEADROOM_TICK: {text:?}: {remedy}"))?;
        if parse_duration(&text) != Ok(seconds as f64) {
            tracing::warn!(
                "HEADROOM_TICK: {text:?} does not go evenly into a minute, so ticks are {seconds}s apart"
            );
        }
        match variable("HEADROOM_TICK_QUEUE") {
            _ if seconds == 60 => Ok(None),
            Some(queue_url) => Ok(Some(Self {
                interval: Duration::from_secs(seconds),
                queue_url,
            })),
            None => {
                tracing::warn!(
                    "HEADROOM_TICK has no effect without HEADROOM_TICK_QUEUE, so each invocation is one tick"
                );
                Ok(None)
            }
        }
    }
}

#[test]
fn a_slow_minute_triggers_only_the_ticks_ahead_and_a_message_that_comes_too_late_is_dropped() {
    let sent = messages(1000, Duration::from_secs(15), 1020);
    assert_eq!(
        sent.iter()
            .map(|message| message.delay_seconds)
            .collect::<Vec<_>>(),
        [10, 25]
    );
    let event = json!({ "Records": [{ "body": sent[0].body }] });
    assert_eq!(
        [1031, 1041, 5000].map(|now| Trigger::of(&event, now)),
        [Trigger::Until(1044), Trigger::Stale, Trigger::Stale]
    );
}
