//! The arrival rate, and how far it tends to move.
//!
//! CloudWatch's counts are exact but minutes late. The time since is filled in from the ticks' own
//! readings: what arrived is what got done plus the change in depth.
//!
//! The model is a level that drifts, seen through jitter from minute to minute. Its best estimate is
//! exponential smoothing, with a gain that follows from the elapsed time and from how much of this
//! queue's movement in the last hour was drift (a Kalman filter of one number).

use serde::{Deserialize, Serialize};

use super::{Evidence, median};
use crate::control::Point;
use crate::control::policy::LONGEST_LINGER;

/// Smoothing gains a minute, from a memory of five minutes to none. The one that fits best is used.
const GAINS: [f64; 5] = [0.2, 0.35, 0.5, 0.75, 1.0];
/// Until this many minutes are known, drift and jitter are each taken to be `UNKNOWN_MOVEMENT`.
const MINUTES_TO_FIT: usize = 10;
const UNKNOWN_MOVEMENT: f64 = 0.1;
/// A sample this many standard deviations out is a new level, not noise.
const JUMP: f64 = 5.0;
/// Jitter is not gone after a minute: real traffic stays high or low for a few. The filter follows
/// part of it by allowing this much more drift than was fitted.
const EAGERNESS: f64 = 2.5;
/// A smoothed rate never quite reaches zero. After this many quiet seconds it is set there, early enough
/// that the patience of a scale-in has run out when the last task is due to go.
const SILENT_AFTER: f64 = LONGEST_LINGER - 300.0;

/// In messages a second.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Arrivals {
    pub rate: f64,
    /// The standard deviation of the mean rate over the coming reaction time.
    pub spread: f64,
    /// The part of `rate` that has been there for at least half of the last hour.
    pub sustained: f64,
}

/// The mean rate over a stretch of time.
pub struct Sample {
    pub from: i64,
    pub to: i64,
    pub rate: f64,
    /// The seconds of counting that the sample is as good as.
    counted_for: f64,
}

/// Oldest first.
pub fn samples(evidence: &Evidence, present: &Point, service_time: Option<f64>, startup_time: f64) -> Vec<Sample> {
    let counted = evidence.memory.traffic.iter().filter_map(|minute| {
        Some(Sample { from: minute.start, to: minute.end(), rate: minute.sent? / 60.0, counted_for: 60.0 })
    });
    let mut samples: Vec<Sample> = counted.collect();
    let Some(service_time) = service_time else {
        return samples;
    };
    let known_until = samples.last().map_or(i64::MIN, |sample| sample.to);
    let points = evidence.memory.unbroken(evidence.now);
    for (before, after) in points.iter().zip(points.iter().skip(1).chain([present])) {
        if after.at > known_until {
            let midway = (before.at + after.at) / 2;
            let ready = evidence.memory.desired_at(midway - startup_time as i64);
            let sample = between(before, after, service_time, ready.map(|tasks| evidence.rules.workers(tasks)));
            let from = sample.from.max(known_until);
            let share = (sample.to - from) as f64 / (sample.to - sample.from) as f64;
            samples.push(Sample { from, counted_for: sample.counted_for * share, ..sample });
        }
    }
    samples
}

fn between(before: &Point, after: &Point, service_time: f64, workers_midway: Option<f64>) -> Sample {
    let elapsed = (after.at - before.at) as f64;
    let (held_before, held_after) = (before.waiting + before.busy, after.waiting + after.busy);
    let (fewer, more) = (before.busy.min(after.busy), before.busy.max(after.busy));
    let working = workers_midway.unwrap_or((fewer + more) / 2.0).clamp(fewer, more);
    let balance = |working: f64| (held_after - held_before) / elapsed + working / service_time;
    let (rate, counted_for) = if after.waiting > 0.0 {
        (balance(working), elapsed)
    } else {
        // With workers to spare, the busy ones are those whose message arrived about a service time ago.
        let ended = -(-elapsed / service_time).exp_m1();
        let rate = (held_after - held_before * (1.0 - ended)) / (service_time * ended);
        (rate.min(balance(workers_midway.unwrap_or(more).max(more))), service_time * ended)
    };
    Sample { from: before.at, to: after.at, rate: rate.max(0.0), counted_for }
}

pub fn smooth(evidence: &Evidence, samples: &[Sample], horizon: f64, quiet_for: f64) -> Option<Arrivals> {
    let counts: Vec<f64> = evidence.memory.traffic.iter().filter_map(|minute| minute.sent).collect();
    let typical = median(counts.clone())? / 60.0;
    if quiet_for >= SILENT_AFTER {
        return Some(Arrivals::default());
    }
    let Movement { drift, jitter } = Movement::fit(&counts);

    let (first, later) = samples.split_first()?;
    let noise = |level: f64, sample: &Sample| {
        let length = (sample.to - sample.from) as f64;
        jitter * level * level * (60.0 / length).max(1.0) + level.max(1.0 / 60.0) / sample.counted_for
    };
    let (mut rate, mut variance, mut at) = (first.rate, noise(first.rate, first), first.to);
    for sample in later {
        variance += EAGERNESS * drift * rate * rate * (sample.to - at) as f64 / 60.0;
        let (surprise, noise) = (sample.rate - rate, noise(rate, sample));
        if surprise * surprise > JUMP * JUMP * (variance + noise) {
            variance += surprise * surprise;
        }
        let gain = variance / (variance + noise);
        (rate, variance, at) = (rate + gain * surprise, variance * (1.0 - gain), sample.to);
    }
    let minutes_ahead = (evidence.age(at) + horizon / 2.0) / 60.0;
    let movement = drift * minutes_ahead + jitter * (60.0 / horizon).min(1.0);
    Some(Arrivals { rate, spread: (variance + movement * rate * rate).sqrt(), sustained: typical.min(rate) })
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
        let unknown = Self { drift: UNKNOWN_MOVEMENT.powi(2), jitter: UNKNOWN_MOVEMENT.powi(2) };
        if counts.len() < MINUTES_TO_FIT {
            return unknown;
        }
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
        match GAINS.map(errors).into_iter().min_by(|a, b| a.1.total_cmp(&b.1)) {
            Some((gain, error)) if total > 0.0 => {
                Self { drift: gain * gain * error / squares, jitter: ((1.0 - gain) * error - total).max(0.0) / squares }
            }
            _ => unknown,
        }
    }
}
