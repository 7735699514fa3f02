//! How long the waiting messages have waited.
//!
//! Messages start in order. So of those that waited at an earlier tick, all are still waiting but as many as have
//! started since. With 100 waiting a minute ago, and 60 started since, 40 have waited for more than a minute.

use super::present::Present;
use crate::control::learnt::Backlog;
use crate::control::memory::WINDOW;
use crate::control::minute::Minute;
use crate::control::observation::Observation;
use crate::control::sample::Cohort;
use crate::units::{MINUTE, Seconds};

/// A condensed backlog has about so many cohorts within the promise.
const MOST_COHORTS: usize = 8;

impl Backlog {
    pub(super) fn measure(seen: &Observation, now: Present) -> Self {
        let service_time = now.service_time;
        let mut cohorts: Vec<Cohort> = Vec::new();
        let mut left = now.waiting;
        let mut started = 0.0;
        let mut youngest = Seconds::ZERO;
        let mut busy = now.busy;
        let mut started_since_last_tick = None;
        for point in seen.memory.points.iter().rev() {
            if left <= 0.0 {
                break;
            }
            let span = seen.age(point.at) - youngest;
            let was_busy = point.tasks_in_use() * seen.concurrency.0;
            let working = ((was_busy + busy) / 2.0 - seen.load_ahead).max(0.0);
            let by_service_time =
                service_time.map_or(0.0, |service_time| working * (span / service_time));
            let done = counted_done(seen, point.at, span).unwrap_or(by_service_time);
            started += (done + busy - was_busy).max(0.0);
            started_since_last_tick.get_or_insert(started);
            let older = (point.waiting - started).min(left);
            // They came evenly within each part of the span, the newest part first.
            let mut still_waiting = left - older.max(0.0);
            for (length, came) in split_at_the_minute(seen, point.at, span, left - older) {
                let messages = came.min(still_waiting);
                if still_waiting > 0.0 && came > 0.0 {
                    cohorts.push(Cohort {
                        messages,
                        oldest: youngest + length * (messages / came),
                        youngest,
                    });
                }
                (still_waiting, youngest) = (still_waiting - messages, youngest + length);
            }
            left = older;
            youngest = seen.age(point.at);
            busy = was_busy;
        }
        // SQS's age runs on until a message is deleted, and so is only an upper limit.
        let reported = seen
            .memory
            .minutes
            .iter()
            .rev()
            .find_map(|minute| Some(minute.oldest_age? + seen.age(minute.start)));
        let remembered = seen.memory.old_backlog.next_in_line(
            started_since_last_tick.unwrap_or(0.0),
            left,
            seen.since_last_tick(),
        );
        let unknown = left - remembered.iter().map(|cohort| cohort.messages).sum::<f64>();
        if unknown > 0.0 {
            // Beside remembered cohorts, these are the ones that have only just become older than every point.
            let age = reported
                .filter(|_| remembered.is_empty())
                .unwrap_or(youngest)
                .max(youngest);
            cohorts.push(Cohort {
                messages: unknown,
                oldest: age,
                youngest: age,
            });
        }
        cohorts.extend(remembered.into_iter().rev());
        cohorts.reverse();
        let estimate = Self(cohorts);
        let truth = seen
            .reading
            .oldest_age
            .or(reported.filter(|&limit| limit < estimate.oldest_wait()));
        match truth
            .or(Some(seen.reading.least_wait).filter(|&least| least > estimate.oldest_wait()))
        {
            Some(age) => estimate.stretched_to(age),
            None => estimate,
        }
    }

    /// Returns up to so many `messages`, oldest first, as they are once `elapsed` has passed and the oldest have `started`.
    fn next_in_line(&self, started: f64, messages: f64, elapsed: Seconds) -> Vec<Cohort> {
        let mut ahead = 0.0;
        let part = |cohort: &Cohort| {
            let first = (started - ahead).max(0.0);
            let last = (started + messages - ahead).min(cohort.messages);
            ahead += cohort.messages;
            let age = |place: f64| {
                cohort.oldest + elapsed
                    - (cohort.oldest - cohort.youngest) * (place / cohort.messages)
            };
            (first < last).then(|| Cohort {
                messages: last - first,
                oldest: age(first),
                youngest: age(last),
            })
        };
        self.0.iter().filter_map(part).collect()
    }

    /// Returns the messages whose ages the next tick could no longer work out, since they came before every point.
    pub fn beyond_memory(&self, seen_for: Seconds, max_wait: Seconds) -> Self {
        let edge = seen_for.min(Seconds(WINDOW as f64)) - MINUTE * 2.0;
        let old = self
            .0
            .iter()
            .take_while(|cohort| cohort.youngest >= edge.max(MINUTE));
        Self(old.copied().collect()).condensed(max_wait)
    }

    fn stretched_to(mut self, age: Seconds) -> Self {
        let estimate = self.oldest_wait();
        let stretch = |time: Seconds| {
            if estimate > Seconds::ZERO {
                age * (time / estimate)
            } else {
                age
            }
        };
        for cohort in &mut self.0 {
            (cohort.oldest, cohort.youngest) = (stretch(cohort.oldest), stretch(cohort.youngest));
        }
        self
    }

    /// In a few cohorts, for a record: each spans up to an eighth of `max_wait`, and the late messages are one.
    pub fn condensed(&self, max_wait: Seconds) -> Self {
        let mut merged: Vec<Cohort> = Vec::new();
        for cohort in self.0.iter().rev() {
            match merged.last_mut() {
                Some(last)
                    if last.youngest >= max_wait
                        || cohort.oldest - last.youngest
                            < max_wait * (1.0 / MOST_COHORTS as f64) =>
                {
                    (last.messages, last.oldest) = (last.messages + cohort.messages, cohort.oldest);
                }
                _ => merged.push(*cohort),
            }
        }
        merged.reverse();
        Self(merged)
    }

    pub fn messages(&self) -> f64 {
        self.0.iter().map(|cohort| cohort.messages).sum()
    }

    pub fn oldest_wait(&self) -> Seconds {
        self.0.first().map_or(Seconds::ZERO, |cohort| cohort.oldest)
    }

    pub fn older_than(&self, age: Seconds) -> f64 {
        let share = |cohort: &Cohort| match cohort.youngest >= age {
            true => 1.0,
            false => {
                (cohort.oldest - age).max(Seconds::ZERO)
                    / (cohort.oldest - cohort.youngest).max(Seconds(1e-9))
            }
        };
        let messages = self
            .0
            .iter()
            .fold(0.0, |sum, cohort| sum + cohort.messages * share(cohort));
        // The oldest message is a whole one.
        if self.has_waited(age) {
            messages.max(1.0)
        } else {
            0.0
        }
    }

    /// The messages that are overdue `within` so long, if each cohort came all at once and one message begins at every `step`.
    pub fn late_as_batches(&self, max_wait: Seconds, within: Seconds, step: Seconds) -> f64 {
        let (mut last_place, mut late) = (0.0, 0.0);
        for cohort in self
            .0
            .iter()
            .take_while(|cohort| cohort.oldest + within > max_wait)
        {
            last_place += cohort.messages;
            let begun_in_time = (max_wait - cohort.oldest) / step;
            late += (last_place - begun_in_time).clamp(0.0, cohort.messages);
        }
        late
    }

    pub fn has_waited(&self, span: Seconds) -> bool {
        self.0.first().is_some_and(|cohort| cohort.oldest >= span)
    }
}

/// The jobs done in a span that begins at `from`, if its minute has been counted. Over a long backlog, a small error in the
/// service time would add up to many messages that seem to have come lately.
fn counted_done(seen: &Observation, from: i64, span: Seconds) -> Option<f64> {
    let done = Minute::at(&seen.memory.minutes, from + (span.0 / 2.0) as i64)?.done?;
    // The count includes the jobs of the queues that workers take from first.
    (seen.load_ahead == 0.0).then_some(done * (span / MINUTE))
}

/// A span's length and its arrivals, after the turn of the minute and before it. A batch that ended with its minute would
/// otherwise seem to have trickled in for most of the next.
fn split_at_the_minute(
    seen: &Observation,
    from: i64,
    span: Seconds,
    arrivals: f64,
) -> [(Seconds, f64); 2] {
    let before = Seconds((60 - from.rem_euclid(60)) as f64).min(span);
    let came_before = match Minute::at(&seen.memory.minutes, from).and_then(|minute| minute.sent) {
        Some(sent) if before < span => (sent * (before / MINUTE)).min(arrivals),
        _ => arrivals * (before / span),
    };
    [
        (span - before, arrivals - came_before),
        (before, came_before),
    ]
}

/// The wait of the oldest of the messages that were waiting at the end of the last of `minutes`, by counting them
/// back through the arrivals.
pub fn wait_at_end(minutes: &[Minute], waiting: f64) -> Seconds {
    let (mut left, mut wait) = (waiting, Seconds::ZERO);
    for sent in minutes
        .iter()
        .rev()
        .map(|minute| minute.sent.unwrap_or(0.0))
    {
        if left <= sent {
            return wait + MINUTE * (left / sent.max(1.0));
        }
        (left, wait) = (left - sent, wait + MINUTE);
    }
    wait
}
