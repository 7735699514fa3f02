//! The parts of the core that no story of the scaler can show alone.

mod forecast;
mod memory;
mod reasons;

use super::*;
use crate::units::{MINUTE, Rate, Seconds};

/// 2026-03-04T00:00:00Z
const NOW: i64 = 1_772_582_400;

#[track_caller]
fn assert_near(actual: f64, expected: f64) {
    assert!(
        (actual - expected).abs() <= 0.005 * expected.abs(),
        "{actual} is not {expected}"
    );
}

#[test]
fn durations_are_written_as_people_write_them() {
    let written = [0.0, 0.25, 1.0, 1.54, 10.4, 90.0].map(|seconds| Seconds(seconds).to_string());
    assert_eq!(written, ["0s", "250ms", "1s", "1.5s", "10s", "1m 30s"]);
}

#[test]
fn the_stop_timeout_that_is_offered_cuts_off_one_job_in_a_hundred() {
    let mut stop = StopFacts {
        timeout: Some(Seconds(30.0)),
        ..StopFacts::default()
    };
    let jobs = Exposure::from_mean(MINUTE);
    let Remedy::StopTimeout { timeout } = remedies(stop, jobs, false)[0] else {
        panic!("no timeout is offered")
    };
    assert_near(jobs.chance(timeout), 0.00989);
    stop.ambiguous = true;
    assert_eq!(remedies(stop, jobs, false)[0], Remedy::NameContainer);
}
