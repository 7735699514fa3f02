//! Reads a service's `schedules`.

use std::sync::Arc;

use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::entry::{Entry, Parsed, items, required};
use super::key_types::{Name, Tasks, Window, key_type, string_schema};
use super::limits;
use super::values::name;
use crate::control::{Opening, Schedule};

/// The pattern by which editors and Terraform check a cron expression: five fields, each within its range as far as a
/// pattern can say.
pub const CRON: &str = r"^ *(@[a-z]+|([0-5]?[0-9]|[*?])([-,]([0-5]?[0-9]|[*])|/[0-9]+)* +([01]?[0-9]|2[0-3]|[*?])([-,]([01]?[0-9]|2[0-3]|[*])|/[0-9]+)* +[0-9*?LW,/-]+ +[0-9A-Za-z*?,/-]+ +[0-9A-Za-z*?#+,/-]+) *$";

key_type!(
    Cron(Opening),
    cron,
    json!({ "type": "string", "pattern": CRON })
);
key_type!(Zone(TimeZone), time_zone, string_schema());

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "schedule", extend("required" = ["duration"]))]
pub struct Keys {
    /// When the window opens: minute, hour, day of the month, month and weekday.
    cron: Option<Cron>,
    /// The date and time of a window that opens once, in place of cron.
    from: Option<Name>,
    /// How long the window stays open.
    duration: Option<Window>,
    /// The IANA zone of cron or from.
    time_zone: Option<Zone>,
    /// The fewest tasks while the window is open.
    min_tasks: Option<Tasks>,
    /// The most tasks while the window is open.
    max_tasks: Option<Tasks>,
}

pub fn read_all(value: &Value) -> Result<Arc<[Schedule]>, String> {
    if items(value).len() > limits::SCHEDULES {
        return Err(format!(
            "schedules: list at most {} for a service",
            limits::SCHEDULES
        ));
    }
    let numbered = items(value).iter().enumerate();
    numbered
        .map(|(index, item)| read(item).map_err(|error| format!("schedules[{index}]: {error}")))
        .collect()
}

fn read(value: &Value) -> Result<Schedule, String> {
    let (keys, entry) = Entry::read::<Keys>(value, &Value::Null)?;
    let time_zone = keys.time_zone.map_or(TimeZone::UTC, |zone| zone.0);
    let from = keys
        .from
        .map(|from| once(&from.0, &time_zone))
        .transpose()
        .map_err(|remedy| entry.error("from", &remedy))?;
    let opening = match (keys.cron.map(|cron| cron.0), from) {
        (Some(opening), None) | (None, Some(opening)) => opening,
        (None, None) => return Err("cron is missing; add it with the times at which the window opens, such as \"30 11 * * MON-FRI\", or add from".into()),
        (Some(_), Some(_)) => return Err(entry.error("from", "a window opens by cron or once; remove one of the two")),
    };
    let schedule = Schedule {
        opening,
        duration: required(keys.duration, "duration", "the window's length, such as 2h")?.0,
        time_zone,
        min_tasks: keys.min_tasks.map(|tasks| tasks.0),
        max_tasks: keys.max_tasks.map(|tasks| tasks.0),
    };
    match (schedule.min_tasks, schedule.max_tasks) {
        (None, None) => Err("it changes nothing; add min_tasks, max_tasks or both".into()),
        (Some(min), Some(max)) if min > max => Err(entry.error(
            "min_tasks",
            &format!("lower it to max_tasks ({max}) or less"),
        )),
        _ => Ok(schedule),
    }
}

/// Parses a cron expression, and refuses one that matches no date.
fn cron(value: &Value) -> Parsed<Opening> {
    const REMEDY: &str = "write five fields (minute hour day month weekday), each within its range, such as \"30 11 * * MON-FRI\"";
    // Fixed times open once on the night that the clocks go back, and still open when they go forward.
    let parser = CronParser::builder()
        .seconds(Seconds::Disallowed)
        .year(Year::Disallowed);
    let parser = parser.fixed_time_rule(FixedTimeRule::NoWildcard).build();
    let cron = parser.parse(&name(value)?).map_err(|_| REMEDY)?;
    let first_opening = cron.find_next_occurrence(
        &Timestamp::UNIX_EPOCH.to_zoned_datetime(TimeZone::UTC),
        false,
    );
    first_opening.map_err(|_| format!("no such date exists; {REMEDY}"))?;
    Ok(Opening::Cron(Box::new(cron), name(value)?))
}

/// Parses the time of a window that opens once. A time without an offset is taken to be in `zone`.
fn once(text: &str, zone: &TimeZone) -> Parsed<Opening> {
    let at = text
        .parse()
        .ok()
        .or_else(|| zone.to_timestamp(text.parse().ok()?).ok());
    at.map(Opening::Once)
        .ok_or_else(|| "write a date and a time, such as \"2027-03-09 09:00\"".into())
}

fn time_zone(value: &Value) -> Parsed<TimeZone> {
    let zone = TimeZone::get(&name(value)?)
        .ok()
        .filter(|zone| !zone.is_unknown());
    zone.ok_or_else(|| "unknown time zone; write an IANA name such as Europe/Berlin".into())
}
