//! Brokers whose figures cannot be taken at their word.

use super::{START, Story};
use crate::config::testing::load;
use crate::control::{Delivery, Figure, Presence, Processes, Sample, WorkerReport, cohorts};
use crate::formats::{Record, state};
use crate::units::Seconds;

fn on_a_broker(keys: &str, tasks: u32) -> Story {
    let text = format!(
        "{{brokers: [{{broker: b, kind: bullmq, url: 'redis://127.0.0.1/0'}}],
        defaults: {{cluster: prod, service: worker, broker: b, queue: jobs, max_tasks: 100}}, services: [{{{keys}}}]}}"
    );
    let story = Story::of(load(&text).services, tasks, START);
    story.service().stop_timeout = Some(120.0);
    story
}

/// Returns a sample of workers whose jobs each take 2 s.
fn working(waiting: u64, running: u64) -> Sample {
    Sample {
        waiting: Figure::count(waiting),
        running: Figure::count(running),
        done_last_minute: Figure::count(30 * running),
        ..Sample::default()
    }
}

impl Story {
    /// Runs some minutes and returns the count after each. `sample` says what the broker shows for a number of running
    /// tasks.
    fn shows(&mut self, minutes: usize, sample: impl Fn(u64) -> Sample) -> Vec<u32> {
        self.run_with(minutes, |story, _| {
            story.queue().sample = Some(sample(story.desired().into()))
        })
    }

    fn doubts(&mut self) -> String {
        let Record { doubts, .. } = self.tick();
        doubts.concat()
    }
}

#[test]
fn rows_that_have_been_running_for_days_are_no_work() {
    let mut story = on_a_broker("concurrency: 5", 3);
    let ages = [vec![Seconds(200_000.0); 700], vec![Seconds(1.0); 6]].concat();
    let counts = story.shows(30, |_| Sample {
        running: Figure::count(706),
        ages: Some(cohorts(ages.clone())),
        ..working(0, 6)
    });
    assert!(
        counts.iter().all(|&tasks| tasks <= 3) && story.desired() == 2,
        "{counts:?}"
    );
    assert!(
        story
            .doubts()
            .starts_with("700 jobs have been marked as running")
    );
}

#[test]
fn a_limit_on_all_workers_holds_the_count_down_whether_it_is_stated_or_not() {
    let stated = on_a_broker("concurrency: 5", 1).shows(90, |_| Sample {
        limit: Some(4.0),
        ..working(3000, 4)
    });
    assert_eq!(stated, [1; 90]);
    for start in [1, 100] {
        let mut story = on_a_broker("concurrency: 5", start);
        let shown = story.shows(180, |_| working(3000, 4));
        // One task fills the limit. The count settles just above that, and a trial adds one more.
        let settled = &shown[20..];
        let in_trials = settled.iter().filter(|&&tasks| tasks == 3).count();
        assert!(
            settled.iter().all(|tasks| (2..=3).contains(tasks)) && in_trials < settled.len() / 4,
            "{} {shown:?}",
            story.tick().why()
        );
    }
}

#[test]
fn workers_that_rest_between_jobs_are_not_taken_for_a_limit() {
    let counts = on_a_broker("concurrency: 5", 4).shows(30, |tasks| working(30_000, 2 * tasks));
    assert_eq!(counts[15..], [100; 15]);
}

#[test]
fn keys_that_vanish_beside_busy_tasks_hold_the_count() {
    let mut story = on_a_broker("concurrency: 1", 21);
    let before = *story.shows(10, |_| working(0, 21)).last().unwrap();
    assert_eq!(
        story.shows(120, |_| Sample {
            presence: Presence::Missing,
            ..working(0, 0)
        }),
        [before; 120]
    );
}

#[test]
fn a_queue_without_a_trace_scales_in_when_its_pin_ends() {
    for sample in [
        Sample {
            presence: Presence::NoTrace,
            ..working(0, 0)
        },
        Sample {
            waiting: Figure::ZERO,
            ..Sample::default()
        },
    ] {
        let mut story = on_a_broker("min_tasks: 1", 1);
        story.shows(70, |_| sample.clone());
        story.service().tags = vec![("headroom:pin".into(), "30 until 2030-01-01T00:00Z".into())];
        assert_eq!(story.shows(20, |_| sample.clone())[19], 30);
        story.service().tags.clear();
        assert_eq!(story.shows(15, |_| sample.clone())[14], 1, "{sample:?}");
    }
}

#[test]
fn lateness_raises_the_count_though_the_length_of_a_job_is_far_too_short() {
    let mut story = on_a_broker(
        "concurrency: 5, service_time: 50ms, max_tasks: 7, max_wait: 30s",
        2,
    );
    let counts = story.shows(15, |tasks| Sample {
        oldest_wait: Figure::Exact(200.0),
        ..working(485, 5 * tasks)
    });
    assert_eq!(counts[14], 7, "{counts:?}");
}

#[test]
fn concurrency_is_found_from_the_workers_word_or_from_a_backlog_and_a_new_process_keeps_it() {
    let concurrency = |story: &mut Story| story.tick().situation.unwrap().rules.concurrency;
    let mut story = on_a_broker("max_tasks: 4", 4);
    story.shows(1, |_| Sample {
        workers: WorkerReport {
            processes: Some(Processes {
                count: 8,
                concurrency: 5,
            }),
            ..WorkerReport::default()
        },
        ..working(0, 1)
    });
    assert_eq!(concurrency(&mut story), 10);

    let mut story = on_a_broker("min_tasks: 4, max_tasks: 4", 4);
    story.shows(5, |_| working(900, 32));
    story.cold = true;
    story.shows(5, |_| working(0, 1));
    assert_eq!(concurrency(&mut story), 8);

    let mut story = Story::new("max_tasks: 4", 4);
    story.depth(900, 24);
    story.run(5);
    assert_eq!(concurrency(&mut story), 6);
}

#[test]
fn a_stated_concurrency_that_is_contradicted_is_a_doubt_either_way() {
    for stated in [2, 25] {
        let mut story = on_a_broker(
            &format!("concurrency: {stated}, min_tasks: 12, max_tasks: 12"),
            12,
        );
        story.shows(5, |_| working(900, 60));
        assert!(story.doubts().starts_with(&format!(
            "concurrency is {stated}, but each task runs 5 jobs"
        )));
    }
}

#[test]
fn hidden_jobs_that_would_be_lost_hold_the_tasks_and_the_record_names_what_would_help() {
    let mut story = on_a_broker("concurrency: 2, service_time: 8s", 20);
    story.service().stop_timeout = Some(30.0);
    let delivery = Delivery {
        loses_cut_jobs: true,
        ..Delivery::default()
    };
    assert_eq!(
        story.shows(30, |_| Sample {
            running: Figure::AtLeast(0.0),
            delivery,
            ..working(0, 1)
        })[29],
        20
    );
    assert!(
        story
            .tick()
            .why()
            .contains("raise the container's stopTimeout to 111"),
        "{}",
        story.tick().why()
    );
}

#[test]
fn a_weighted_queue_gets_workers_for_the_later_jobs_that_take_its_turns() {
    let wanted = |share| {
        let mut story = on_a_broker(
            "concurrency: 1, queue: [{name: jobs, max_wait: 10s}, {name: bulk, max_wait: 6h}]",
            12,
        );
        let slow = Sample {
            done_last_minute: Figure::count(10),
            ..working(200, 10)
        };
        story.cloud.queue("bulk").sample = Some(slow);
        *story
            .shows(6, |_| Sample {
                workers: WorkerReport {
                    share,
                    ..WorkerReport::default()
                },
                ..working(0, 2)
            })
            .last()
            .unwrap()
    };
    assert!(
        wanted(None) < 20 && wanted(Some(0.5)) > 60,
        "{} {}",
        wanted(None),
        wanted(Some(0.5))
    );
}

#[test]
fn jobs_that_are_counted_too_high_at_one_tick_and_too_low_at_the_next_add_no_arrivals() {
    let mut story = on_a_broker("concurrency: 20, min_tasks: 1, max_tasks: 1", 1);
    let mut tick = |number: u64| {
        let running = if number.is_multiple_of(2) { 20 } else { 0 };
        let done = Figure::count(5 * number);
        story.queue().sample = Some(Sample {
            waiting: Figure::ZERO,
            running: Figure::count(running),
            done,
            ..Sample::default()
        });
        story.tick_after(15);
    };
    (0..80).for_each(&mut tick);
    let written = story.cloud.written.borrow();
    let sent = Vec::from_iter(
        written
            .iter()
            .filter(|datum| datum.metric.name == state::SENT)
            .map(|datum| datum.value),
    );
    assert!(
        sent.len() > 15 && sent.iter().all(|messages| (messages - 20.0).abs() < 0.1),
        "{sent:?}"
    );
}
