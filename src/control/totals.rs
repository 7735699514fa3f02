//! A broker's running totals, turned into minutes.

use std::collections::VecDeque;

use super::figure::Figure;
use super::minute::Minute;
use super::sample::Sample;
use super::tuning::Tuning;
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
    has_jumped: bool,
}

/// What one reading says about the jobs that get done.
pub struct Step<'a> {
    pub sample: &'a Sample,
    /// The messages that wait or are in flight, and the jobs that run, as they are believed.
    pub present: f64,
    pub jobs: Option<f64>,
    /// The ready tasks, over those that the sample's rate comes from.
    pub unheard: f64,
    /// Service times: the one in the configuration, and the one measured so far.
    pub stated: Option<Seconds>,
    pub known: Option<Seconds>,
    pub tuning: &'a Tuning,
}

impl Totals {
    /// The jobs done since a reading so long ago, at which the broker's total was `before`.
    fn done_since(&mut self, step: &Step, before: Option<f64>, elapsed: Seconds) -> Option<f64> {
        let (sample, jobs) = (step.sample, step.jobs);
        // Little's law.
        let at = |service_time: Option<Seconds>| Some(jobs? * (elapsed / service_time?));
        let by_counter = before
            .zip(sample.done.value())
            .map(|(before, now)| now - before);
        let by_rate = sample
            .done_last_minute
            .value()
            .map(|done| done * step.unheard * (elapsed / MINUTE));
        let Some(counted) = by_counter.or(by_rate) else {
            // Without a counter, a service time still gives the history that the forecast and reports need.
            return at(step.stated.or(sample.timed));
        };
        let usual = at(step.known);
        let last_rate = self.totals.iter().rev().nth(1).zip(self.totals.back());
        let as_before =
            last_rate.map(|(a, b)| (b.done - a.done) * (elapsed / Seconds::between(a.at, b.at)));
        let jumps = usual.is_some_and(|usual| {
            let expected = usual.max(as_before.unwrap_or(0.0));
            counted > (expected + step.tuning.least_jobs) * step.tuning.far_off
        });
        // Jobs may truly have become short, so only the first of several jumps is refused.
        if counted < 0.0 || (jumps && !std::mem::replace(&mut self.has_jumped, true)) {
            return usual.or(Some(0.0));
        }
        self.has_jumped = jumps;
        let by_ages = at(sample.timed).filter(|_| matches!(sample.done, Figure::AtMost(_)));
        Some(
            by_ages
                .filter(|&done| counted > done * step.tuning.clear_factor)
                .unwrap_or(counted),
        )
    }

    /// Adds the minutes that have ended since the last reading.
    pub fn add(&mut self, step: &Step, longest_job: Option<Seconds>, minutes: &mut Vec<Minute>) {
        let (sample, earlier) = (step.sample, self.totals.back().copied());
        if earlier.is_some_and(|total| total.at == sample.at) {
            return;
        }
        let present = step.present;
        let (counter, were_present) =
            std::mem::replace(&mut self.last, (sample.done.value(), present));
        let earlier = earlier.filter(|total| (1..=LONGEST_GAP).contains(&(sample.at - total.at)));
        let step = earlier.and_then(|earlier| {
            Some((
                earlier,
                self.done_since(step, counter, Seconds::between(earlier.at, sample.at))?,
            ))
        });
        let Some((earlier, done)) = step else {
            self.totals = [Total {
                at: sample.at,
                sent: 0.0,
                done: 0.0,
            }]
            .into();
            return;
        };
        // It may be negative, where it makes up for a step whose jobs were overestimated.
        let sent = done + present - were_present;
        self.totals.push_back(Total {
            at: sample.at,
            sent: earlier.sent + sent,
            done: earlier.done + done,
        });

        for end in
            (earlier.at.div_euclid(60) + 1..=sample.at.div_euclid(60)).map(|minute| minute * 60)
        {
            if let Some((first, last)) = self.at(end - 60).zip(self.at(end)) {
                let count = |messages: f64| Some((messages.max(0.0) * 100.0).round() / 100.0);
                let minute = Minute::entry(minutes, end - 60);
                (minute.sent, minute.done) =
                    (count(last.sent - first.sent), count(last.done - first.done));
                minute.longest_job = longest_job;
            }
        }
        self.totals
            .retain(|total| sample.at - total.at <= 2 * LONGEST_GAP);
    }

    fn at(&self, at: i64) -> Option<Total> {
        let next = self.totals.iter().position(|total| total.at >= at)?;
        let after = self.totals[next];
        let before = if after.at == at {
            return Some(after);
        } else {
            self.totals[next.checked_sub(1)?]
        };
        let share = (at - before.at) as f64 / (after.at - before.at) as f64;
        let between = |before: f64, after: f64| before + (after - before) * share;
        Some(Total {
            at,
            sent: between(before.sent, after.sent),
            done: between(before.done, after.done),
        })
    }
}
