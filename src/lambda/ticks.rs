//! The ticks within a minute. A schedule fires at most once a minute, so that tick sets off the others.
//!
//! With `HEADROOM_TICK_QUEUE`, it sends a delayed message for each, and the queue invokes the function. It sends them only
//! when it has finished, and each later tick ends before the next is due, so no two overlap.

use std::time::Duration;

use serde_json::{Value, json};

use super::environment::variable;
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
    pub fn of(event: &Value, now: i64) -> Self {
        let bodies = event["Records"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|record| record["body"].as_str()?.parse().ok());
        let ends: Vec<i64> = bodies
            .filter_map(|body: Value| body["headroom_tick_until"].as_i64())
            .collect();
        let in_time = |&&end: &&i64| (SHORTEST_TICK.as_secs() as i64..=60).contains(&(end - now));
        match ends.iter().filter(in_time).min() {
            Some(&end) => Self::Until(end),
            None if ends.is_empty() => Self::Minute,
            None => Self::Stale,
        }
    }
}

/// A delay and a body for each tick that is still ahead in the minute that began at `start`.
pub fn messages(start: i64, interval: Duration, now: i64) -> Vec<(i32, String)> {
    let interval = interval.as_secs() as i64;
    let ahead = (1..60 / interval)
        .map(|tick| start + tick * interval)
        .filter(|&due| due >= now);
    ahead
        .map(|due| {
            (
                (due - now) as i32,
                json!({ "headroom_tick_until": due + interval - 1 }).to_string(),
            )
        })
        .collect()
}

/// The time between ticks and the queue that triggers them, if there are any but the minute's.
pub fn within_the_minute() -> Result<Option<(Duration, String)>, String> {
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
        Some(queue) => Ok(Some((Duration::from_secs(seconds), queue))),
        None => {
            tracing::warn!(
                "HEADROOM_TICK has no effect without HEADROOM_TICK_QUEUE, so each invocation is one tick"
            );
            Ok(None)
        }
    }
}

#[test]
fn a_slow_minute_triggers_only_the_ticks_ahead_and_a_message_that_comes_too_late_is_dropped() {
    let sent = messages(1000, Duration::from_secs(15), 1020);
    assert_eq!(
        sent.iter().map(|message| message.0).collect::<Vec<_>>(),
        [10, 25]
    );
    let event = json!({ "Records": [{ "body": sent[0].1 }] });
    assert_eq!(
        [1031, 1041, 5000].map(|now| Trigger::of(&event, now)),
        [Trigger::Until(1044), Trigger::Stale, Trigger::Stale]
    );
}
