//! What Lambda tells a function: its variables and its time.

use std::time::Duration;

use jiff::Timestamp;
use lambda_runtime::Context;

use crate::cloudwatch::DEFAULT_NAMESPACE;

/// An invocation ends within this, so before the next minute's begins.
const LONGEST_RUN: Duration = Duration::from_secs(56);
/// The share of the time left that is not given to calls, so that the records are always written.
const KEPT_BACK: f64 = 0.04;

/// A template passes a parameter that was left out as an empty variable.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name)
        .ok()
        .filter(|value| !value.trim().is_empty())
}

pub fn namespace() -> String {
    variable("HEADROOM_NAMESPACE").unwrap_or_else(|| DEFAULT_NAMESPACE.into())
}

/// A deadline that has passed is not a time at all: `cargo lambda watch` sends a duration in its place.
pub fn time_allowed(context: &Context) -> Duration {
    let left = context
        .deadline
        .checked_sub(Timestamp::now().as_millisecond() as u64)
        .map(Duration::from_millis);
    left.map_or(LONGEST_RUN, |left| {
        left.mul_f64(1.0 - KEPT_BACK).min(LONGEST_RUN)
    })
}
