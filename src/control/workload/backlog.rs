//! How long the waiting messages have waited.
//!
//! SQS's own age runs on until a message is deleted, so it is only an upper limit. But messages start
//! in order, so those that wait are the latest arrivals: count back through the arrivals until they
//! are all accounted for.

use serde::{Deserialize, Serialize};

use super::arrivals::Sample;
use crate::control::evidence::Evidence;
use crate::control::observation::Minute;
use crate::units::{MINUTE, Rate, Seconds};

/// Cohorts are merged until each spans this share of `max_wait`, which keeps a record short.
const COHORT_SPAN: f64 = 0.125;

/// Waiting messages that arrived evenly between `oldest` and `youngest` ago.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cohort {
    pub messages: f64,
    pub oldest: Seconds,
    pub youngest: Seconds,
}

/// The waiting messages by age, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Backlog(pub Vec<Cohort>);

impl Backlog {
    pub fn measure(evidence: &Evidence, samples: &[Sample], waiting: f64, max_wait: Seconds) -> Self {
        let limit = longest_possible_wait(evidence);
        let mut cohorts: Vec<Cohort> = Vec::new();
        let (mut left, mut reached) = (waiting, Seconds::ZERO);
        // The messages of queues that are served first do not wait, and neither does their scatter.
        let ahead = evidence.seen.claims.ahead;
        let ahead = ahead + Rate::of(2.0 * (ahead * MINUTE).sqrt(), MINUTE);
        for sample in samples.iter().rev().filter(|sample| sample.rate > ahead) {
            let (youngest, oldest) = (evidence.age(sample.to), evidence.age(sample.from).min(limit));
            if left <= 0.0 || youngest >= limit {
                break;
            }
            let rate = (sample.rate - ahead) * (waiting / (waiting + evidence.tuning.unsure_arrivals));
            let messages = left.min(rate * (oldest - youngest));
            (left, reached) = (left - messages, youngest + Seconds(messages / rate.0));
            match cohorts.last_mut() {
                Some(last) if last.youngest >= max_wait || last.oldest - last.youngest < max_wait * COHORT_SPAN => {
                    (last.messages, last.oldest) = (last.messages + messages, reached);
                }
                _ => cohorts.push(Cohort { messages, oldest: reached, youngest }),
            }
        }
        if left >= 1.0 {
            // Arrivals do not account for these, so they may be as old as any message can be.
            let age = if limit.0.is_finite() { limit } else { reached };
            cohorts.push(Cohort { messages: left, oldest: age, youngest: age });
        }
        cohorts.reverse();
        Self(cohorts)
    }

    pub fn oldest_wait(&self) -> Seconds {
        self.0.first().map_or(Seconds::ZERO, |cohort| cohort.oldest)
    }

    pub fn has_waited(&self, span: Seconds) -> bool {
        self.0.first().is_some_and(|cohort| cohort.oldest >= span)
    }

    pub fn older_than(&self, age: Seconds) -> f64 {
        let share = |cohort: &Cohort| match age <= cohort.youngest {
            true => 1.0,
            false => ((cohort.oldest - age) / (cohort.oldest - cohort.youngest)).max(0.0),
        };
        self.0.iter().map(|cohort| cohort.messages * share(cohort)).sum()
    }
}

/// No message is older than the last reading with none waiting, or than SQS's own figure.
fn longest_possible_wait(evidence: &Evidence) -> Seconds {
    let none_waiting = evidence.memory.before(evidence.now).iter().rfind(|point| point.waiting == 0.0);
    let reported = |minute: &Minute| Some(minute.oldest_age? + evidence.age(minute.start));
    let limits = none_waiting.map(|point| evidence.age(point.at)).into_iter();
    let limit = limits.chain(evidence.seen.traffic.iter().rev().find_map(reported)).reduce(Seconds::min);
    limit.or(evidence.points.first().map(|point| evidence.age(point.at))).unwrap_or(Seconds(f64::INFINITY))
}

/// The same count for a time that CloudWatch has caught up with: the wait of the oldest of the messages
/// that were waiting at the end of the last of `minutes`.
pub fn wait_at_end(minutes: &[Minute], waiting: f64) -> Seconds {
    let (mut left, mut wait) = (waiting, Seconds::ZERO);
    for sent in minutes.iter().rev().map(|minute| minute.sent.unwrap_or(0.0)) {
        if left <= sent {
            return wait + MINUTE * (left / sent.max(1.0));
        }
        (left, wait) = (left - sent, wait + MINUTE);
    }
    wait
}
