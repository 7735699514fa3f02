//! A service on Spot, with one on demand behind it.

use super::Story;

const PAIR: &str = "scale_in_guard: in_flight, overflow_to: {service: spare, min_tasks: 2, max_tasks: 90}";

/// Work for 40 tasks arrives each minute. Returns the backlog, the second's count, and the tasks that run.
fn minute(story: &mut Story, backlog: &mut u32, spot: bool) -> (u32, u32, u32) {
    story.service().tasks_never_start = !spot;
    story.service().tasks.running *= u32::from(spot);
    let running =
        |story: &Story| ["worker", "spare"].map(|name| story.cloud.service(name).tasks.running).iter().sum::<u32>();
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
        let minutes: Vec<_> = (0..100).map(|at| minute(&mut story, backlog, !(30..60).contains(&at))).collect();
        assert!(minutes[..30].iter().chain(&minutes[90..]).all(|&(_, second, _)| second == 2), "{minutes:?}");
        assert!(minutes[45..].iter().all(|&(backlog, _, running)| backlog == 0 && running >= 40), "{minutes:?}");
    });
}

#[test]
fn the_second_also_runs_what_the_first_may_not() {
    let (mut story, backlog) = (Story::new(&format!("max_tasks: 25, {PAIR}"), 25), &mut 0);
    let last = (0..40).map(|_| minute(&mut story, backlog, true)).last().unwrap();
    assert!(story.desired() == 25 && last.0 == 0 && (15..25).contains(&last.1), "{last:?}");
}
