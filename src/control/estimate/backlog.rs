//! The waiting messages over time: how many, how old, and since when there have been none.

use serde::{Deserialize, Serialize};

use super::Evidence;
use super::arrivals::Sample;
use crate::control::Point;

/// The time constant of smoothed depth: a lasting change shows by two thirds after one minute's tick.
const SMOOTHING: f64 = 60.0;
/// Cohorts are merged until each spans this share of `max_wait`, which keeps a record short.
const COHORT_SPAN: f64 = 0.125;
/// Recent arrivals are inferred from what workers probably finished, so this many may never have come.
/// That hardly ages a large backlog, but a lone message behind a long job is not taken for a new one.
const UNSURE: f64 = 2.0;

/// Waiting messages that arrived evenly between `oldest` and `youngest` seconds ago.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cohort {
    pub messages: f64,
    pub oldest: f64,
    pub youngest: f64,
}

impl Cohort {
    pub fn older_than(&self, age: f64) -> f64 {
        if age <= self.youngest {
            return self.messages;
        }
        self.messages * ((self.oldest - age) / (self.oldest - self.youngest)).max(0.0)
    }
}

/// Messages start in order, so those that wait are the latest arrivals.
pub fn cohorts(evidence: &Evidence, samples: &[Sample], waiting: f64, max_wait: f64) -> Vec<Cohort> {
    let limit = longest_possible_wait(evidence);
    let mut cohorts: Vec<Cohort> = Vec::new();
    let mut left = waiting;
    let mut add = |cohort: Cohort| match cohorts.last_mut() {
        Some(last) if last.youngest >= max_wait || last.oldest - last.youngest < max_wait * COHORT_SPAN => {
            (last.messages, last.oldest) = (last.messages + cohort.messages, cohort.oldest);
        }
        _ => cohorts.push(cohort),
    };
    let mut reached = 0.0;
    for sample in samples.iter().rev().filter(|sample| sample.rate > 0.0) {
        let (youngest, oldest) = (evidence.age(sample.to), evidence.age(sample.from).min(limit));
        if left <= 0.0 || youngest >= limit {
            break;
        }
        let rate = sample.rate * waiting / (waiting + UNSURE);
        let messages = left.min(rate * (oldest - youngest));
        reached = youngest + messages / rate;
        add(Cohort { messages, oldest: reached, youngest });
        left -= messages;
    }
    if left >= 1.0 {
        // Arrivals do not account for these, so they may be as old as any message can be.
        let age = if limit.is_finite() { limit } else { reached };
        cohorts.push(Cohort { messages: left, oldest: age, youngest: age });
    }
    cohorts.reverse();
    cohorts
}

/// No message is older than the last reading with none waiting, or than SQS's own figure.
fn longest_possible_wait(evidence: &Evidence) -> f64 {
    let memory = evidence.memory;
    let none_waiting = memory.before(evidence.now).iter().rfind(|point| point.waiting == 0.0);
    let reported = memory.traffic.iter().rev().find_map(|minute| Some(minute.oldest_age? + evidence.age(minute.start)));
    let limit = none_waiting.map(|point| evidence.age(point.at)).into_iter().chain(reported).reduce(f64::min);
    let watched = memory.unbroken(evidence.now).first().map(|point| evidence.age(point.at));
    limit.or(watched).unwrap_or(f64::INFINITY)
}

/// The smoothed count of waiting messages, and its change a second since the last tick.
pub fn smooth(evidence: &Evidence, waiting: f64) -> (f64, f64) {
    let points = evidence.memory.unbroken(evidence.now);
    let readings = points.iter().map(|point| (point.at, point.waiting)).chain([(evidence.now, waiting)]);
    let smoothed = readings.reduce(|(before, level), (at, reading)| {
        (at, reading + (level - reading) * (-((at - before) as f64) / SMOOTHING).exp())
    });
    let trend = points.last().map_or(0.0, |last| (waiting - last.waiting) / evidence.age(last.at));
    (smoothed.map_or(waiting, |(_, level)| level), trend)
}

/// Since the first of the empty readings, or the last minute with an arrival: short jobs can come and
/// go between readings.
pub fn quiet_for(evidence: &Evidence) -> f64 {
    let empty = |point: &&Point| point.waiting == 0.0 && point.busy == 0.0;
    let first_empty = evidence.memory.unbroken(evidence.now).iter().rev().take_while(empty).last();
    let last_arrival = evidence.memory.traffic.iter().rfind(|minute| minute.sent.is_some_and(|sent| sent > 0.0));
    let since_arrival = last_arrival.map_or(f64::INFINITY, |minute| evidence.age(minute.end()));
    first_empty.map_or(0.0, |point| evidence.age(point.at)).min(since_arrival)
}
