//! A broker's figures. They are live and exact, so the only work is to turn its running totals into minutes.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::{Context, Depth};
use crate::control::{Minute, Reading};
use crate::units::{MINUTE, Seconds};

/// Seconds. Totals further apart than this are not spread over the minutes between them.
const LONGEST_GAP: i64 = 300;

/// What is `None` cannot be had from this broker.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Counts {
    /// When they were read. A source that may be asked only once a minute repeats them meanwhile.
    pub at: i64,
    /// Jobs that are running. Where this is unknown, so is the count in flight.
    pub running: Option<u64>,
    /// `running` includes messages that workers have prefetched.
    pub prefetches: bool,
    pub oldest_age: Option<Seconds>,
    pub longest_job: Option<Seconds>,
    pub service_time: Option<Seconds>,
    /// Jobs done, as a running total or for the last minute.
    pub done: Option<f64>,
    pub done_last_minute: Option<f64>,
    /// `running` and `done` are those of all the service's queues, which the broker cannot tell apart.
    pub of_service: bool,
    pub found: bool,
}

impl Counts {
    pub(super) fn plus(self, other: Self) -> Self {
        fn sum<T: std::ops::Add<Output = T>>(own: Option<T>, other: Option<T>, instead: bool) -> Option<T> {
            if instead { other } else { Some(own? + other?) }
        }
        let longer = |own: Option<Seconds>, other: Option<Seconds>| own.into_iter().chain(other).reduce(Seconds::max);
        Self {
            at: self.at.min(other.at),
            running: sum(self.running, other.running, other.of_service),
            oldest_age: self.oldest_age.zip(other.oldest_age).map(|(own, other)| own.max(other)),
            longest_job: longer(self.longest_job, other.longest_job),
            // A source gives each queue the figure for that queue and those before it.
            service_time: other.service_time.or(self.service_time),
            done: sum(self.done, other.done, other.of_service),
            done_last_minute: sum(self.done_last_minute, other.done_last_minute, other.of_service),
            found: self.found || other.found,
            ..other
        }
    }

    pub(super) fn reading(&self, depth: &Depth, context: &Context) -> Reading {
        let (running, workers) = (self.running.map(|jobs| jobs as f64), context.rules.workers(context.tasks.running));
        let prefetched = running.filter(|_| self.prefetches).map_or(0.0, |taken| (taken - workers).max(0.0));
        let waiting = depth.visible as f64 + if context.rules.promise().is_some() { prefetched } else { 0.0 };
        Reading {
            waiting,
            jobs: running.map(|taken| taken - prefetched),
            counted: running.is_some(),
            taken: running.map(|jobs| jobs.max(depth.in_flight as f64)),
            delayed: depth.delayed as f64,
            oldest_age: self.oldest_age.filter(|_| waiting > 0.0),
            service_time: self.service_time,
            not_found: !self.found && depth.is_empty(),
            ..Reading::default()
        }
    }
}

#[derive(Clone, Copy)]
struct Total {
    at: i64,
    sent: f64,
    done: f64,
}

/// The messages sent and done since some start, at each of the last few readings.
#[derive(Default)]
pub struct Totals {
    totals: VecDeque<Total>,
    /// At the last reading: the broker's own total, and the messages waiting or running.
    last: (Option<f64>, f64),
}

impl Totals {
    /// Adds the minutes that have ended since the last reading.
    pub fn add(&mut self, counts: &Counts, reading: &Reading, context: &Context, minutes: &mut Vec<Minute>) {
        let earlier = self.totals.back().copied();
        if earlier.is_some_and(|total| total.at == counts.at) {
            return;
        }
        let present = reading.waiting + reading.jobs.unwrap_or(0.0);
        let (counter, were_present) = std::mem::replace(&mut self.last, (counts.done, present));
        let earlier = earlier.filter(|total| (1..=LONGEST_GAP).contains(&(counts.at - total.at)));
        let step = earlier.and_then(|earlier| {
            let elapsed = Seconds::between(earlier.at, counts.at);
            let by_counter = counter.zip(counts.done).map(|(before, now)| (now - before).max(0.0));
            let by_rate = counts.done_last_minute.map(|done| done * (elapsed / MINUTE));
            // Without a counter, a known service time still gives the history that the forecast and reports need.
            let known = context.rules.promise().and_then(|promise| promise.service_time).or(counts.service_time);
            let by_little = reading.jobs.zip(known).map(|(jobs, service_time)| jobs * (elapsed / service_time));
            Some((earlier, by_counter.or(by_rate).or(by_little)?))
        });
        let Some((earlier, done)) = step else {
            self.totals = [Total { at: counts.at, sent: 0.0, done: 0.0 }].into();
            return;
        };
        let sent = (done + present - were_present).max(0.0);
        self.totals.push_back(Total { at: counts.at, sent: earlier.sent + sent, done: earlier.done + done });

        for end in (earlier.at.div_euclid(60) + 1..=counts.at.div_euclid(60)).map(|minute| minute * 60) {
            if let Some((first, last)) = self.at(end - 60).zip(self.at(end)) {
                let count = |messages: f64| Some((messages * 100.0).round() / 100.0);
                let minute = Minute::entry(minutes, end - 60);
                (minute.sent, minute.done) = (count(last.sent - first.sent), count(last.done - first.done));
                minute.longest_job = counts.longest_job;
            }
        }
        self.totals.retain(|total| counts.at - total.at <= 2 * LONGEST_GAP);
    }

    fn at(&self, at: i64) -> Option<Total> {
        let next = self.totals.iter().position(|total| total.at >= at)?;
        let after = self.totals[next];
        let before = if after.at == at { return Some(after) } else { self.totals[next.checked_sub(1)?] };
        let share = (at - before.at) as f64 / (after.at - before.at) as f64;
        let between = |before: f64, after: f64| before + (after - before) * share;
        Some(Total { at, sent: between(before.sent, after.sent), done: between(before.done, after.done) })
    }
}
