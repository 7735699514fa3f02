//! What a warm process has looked up, after the entry has changed.

use super::Story;
use crate::config::testing::service;
use crate::units::Seconds;

#[test]
fn the_stop_timeout_is_looked_up_again_when_a_key_that_it_follows_from_changes() {
    for (before, after, timeout) in [
        ("", "shutdown_timeout: 20s", 20.0),
        ("shutdown_timeout: 120s", "shutdown_timeout: 20s", 20.0),
        ("scale_in_guard: agent", "", 20.0),
        ("", "container: app", 20.0),
        ("", "max_tasks: 50", 120.0),
    ] {
        let mut story = Story::new(before, 10);
        story.steady(6.0, 3);
        let mut found = |keys: &str, answer: f64| {
            story.services[0] = service(keys);
            story.service().stop_timeout = Some(answer);
            // The guard looks only when there are tasks to stop.
            story.run_with(15, |story, _| {
                let tasks = &mut story.service().tasks;
                tasks.desired = 10;
                tasks.running = 10;
            });
            story.tick().situation.unwrap().stop.timeout
        };
        assert_eq!(
            [found(before, 120.0), found(after, 20.0)],
            [120.0, timeout].map(|time| Some(Seconds(time))),
            "from {before:?} to {after:?}"
        );
    }
}
