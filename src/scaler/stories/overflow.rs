//! A service on Spot, with one on demand behind it.

use super::{START, Story};
use crate::config::testing::load;
use crate::control::Tasks;
use crate::units::Seconds;

const PAIR: &str =
    "scale_in_guard: in_flight, overflow_to: {service: spare, min_tasks: 2, max_tasks: 90}";

/// Work for 40 tasks arrives each minute. Returns the backlog, the second's count, and the tasks that run.
fn minute(story: &mut Story, backlog: &mut u32, spot: bool) -> (u32, u32, u32) {
    story.service().tasks_never_start = !spot;
    story.service().tasks.running *= u32::from(spot);
    let running = |story: &Story| {
        ["worker", "spare"]
            .map(|name| story.cloud.service(name).tasks.running)
            .iter()
            .sum::<u32>()
    };
    let done = (6 * running(story)).min(*backlog + 240);
    *backlog = *backlog + 240 - done;
    story.depth((*backlog).into(), (done / 6).into());
    story.queue().flow = [240, done, done].map(f64::from);
    story.tick();
    let second = story.cloud.service("spare").tasks.desired;
    (*backlog, second, running(story))
}

#[test]
fn the_second_runs_what_spot_cannot_and_gives_it_back_with_no_dip() {
    Story::warm_and_cold(PAIR, 42, |mut story| {
        let backlog = &mut 0;
        let minutes: Vec<_> = (0..100)
            .map(|at| minute(&mut story, backlog, !(30..60).contains(&at)))
            .collect();
        assert!(
            minutes[..30]
                .iter()
                .chain(&minutes[90..])
                .all(|&(_, second, _)| second == 2),
            "{minutes:?}"
        );
        assert!(
            minutes[45..]
                .iter()
                .all(|&(backlog, _, running)| backlog == 0 && running >= 40),
            "{minutes:?}"
        );
    });
}

#[test]
fn the_second_also_runs_what_the_first_may_not() {
    let mut story = Story::new(&format!("max_tasks: 25, {PAIR}"), 25);
    let backlog = &mut 0;
    let last = (0..40)
        .map(|_| minute(&mut story, backlog, true))
        .last()
        .unwrap();
    assert!(
        story.desired() == 25 && last.0 == 0 && (15..25).contains(&last.1),
        "{last:?}"
    );
}

fn counts(story: &Story) -> [u32; 2] {
    ["worker", "spare"].map(|name| story.cloud.service(name).tasks.desired)
}

fn pair(keys: &str, [first, second]: [u32; 2]) -> Story {
    let story = Story::new(
        &format!("overflow_to: {{service: spare, max_tasks: 60}}, {keys}"),
        first,
    );
    story.cloud.service("spare").tasks = Tasks {
        desired: second,
        running: second,
        ..Tasks::default()
    };
    story
}

#[test]
fn each_of_a_pair_is_guarded_by_its_own_facts() {
    let mut story = pair("policy: backlog, backlog_per_task: 100", [30, 20]);
    story.depth(0, 12);
    story.service().agent = true;
    story.service().protected = 30;
    story.run(20);
    assert!(
        counts(&story)[0] < 30 && counts(&story)[1] == 20,
        "{:?}",
        counts(&story)
    );
}

#[test]
fn the_pause_of_the_second_is_heeded() {
    let mut story = pair("scale_in_guard: none", [30, 20]);
    story.cloud.service("spare").tags = vec![("headroom:paused".into(), "true".into())];
    story.run(30);
    assert_eq!(counts(&story)[1], 20);
}

#[test]
fn a_forced_pin_above_both_maximums_is_met() {
    let mut story = pair("", [1, 0]);
    story.service().tags = vec![(
        "headroom:pin".into(),
        "200 until 2030-01-01T00:00Z forced".into(),
    )];
    story.run(2);
    assert_eq!(counts(&story), [100, 100]);
}

#[test]
fn a_scheduled_minimum_goes_back_to_spot_soon_after_an_outage() {
    let mut story = pair(
        "schedules: [{cron: '0 0 * * *', duration: 1d, min_tasks: 50}]",
        [50, 0],
    );
    story.run(10);
    story.service().tasks_never_start = true;
    story.service().tasks.running = 0;
    story.run(10);
    assert!(counts(&story)[1] >= 45, "{:?}", counts(&story));
    story.service().tasks_never_start = false;
    story.run(15);
    assert_eq!(counts(&story), [50, 0]);
}

fn pin(story: &Story, tasks: u32) {
    story.service().tags = vec![(
        "headroom:pin".into(),
        format!("{tasks} until 2030-01-01T00:00Z forced"),
    )];
}

#[test]
fn a_first_that_lacks_one_task_does_not_take_the_seconds_guard_away() {
    let mut story = pair("service_time: 10m", [30, 20]);
    (
        story.service().agent,
        story.service().protected,
        story.service().tasks_never_start,
    ) = (true, 29, true);
    story.service().tasks.running = 29;
    story.steady(3.0, 30);
    for _ in 0..40 {
        story.tick();
        assert!(counts(&story)[1] >= 20, "{:?}", counts(&story));
    }
}

#[test]
fn a_pair_at_its_limit_never_falls_below_its_minimum_or_its_pin() {
    let text = "{pools: [{pool: db, max_tasks: LIMIT}], services: [{cluster: prod, service: worker, queue: jobs, pool: db, max_tasks: 20,
        overflow_to: {service: spare, max_tasks: 20}, schedules: [{cron: '0 0 * * *', duration: 1d, min_tasks: 10}]}]}";
    for (least, spot_starts) in [(10, true), (10, false), (14, false), (14, true)] {
        let mut story = Story::of(
            load(&text.replace("LIMIT", &least.to_string())).services,
            least - 5,
            START,
        );
        story.cloud.service("spare").tasks = Tasks {
            desired: 5,
            running: 5,
            ..Tasks::default()
        };
        (
            story.service().tasks_never_start,
            story.service().tasks.running,
        ) = (!spot_starts, 3);
        pin(&story, least);
        for _ in 0..30 {
            story.tick();
            assert_eq!(
                counts(&story).iter().sum::<u32>(),
                least,
                "{:?}",
                counts(&story)
            );
        }
        assert!(
            spot_starts || counts(&story) == [3, least - 3],
            "{:?}",
            counts(&story)
        );
    }
}

#[test]
fn a_new_rollout_of_the_second_holds_the_pair_though_the_firsts_is_stuck() {
    let mut story = pair("scale_in_guard: none", [30, 20]);
    story.service().tasks.rollout_age = Some(Seconds(7200.0));
    story.cloud.service("spare").tasks.rollout_age = Some(Seconds(60.0));
    story.run(20);
    assert_eq!(counts(&story), [30, 20]);
}

#[test]
fn the_first_gets_its_stated_startup_time_even_while_the_second_has_tasks() {
    for second in [0, 4] {
        let mut story = pair("startup_time: 5m, scale_in_guard: idle", [2, second]);
        story.steady(6.0, 2);
        story.run(10);
        story.service().tasks_never_start = true;
        pin(&story, 20);
        story.run(7);
        assert_eq!(counts(&story), [20 - second, second]);
        story.run(3);
        let running = story.service().tasks.running;
        assert_eq!(counts(&story)[1], 20 - running);
    }
}

#[test]
fn a_hand_over_at_a_limit_stops_no_task_that_the_guard_in_flight_keeps() {
    let mut story = pair(
        "policy: backlog, backlog_per_task: 10, scale_in_guard: in_flight, min_tasks: 0",
        [0, 20],
    );
    story.service().tags = vec![("headroom:cap".into(), "20 until 2030-01-01T00:00Z".into())];
    story.depth(5000, 20);
    story.run(16);
    assert_eq!(counts(&story), [0, 20]);
}

#[test]
fn a_new_process_does_not_double_tasks_that_were_asked_for_a_moment_ago() {
    let mut story = Story {
        cold: true,
        ..pair("startup_time: 5m, min_tasks: 2, max_tasks: 20", [2, 0])
    };
    story.run(10);
    story.service().tasks_never_start = true;
    story.service().tags = vec![("headroom:pin".into(), "30 until 2030-01-01T00:00Z".into())];
    for _ in 0..3 {
        story.tick_after(15);
        assert_eq!(counts(&story), [20, 10]);
    }
}
