//! One item of a service's `schedules`.

use std::sync::Arc;

use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::Value;

use super::entry::{Entry, Parsed, items};
use super::limits;
use super::values::{DAY, count, duration, name};
use crate::control::{Opening, Schedule};

pub const KEYS: [&str; 6] = ["cron", "from", "duration", "time_zone", "min_tasks", "max_tasks"];

pub fn read_all(value: &Value) -> Result<Arc<[Schedule]>, String> {
    if items(value).len() > limits::SCHEDULES {
        return Err(format!("schedules: list at most {} for a service", limits::SCHEDULES));
    }
    let numbered = items(value).iter().enumerate();
    numbered.map(|(index, item)| read(item).map_err(|error| format!("schedules[{index}]: {error}"))).collect()
}

fn read(value: &Value) -> Result<Schedule, String> {
    let entry = Entry::new(value, &Value::Null, &KEYS)?;
    let time_zone = entry.optional("time_zone", time_zone)?.unwrap_or(TimeZone::UTC);
    let opening = match (entry.optional("cron", cron)?, entry.optional("from", |value| once(value, &time_zone))?) {
        (Some(opening), None) | (None, Some(opening)) => opening,
        (None, None) => return Err("cron is missing; add it with the times at which the window opens, such as \"30 11 * * MON-FRI\", or add from".into()),
        (Some(_), Some(_)) => return Err(entry.error("from", "a window opens by cron or once; remove one of the two")),
    };
    let schedule = Schedule {
        opening,
        duration: entry.required("duration", duration(60.0..=366.0 * DAY), "the window's length, such as 2h")?,
        time_zone,
        min_tasks: entry.optional("min_tasks", count(limits::TASKS))?,
        max_tasks: entry.optional("max_tasks", count(limits::TASKS))?,
    };
    match (schedule.min_tasks, schedule.max_tasks) {
        (None, None) => Err("it changes nothing; add min_tasks, max_tasks or both".into()),
        (Some(min), Some(max)) if min > max => {
            Err(entry.error("min_tasks", &format!("lower it to max_tasks ({max}) or less")))
        }
        _ => Ok(schedule),
    }
}

fn cron(value: &Value) -> Parsed<Opening> {
    let remedy = |cause: &dyn std::fmt::Display| {
        format!("write five fields (minute hour day month weekday), such as \"30 11 * * MON-FRI\" ({cause})")
    };
    // Fixed times open once on the night that the clocks go back, and still open when they go forward.
    let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed);
    let parser = parser.fixed_time_rule(FixedTimeRule::NoWildcard).build();
    let cron = parser.parse(&name(value)?).map_err(|error| remedy(&error))?;
    let ever = cron.find_next_occurrence(&Timestamp::UNIX_EPOCH.to_zoned_datetime(TimeZone::UTC), false);
    ever.map_err(|_| remedy(&"no such date exists"))?;
    Ok(Opening::Cron(Box::new(cron), name(value)?))
}

fn once(value: &Value, zone: &TimeZone) -> Parsed<Opening> {
    let text = name(value)?;
    let at = text.parse().ok().or_else(|| zone.to_timestamp(text.parse().ok()?).ok());
    at.map(Opening::Once).ok_or_else(|| "write a date and a time, such as \"2027-03-09 09:00\"".into())
}

fn time_zone(value: &Value) -> Parsed<TimeZone> {
    let zone = TimeZone::get(&name(value)?).ok().filter(|zone| !zone.is_unknown());
    zone.ok_or_else(|| "unknown time zone; write an IANA name such as Europe/Berlin".into())
}
