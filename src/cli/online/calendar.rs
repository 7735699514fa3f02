//! A service's schedules in words.

use jiff::Timestamp;

use crate::config::ServiceConfig;
use crate::control::{Bounds, Opening, Schedule};
use crate::units::Seconds;

/// A sentence for each schedule, with its next three openings in its own zone.
pub fn openings(config: &ServiceConfig, now: i64) -> Vec<String> {
    let sentence = |(index, schedule): (usize, &Schedule)| {
        let next =
            std::iter::successors(schedule.next_opening(now), |&at| schedule.next_opening(at))
                .take(3);
        let local = |at| {
            Some(
                schedule
                    .time_zone
                    .to_datetime(Timestamp::from_second(at).ok()?)
                    .strftime("%a %Y-%m-%d %H:%M")
                    .to_string(),
            )
        };
        let (next, open) = (
            next.filter_map(local).collect::<Vec<_>>(),
            if schedule.open_within(now, Seconds::ZERO) {
                "is open now, and "
            } else {
                ""
            },
        );
        match next.is_empty() {
            true => format!("schedules[{index}] {open}will never open again"),
            false => format!(
                "schedules[{index}] {open}opens next on {} ({})",
                next.join(", "),
                schedule.time_zone.iana_name().unwrap_or("UTC")
            ),
        }
    };
    config.schedules.iter().enumerate().map(sentence).collect()
}

/// What is probably not as its author meant it, each with its remedy.
pub fn doubts(config: &ServiceConfig) -> Vec<String> {
    let of_one = |(index, schedule): (usize, &Schedule)| {
        let doubts = of_limits(schedule, config.whole_bounds())
            .into_iter()
            .chain(of_cron(&schedule.opening));
        doubts.map(move |doubt| format!("schedules[{index}]: {doubt}"))
    };
    config
        .schedules
        .iter()
        .enumerate()
        .flat_map(of_one)
        .collect()
}

/// Schedules only narrow the service's own bounds.
fn of_limits(schedule: &Schedule, Bounds { min, max }: Bounds) -> Vec<String> {
    let limits = [
        (
            "min_tasks",
            schedule.min_tasks.filter(|&tasks| tasks < min),
            "lower its min_tasks, and schedule the higher one",
        ),
        (
            "min_tasks",
            schedule.min_tasks.filter(|&tasks| tasks > max),
            "raise its max_tasks",
        ),
        (
            "max_tasks",
            schedule.max_tasks.filter(|&tasks| tasks > max),
            "raise its max_tasks, and schedule the lower one",
        ),
    ];
    let doubt = |(key, tasks, remedy): (&str, Option<u32>, &str)| {
        Some(format!(
            "{key}: {} is outside the service's own {min} to {max}, which still apply; {remedy}",
            tasks?
        ))
    };
    limits.into_iter().filter_map(doubt).collect()
}

fn of_cron(opening: &Opening) -> Option<String> {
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
