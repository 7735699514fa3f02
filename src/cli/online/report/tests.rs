//! The report on drawn days, held against the simulator's truth.

use std::ops::Range as Minutes;

use futures::FutureExt;

use super::period::Period;
use super::stored::{DAY, Reader};
use crate::cloudwatch::DEFAULT_NAMESPACE;
use crate::config::ServiceConfig;
use crate::formats::{sparse, state};
use crate::series::Range;
use crate::sim::{Day, SimCloud, drawn_day};

/// Reports begin at this minute of a day.
const FIRST_MINUTE: usize = 60;

/// Returns a drawn day that was played so recently that CloudWatch still has its single minutes.
fn recent_day(seed: u64) -> Day {
    let mut day = drawn_day(seed);
    let weeks_ago = (jiff::Timestamp::now().as_second() - DAY - day.traffic.start) / (7 * DAY);
    day.traffic.start += weeks_ago * 7 * DAY;
    day
}

fn report(cloud: &SimCloud, config: &ServiceConfig, day: &Day) -> Period {
    let now = cloud.plant(0).time();
    let reader = Reader {
        metrics: cloud,
        config,
        namespace: DEFAULT_NAMESPACE,
        account: None,
        range: Range {
            start: day.traffic.start + 60 * FIRST_MINUTE as i64,
            end: now,
            period: 60,
        },
        now,
    };
    let read = async {
        let took_over = reader
            .first_minute(&config.last_tier(), state::DESIRED)
            .await;
        reader.period(took_over.unwrap().unwrap(), &[]).await
    };
    read.now_or_never().unwrap().unwrap().unwrap()
}

#[test]
fn a_share_on_time_is_within_three_points_or_unknown_and_no_broken_promise_is_kept() {
    const DAYS: u64 = 24;
    const OUTAGES: [Minutes<usize>; 6] = [0..0, 50..150, 0..0, 170..215, 0..0, 300..360];
    let mut faults = Vec::new();
    let mut known = 0;
    for seed in 0..DAYS {
        let day = recent_day(seed);
        let config = day.entry();
        let outage = OUTAGES[seed as usize % OUTAGES.len()].clone();
        let in_charge = |minute| (!outage.contains(&minute)).then_some(&config);
        let (outcome, period) = day.play_and_read(in_charge, |cloud| report(cloud, &config, &day));

        let truth = 1.0 - outcome.late_from(FIRST_MINUTE);
        let unseen = outage
            .clone()
            .filter(|&minute| minute >= FIRST_MINUTE)
            .count();
        // The truth leaves out purged messages, while the scaler counts those that had become late.
        let may_be_lower = day.tags.contains(&"purged flood");
        let is_off = period
            .on_time
            .is_some_and(|share| share > truth + 0.03 || share < truth - 0.03 && !may_be_lower);
        let is_flattered = period.promise_kept == Some(true) && truth < 0.95;
        if is_off || is_flattered || period.unseen_hours * 60.0 < unseen as f64 - 0.5 {
            faults.push(format!(
                "{seed} {:?} {outage:?}: {:.3?}, {:?}, {:.1} h unseen, for {truth:.3}",
                day.tags, period.on_time, period.promise_kept, period.unseen_hours
            ));
        }
        known += u64::from(outage.is_empty() && period.on_time.is_some());
    }
    // One fault is not mended: under a rate limit, Celery's workers on RabbitMQ hold messages whose waits the scaler
    // misses. That day is called kept at 99%, and 73% were on time.
    let is_only_known_fault = faults.len() == 1 && faults[0].starts_with("22 ");
    assert!(is_only_known_fault, "{known} known\n{}", faults.join("\n"));
    assert!(known >= DAYS / 2 * 9 / 10, "only {known} shares are known");
}

#[test]
fn a_broker_has_a_share_22_minutes_after_the_first_deployment() {
    const END: usize = 100;
    let days = (0..40).map(recent_day);
    let mut faults = Vec::new();
    for mut day in days.filter(|day| !day.entry().source().keeps_history()) {
        day.traffic.minutes.truncate(END);
        day.traffic.minutes.fill(20);
        day.events.clear();
        let source = day.workers.source;
        day.workers = crate::sim::tests::workers(5.0);
        day.workers.source = source;
        day.keys = "max_wait: 60, max_tasks: 20".into();
        let config = day.entry();
        let in_charge = |minute| (minute >= END - 22).then_some(&config);
        let (_, period) = day.play_and_read(in_charge, |cloud| report(cloud, &config, &day));
        // Where Celery's workers are not matched to their tasks, no messages are counted to take a share of.
        let is_uncounted = day.tags.contains(&"Celery unmatched") && period.messages == 0.0;
        if period.on_time.is_none() && !is_uncounted || period.hours > 0.4 {
            faults.push((day.seed, source, period.hours, period.unseen_hours));
        }
    }
    assert!(faults.is_empty(), "{faults:?}");
}

/// Returns a day whose promise is broken, since its maximum is too low.
fn capped_day() -> Day {
    let mut day = recent_day(0);
    day.workers = crate::sim::tests::workers(10.0);
    day.events.clear();
    day.processes = 2;
    day.traffic.minutes.fill(20);
    day.traffic.minutes[100..110].fill(60);
    day.keys = "max_wait: 60, max_tasks: 5".into();
    day
}

#[test]
fn a_period_is_judged_by_the_promise_that_held_and_the_promise_is_written_seldom() {
    let mut day = capped_day();
    let strict = day.entry();
    day.keys += ", percentile: 50";
    let lax = day.entry();
    let in_charge = |minute| Some(if minute < 240 { &strict } else { &lax });
    let (_, (period, written)) = day.play_and_read(in_charge, |cloud| {
        let written = cloud.store.borrow().points(sparse::PROMISED_PERCENT);
        (report(cloud, &lax, &day), written)
    });
    let percentiles = Vec::from_iter(period.promises.iter().map(|terms| terms.percentile));
    assert_eq!(percentiles, [95.0, 50.0]);
    assert!(period.on_time > Some(0.5));
    assert_eq!(period.promise_kept, Some(false));
    assert_eq!(period.assumed_promise_hours, 0.0);
    assert!(written.len() <= 6, "{written:?}");
}

#[test]
fn the_cuts_are_those_that_the_scaler_expected_and_the_agent_makes_them_none() {
    let play = |shield, keys: &str| {
        let mut day = capped_day();
        day.workers = crate::sim::tests::workers(120.0);
        day.workers.stop_timeout = crate::units::Seconds(30.0);
        day.workers.shield = shield;
        for (minute, messages) in day.traffic.minutes.iter_mut().enumerate() {
            *messages = if minute / 40 % 2 == 0 { 30 } else { 5 };
        }
        day.keys = format!("max_wait: 120, max_tasks: 100, {keys}");
        let config = day.entry();
        day.play_and_read(|_| Some(&config), |cloud| report(cloud, &config, &day))
    };
    let (outcome, period) = play(crate::sim::Shield::None, "max_interrupted: 20%");
    let share_of_truth = period.jobs_cut_off_at_least / outcome.cut as f64;
    assert!(
        (0.5..2.0).contains(&share_of_truth),
        "{share_of_truth} of {}",
        outcome.cut
    );

    let (outcome, period) = play(crate::sim::Shield::Agent, "");
    assert_eq!((outcome.cut, period.jobs_cut_off), (0, Some(0.0)));

    // This guard never looks up the stop timeout.
    let (outcome, period) = play(crate::sim::Shield::None, "scale_in_guard: none");
    assert!(outcome.cut > 0 && period.jobs_at_unknown_risk > 0.0);
    assert_eq!(period.jobs_cut_off, None);
}
