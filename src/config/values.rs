//! Parsers for the values that keys and flags take. A number in quotes counts as a number.

use std::ops::RangeInclusive;

use jiff::SpanRelativeTo;
use serde_json::Value;

use super::entry::Parsed;
use crate::redact;
use crate::units::{MINUTE, Seconds};

/// The seconds in a day.
pub const DAY: f64 = crate::units::DAY.0;

/// Parses any text that is not empty. The result may hold a password, so it must never be shown.
pub fn text(value: &Value) -> Parsed<String> {
    match value {
        Value::String(text) if !text.trim().is_empty() && !text.contains('\0') => {
            Ok(text.trim().to_owned())
        }
        Value::Number(number) => Ok(number.to_string()),
        _ => Err("write a name or other text, not empty".into()),
    }
}

/// Parses a name. Names go into logs and metrics, so what may be an address with a password is refused.
pub fn name(value: &Value) -> Parsed<String> {
    Some(text(value)?)
        .filter(|text| redact::is_name(text))
        .ok_or_else(|| "write a name, not a URL, a login or a setting with =".into())
}

pub fn flag(value: &Value) -> Parsed<bool> {
    if let Some(flag) = value.as_bool() {
        return Ok(flag);
    }
    match name(value).unwrap_or_default().to_lowercase().as_str() {
        "true" | "yes" | "on" => Ok(true),
        "false" | "no" | "off" => Ok(false),
        _ => Err("write true or false".into()),
    }
}

/// Returns a parser for a number within `range`.
pub fn number(range: RangeInclusive<f64>) -> impl Fn(&Value) -> Parsed<f64> {
    move |value| {
        let number = name(value)
            .ok()
            .and_then(|text| text.parse().ok())
            .filter(|number| range.contains(number));
        number.ok_or_else(|| format!("write a number from {} to {}", range.start(), range.end()))
    }
}

/// Parses a percentage into a share from 0 to 1. A bare `0.1` might mean a tenth or a thousandth, so only 0 can do
/// without the sign.
pub fn share(value: &Value) -> Parsed<f64> {
    let text = name(value).unwrap_or_default();
    let percent = number(0.0..=100.0)(&text.trim_end_matches('%').into()).ok();
    let percent = percent.filter(|&percent| percent == 0.0 || text.ends_with('%'));
    percent
        .map(|percent| percent / 100.0)
        .ok_or_else(|| "write a percentage with its sign, such as 0.1%, or 0".into())
}

/// Returns a parser for a whole number within `range`.
pub fn count(range: RangeInclusive<u32>) -> impl Fn(&Value) -> Parsed<u32> {
    let (least, most) = range.into_inner();
    move |value| match number(f64::from(least)..=f64::from(most))(value) {
        Ok(number) if number.fract() == 0.0 => Ok(number as u32),
        _ => Err(format!("write a whole number from {least} to {most}")),
    }
}

/// Returns a parser for a duration within `range`, which is in seconds.
pub fn duration(range: RangeInclusive<f64>) -> impl Fn(&Value) -> Parsed<Seconds> {
    move |value| match parse_duration(&name(value).unwrap_or_default())? {
        seconds if range.contains(&seconds) => Ok(Seconds(seconds)),
        _ => Err(format!(
            "write a duration from {} to {}",
            Seconds(*range.start()),
            Seconds(*range.end())
        )),
    }
}

/// Returns the seconds in `90s`, `5m`, `1h30m`, `2d` or a bare number.
pub fn parse_duration(text: &str) -> Parsed<f64> {
    let from_units = || {
        let span: jiff::Span = text.trim().parse().ok()?;
        let duration = span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
        Some(duration.as_secs_f64())
    };
    let seconds = text
        .trim()
        .parse()
        .ok()
        .or_else(from_units)
        .filter(|seconds: &f64| seconds.is_finite() && *seconds >= 0.0);
    seconds
        .ok_or_else(|| "write a duration such as 90s, 5m or 1h30m, or a number of seconds".into())
}

/// Parses the whole seconds between ticks. Each minute begins with a tick, so the result is the longest even part of a
/// minute that is no longer than what was asked for.
pub fn parse_tick(text: &str) -> Parsed<u64> {
    const SHORTEST_TICK: f64 = 10.0;
    let asked = duration(SHORTEST_TICK..=MINUTE.0)(&text.into())?;
    let ticks_a_minute = (MINUTE / asked).ceil() as u64;
    Ok(MINUTE.0 as u64 / ticks_a_minute)
}

/// Returns a parser for the names in `choices`, which ignores case and gives the value beside the name.
pub fn one_of<T: Copy>(choices: &[(&'static str, T)]) -> impl Fn(&Value) -> Parsed<T> {
    move |value| {
        let given = name(value).unwrap_or_default();
        let chosen = choices
            .iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(&given));
        chosen.map(|&(_, choice)| choice).ok_or_else(|| {
            let names: Vec<&str> = choices.iter().map(|&(name, _)| name).collect();
            format!("write one of {}", names.join(", "))
        })
    }
}
