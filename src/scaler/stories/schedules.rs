//! Scheduled bounds.

use jiff::Timestamp;

use super::Story;
use crate::config::testing::service;
use crate::control::{Bounds, bounds_at};
use crate::units::Seconds;

fn at(time: &str) -> i64 {
    time.parse::<Timestamp>().unwrap().as_second()
}

/// The times (UTC) at which a window opens and closes in the 36 hours from `from`.
fn edges(schedule: &str, from: &str) -> Vec<String> {
    let config = service(&format!("schedules: [{{{schedule}, min_tasks: 9}}]"));
    let open = |now: i64| bounds_at(config.bounds, &config.schedules, now, Seconds::ZERO).min == 9;
    let times = (0..36 * 60)
        .map(|minute| at(from) + 60 * minute)
        .filter(|&now| open(now) != open(now - 60));
    times
        .map(|now| {
            Timestamp::from_second(now)
                .unwrap()
                .strftime("%d %H:%M")
                .to_string()
        })
        .collect()
}

#[test]
fn a_window_follows_the_local_clock_across_both_changes() {
    let lunch = "cron: '0 12 * * *', duration: 1h, time_zone: America/New_York";
    assert_eq!(
        edges(lunch, "2026-03-07T12:00Z"),
        ["07 17:00", "07 18:00", "08 16:00", "08 17:00"]
    );
    assert_eq!(
        edges(lunch, "2026-10-31T12:00Z"),
        ["31 16:00", "31 17:00", "01 17:00", "01 18:00"]
    );
}

#[test]
fn a_skipped_time_opens_after_the_gap_and_a_repeated_one_opens_once() {
    let night =
        |clock| format!("cron: '{clock} * * *', duration: 20m, time_zone: America/New_York");
    assert_eq!(
        edges(&night("30 2"), "2026-03-07T12:00Z"),
        ["08 07:00", "08 07:20"]
    );
    assert_eq!(
        edges(&night("30 1"), "2026-10-31T12:00Z"),
        ["01 05:30", "01 05:50"]
    );
}

#[test]
fn a_window_runs_past_midnight_into_a_day_that_its_cron_does_not_name() {
    assert_eq!(
        edges("cron: '0 22 * * FRI', duration: 5h", "2026-03-06T12:00Z"),
        ["06 22:00", "07 03:00"]
    );
}

#[test]
fn a_window_may_open_once_on_the_last_day_on_a_numbered_weekday_or_on_a_weekday_among_some_days() {
    assert_eq!(
        edges(
            "from: '2027-03-09 09:00', duration: 3h, time_zone: Europe/Paris",
            "2027-03-08T12:00Z"
        ),
        ["09 08:00", "09 11:00"]
    );
    assert_eq!(
        edges("cron: '0 22 L * *', duration: 1h", "2026-02-27T12:00Z"),
        ["28 22:00", "28 23:00"]
    );
    assert_eq!(
        edges("cron: '0 0 * 11 THU#4', duration: 1h", "2026-11-25T12:00Z"),
        ["26 00:00", "26 01:00"]
    );
    let friday = "cron: '0 0 23-29 11 +FRI', duration: 1h";
    assert_eq!(
        (
            edges(friday, "2026-11-19T12:00Z").len(),
            edges(friday, "2026-11-25T18:00Z")[0].as_str()
        ),
        (0, "27 00:00")
    );
}

#[test]
fn the_highest_minimum_and_the_lowest_maximum_apply_and_the_maximum_wins() {
    let always = |limit: &str| format!("{{cron: '0 0 * * *', duration: 1d, {limit}}}");
    let bounds = |limits: &[&str]| {
        let config = service(&format!(
            "schedules: [{}]",
            limits
                .iter()
                .map(|limit| always(limit))
                .collect::<Vec<_>>()
                .join(",")
        ));
        bounds_at(
            config.bounds,
            &config.schedules,
            at("2026-03-04T12:00Z"),
            Seconds::ZERO,
        )
    };
    assert_eq!(
        bounds(&[
            "min_tasks: 5",
            "min_tasks: 8",
            "max_tasks: 30",
            "max_tasks: 20"
        ]),
        Bounds { min: 8, max: 20 }
    );
    assert_eq!(
        bounds(&["min_tasks: 8", "max_tasks: 0"]),
        Bounds { min: 0, max: 0 }
    );
}

#[test]
fn a_scheduled_minimum_is_running_when_its_window_opens() {
    let mut story = Story::new(
        "schedules: [{cron: '30 12 * * *', duration: 30m, min_tasks: 20}]",
        1,
    );
    story.service().startup_times = vec![240.0];
    let counts = story.run(75);
    let launched = counts.iter().position(|&tasks| tasks == 20).unwrap() + 1;
    assert!(
        (22..=25).contains(&launched),
        "launched at 12:{launched}, and a task takes four minutes"
    );
    assert_eq!((counts[58], counts[74]), (20, 1));
}
