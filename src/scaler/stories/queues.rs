//! Several queues, another account's queue, and FIFO queues.

use super::Story;
use crate::control::Reason;
use crate::units::Seconds;

const FOREIGN: &str = "queue: 'arn:aws:sqs:us-east-1:999999999999:jobs', scale_in_guard: in_flight";

#[test]
fn several_queues_are_one_workload() {
    let mut story = Story::new("queue: [jobs, urgent]", 20);
    story.steady(120.0, 4);
    story.cloud.queue("urgent").flow = [60.0; 3];
    story.cloud.queue("urgent").depth.in_flight = 2;
    story.run(15);
    let estimate = story.tick().situation.unwrap().estimate;
    assert!(
        (estimate.arrivals.unwrap().rate.0 - 3.0).abs() < 0.01
            && estimate.service_time == Some(Seconds(2.0)),
        "{estimate:?}"
    );
}

#[test]
fn one_unreadable_queue_of_several_holds_the_count() {
    let mut story = Story::new("queue: [jobs, urgent]", 20);
    story.cloud.failing = vec!["urgent"];
    assert_eq!(story.run(30), [20; 30]);
}

#[test]
fn another_accounts_queue_without_metrics_is_scaled_from_depth_and_the_record_says_so() {
    let mut story = Story::new(FOREIGN, 2);
    story.steady(100.0, 2);
    story.run(10);
    let counts = story.run_with(2, |story, _| story.depth(900, story.desired().into()));
    assert_eq!(counts, [4, 8]);
    let record = story.tick();
    assert!(
        record.errors.is_empty() && record.warnings[0].contains("cross-account observability"),
        "{record:?}"
    );
    story.depth(0, 0);
    assert_eq!(story.run(15)[14], 1);
}

#[test]
fn another_accounts_queue_with_shared_metrics_is_like_our_own() {
    let mut story = Story::new(FOREIGN, 12);
    story.cloud.foreign_metrics_shared = true;
    story.steady(100.0, 10);
    story.run(10);
    let record = story.tick();
    assert!(
        record.warnings.is_empty()
            && record.situation.unwrap().estimate.service_time == Some(Seconds(6.0))
    );
}

#[test]
fn few_fifo_groups_cap_the_useful_workers_until_more_turn_up() {
    Story::warm_and_cold(
        "queue: jobs.fifo, service_time: 5s, scale_in_guard: in_flight",
        2,
        |mut story| {
            story.queue().flow = [100.0, 36.0, 36.0];
            story.depth(5000, 3);
            // The new tasks first get the time to load.
            let counts = story.run(25);
            assert!(
                counts[15..].iter().all(|tasks| (3..=4).contains(tasks)),
                "{counts:?}"
            );
            assert!(matches!(story.next_reason(), Reason::Stalled { .. }));
            let counts = story.run_with(30, |story, _| {
                let done = 12.0 * f64::from(story.desired());
                story.queue().flow = [100.0, done, done];
                story.depth(5000, story.desired().into());
            });
            assert!(counts[29] == 100, "{counts:?}");
        },
    );
}

#[test]
fn an_empty_later_queue_is_not_blamed_for_the_backlog_of_an_earlier_one() {
    let mut story = Story::new(
        "queue: [{name: hi, max_wait: 10s}, {name: lo, max_wait: 2m}], service_time: 10s, max_tasks: 2",
        2,
    );
    story.depth(3000, 2);
    story.queue().oldest_age = 900.0;
    story.run(10);
    let record = story.tick();
    assert_eq!(
        Vec::from_iter(record.late().map(|late| late.queue.as_deref())),
        [Some("hi")]
    );
}

#[test]
fn a_dry_run_proposes_enough_tasks_for_the_load_though_its_queue_stays_empty() {
    let mut story = Story::new(
        "dry_run: true, concurrency: 5, max_wait: 5m, scale_in_guard: none",
        12,
    );
    story.steady(400.0, 40);
    story.run(30);
    let written = story.cloud.written.borrow();
    assert_eq!(
        written
            .iter()
            .rfind(|datum| datum.metric.name == "ProposedTasks")
            .unwrap()
            .value,
        8.0
    );
}

#[test]
fn a_dry_run_proposes_the_spare_workers_of_an_urgent_queue_beside_a_patient_one() {
    let proposed = |keys: &str| {
        let mut story = Story::new(
            &format!("dry_run: true, concurrency: 1, scale_in_guard: none, {keys}"),
            90,
        );
        story.steady(400.0, 40);
        story.run(30);
        story
            .cloud
            .written
            .borrow()
            .iter()
            .rfind(|datum| datum.metric.name == "ProposedTasks")
            .unwrap()
            .value
    };
    let alone = proposed("max_wait: 5s");
    assert!(alone > 45.0, "{alone}");
    assert_eq!(
        proposed("queue: [{name: jobs, max_wait: 5s}, {name: bulk, max_wait: 1h}]"),
        alone
    );
}
