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
const AHEAD: i64 = 61 * DAY;
/// A rush has this many times the busiest hour of a usual day.
const SHARP: f64 = 2.5;
const MOST_LISTED: usize = 10;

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
    Ok(find(&SENT.combine_settled(&series, i64::MAX), |an_hour| {
        origin
            .tier
            .rules
            .first_concurrency()
            .tasks(an_hour / 3600.0 * service_time.0)
    }))
}

fn find(hours: &[(i64, f64)], tasks_for: impl Fn(f64) -> u32) -> Vec<Rush> {
    let peak = |hours: &[(i64, f64)]| hours.iter().map(|hour| hour.1).fold(0.0, f64::max);
    let usual = median(
        hours
            .chunk_by(|a, b| a.0 / DAY == b.0 / DAY)
            .map(peak)
            .collect(),
    )
    .unwrap_or(0.0);
    // One task more is no rush, whatever the factor.
    let sharp: Vec<_> = hours
        .iter()
        .copied()
        .filter(|&(_, count)| count > SHARP * usual && tasks_for(count) > tasks_for(usual) + 1)
        .collect();
    let rush = |hours: &[(i64, f64)]| {
        let (start, length) = (Timestamp::from_second(hours[0].0).ok()?, hours.len() as i64);
        let from = TimeZone::UTC
            .to_datetime(start)
            .checked_add(1.year())
            .ok()?
            .strftime("%Y-%m-%d %H:%M");
        let schedule = format!(
            "{{ from: \"{from}\", duration: {length}h, min_tasks: {} }}",
            tasks_for(peak(hours))
        );
        Some(Rush {
            start,
            hours: length,
            messages_an_hour: peak(hours),
            schedule,
        })
    };
    let mut rushes: Vec<Rush> = sharp
        .chunk_by(|a, b| b.0 - a.0 == HOUR)
        .filter_map(rush)
        .collect();
    rushes.sort_by(|a, b| b.messages_an_hour.total_cmp(&a.messages_an_hour));
    rushes.truncate(MOST_LISTED);
    rushes.sort_by_key(|rush| rush.start);
    rushes
}

#[test]
fn a_rush_is_listed_with_a_schedule_that_loads_and_the_daily_peak_is_not() {
    let count = |hour: i64| {
        if (250..253).contains(&hour) {
            36_000.0
        } else {
            [100.0, 3600.0][usize::from(hour % 24 == 12)]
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
