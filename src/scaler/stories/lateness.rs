//! Late messages that the age of the backlog does not show.

use super::Story;

/// Runs a tick, and returns the messages that it counts as late in a minute.
fn late(story: &mut Story) -> f64 {
    story.tick_after(15).situation.unwrap().estimate.late
}

#[test]
fn messages_far_back_in_their_groups_are_late_though_the_backlog_as_a_whole_is_young() {
    let late_in = |queue: &str, oldest_age| {
        let mut story = Story::new(
            &format!("queue: {queue}, min_tasks: 10, max_tasks: 10, concurrency: 1"),
            10,
        );
        story.steady(60.0, 10);
        story.depth(40, 10);
        story.queue().oldest_age = oldest_age;
        story.run(20);
        late(&mut story)
    };
    // Ten groups hold four waiting jobs of 10 s each on average, so a good many hold more than six.
    assert!(
        (10.0..25.0).contains(&late_in("jobs.fifo", 120.0)),
        "{}",
        late_in("jobs.fifo", 120.0)
    );
    assert_eq!(
        [late_in("jobs.fifo", 50.0), late_in("jobs", 120.0)],
        [0.0; 2]
    );
}

#[test]
fn messages_of_free_groups_are_on_time_beside_overdue_ones_while_workers_are_free() {
    let mut story = Story::new(
        "queue: jobs.fifo, min_tasks: 20, max_tasks: 20, concurrency: 1",
        20,
    );
    story.steady(5.0, 10);
    story.depth(10, 10);
    story.queue().oldest_age = 400.0;
    story.run(40);
    // Half of the 5 a minute find their group busy with a job of 2 minutes, and most of those wait for over a minute.
    let late = late(&mut story);
    assert!((1.5..2.5).contains(&late), "{late}");
}

#[test]
fn the_end_of_a_batch_that_has_gone_by_the_next_tick_is_late_if_it_could_not_begin_in_time() {
    let late_under = |max_wait: &str| {
        let keys = format!(
            "max_wait: {max_wait}, service_time: 1s, min_tasks: 10, max_tasks: 10, concurrency: 1"
        );
        let mut story = Story::new(&keys, 10);
        story.depth(0, 0);
        story.run(5);
        story.tick_after(15);
        story.depth(120, 10);
        late(&mut story);
        story.depth(0, 0);
        late(&mut story) / 4.0
    };
    // Ten messages begin a second. If the batch came halfway between two ticks, 45 of the 120 wait for over 15 s.
    assert!(
        (45.0..=75.0).contains(&late_under("15s")),
        "{}",
        late_under("15s")
    );
    assert_eq!(late_under("30s"), 0.0);
}
