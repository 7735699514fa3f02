//! A service's schedules in words.

use jiff::Timestamp;

use crate::config::ServiceConfig;
use crate::control::{Bounds, Opening, Schedule};
use crate::units::Seconds;

const OPENINGS_SHOWN: usize = 3;

/// Returns a sentence for each schedule, with its next openings in its own time zone.
pub fn openings(config: &ServiceConfig, now: i64) -> Vec<String> {
    let schedules = config.schedules.iter().enumerate();
    schedules
        .map(|(index, schedule)| format!("schedules[{index}] {}", when_open(schedule, now)))
        .collect()
}

/// Says whether a schedule is open now, and when it opens next.
fn when_open(schedule: &Schedule, now: i64) -> String {
    let next: Vec<String> =
        std::iter::successors(schedule.next_opening(now), |&at| schedule.next_opening(at))
            .take(OPENINGS_SHOWN)
            .filter_map(|at| local_time(schedule, at))
            .collect();
    let open = if schedule.open_within(now, Seconds::ZERO) {
        "is open now, and "
    } else {
        ""
    };
    if next.is_empty() {
        return format!("{open}will never open again");
    }
    let zone = schedule.time_zone.iana_name().unwrap_or("UTC");
    format!("{open}opens next on {} ({zone})", next.join(", "))
}

fn local_time(schedule: &Schedule, at: i64) -> Option<String> {
    let time = schedule
        .time_zone
        .to_datetime(Timestamp::from_second(at).ok()?);
    Some(time.strftime("%a %Y-%m-%d %H:%M").to_string())
}

/// Returns a warning, with its remedy, for each thing in the schedules that is probably not as its author meant it.
pub fn doubts(config: &ServiceConfig) -> Vec<String> {
    let mut warnings = Vec::new();
    for (index, schedule) in config.schedules.iter().enumerate() {
        let mut doubts = bounds_doubts(schedule, config.whole_bounds());
        doubts.extend(cron_doubt(&schedule.opening));
        warnings.extend(
            doubts
                .iter()
                .map(|doubt| format!("schedules[{index}]: {doubt}")),
        );
    }
    warnings
}

/// Warns of a schedule's bounds that lie outside the service's, since a schedule can only narrow those.
fn bounds_doubts(schedule: &Schedule, Bounds { min, max }: Bounds) -> Vec<String> {
    let mut doubts = Vec::new();
    let mut warn = |key: &str, tasks: u32, remedy: &str| {
        doubts.push(format!(
            "{key}: {tasks} is outside the service's own {min} to {max}, which still apply; {remedy}"
        ));
    };
    if let Some(tasks) = schedule.min_tasks {
        if tasks < min {
            warn(
                "min_tasks",
                tasks,
                "lower its min_tasks, and schedule the higher one",
            );
        }
        if tasks > max {
            warn("min_tasks", tasks, "raise its max_tasks");
        }
    }
    if let Some(tasks) = schedule.max_tasks
        && tasks > max
    {
        warn(
            "max_tasks",
            tasks,
            "raise its max_tasks, and schedule the lower one",
        );
    }
    doubts
}

/// Warns of a cron expression whose days are easy to get wrong.
fn cron_doubt(opening: &Opening) -> Option<String> {
    let Opening::Cron(_, text) = opening else {
        return None;
    };
    let [minute, hour, day, month, weekday] = text.split_whitespace().collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let is_any = |field: &str| field == "*" || field == "?";
    if day == "?" && weekday.starts_with(|first: char| first.is_ascii_digit()) {
        Some(format!(
            "cron: \"{text}\" looks like one of AWS's, where 1 is Sunday, but here 1 is Monday; name the days, as in MON-FRI"
        ))
    } else if !is_any(day) && !is_any(weekday) && !weekday.starts_with('+') {
        Some(format!(
            "cron: \"{text}\" opens on those days and also on every such weekday; for only the days that are both, write \"{minute} {hour} {day} {month} +{weekday}\""
        ))
    } else {
        None
    }
}
