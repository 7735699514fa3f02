use rand::{RngExt, SeedableRng};

use super::*;
use crate::control::forecast::Resolution;

const DAY: i64 = crate::units::DAY.whole();

/// Returns three weeks of history. `sent` gives the messages in the minute that begins so many seconds after `NOW`.
fn history(sent: impl Fn(i64) -> f64) -> History {
    let bins = |Resolution { span, step }| -> Vec<(i64, f64)> {
        let total = |start: i64| (start..start + step).step_by(60).map(&sent).sum();
        (-span..0)
            .step_by(step as usize)
            .map(|start| (NOW + start, total(start)))
            .collect()
    };
    let mut history = History::new(&bins(COARSE), &bins(FINE));
    history.learn(NOW, &[], &Tuning::DEFAULT);
    history
}

fn outlook(history: &History, max_wait: f64, startup_time: f64, now: i64) -> Outlook {
    let promise = Promise {
        max_wait: Seconds(max_wait),
        ..Promise::default()
    };
    let pace = Pace {
        tick: MINUTE,
        startup_time: Seconds(startup_time),
        launch_time: None,
    };
    history.outlook(
        &promise,
        pace,
        &Tuning {
            forecast_lead: 1.0,
            ..Tuning::DEFAULT
        },
        now,
    )
}

/// Returns a scatter from -1 to 1 that has no period.
fn noise(index: i64) -> f64 {
    rand::rngs::ChaCha8Rng::seed_from_u64(index as u64).random_range(-1.0..1.0)
}

/// Returns a minute's messages: `high` for ten minutes in every half hour, the next time from `NOW` + 60 s.
fn half_hourly(high: f64, second: i64) -> f64 {
    if (second - 60).rem_euclid(1800) < 600 {
        high
    } else {
        60.0
    }
}

#[test]
fn a_rush_that_comes_by_the_clock_is_foreseen() {
    let foreseen = outlook(
        &history(|second| half_hourly(660.0, second)),
        5.0,
        60.0,
        NOW,
    );
    assert_near(foreseen.rise.0, 10.0);
    assert_eq!(foreseen.period.unwrap().0 % 1800.0, 0.0);
}

#[test]
fn a_rise_is_expected_a_reaction_time_ahead_and_a_tick_more_under_a_tight_promise() {
    // It began today, so the coarser cycle of days knows nothing of it.
    let history =
        history(|second| half_hourly(if second > -DAY / 2 { 660.0 } else { 60.0 }, second));
    let expects =
        |max_wait, lead: i64| outlook(&history, max_wait, 60.0, NOW + 60 - lead).rise > Rate::ZERO;
    assert_eq!(
        [
            expects(60.0, 120),
            expects(60.0, 130),
            expects(10.0, 170),
            expects(10.0, 180)
        ],
        [true, false, true, false]
    );
}

#[test]
fn a_cycle_is_trusted_as_far_as_it_has_been_right() {
    // For a week the daily step has come on four days only.
    let came = |day: i64| !(-7..-4).contains(&day);
    let step = |second: i64| {
        if came(second.div_euclid(DAY)) && second.rem_euclid(DAY) < 3600 {
            660.0
        } else {
            60.0
        }
    };
    let Outlook { rise, period, .. } = outlook(&history(step), 5.0, 60.0, NOW - 1);
    assert_near(rise.0, 10.0 * 4.0 / 7.0);
    assert!(period.is_some_and(|period| period.0 % DAY as f64 == 0.0));
}

#[test]
fn noise_is_no_cycle() {
    let history = history(|second| 600.0 + 300.0 * noise(second));
    assert!(
        (0..30).all(|minute| outlook(&history, 5.0, 60.0, NOW + 60 * minute).rise == Rate::ZERO)
    );
}

#[test]
fn a_process_learns_by_the_minutes_that_it_reads() {
    let sent = |second: i64| {
        if second.rem_euclid(DAY) / 3600 == 12 {
            660.0
        } else {
            60.0
        }
    };
    let mut history = history(|_| 60.0);
    let noon = 8 * DAY + DAY / 2;
    for end in (DAY / 2..=noon).step_by(DAY as usize / 2) {
        let minute = |start| Minute {
            start: NOW + start,
            sent: Some(sent(start)),
            ..Minute::default()
        };
        history.learn(
            NOW + end,
            &Vec::from_iter((end - DAY / 2..end).step_by(60).map(minute)),
            &Tuning::DEFAULT,
        );
    }
    let outlook = outlook(&history, 900.0, 60.0, NOW + noon - 60);
    assert!((3.0..=10.0).contains(&outlook.rise.0), "{outlook:?}");
}

#[test]
fn a_monthly_rise_must_double_the_traffic_beyond_chance_in_both_months() {
    let rise = |level: f64, peaks: [f64; 2]| {
        let counts = Months::stretches(NOW)
            .into_iter()
            .zip(peaks)
            .map(|(stretch, peak)| {
                stretch
                    .step_by(300)
                    .map(|at| (at, if at % DAY == 7200 { peak } else { level }))
                    .collect()
            });
        Months::new(NOW, &counts.collect::<Vec<_>>()).rise(NOW + 7100, NOW + 7260, &Tuning::DEFAULT)
            * Seconds(300.0)
    };
    assert_near(rise(300.0, [900.0, 700.0]), 400.0);
    assert_eq!(
        [rise(300.0, [900.0, 590.0]), rise(8.0, [22.0, 22.0])],
        [0.0, 0.0]
    );
    assert_near(rise(8.0, [24.0, 24.0]), 16.0);
}
