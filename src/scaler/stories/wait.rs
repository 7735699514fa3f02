//! The `wait` policy.

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use super::{START, Story};
use crate::cloudwatch::counters::SENT;
use crate::config::testing::service;
use crate::control::Reason;

#[test]
fn steady_traffic_gets_erlang_cs_count_of_14_and_then_holds() {
    Story::warm_and_cold(
        "max_wait: 20s, percentile: 80, scale_in_guard: in_flight",
        40,
        |mut story| {
            story.steady(200.0 / 60.0, 10);
            let counts = story.run(70);
            let never_rises = counts.is_sorted_by(|earlier, later| earlier >= later);
            assert!(never_rises && counts[5..] == [14; 65], "{counts:?}");
        },
    );
}

#[test]
fn the_service_time_is_measured_on_the_first_tick_when_the_queue_has_history() {
    let mut story = Story::new("max_wait: 0s", 20);
    story.steady(600.0, 20);
    story.cloud.advance(3600);
    assert_eq!(story.next_service_time(), 2.0);
    assert!(
        story.desired() >= 29,
        "Erlang C asks for 29, not {}",
        story.desired()
    );
}

#[test]
fn a_scale_in_does_not_shorten_the_service_time_of_minutes_that_no_tick_saw() {
    Story::warm_and_cold("scale_in_guard: in_flight", 20, |mut story| {
        story.switch_off_standby();
        story.steady(60.0, 20);
        story.cloud.advance(3600);
        story.steady(6.0, 2);
        story.run(8);
        assert!(story.desired() <= 4, "{}", story.desired());
        let measured = story.next_service_time();
        assert!((19.0..21.0).contains(&measured), "{measured}");
    });
}

#[test]
fn work_done_between_distant_ticks_does_not_shorten_the_service_time() {
    Story::warm_and_cold("", 2, |mut story| {
        story.steady(24.0, 2);
        story.run(20);
        story.steady(240.0, 20);
        story.cloud.advance(180);
        story.steady(24.0, 2);
        story.run(6);
        assert_eq!(story.next_service_time().round(), 5.0);
    });
}

#[test]
fn the_start_up_time_comes_from_ecs_unless_it_is_stated() {
    for (keys, expected) in [("", 150.0), ("startup_time: 20s", 20.0)] {
        let mut story = Story::new(keys, 2);
        story.service().startup_times = vec![140.0, 160.0, -3.0];
        assert_eq!(
            story.tick().situation.unwrap().estimate.startup_time.0,
            expected
        );
    }
}

#[test]
fn without_a_service_time_a_backlog_at_most_doubles_the_tasks_each_start_up_time() {
    Story::warm_and_cold("startup_time: 3m", 3, |mut story| {
        story.depth(0, 0);
        story.run(3);
        // The first new tasks have started by the fourth minute.
        let counts = story.run_with(5, |story, minute| {
            story.depth(10_000, if minute < 3 { 3 } else { 6 })
        });
        assert_eq!(counts, [6, 6, 6, 12, 12]);
    });
}

#[test]
fn a_backlog_gets_the_tasks_that_start_it_in_time_and_not_twice_as_many() {
    let mut story = Story::new("service_time: 10s, max_wait: 5m, max_tasks: 500", 1);
    story.run(10);
    story.depth(1000, 1);
    // A task that is asked for now has about four minutes, in which it starts 25 of them.
    assert!(matches!(story.next_reason(), Reason::CatchUp { .. }));
    assert!((40..80).contains(&story.desired()), "{}", story.desired());
}

#[test]
fn a_higher_percentile_tolerates_a_shorter_backlog_on_a_small_queue() {
    let longest_backlog = |percentile: u32| {
        let mut story = Story::new(
            &format!("service_time: 2m, max_wait: 10m, percentile: {percentile}"),
            4,
        );
        story.steady(2.0, 4);
        story.run(20);
        let gets_workers = |waiting: &u64| {
            story.depth(*waiting, 4);
            story
                .tick()
                .reasons()
                .any(|reason| matches!(reason, Reason::CatchUp { .. }))
        };
        (1..100).find(gets_workers).unwrap()
    };
    assert!(longest_backlog(99) < longest_backlog(80));
}

#[test]
fn one_high_reading_under_a_loose_promise_does_not_start_tasks_only_to_stop_them_at_once() {
    let mut story = Story::new(
        "service_time: 10s, max_wait: 30m, scale_in_guard: in_flight",
        10,
    );
    story.steady(60.0, 10);
    story.run(20);
    let mut count_at = |waiting| {
        story.depth(waiting, 10);
        story.tick_after(15);
        story.desired()
    };
    let counts = [1000, 1000, 1000, 1400, 1000, 1000].map(&mut count_at);
    assert!(
        counts[3] > counts[2] && counts[5] >= counts[3],
        "{counts:?}"
    );
}

#[test]
fn a_single_batch_of_long_jobs_gets_about_a_worker_for_each_even_under_a_tight_promise() {
    let mut story = Story::new("service_time: 30m, max_wait: 10s, max_tasks: 5000", 1);
    story.run(10);
    story.depth(700, 1);
    assert!((701..900).contains(&story.run(1)[0]), "{}", story.desired());
}

#[test]
fn a_tighter_promise_never_gets_fewer_tasks_for_the_same_traffic() {
    let counts = [0, 10, 60, 600].map(|max_wait| {
        let mut story = Story::new(
            &format!("service_time: 6s, max_wait: {max_wait}, scale_in_guard: in_flight"),
            60,
        );
        story.steady(200.0, 20);
        story.run(30)[29]
    });
    assert!(
        counts.is_sorted_by(|a, b| a >= b) && counts[0] > counts[3],
        "{counts:?}"
    );
}

/// The step keeps 40 workers busy. With five too few, it takes over two minutes until a message waits for 20 s.
const ENOUGH_FOR_THE_STEP: u32 = 35;

/// Eight days on which traffic rose twentyfold at 12:30 for two hours. The story begins at 12:00.
fn with_a_daily_step(max_wait: u32, keys: &str) -> Story {
    let story = Story::new(
        &format!("service_time: 6s, max_wait: {max_wait}, scale_in_guard: in_flight, {keys}"),
        4,
    );
    for minute in START / 60 - 8 * 1440..START / 60 {
        let a_minute = if (750..870).contains(&(minute % 1440)) {
            400.0
        } else {
            20.0
        };
        story.queue().minutes.insert(
            minute * 60,
            [a_minute, a_minute, a_minute, 0.0, a_minute / 10.0],
        );
    }
    story.steady(20.0, 2);
    story
}

#[test]
fn the_forecast_has_tasks_running_before_a_daily_step() {
    let mut story = with_a_daily_step(20, "forecast: true");
    assert!(story.run(29)[20] < 8, "and not long before");
    assert!(
        story.service().tasks.running >= ENOUGH_FOR_THE_STEP,
        "at 12:29, {:?}",
        story.service().tasks
    );
    assert!(with_a_daily_step(20, "forecast: false").run(30)[29] < 8);
}

#[test]
fn the_longer_messages_may_wait_the_less_is_started_ahead_of_a_step() {
    let counts = [20, 120, 1800]
        .map(|max_wait| with_a_daily_step(max_wait, "startup_time: 60s").run(30)[29]);
    assert!(
        counts[0] >= ENOUGH_FOR_THE_STEP && (10..25).contains(&counts[1]) && counts[2] <= 4,
        "{counts:?}"
    );
}

#[test]
fn a_holiday_costs_minutes_of_spare_tasks() {
    let spare_minutes = with_a_daily_step(20, "")
        .run(120)
        .iter()
        .filter(|&&tasks| tasks >= 8)
        .count();
    assert!((1..=8).contains(&spare_minutes), "{spare_minutes}");
}

#[test]
fn a_wrong_forecast_does_not_hold_back_a_scale_out() {
    // At 14:30 every earlier day fell quiet; today a surge comes instead.
    let surge = |keys| {
        let mut story = with_a_daily_step(20, keys);
        story.service().tasks.desired = 40;
        story.steady(400.0, 40);
        story.run(148);
        story.depth(600, u64::from(story.desired()));
        story.run(1)[0]
    };
    assert!(surge("forecast: true") >= surge("forecast: false").max(80));
}

#[test]
fn a_rush_on_the_first_or_the_last_of_each_month_is_met_on_that_day_alone() {
    let ready_at_two = |today: &str, rush_on: fn(Date) -> bool| {
        let start = format!("{today}T01:40:07Z")
            .parse::<Timestamp>()
            .unwrap()
            .as_second();
        let mut story = Story::of(
            vec![service(
                "max_wait: 20s, max_tasks: 500, scale_in_guard: in_flight",
            )],
            4,
            start,
        );
        for minute in start / 60 - 63 * 1440..start / 60 {
            let date = TimeZone::UTC
                .to_datetime(Timestamp::from_second(minute * 60).unwrap())
                .date();
            let a_minute = if rush_on(date) && (120..150).contains(&(minute % 1440)) {
                600.0
            } else {
                12.0
            };
            story.queue().minutes.insert(
                minute * 60,
                [a_minute, a_minute, a_minute, 0.0, a_minute / 6.0],
            );
        }
        story.steady(12.0, 2);
        story.run(19);
        story.service().tasks.running
    };
    let first = |date: Date| date.day() == 1;
    let last = |date: Date| date == date.last_of_month();
    assert!(ready_at_two("2026-03-01", first) >= 50 && ready_at_two("2026-04-30", last) >= 50);
    assert!(
        ["2026-03-02", "2026-03-08", "2026-03-31"]
            .iter()
            .all(|day| ready_at_two(day, first) <= 5)
    );
}

#[test]
fn a_batch_every_half_hour_is_learnt_within_hours() {
    let mut story = Story::new(
        "service_time: 6s, max_wait: 20s, scale_in_guard: in_flight",
        1,
    );
    let mut ready = Vec::new();
    for minute in 0..240 {
        let on = minute % 30 >= 25;
        if minute % 30 == 25 {
            ready.push(story.service().tasks.running);
        }
        // Twenty messages in flight on fewer tasks would show that a task runs several at once.
        let busy = u64::from(story.service().tasks.running.min(20));
        story.steady(if on { 200.0 } else { 0.0 }, 0);
        if on {
            story.depth(10 * (20 - busy), busy);
        }
        story.tick();
    }
    assert!(
        ready[0] == 1 && ready[4..].iter().all(|&tasks| tasks >= 17),
        "{ready:?}"
    );
}

#[test]
fn a_tight_promise_keeps_a_task_for_messages_that_habitually_come_alone() {
    let mut story = Story::new("min_tasks: 0, max_wait: 10s, service_time: 5s", 1);
    for minute in START / 60 - 1440..START / 60 {
        story.queue().minutes.insert(
            minute * 60,
            [f64::from(minute % 97 == 0), 0.0, 0.0, 0.0, 0.0],
        );
    }
    assert_eq!(story.run(60), [1; 60]);
}

#[test]
fn however_often_it_ticks_cloudwatch_is_used_once_a_minute_and_history_once() {
    let mut story = Story::new("", 5);
    story.steady(50.0, 4);
    for _ in 0..60 {
        story.tick_after(10);
    }
    let reads = story.cloud.reads.borrow();
    let of_sent = |recent: bool| {
        reads
            .iter()
            .filter(|query| {
                query.metric.name == SENT.name
                    && (query.range.end - query.range.start < 7200) == recent
            })
            .count()
    };
    assert_eq!(
        (of_sent(true), of_sent(false)),
        (5, 4),
        "three weeks, four days, and this day of two months"
    );
    assert_eq!(
        story
            .cloud
            .written
            .borrow()
            .iter()
            .filter(|datum| datum.metric.name == "NeededTasks")
            .count(),
        10
    );
}

#[test]
fn late_messages_put_the_promise_at_risk_at_whatever_count() {
    let mut story = Story::new("max_tasks: 2, max_wait: 2m, service_time: 10s", 2);
    story.run(5);
    story.depth(500, 2);
    let at_risk: Vec<bool> = (0..6)
        .map(|_| {
            story.queue().oldest_age += 60.0;
            story.tick().promise_at_risk()
        })
        .collect();
    assert!(!at_risk[0] && at_risk[3..] == [true; 3], "{at_risk:?}");
}
