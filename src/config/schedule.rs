//! One item of a service's `schedules`.

use std::sync::Arc;

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::Value;

use super::entry::{Entry, Parsed, items};
use super::limits;
use super::values::{DAY, count, duration, name};
use crate::control::Schedule;

pub const KEYS: [&str; 5] = ["cron", "duration", "time_zone", "min_tasks", "max_tasks"];

pub fn read_all(value: &Value) -> Result<Arc<[Schedule]>, String> {
    if items(value).len() > limits::SCHEDULES {
        return Err(format!("schedules: list at most {} for a service", limits::SCHEDULES));
    }
    let numbered = items(value).iter().enumerate();
    numbered.map(|(index, item)| read(item).map_err(|error| format!("schedules[{index}]: {error}"))).collect()
}

fn read(value: &Value) -> Result<Schedule, String> {
    let entry = Entry::new(value, &Value::Null, &KEYS)?;
    let schedule = Schedule {
        cron: entry.required("cron", cron, "the time at which the window opens, such as \"30 11 * * MON-FRI\"")?,
        duration: entry.required("duration", duration(60.0..=366.0 * DAY), "the window's length, such as 2h")?,
        time_zone: entry.optional("time_zone", time_zone)?.unwrap_or(TimeZone::UTC),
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

fn cron(value: &Value) -> Parsed<Cron> {
    let remedy = |cause: &dyn std::fmt::Display| {
        format!("write five fields (minute hour day month weekday), such as \"30 11 * * MON-FRI\" ({cause})")
    };
    // Fixed times open once on the night that the clocks go back, and still open when they go forward.
    let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed);
    let parser = parser.fixed_time_rule(FixedTimeRule::NoWildcard).build();
    let cron = parser.parse(&name(value)?).map_err(|error| remedy(&error))?;
    let ever = cron.find_next_occurrence(&Timestamp::UNIX_EPOCH.to_zoned_datetime(TimeZone::UTC), false);
    ever.map(|_| cron).map_err(|_| remedy(&"no such date exists"))
}

fn time_zone(value: &Value) -> Parsed<TimeZone> {
    let zone = TimeZone::get(&name(value)?).ok().filter(|zone| !zone.is_unknown());
    zone.ok_or_else(|| "unknown time zone; write an IANA name such as Europe/Berlin".into())
}
