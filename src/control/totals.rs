//! A broker's running totals, turned into minutes.

use std::collections::VecDeque;

use super::depth::Counts;
use super::minute::Minute;
use crate::units::{MINUTE, Seconds};

/// Seconds. Totals further apart than this are not spread over the minutes between them.
const LONGEST_GAP: i64 = 300;

#[derive(Clone, Copy, Debug, PartialEq)]
struct Total {
    at: i64,
    sent: f64,
    done: f64,
}

/// The messages sent and done since some start, at each of the last few readings.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Totals {
    totals: VecDeque<Total>,
    /// At the last reading: the broker's own total, and the messages waiting or running.
    last: (Option<f64>, f64),
}

impl Totals {
    /// Adds the minutes that have ended since the last reading.
    /// `present` is the messages that wait or run, and `jobs` the running ones with their length, where both are known.
    pub fn add(&mut self, counts: &Counts, present: f64, jobs: Option<(f64, Seconds)>, minutes: &mut Vec<Minute>) {
        let earlier = self.totals.back().copied();
        if earlier.is_some_and(|total| total.at == counts.at) {
            return;
        }
        let (counter, were_present) = std::mem::replace(&mut self.last, (counts.done, present));
        let earlier = earlier.filter(|total| (1..=LONGEST_GAP).contains(&(counts.at - total.at)));
        let step = earlier.and_then(|earlier| {
            let elapsed = Seconds::between(earlier.at, counts.at);
            let by_counter = counter.zip(counts.done).map(|(before, now)| (now - before).max(0.0));
            let by_rate = counts.done_last_minute.map(|done| done * (elapsed / MINUTE));
            // Without a counter, a known service time still gives the history that the forecast and reports need.
            let by_little = jobs.map(|(jobs, service_time)| jobs * (elapsed / service_time));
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
