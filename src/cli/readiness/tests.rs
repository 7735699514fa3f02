//! Holds the verdict against the truth of the same day, played live.

use futures::FutureExt;

use super::*;
use crate::cloudwatch::DEFAULT_NAMESPACE;
use crate::control::Tuning;
use crate::sim::{Day, OldScaler, Outcome, Workers, drawn_day};

/// The share of late messages that every drawn day's promise allows, and the share that breaks it clearly.
const ALLOWED_LATE: f64 = 0.05;
const CLEARLY_LATE: f64 = 0.1;

/// Plays a dry run, and returns the verdict with the outcome under the old scaler.
fn run_dry(day: &Day, old: OldScaler) -> (Readiness, Outcome) {
    let mut readiness = None;
    let outcome = day.play_dry(old, |cloud, config| {
        let candidate = Candidate {
            config,
            account: None,
            namespace: DEFAULT_NAMESPACE,
            stop: day.workers.stop_facts(),
            workers_concurrency: None,
            day_minutes: day.traffic.minutes.len(),
        };
        let start = day.traffic.start;
        readiness = candidate
            .judge(cloud, start, start + day.traffic.duration())
            .now_or_never();
    });
    (readiness.unwrap().unwrap(), outcome)
}

/// Returns the tasks that the day's traffic keeps busy on average.
fn mean_tasks(day: &Day) -> f64 {
    let load =
        day.traffic.messages() as f64 * day.workers.service_time.0 / day.traffic.duration() as f64;
    load / f64::from(day.workers.concurrency.unwrap_or(1))
}

fn with_maximum(mut day: Day, tasks: f64) -> Day {
    let drawn = format!("max_tasks: {}", day.entry().bounds.max);
    day.keys = day
        .keys
        .replace(&drawn, &format!("max_tasks: {}", tasks.ceil()));
    day
}

/// Returns an ample fixed count, a scant one, or target tracking.
fn old_scaler(day: &Day) -> OldScaler {
    let max_wait = day.entry().rules.promise().unwrap().max_wait;
    let backlog =
        max_wait / day.workers.service_time * f64::from(day.workers.concurrency.unwrap_or(1));
    match day.seed % 3 {
        0 => OldScaler::Fixed((3.0 * mean_tasks(day)).ceil() as u32),
        1 => OldScaler::Fixed((1.3 * mean_tasks(day)).ceil() as u32),
        _ => OldScaler::TargetTracking(backlog / 2.0),
    }
}

#[test]
fn the_verdict_on_drawn_days_agrees_with_the_same_days_played_live() {
    // Day 22 has a rate limit and day 61 has FIFO groups, and both are late all day under a fixed count.
    assert_agrees_with_live(&[0, 1, 2, 3, 4, 5, 9, 11, 22, 61]);
}

#[test]
#[ignore = "takes minutes unless it is optimised"]
fn the_verdict_on_ninety_drawn_days_agrees_with_the_same_days_played_live() {
    assert_agrees_with_live(&Vec::from_iter(0..90));
}

/// Asserts that no day that clearly breaks its promise is ready, and that most days that keep it are.
fn assert_agrees_with_live(seeds: &[u64]) {
    let mut kept = Vec::new();
    let mut broken = 0;
    let mut flattered = Vec::new();
    for &seed in seeds {
        let mut day = drawn_day(seed);
        if seed % 4 == 3 {
            let mean = mean_tasks(&day);
            day = with_maximum(day, mean);
        }
        let late = day.play(&Tuning::DEFAULT, drop).late;
        let (readiness, dry) = run_dry(&day, old_scaler(&day));
        // Some sources hide late messages, as Celery does those that a rate limit holds back.
        let hides_lateness =
            dry.late > CLEARLY_LATE && dry.published_late.is_none_or(|late| late <= ALLOWED_LATE);
        if late <= ALLOWED_LATE {
            kept.push(readiness.ready);
        } else if late > CLEARLY_LATE {
            broken += 1;
            if readiness.ready && !hides_lateness {
                flattered.push((seed, late, readiness.verdict));
            }
        }
    }
    assert!(flattered.is_empty(), "{flattered:?}");
    assert!(
        broken >= seeds.len() / 5,
        "only {broken} days broke their promise"
    );
    let ready = kept.iter().filter(|&&ready| ready).count();
    assert!(
        3 * ready >= 2 * kept.len(),
        "{ready} of {} kept days are ready",
        kept.len()
    );
}

/// Returns a day on SQS whose jobs of 20 s keep 10 workers busy, and 40 for one hour.
fn rush_day(keys: &str) -> Day {
    let mut day = drawn_day(0);
    day.keys = format!("max_wait: 2m, scale_in_guard: none, {keys}");
    day.workers = Workers::new(Seconds(20.0), Seconds(45.0));
    day.workers.concurrency = Some(4);
    day.traffic.minutes.fill(30);
    day.traffic.minutes[180..240].fill(120);
    day.events.clear();
    day.tick = 15;
    day
}

fn assert_says(day: &Day, old: OldScaler, words: &str) {
    let (readiness, _) = run_dry(day, old);
    assert!(readiness.verdict.contains(words), "{readiness:?}");
    assert_eq!(readiness.ready, words.starts_with("READY"), "{readiness:?}");
}

#[test]
fn a_service_is_ready_beside_a_scaler_that_is_sometimes_late() {
    for keys in ["max_tasks: 30", "max_tasks: 30, concurrency: 4"] {
        for old in [OldScaler::Fixed(6), OldScaler::TargetTracking(40.0)] {
            let (readiness, dry) = run_dry(&rush_day(keys), old);
            assert!(dry.late > CLEARLY_LATE, "{old:?}: {}", dry.late);
            assert!(readiness.ready, "{keys}, {old:?}: {readiness:?}");
        }
    }
}

#[test]
fn a_maximum_below_the_rush_is_not_ready() {
    assert_says(
        &rush_day("max_tasks: 7, concurrency: 4"),
        OldScaler::Fixed(15),
        "at its maximum of 7",
    );
}

#[test]
fn a_maximum_that_rests_on_an_overstated_concurrency_is_not_ready() {
    assert_says(
        &rush_day("max_tasks: 5, concurrency: 20"),
        OldScaler::Fixed(15),
        "NOT READY as far as it saw",
    );
}

#[test]
fn a_day_without_a_message_is_not_ready_even_with_a_stated_service_time() {
    let mut day = rush_day("max_tasks: 30, service_time: 20s");
    day.traffic.minutes.fill(0);
    assert_says(&day, OldScaler::Fixed(2), "no message arrived");
}

#[test]
fn seventeen_thousand_waiting_all_day_are_not_ready_and_a_short_or_blind_run_says_so() {
    let config = rush_day("max_tasks: 30, service_time: 20s").entry();
    let candidate = Candidate {
        config: &config,
        account: None,
        namespace: DEFAULT_NAMESPACE,
        stop: StopFacts::default(),
        workers_concurrency: None,
        day_minutes: DAY_MINUTES,
    };
    let verdict = |waiting, minutes| {
        let minute = RecordedMinute {
            tasks: Some(3.0),
            waiting,
            done: Some(0.0),
            service_time: Some(20.0),
            ..RecordedMinute::default()
        };
        let recording = Recording {
            start: 0,
            tiers: vec![vec![minute; minutes]],
        };
        candidate.prepare(&recording).err().unwrap()
    };
    assert!(verdict(Some(17_000.0), 1440).contains("up to 17000 messages waited"));
    assert!(verdict(Some(0.0), 300).starts_with("TOO EARLY"));
    assert!(verdict(None, 1440).contains("could not read the queue in 1440"));
}

#[test]
fn each_queue_is_replayed_with_its_own_jobs_and_judged_by_its_own_promise() {
    // The first queue has 60 jobs of 1 s a minute, and the second 6 of 100 s.
    let minute = |sent, service_time| RecordedMinute {
        tasks: Some(20.0),
        waiting: Some(0.0),
        sent,
        done: Some(sent),
        service_time: Some(service_time),
        ..RecordedMinute::default()
    };
    let recording = Recording {
        start: 1_772_604_000,
        tiers: vec![vec![minute(60.0, 1.0); 240], vec![minute(66.0, 10.0); 240]],
    };
    let judge = |most: u32| {
        let mut day = rush_day("");
        day.keys = format!("max_wait: 2m, max_tasks: {most}, concurrency: 1, scale_in_guard: none");
        let mut config = day.entry();
        config.earlier_promises = vec![config.rules.promise().unwrap().clone()];
        config.queues.push(config.queues[0].clone());
        config.queues[1].name = "slow".into();
        let candidate = Candidate {
            config: &config,
            account: None,
            namespace: DEFAULT_NAMESPACE,
            stop: StopFacts::default(),
            workers_concurrency: None,
            day_minutes: 240,
        };
        candidate.judge_replay(&candidate.prepare(&recording).unwrap())
    };
    assert!(judge(40).ready, "{:?}", judge(40));
    assert!(
        judge(8).verdict.contains("of the messages in slow"),
        "{:?}",
        judge(8)
    );
}
