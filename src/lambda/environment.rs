//! Reads what Lambda tells a function: its variables, and the time that an invocation has.

use std::time::Duration;

use jiff::Timestamp;
use lambda_runtime::Context;

use crate::cloudwatch::DEFAULT_NAMESPACE;

/// An invocation takes at most this long, so that it ends before the next minute's begins.
const LONGEST_RUN: Duration = Duration::from_secs(56);
/// This share of an invocation's time is not given to calls, so that its records are always written.
const RESERVED_SHARE: f64 = 0.04;

/// Returns the value of an environment variable, unless it is blank. A template passes a parameter that was left
/// out as an empty variable.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name)
        .ok()
        .filter(|value| !value.trim().is_empty())
}

/// Returns the CloudWatch namespace of headroom's metrics.
pub fn namespace() -> String {
    variable("HEADROOM_NAMESPACE").unwrap_or_else(|| DEFAULT_NAMESPACE.into())
}

/// Returns how long the invocation may spend on calls.
pub fn time_allowed(context: &Context) -> Duration {
    let now = Timestamp::now().as_millisecond() as u64;
    match context.deadline.checked_sub(now) {
        Some(milliseconds) => Duration::from_millis(milliseconds)
            .mul_f64(1.0 - RESERVED_SHARE)
            .min(LONGEST_RUN),
        // `cargo lambda watch` sends a duration as the deadline, which then seems to have passed long ago.
        None => LONGEST_RUN,
    }
}
