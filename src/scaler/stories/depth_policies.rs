//! The `backlog` and `threshold` policies.

use super::Story;

const BACKLOG: &str = "policy: backlog, backlog_per_task: 100";
const THRESHOLD: &str = "policy: threshold, scale_out_above: 100, scale_in_below: 10, step: 2";

#[test]
fn fifteen_hundred_messages_at_a_hundred_a_task_ask_for_fifteen_on_the_first_tick() {
    let mut story = Story::new(BACKLOG, 1);
    story.depth(1500, 0);
    assert_eq!(story.run(1), [15]);
}

#[test]
fn backlog_holds_on_target_and_at_a_boundary_and_goes_in_when_clearly_below() {
    Story::warm_and_cold(BACKLOG, 5, |mut story| {
        for visible in [500, 399, 401, 380, 420] {
            story.depth(visible, 0);
            assert_eq!(story.run(8), [5; 8]);
        }
        story.depth(340, 0);
        assert_eq!(story.run(8)[7], 4);
    });
}

#[test]
fn one_odd_reading_is_smoothed() {
    Story::warm_and_cold(THRESHOLD, 4, |mut story| {
        story.depth(50, 0);
        story.run(10);
        for odd in [120, 0] {
            story.depth(odd, 0);
            assert_eq!(story.run(1), [4]);
            story.depth(50, 0);
            story.run(5);
        }
    });
}

#[test]
fn threshold_steps_out_above_and_in_below_at_the_pace_of_its_cooldowns() {
    Story::warm_and_cold(
        &format!("{THRESHOLD}, scale_out_cooldown: 3m"),
        4,
        |mut story| {
            // A new metric cannot be read for its first two minutes.
            story.depth(50, 0);
            story.queue().flow = [100.0; 3];
            story.run(3);
            story.depth(5000, 0);
            let mut minute = || {
                let done = 25.0 * f64::from(story.desired());
                story.queue().flow = [done; 3];
                story.run(1)[0]
            };
            let out = [(); 7].map(|()| minute());
            assert_eq!(out, [6, 6, 6, 8, 8, 8, 10], "cold: {}", story.cold);
            story.depth(0, 0);
            let counts = story.run(18);
            let steps: Vec<usize> = (1..18)
                .filter(|&minute| counts[minute] < counts[minute - 1])
                .collect();
            assert!(
                steps.len() == 3
                    && steps.windows(2).all(|pair| pair[1] - pair[0] == 5)
                    && counts[17] == 4,
                "{counts:?}"
            );
        },
    );
}

#[test]
fn a_cooldown_longer_than_the_window_survives_cold_starts() {
    Story::warm_and_cold(
        &format!("{BACKLOG}, scale_in_cooldown: 2h"),
        1,
        |mut story| {
            story.depth(900, 0);
            story.run(1);
            story.depth(0, 0);
            assert_eq!(story.run(120)[118..], [9, 1]);
        },
    );
}

#[test]
fn a_doubled_tick_steps_once_even_without_a_cooldown() {
    for watched in [0, 10] {
        Story::warm_and_cold(
            &format!("{THRESHOLD}, scale_out_cooldown: 0"),
            4,
            |mut story| {
                story.depth(50, 0);
                story.queue().flow = [100.0; 3];
                story.run(watched);
                story.depth(900, 0);
                story.tick();
                story.tick_after(1);
                assert_eq!(story.desired(), 6);
            },
        );
    }
}

#[test]
fn a_depth_policy_goes_to_zero_after_its_cooldown() {
    let mut story = Story::new(&format!("{BACKLOG}, min_tasks: 0"), 1);
    assert_eq!(story.run(6), [1, 1, 1, 1, 1, 0]);
}
