//! The counters of a source that keeps none by the minute, worked out from its samples.
//!
//! Each sample adds to running totals of the messages done and sent. What was sent is what was done, plus what the queue
//! grew by. A minute's counters are the difference between the totals at its start and at its end.

use serde::{Deserialize, Serialize};

use super::figure::Figure;
use super::minute::Minute;
use super::sample::Sample;
use super::tuning::Tuning;
use crate::units::{MINUTE, Seconds, start_of};

/// Samples that are more seconds apart than this say nothing about the minutes between them.
const LONGEST_GAP: i64 = 300;
/// The seconds of a minute that must have been seen for it to be counted.
const LEAST_SEEN: i64 = 10;

/// The messages sent and done from some start until the moment `at`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Total {
    at: i64,
    sent: f64,
    done: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Totals {
    /// The totals at each of the last few samples, oldest first.
    recent: Vec<Total>,
    /// The source's own total of the jobs done, at the last sample.
    last_counter: Option<f64>,
    /// The messages that were waiting or in flight at the last sample.
    last_outstanding: f64,
    /// True if the source's counter rose implausibly fast at the last sample.
    has_jumped: bool,
}

/// A sample, with what is needed to tell from it how many jobs were done.
pub struct Evidence<'a> {
    pub sample: &'a Sample,
    /// The messages that are believed to be waiting or in flight.
    pub outstanding: f64,
    /// The jobs that are believed to be running, and the age of the oldest.
    pub jobs: Option<f64>,
    pub longest_job: Option<Seconds>,
    /// The started tasks, over those whose workers the sample's rate comes from.
    pub unheard_factor: f64,
    pub stated_service_time: Option<Seconds>,
    pub measured_service_time: Option<Seconds>,
    pub tuning: &'a Tuning,
}

impl Totals {
    /// Takes in a sample, and adds the minutes that have ended since the last one to `minutes`.
    pub fn add(&mut self, evidence: &Evidence, minutes: &mut Vec<Minute>) {
        let at = evidence.sample.at;
        let last = self.recent.last().copied();
        if last.is_some_and(|last| last.at == at) {
            return;
        }
        if let Some(last) = last
            && (1..=LONGEST_GAP).contains(&(at - last.at))
            && let Some(done) = self.done_within(Seconds::between(last.at, at), evidence)
        {
            // This is negative where it makes up for an earlier overestimate of the jobs done.
            let sent = done + evidence.outstanding - self.last_outstanding;
            self.recent.push(Total {
                at,
                sent: last.sent + sent,
                done: last.done + done,
            });
            self.count_minutes(last.at, evidence, minutes);
            self.recent.retain(|total| at - total.at <= 2 * LONGEST_GAP);
        } else {
            self.recent = vec![Total {
                at,
                ..Total::default()
            }];
        }
        self.last_counter = evidence.sample.done.value();
        self.last_outstanding = evidence.outstanding;
    }

    /// Returns the jobs done in the time `elapsed` since the last sample, and notes whether the counter jumped.
    fn done_within(&mut self, elapsed: Seconds, evidence: &Evidence) -> Option<f64> {
        let sample = evidence.sample;
        let jobs = evidence.jobs;
        let tuning = evidence.tuning;
        let by_littles_law =
            |service_time: Option<Seconds>| Some(jobs? * (elapsed / service_time?));
        let counted = match (
            self.last_counter,
            sample.done.value(),
            sample.done_last_minute.value(),
        ) {
            (Some(before), Some(now), _) => now - before,
            (_, _, Some(per_minute)) => per_minute * evidence.unheard_factor * (elapsed / MINUTE),
            // Without a counter, a service time still gives the history that the forecast and reports need.
            _ => return by_littles_law(evidence.stated_service_time.or(sample.timed)),
        };

        let usual = by_littles_law(evidence.measured_service_time);
        let at_last_rate = match self.recent[..] {
            [.., a, b] => (b.done - a.done) * (elapsed / Seconds::between(a.at, b.at)),
            _ => 0.0,
        };
        let is_jump = usual.is_some_and(|usual| {
            counted > (usual.max(at_last_rate) + tuning.least_jobs) * tuning.outlier_factor
        });
        if counted < 0.0 {
            return usual.or(Some(0.0));
        }
        // Jobs may truly have become short, so only the first of several jumps is refused.
        let is_first_jump = is_jump && !self.has_jumped;
        self.has_jumped = is_jump;
        if is_first_jump {
            return usual;
        }
        // A counter that is only an upper bound gives way to the jobs' timing, where that explains clearly fewer.
        match (sample.done, by_littles_law(sample.timed)) {
            (Figure::AtMost(_), Some(done)) if counted > done * tuning.clear_factor => Some(done),
            _ => Some(counted),
        }
    }

    /// Sets the counters of each minute that has ended between the moment `since` and the sample.
    fn count_minutes(&self, since: i64, evidence: &Evidence, minutes: &mut Vec<Minute>) {
        let length = MINUTE.whole();
        let rounded = |messages: f64| (messages.max(0.0) * 100.0).round() / 100.0;
        for start in
            (start_of(MINUTE, since)..=evidence.sample.at - length).step_by(length as usize)
        {
            let end = start + length;
            // A service's very first minute was seen only in part. Its jobs are counted at that part's rate, since
            // they may be the only ones for a long time.
            let partial = self.recent.first().copied();
            let partial =
                partial.filter(|first| minutes.is_empty() && end - first.at >= LEAST_SEEN);
            if let (Some(first), Some(last)) = (self.at(start).or(partial), self.at(end)) {
                let scale = length as f64 / (end - first.at) as f64;
                let minute = Minute::entry(minutes, start);
                minute.sent = (first.at == start).then(|| rounded(last.sent - first.sent));
                minute.done = Some(rounded((last.done - first.done) * scale));
                minute.longest_job = evidence.longest_job;
            }
        }
    }

    /// Returns the jobs done since the samples began, or since their last long gap.
    pub fn done(&self) -> Option<f64> {
        Some(self.recent.last()?.done)
    }

    /// Returns the totals at a moment, interpolated between the samples on either side of it.
    fn at(&self, at: i64) -> Option<Total> {
        let next = self.recent.iter().position(|total| total.at >= at)?;
        let after = self.recent[next];
        if after.at == at {
            return Some(after);
        }
        let before = self.recent[next.checked_sub(1)?];
        let share = (at - before.at) as f64 / (after.at - before.at) as f64;
        let between = |before: f64, after: f64| before + (after - before) * share;
        Some(Total {
            at,
            sent: between(before.sent, after.sent),
            done: between(before.done, after.done),
        })
    }
}
