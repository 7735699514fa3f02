//! Last year's sharp rushes in the two months ahead. A rush that came once may not come again, so the
//! forecast leaves them to the owner, who knows.

use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

use crate::cli::study::Rush;
use crate::cloudwatch::counters::{Origin, SENT};
use crate::failure::Answer;
use crate::metrics::Metrics;
use crate::series::{Range, Series};
use crate::units::{Seconds, median};

const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;
/// The search covers this many seconds, from a year ago today.
const AHEAD: i64 = 61 * DAY;
/// An hour of a rush has more than this many times the messages of a usual day's busiest hour.
const SHARP: f64 = 2.5;
const MOST_LISTED: usize = 10;

/// Reads last year's messages, and returns its largest rushes, each with a schedule that would meet it.
pub async fn rushes(
    cloud: &impl Metrics,
    origin: Origin<'_>,
    service_time: Seconds,
    now: i64,
) -> Answer<Vec<Rush>> {
    let start = now / HOUR * HOUR - 365 * DAY;
    let queries = SENT.queries(
        origin,
        Range {
            start,
            end: start + AHEAD,
            period: HOUR,
        },
    );
    let series: Vec<Series> = cloud
        .read_metrics(&queries)
        .await
        .into_iter()
        .collect::<Answer<_>>()?;
    let hours = SENT.combine_settled(&series, i64::MAX);
    let concurrency = origin.tier.rules.first_concurrency();
    let tasks_for =
        |messages_an_hour: f64| concurrency.tasks(messages_an_hour / HOUR as f64 * service_time.0);
    Ok(find(&hours, tasks_for))
}

/// Returns the largest rushes in a series of messages by the hour, in order of time.
/// `tasks_for` gives the tasks that so many messages an hour need.
fn find(hours: &[(i64, f64)], tasks_for: impl Fn(f64) -> u32) -> Vec<Rush> {
    let days = hours.chunk_by(|(a, _), (b, _)| a / DAY == b / DAY);
    let usual_peak = median(days.map(peak).collect()).unwrap_or(0.0);
    // One task more is no rush, whatever the factor.
    let is_rush = |messages: f64| {
        messages > SHARP * usual_peak && tasks_for(messages) > tasks_for(usual_peak) + 1
    };
    let rush_hours: Series = hours
        .iter()
        .copied()
        .filter(|&(_, messages)| is_rush(messages))
        .collect();
    let mut rushes: Vec<Rush> = rush_hours
        .chunk_by(|(earlier, _), (later, _)| later - earlier == HOUR)
        .filter_map(|hours| rush(hours, tasks_for(peak(hours))))
        .collect();
    rushes.sort_by(|a, b| b.messages_an_hour.total_cmp(&a.messages_an_hour));
    rushes.truncate(MOST_LISTED);
    rushes.sort_by_key(|rush| rush.start);
    rushes
}

/// Returns the messages of the busiest hour.
fn peak(hours: &[(i64, f64)]) -> f64 {
    hours
        .iter()
        .map(|&(_, messages)| messages)
        .fold(0.0, f64::max)
}

/// Returns consecutive hours as a rush, with a schedule that runs `tasks` at the same time a year later.
fn rush(hours: &[(i64, f64)], tasks: u32) -> Option<Rush> {
    let &(first_hour, _) = hours.first()?;
    let start = Timestamp::from_second(first_hour).ok()?;
    let length = hours.len() as i64;
    let a_year_later = TimeZone::UTC
        .to_datetime(start)
        .checked_add(1.year())
        .ok()?;
    let from = a_year_later.strftime("%Y-%m-%d %H:%M");
    Some(Rush {
        start,
        hours: length,
        messages_an_hour: peak(hours),
        schedule: format!("{{ from: \"{from}\", duration: {length}h, min_tasks: {tasks} }}"),
    })
}

#[test]
fn a_rush_is_listed_with_a_schedule_that_loads_and_the_daily_peak_is_not() {
    let count = |hour: i64| {
        if (250..253).contains(&hour) {
            36_000.0
        } else if hour % 24 == 12 {
            3600.0
        } else {
            100.0
        }
    };
    let hours: Vec<_> = (0..61 * 24)
        .map(|hour| (1_767_225_600 + hour * HOUR, count(hour)))
        .collect();
    let rushes = find(&hours, |an_hour| (an_hour / 360.0) as u32);
    assert_eq!(
        Vec::from_iter(rushes.iter().map(|rush| &rush.schedule)),
        [r#"{ from: "2027-01-11 10:00", duration: 3h, min_tasks: 100 }"#]
    );
    assert_eq!(
        crate::config::testing::service(&format!("schedules: [{}]", rushes[0].schedule))
            .schedules
            .len(),
        1
    );
}
