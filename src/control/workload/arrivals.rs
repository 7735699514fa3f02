//! The arrival rate, and how far it tends to move.
//!
//! CloudWatch's counts are exact but minutes late. The time since is filled in from the ticks' own
//! readings: what arrived is what got done plus the change in depth.
//!
//! The model is a level that drifts, seen through jitter from minute to minute. Its best estimate is
//! exponential smoothing, with a gain that follows from the elapsed time and from how much of this
//! queue's movement in the last hour was drift (a Kalman filter of one number).

use serde::{Deserialize, Serialize};

use crate::control::evidence::Evidence;
use crate::control::memory::Point;
use crate::control::queue::Queue;
use crate::units::{MINUTE, Rate, Seconds, median};

/// Smoothing gains a minute, from a memory of five minutes to none. The one that fits best is used.
const GAINS: [f64; 5] = [0.2, 0.35, 0.5, 0.75, 1.0];
/// In multiples of the rate. One freak minute must not make the next hour dear.
const WIDEST_SPREAD: f64 = 1.6;
/// Until this many minutes are known, drift and jitter are each taken to be a tenth of the level.
const MINUTES_TO_FIT: usize = 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Arrivals {
    pub rate: Rate,
    /// The standard deviation of the mean rate over the coming reaction time.
    pub spread: Rate,
    /// The part of `rate` that has been there for at least half of the last hour.
    pub sustained: Rate,
}

/// The mean rate over a stretch of time.
pub struct Sample {
    pub from: i64,
    pub to: i64,
    pub rate: Rate,
    /// The time of counting that the sample is as good as.
    counted_for: Seconds,
    /// The error that SQS's approximate depth adds.
    blur: Rate,
}

/// Oldest first.
pub fn samples(
    evidence: &Evidence,
    queue: &Queue,
    service_time: Option<Seconds>,
    startup_time: Seconds,
) -> Vec<Sample> {
    let counted = evidence.seen.traffic.iter().filter_map(|minute| {
        let rate = Rate::of(minute.sent?, MINUTE);
        Some(Sample { from: minute.start, to: minute.end(), rate, counted_for: MINUTE, blur: Rate::ZERO })
    });
    let mut samples: Vec<Sample> = counted.collect();
    let Some(service_time) = service_time else { return samples };
    let known_until = samples.last().map_or(i64::MIN, |sample| sample.to);
    let present = Point { at: evidence.now, waiting: queue.waiting, busy: queue.busy, ..Point::default() };
    for (before, after) in evidence.points.iter().zip(evidence.points.iter().skip(1).chain([&present])) {
        if after.at > known_until && !(queue.murky && before.waiting + after.waiting == 0.0) {
            let sample = between(evidence, before, after, service_time, startup_time);
            let from = sample.from.max(known_until);
            let share = Seconds::between(from, sample.to) / Seconds::between(sample.from, sample.to);
            samples.push(Sample { from, counted_for: sample.counted_for * share, ..sample });
        }
    }
    samples
}

fn between(evidence: &Evidence, before: &Point, after: &Point, service_time: Seconds, startup_time: Seconds) -> Sample {
    let elapsed = Seconds::between(before.at, after.at);
    let (held_before, held_after) = (before.waiting + before.busy, after.waiting + after.busy);
    let ready = evidence.ready_workers(before.at, after.at, startup_time);
    let balance = |working: f64| Rate::of(held_after - held_before, elapsed) + Rate::of(working, service_time);
    let (rate, counted_for) = if after.waiting > 0.0 {
        (balance(ready.min(before.busy.max(after.busy))), elapsed)
    } else {
        // With workers to spare, the busy ones are those whose message arrived about a service time ago.
        let still_running = elapsed.fading(service_time);
        let counted_for = service_time * (1.0 - still_running);
        let rate = Rate::of(held_after - held_before * still_running, counted_for);
        (rate.min(balance(ready.max(after.busy))), counted_for)
    };
    // Jobs that began together may end together, which the mean pace does not show.
    let running_on = before.busy * elapsed.fading(service_time);
    let blur = Rate::of(before.waiting * evidence.tuning.depth_error, elapsed)
        + Rate::of(running_on * evidence.tuning.job_error, service_time);
    Sample { from: before.at, to: after.at, rate: rate.max(Rate::ZERO), counted_for, blur }
}

pub fn smooth(evidence: &Evidence, samples: &[Sample], horizon: Seconds) -> Option<Arrivals> {
    let tuning = evidence.tuning;
    let counts: Vec<f64> = evidence.seen.traffic.iter().filter_map(|minute| minute.sent).collect();
    let Movement { drift, jitter } = Movement::fit(&counts);
    let typical = Rate::of(median(counts)?, MINUTE);

    let (first, later) = samples.split_first()?;
    let noise = |level: f64, sample: &Sample| {
        let minutes = Seconds::between(sample.from, sample.to) / MINUTE;
        jitter * level * level / minutes.min(1.0)
            + level.max(1.0 / MINUTE.0) / sample.counted_for.0
            + sample.blur.0.powi(2)
    };
    let (mut rate, mut variance, mut at) = (first.rate.0, noise(first.rate.0, first), first.to);
    for sample in later {
        variance += tuning.eagerness * drift * rate * rate * (Seconds::between(at, sample.to) / MINUTE);
        let surprise = sample.rate.0 - rate;
        let noise = noise(rate, sample) * if surprise < 0.0 { tuning.fall_noise } else { 1.0 };
        if surprise * surprise > tuning.jump.powi(2) * (variance + noise) {
            variance += surprise * surprise;
        }
        let gain = variance / (variance + noise);
        (rate, variance, at) = (rate + gain * surprise, variance * (1.0 - gain), sample.to);
    }
    let movement = drift * ((evidence.age(at) + horizon * 0.5) / MINUTE) + jitter * (MINUTE / horizon).min(1.0);
    let spread = Rate((variance + movement * rate * rate).sqrt().min(WIDEST_SPREAD * rate.max(typical.0)));
    Some(Arrivals { rate: Rate(rate), spread, sustained: typical.min(Rate(rate)) })
}

/// Variances a minute, relative to the level's square.
struct Movement {
    drift: f64,
    /// Beyond what Poisson arrivals explain.
    jitter: f64,
}

impl Movement {
    /// Where smoothing with gain g leaves errors of variance e, drift is g^2 e and noise is (1 - g) e.
    fn fit(counts: &[f64]) -> Self {
        let errors = |gain: f64| {
            let mut level = counts[0];
            let errors = counts[1..].iter().map(|count| {
                let error = count - level;
                level += gain * error;
                error * error
            });
            (gain, errors.sum::<f64>())
        };
        let (total, squares) = (counts.iter().sum::<f64>(), counts.iter().map(|count| count * count).sum::<f64>());
        let fitted = counts.len() >= MINUTES_TO_FIT && total > 0.0;
        match fitted.then(|| GAINS.map(errors).into_iter().min_by(|a, b| a.1.total_cmp(&b.1))).flatten() {
            Some((gain, error)) => {
                Self { drift: gain * gain * error / squares, jitter: ((1.0 - gain) * error - total).max(0.0) / squares }
            }
            None => Self { drift: 0.01, jitter: 0.01 },
        }
    }
}
