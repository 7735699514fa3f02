//! Ordinary bad days with default settings, each with what a scaler should make of it.

use super::*;
use crate::control::{Mechanism, Tuning};
use crate::sim::days::{Day, Outcome, WARM_UP};
use crate::sim::events::Event;
use crate::sim::source::SourceModel;

/// Stretches are (minutes, messages a minute), and events have their minute. Tasks get the longest stop that Fargate allows.
fn day(keys: &str, workers: Workers, stretches: &[(usize, f64)], events: &[(usize, Event)]) -> Day {
    Day {
        seed: 1,
        keys: format!("max_tasks: 200, {keys}"),
        workers: Workers {
            stop_timeout: Seconds(120.0),
            failure_time: workers.service_time * 0.1,
            ..workers
        },
        traffic: traffic(1, stretches),
        events: events.to_vec(),
        tick: 15,
        processes: 1,
        unattended: 0,
        tags: Vec::new(),
    }
}

/// Returns workers with this concurrency and jobs of `job` seconds, whose messages are hidden for five minutes or more.
fn tasks_of(concurrency: u32, job: f64) -> Workers {
    Workers {
        concurrency: Some(concurrency),
        variation: Some(0.7),
        visibility_timeout: Seconds(300.0).max(Seconds(10.0 * job)),
        ..workers(job)
    }
}

fn celery(source: SourceModel, concurrency: u32, job: f64) -> Workers {
    Workers {
        source,
        prefetch: 4,
        ..tasks_of(concurrency, job)
    }
}

fn outcome(day: &Day) -> Outcome {
    day.play(&Tuning::DEFAULT, drop)
}

fn with_records(day: &Day) -> (Outcome, Vec<Record>) {
    let mut records = Vec::new();
    (
        day.play(&Tuning::DEFAULT, |record| records.push(record)),
        records,
    )
}

/// Returns the desired count in each of these minutes.
fn counts(outcome: &Outcome, minutes: std::ops::Range<usize>) -> Vec<u32> {
    outcome.minutes[minutes]
        .iter()
        .map(|minute| minute.tasks)
        .collect()
}

fn mean(counts: &[u32]) -> f64 {
    f64::from(counts.iter().sum::<u32>()) / counts.len() as f64
}

fn most(counts: &[u32]) -> u32 {
    counts.iter().copied().max().unwrap()
}

/// Returns the start-up time that the last tick of a minute estimated.
fn startup_time(records: &[Record], minute: usize) -> f64 {
    estimate(&records[4 * minute + 3], |situation| {
        situation.estimate.startup_time.0
    })
}

fn assert_a_quiet_night_needs_a_task_or_two(event: Event) {
    for (a_minute, hidden_for) in [
        (2.0, 30.0),
        (2.0, 900.0),
        (0.2, 30.0),
        (0.2, 300.0),
        (0.0, 900.0),
    ] {
        let workers = Workers {
            visibility_timeout: Seconds(hidden_for),
            ..tasks_of(1, 0.5)
        };
        let night = outcome(&day(
            "",
            workers,
            &[(50, 300.0), (310, a_minute)],
            &[(120, event)],
        ));
        let tasks = counts(&night, 120..360);
        assert!(
            mean(&tasks) <= 2.0 && most(&tasks) <= 4 && night.late <= 0.05,
            "{a_minute} a minute, hidden for {hidden_for} s: {} late on {tasks:?}",
            night.late
        );
    }
}

#[test]
fn one_job_of_two_hours_on_a_quiet_night_needs_a_task_or_two() {
    assert_a_quiet_night_needs_a_task_or_two(Event::LongJob(7200.0));
}

#[test]
fn one_message_that_fails_for_ever_on_a_quiet_night_needs_a_task_or_two() {
    assert_a_quiet_night_needs_a_task_or_two(Event::Poison);
}

#[test]
fn ten_minutes_after_a_release_from_twenty_workers_a_task_to_two_messages_are_on_time_again() {
    let release = Event::Release {
        concurrency: 2,
        length: 1.0,
    };
    let played = outcome(&day(
        "",
        tasks_of(20, 10.0),
        &[(180, 360.0)],
        &[(120, release)],
    ));
    let late = played.late_from(130);
    assert!(
        late <= 0.05,
        "{late} late on {:?}",
        counts(&played, 115..180)
    );
}

#[test]
fn tasks_that_poll_in_rounds_keep_the_promise_on_about_the_fourteen_that_it_takes() {
    // A round of ten lasts 2.3 jobs, so a load of 54 workers fills 12.6 tasks.
    let workers = Workers {
        rounds: true,
        ..tasks_of(10, 10.0)
    };
    let played = outcome(&day("concurrency: 10", workers, &[(240, 325.0)], &[]));
    let tasks = mean(&counts(&played, WARM_UP..240));
    assert!(
        played.late <= 0.05 && tasks <= 17.0,
        "{} late on {tasks}",
        played.late
    );
}

#[test]
fn a_database_that_is_the_limit_all_day_gets_little_more_than_the_tasks_that_it_can_serve() {
    // It serves ten tasks, which is 240 of the 300 messages a minute.
    let workers = Workers {
        database: Some(40),
        ..tasks_of(4, 10.0)
    };
    let played = outcome(&day(
        "concurrency: 4, scale_in_guard: in_flight",
        workers,
        &[(360, 300.0)],
        &[],
    ));
    // The default guard cuts no job off to take back the first step, so that step has to be small.
    let guarded = outcome(&day("concurrency: 4", workers, &[(360, 300.0)], &[]));
    let held = counts(&guarded, WARM_UP..360);
    assert!(
        most(&held) <= 60 && held.is_sorted_by(|a, b| a >= b),
        "{held:?}"
    );
    let tasks = mean(&counts(&played, WARM_UP..360));
    let done = played.done as f64 / (360 - WARM_UP) as f64;
    assert!(
        tasks <= 15.0 && done >= 0.9 * 240.0,
        "{done} a minute on {tasks}"
    );
}

#[test]
fn jobs_that_a_rate_limit_hides_get_the_tasks_that_the_work_needs() {
    // The limit lets 2.5 tasks work.
    let workers = Workers {
        rate_limit: Some(75),
        ..tasks_of(1, 2.0)
    };
    let played = outcome(&day(
        "",
        workers,
        &[(60, 60.0), (120, 100.0), (180, 50.0)],
        &[],
    ));
    let tasks = mean(&counts(&played, WARM_UP..360));
    let left = played.minutes[359];
    assert!(
        tasks <= 5.0 && left.visible + left.in_flight < 100,
        "{left:?} after {tasks}"
    );
}

#[test]
fn forty_minutes_in_which_every_job_fails_get_the_tasks_that_the_work_needs() {
    let events = [(60, Event::Failing(1.0)), (100, Event::Failing(0.0))];
    let played = outcome(&day(
        "max_wait: 5m",
        tasks_of(1, 5.0),
        &[(240, 60.0)],
        &events,
    ));
    // The work is five tasks' worth, and trying all that has failed again takes four more by the end.
    let tasks = counts(&played, 60..100);
    assert!(
        most(&tasks) <= 15 && played.late_from(130) <= 0.05,
        "{} late after {tasks:?}",
        played.late_from(130)
    );
}

#[test]
fn instances_that_load_a_model_for_seven_minutes_are_left_to_load_and_that_time_is_learnt() {
    let workers = Workers {
        boot: Seconds(420.0),
        ..tasks_of(1, 10.0)
    };
    let (played, records) = with_records(&day(
        "max_wait: 2m",
        workers,
        &[(90, 30.0), (90, 90.0)],
        &[],
    ));
    let is_cut_back = played.minutes[90..120]
        .windows(2)
        .any(|pair| pair[1].tasks < pair[0].tasks.min(15) && pair[1].visible > 90);
    let late = played.late_from(110);
    let learnt = startup_time(&records, 179);
    assert!(
        !is_cut_back && late <= 0.05 && (360.0..600.0).contains(&learnt),
        "{late} late and {learnt} s on {:?}",
        counts(&played, 90..180)
    );
}

#[test]
fn tasks_that_are_pending_for_a_new_host_count_towards_the_start_up_time() {
    let workers = Workers {
        startup_time: Seconds(20.0),
        hosts: Some(Hosts {
            spare: 4,
            startup_time: Seconds(480.0),
        }),
        ..tasks_of(1, 10.0)
    };
    let (_, records) = with_records(&day(
        "max_wait: 2m",
        workers,
        &[(90, 30.0), (30, 180.0)],
        &[],
    ));
    // By then most of the new tasks have been pending for over five minutes.
    let estimate = startup_time(&records, 97);
    assert!(estimate >= 180.0, "{estimate}");
}

#[test]
fn on_a_metric_that_comes_every_five_minutes_the_count_settles_after_a_fourfold_rise() {
    let workers = Workers {
        source: SourceModel::CloudWatch(5),
        ..tasks_of(1, 10.0)
    };
    let played = outcome(&day(
        "max_wait: 5m",
        workers,
        &[(90, 30.0), (150, 120.0)],
        &[],
    ));
    // The work is 20 tasks' worth.
    let tasks = counts(&played, 130..240);
    assert!(
        tasks.iter().all(|count| (15..=32).contains(count)) && played.late_from(130) <= 0.05,
        "{tasks:?}"
    );
}

#[test]
fn when_the_only_task_never_takes_work_another_is_tried() {
    for keys in ["", "service_time: 1s", "service_time: 1s, max_wait: 10m"] {
        let mut day = day(
            keys,
            tasks_of(1, 10.0),
            &[(120, 0.0)],
            &[(50, Event::Wedge)],
        );
        day.traffic.minutes[60] = 1;
        let played = outcome(&day);
        let tasks = counts(&played, 60..120);
        assert!(
            played.minutes[90].visible == 0 && played.done == 1 && most(&tasks) <= 4,
            "{keys}: {tasks:?}"
        );
    }
}

#[test]
fn a_batch_that_is_older_than_its_promise_gets_a_new_deadline() {
    // The scaler first runs when the batch is 7.5 hours old. Fifty tasks take nearly two hours for it.
    let mut day = day(
        "",
        tasks_of(1, 10.0),
        &[(50, 6.0), (1, 36_000.0), (549, 0.0)],
        &[],
    );
    day.keys = "max_wait: 5h, max_tasks: 50".into();
    day.unattended = 500;
    let tasks = counts(&outcome(&day), 515..580);
    assert!(tasks.iter().all(|&count| count == 50), "{tasks:?}");
}

fn assert_counted_as_late_or_unknown(day: &Day) {
    let played = outcome(day);
    assert!(played.late > 0.2, "the day is not late: {}", played.late);
    assert!(
        played
            .published_late
            .is_none_or(|said| said >= played.late / 2.0),
        "{:?} for {}",
        played.published_late,
        played.late
    );
}

#[test]
fn on_rabbitmq_waits_of_four_hours_under_a_promise_of_two_are_counted_as_late_or_as_unknown() {
    let workers = Workers {
        source: SourceModel::RabbitMq,
        ..tasks_of(1, 10.0)
    };
    // Five tasks do 30 a minute, so 7,200 messages are four hours.
    let mut day = day("", workers, &[(1, 7200.0), (719, 30.0)], &[]);
    day.keys = "max_wait: 2h, max_tasks: 5".into();
    assert_counted_as_late_or_unknown(&day);
}

#[test]
fn waits_inside_the_workers_batches_are_counted_as_late_or_as_unknown() {
    let workers = Workers {
        batch: 10,
        clump: 10,
        ..tasks_of(1, 20.0)
    };
    assert_counted_as_late_or_unknown(&day("", workers, &[(240, 30.0)], &[]));
}

#[test]
fn no_more_messages_are_counted_as_late_than_have_come() {
    for source in [
        SourceModel::Plain,
        SourceModel::BullMq,
        SourceModel::RabbitMq,
        SourceModel::Celery,
        SourceModel::CloudWatch(5),
    ] {
        let flood = vec![(60, Event::Mistake(5000)), (80, Event::Purge)];
        let hang = vec![(60, Event::Freeze(3600.0))];
        for (limit, events, sent) in [
            (Some(3), vec![], 7200.0),
            (None, flood, 12_200.0),
            (Some(3), hang, 7200.0),
        ] {
            let workers = Workers {
                source,
                limit,
                ..tasks_of(2, 10.0)
            };
            let mut day = day("", workers, &[(240, 30.0)], &events);
            day.keys = "concurrency: 2, max_tasks: 10".into();
            let (_, records) = with_records(&day);
            let counted: f64 = records
                .iter()
                .map(|record| estimate(record, |situation| situation.estimate.late) / 4.0)
                .sum();
            // The messages that begin between two ticks are only estimated.
            assert!(
                counted <= 1.01 * sent,
                "{source:?} with {events:?}: {counted} of {sent}"
            );
        }
    }
}

/// Checks that the count follows a load that falls from 40 workers to 4 after two hours, and cuts no job off.
fn assert_the_guard_lets_go(workers: Workers, events: &[(usize, Event)]) {
    // A new service keeps a part of its usual load standing by on any day, which would hide what the guard keeps.
    const NO_STANDBY: Tuning = Tuning {
        without: Some(Mechanism::Standby),
        ..Tuning::DEFAULT
    };
    let played = day("", workers, &[(120, 480.0), (120, 48.0)], events).play(&NO_STANDBY, drop);
    let tasks = counts(&played, 130..240);
    assert!(
        mean(&tasks) <= 9.0 && played.cut == 0,
        "{} cut on {tasks:?}",
        played.cut
    );
}

#[test]
fn the_guard_lets_go_when_one_message_in_500_always_fails() {
    assert_the_guard_lets_go(
        Workers {
            poison: 0.002,
            ..tasks_of(1, 5.0)
        },
        &[],
    );
}

#[test]
fn the_guard_lets_go_when_restarts_leave_messages_hidden() {
    let workers = Workers {
        visibility_timeout: Seconds(900.0),
        ..tasks_of(1, 5.0)
    };
    let restarts = Vec::from_iter(
        (100..240)
            .step_by(15)
            .map(|minute| (minute, Event::Stranded(44, 900.0))),
    );
    assert_the_guard_lets_go(workers, &restarts);
}

fn assert_no_job_is_lost(source: SourceModel) {
    for (concurrency, a_minute) in [(1, 1.0), (2, 3.0), (4, 1.0), (4, 6.0), (8, 3.0)] {
        let keys = format!("max_wait: 10m, min_tasks: 0, concurrency: {concurrency}");
        let waves = [(40, a_minute), (40, a_minute / 10.0)].repeat(4);
        let (played, records) =
            with_records(&day(&keys, celery(source, concurrency, 300.0), &waves, &[]));
        let says_why = records.iter().any(|record| record.held_tasks() > 0);
        assert!(
            played.cut == 0 && says_why,
            "{keys}: {} of {} cut off",
            played.cut,
            played.done
        );
    }
}

#[test]
fn celery_on_rabbitmq_loses_no_job_of_five_minutes() {
    assert_no_job_is_lost(SourceModel::CeleryOnRabbitMq);
}

#[test]
fn celery_on_rabbitmq_loses_no_job_of_a_stated_length_and_then_goes_to_zero() {
    for job in [20.0, 900.0, 1800.0, 3600.0] {
        for (concurrency, load) in [(1, 0.3), (1, 5.0), (4, 30.0)] {
            let keys = format!(
                "max_wait: 10m, min_tasks: 0, concurrency: {concurrency}, service_time: {job}s"
            );
            let stretches = [(80, load * 60.0 / job), (1200, 0.0)];
            let workers = celery(SourceModel::CeleryOnRabbitMq, concurrency, job);
            let played = outcome(&day(&keys, workers, &stretches, &[]));
            assert_eq!((played.cut, played.minutes[1279].tasks), (0, 0), "{keys}");
        }
    }
}

#[test]
fn celery_whose_workers_cannot_be_matched_loses_no_job_of_five_minutes() {
    assert_no_job_is_lost(SourceModel::CeleryUnmatched);
}

#[test]
fn jobs_for_tomorrow_that_celery_holds_on_rabbitmq_get_no_tasks() {
    // The work keeps five of two tasks' eight workers busy.
    let workers = celery(SourceModel::CeleryOnRabbitMq, 4, 2.0);
    let played = outcome(&day(
        "concurrency: 4",
        workers,
        &[(240, 150.0)],
        &[(60, Event::ForTomorrow(3000))],
    ));
    let tasks = counts(&played, 90..240);
    assert!(
        mean(&tasks) <= 3.0 && played.late <= 0.05,
        "{} late on {tasks:?}",
        played.late
    );
}

#[test]
fn the_waits_of_a_pause_are_not_taken_for_long_jobs() {
    let events = [(60, Event::Pause(2400.0))];
    let played = outcome(&day(
        "max_wait: 2m",
        tasks_of(1, 10.0),
        &[(180, 60.0)],
        &events,
    ));
    // The work is ten tasks' worth, and the backlog has gone by then.
    let tasks = counts(&played, 130..180);
    assert!(
        most(&tasks) <= 30 && played.cut == 0,
        "{} cut on {tasks:?}",
        played.cut
    );
}
