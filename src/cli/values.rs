//! Parsers for the values that flags take, with the ranges of the configuration's keys.

use crate::config::{self, limits};
use crate::control::Guard;
use crate::units::Seconds;

pub fn max_wait(text: &str) -> Result<Seconds, String> {
    config::duration(limits::MAX_WAIT)(&text.into())
}

pub fn service_time(text: &str) -> Result<Seconds, String> {
    config::duration(limits::SERVICE_TIME)(&text.into())
}

pub fn startup_time(text: &str) -> Result<Seconds, String> {
    config::duration(limits::STARTUP_TIME)(&text.into())
}

pub fn stop_timeout(text: &str) -> Result<Seconds, String> {
    config::duration(limits::STOP_TIMEOUT)(&text.into())
}

/// Parses how long an override lasts, which is from a minute to 30 days.
#[cfg(feature = "cli")]
pub fn override_length(text: &str) -> Result<Seconds, String> {
    up_to_days(text, 30.0)
}

/// Parses how far to look back. CloudWatch keeps five-minute points for 62 whole days.
#[cfg(feature = "cli")]
pub fn since(text: &str) -> Result<Seconds, String> {
    up_to_days(text, 62.0)
}

/// Parses a duration from a minute to a number of days. The error gives that limit in days, as the help does.
#[cfg(feature = "cli")]
fn up_to_days(text: &str, days: f64) -> Result<Seconds, String> {
    let seconds = config::parse_duration(text)?;
    if !(60.0..=days * crate::units::DAY.0).contains(&seconds) {
        return Err(format!("write a duration from 1m to {days}d"));
    }
    Ok(Seconds(seconds))
}

pub fn guard(text: &str) -> Result<Guard, String> {
    config::guard(&text.into())
}

pub fn share(text: &str) -> Result<f64, String> {
    config::share(&text.into())
}

pub fn percentile(text: &str) -> Result<f64, String> {
    config::number(limits::PERCENTILE)(&text.trim_end_matches('%').into())
}

pub fn concurrency(text: &str) -> Result<u32, String> {
    config::count(limits::CONCURRENCY)(&text.into())
}

pub fn tasks(text: &str) -> Result<u32, String> {
    config::count(limits::TASKS)(&text.into())
}

pub fn price(text: &str) -> Result<f64, String> {
    config::number(limits::PRICE)(&text.trim_start_matches('$').into())
}

/// Parses `200/h`, `5/min`, `100/5m` or `3/s` into messages a second.
pub fn rate(text: &str) -> Result<f64, String> {
    let rate = text.split_once('/').and_then(|(count, period)| {
        let period = period.trim();
        let seconds = if period.starts_with(|letter: char| letter.is_ascii_digit()) {
            config::parse_duration(period)
        } else {
            // A bare unit stands for one of it.
            config::parse_duration(&format!("1{period}"))
        };
        let count: f64 = count.trim().parse().ok()?;
        Some(count / seconds.ok()?)
    });
    rate.filter(|rate| rate.is_finite() && *rate >= 0.0)
        .ok_or_else(|| "write a count and a period, such as 200/h, 30/min or 5/s".into())
}
