//! What can be read from a backlog whose ages are known, and how it is carried to the next tick.

use crate::control::learnt::Backlog;
use crate::control::memory::WINDOW;
use crate::control::sample::{Cohort, messages_in};
use crate::units::{MINUTE, Seconds};

/// In a condensed backlog, a cohort spans up to this share of `max_wait`.
const WIDEST_COHORT: f64 = 1.0 / 8.0;
/// Messages are remembered by age from this long before the last point that could date them is forgotten.
const HANDOVER: Seconds = Seconds(120.0);

impl Backlog {
    pub fn messages(&self) -> f64 {
        messages_in(&self.0)
    }

    pub fn oldest_wait(&self) -> Seconds {
        self.0.first().map_or(Seconds::ZERO, |cohort| cohort.oldest)
    }

    /// Returns true if a message has waited for `span` or longer.
    pub fn has_waited(&self, span: Seconds) -> bool {
        self.0.first().is_some_and(|cohort| cohort.oldest >= span)
    }

    /// Returns the messages that have waited for `age` or longer.
    pub fn older_than(&self, age: Seconds) -> f64 {
        if !self.has_waited(age) {
            return 0.0;
        }
        let mut messages = 0.0;
        for cohort in &self.0 {
            if cohort.youngest >= age {
                messages += cohort.messages;
            } else if cohort.oldest > age {
                messages +=
                    cohort.messages * ((cohort.oldest - age) / (cohort.oldest - cohort.youngest));
            }
        }
        // The oldest message is a whole one.
        messages.max(1.0)
    }

    /// Returns the messages that are overdue `within` so long, if each cohort came all at once and one message begins at
    /// every `step`.
    pub fn late_as_batches(&self, max_wait: Seconds, within: Seconds, step: Seconds) -> f64 {
        let mut last_place = 0.0;
        let mut late = 0.0;
        let is_due = |cohort: &&Cohort| cohort.oldest + within > max_wait;
        for cohort in self.0.iter().take_while(is_due) {
            last_place += cohort.messages;
            let begun_in_time = (max_wait - cohort.oldest) / step;
            late += (last_place - begun_in_time).clamp(0.0, cohort.messages);
        }
        late
    }

    /// Returns up to so many `messages`, oldest first, as they are once the time `elapsed` has passed and so many of the
    /// oldest have `begun`.
    pub(super) fn advanced(&self, begun: f64, messages: f64, elapsed: Seconds) -> Vec<Cohort> {
        let mut cohorts = Vec::new();
        let mut ahead = 0.0;
        for cohort in &self.0 {
            let first = (begun - ahead).max(0.0);
            let last = (begun + messages - ahead).min(cohort.messages);
            let spread = cohort.oldest - cohort.youngest;
            let age_at = |place: f64| cohort.oldest + elapsed - spread * (place / cohort.messages);
            if first < last {
                cohorts.push(Cohort {
                    messages: last - first,
                    oldest: age_at(first),
                    youngest: age_at(last),
                });
            }
            ahead += cohort.messages;
        }
        cohorts
    }

    /// Returns this backlog with all its ages scaled, so that the longest wait is `wait`.
    pub(super) fn stretched_to(mut self, wait: Seconds) -> Self {
        let longest = self.oldest_wait();
        let stretch = |age: Seconds| {
            if longest > Seconds::ZERO {
                wait * (age / longest)
            } else {
                wait
            }
        };
        for cohort in &mut self.0 {
            cohort.oldest = stretch(cohort.oldest);
            cohort.youngest = stretch(cohort.youngest);
        }
        self
    }

    /// Returns the messages whose ages the next tick could no longer work out, since they came before every point.
    pub fn beyond_memory(&self, watched_for: Seconds, max_wait: Seconds) -> Self {
        let edge = (watched_for.min(Seconds(WINDOW as f64)) - HANDOVER).max(MINUTE);
        let old = self.0.iter().take_while(|cohort| cohort.youngest >= edge);
        Self(old.copied().collect()).condensed(max_wait)
    }

    /// Returns this backlog in few enough cohorts to be stored. The late messages become one cohort.
    pub fn condensed(&self, max_wait: Seconds) -> Self {
        let mut merged: Vec<Cohort> = Vec::new();
        for cohort in self.0.iter().rev() {
            if let Some(younger) = merged.last_mut()
                && (younger.youngest >= max_wait
                    || cohort.oldest - younger.youngest < max_wait * WIDEST_COHORT)
            {
                younger.messages += cohort.messages;
                younger.oldest = cohort.oldest;
            } else {
                merged.push(*cohort);
            }
        }
        merged.reverse();
        Self(merged)
    }
}
