//! Which messages were on time. The scaler counts the late ones, and a minute without that count was not seen.
//!
//! In a minute that was not seen, the messages that the queue's own metrics show to be late are late. The others are
//! unknown, and never on time.

use std::collections::{BTreeMap, BTreeSet};

/// The seconds that a point takes to become readable, and that a new service's first count may take.
const SETTLING: i64 = 180;
/// A tick's count covers the time since the last tick, so it fills a gap of this many seconds.
const BRIDGED: i64 = 120;
/// A minute whose messages are not known either is taken to have had this many times the mean, or else the peak.
const RUSH: f64 = 10.0;
/// A share on time is given only if the unknown messages are at most this share of all.
const MOST_UNKNOWN: f64 = 0.02;

/// What is known of one queue, by the minute.
pub struct Evidence<'a> {
    pub sent: &'a BTreeMap<i64, f64>,
    /// True if a minute that `sent` lacks had no message, as in a queue that keeps its own history.
    pub sent_is_whole: bool,
    /// The scaler's count of late messages.
    pub late: &'a BTreeMap<i64, f64>,
    /// The messages as they are worked out from the queue's metrics.
    pub estimated: &'a BTreeMap<i64, Messages>,
    /// The minutes in which the scaler ran.
    pub ticked: &'a BTreeSet<i64>,
    pub took_over: i64,
    /// The time from which the scaler counted late messages. Versions before 0.4 did not.
    pub counted_from: i64,
    pub now: i64,
}

/// A number of messages, with those among them that were late and those whose wait is unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Messages {
    pub all: f64,
    pub late: f64,
    pub unknown: f64,
}

/// What a minute's figures rest on.
#[derive(Clone, Copy, PartialEq)]
pub enum Basis {
    Counted,
    /// The scaler ran, in a version that did not count yet.
    Estimated,
    Unseen,
}

pub struct JudgedMinute {
    pub start: i64,
    pub messages: Messages,
    pub basis: Basis,
}

impl Evidence<'_> {
    /// Judges each minute from `start` to `end`, except those whose count cannot be expected yet.
    pub fn judge(&self, start: i64, end: i64) -> Vec<JudgedMinute> {
        let mean = self.sent.values().sum::<f64>() / self.sent.len().max(1) as f64;
        let rush = self.sent.values().copied().fold(mean * RUSH, f64::max);
        let mut judged: Vec<JudgedMinute> = Vec::new();
        // The first count after a gap has all that is overdue by then, which the gap's own estimate has too.
        let mut late_in_gap = 0.0;
        for minute in (start / 60 * 60..end).step_by(60) {
            let is_settling = minute < self.took_over + SETTLING || minute >= self.now - SETTLING;
            let is_in_gap = judged
                .last()
                .is_some_and(|last| last.basis == Basis::Unseen);
            let sent = self.sent.get(&minute).copied();
            let estimate = self.estimated.get(&minute).copied();
            let mut messages = Messages::default();
            let mut basis = Basis::Counted;
            if let Some(late) = self.count(minute) {
                // The arrivals of the newest minutes are counted later than their late messages.
                let had_none = self.sent_is_whole && !is_settling;
                messages.all = sent.unwrap_or(if had_none { 0.0 } else { mean });
                messages.late = (late - std::mem::take(&mut late_in_gap)).max(0.0);
            } else if self.ran_without_counting(minute)
                && (estimate.is_some() || self.sent_is_whole)
            {
                messages = estimate.unwrap_or_default();
                basis = Basis::Estimated;
            } else if is_settling && !is_in_gap {
                continue;
            } else {
                messages.all = sent.unwrap_or(if self.sent_is_whole { 0.0 } else { rush });
                messages.late = estimate.unwrap_or_default().late;
                messages.unknown = (messages.all - messages.late).max(0.0);
                late_in_gap += messages.late;
                basis = Basis::Unseen;
            }
            judged.push(JudgedMinute {
                start: minute,
                messages,
                basis,
            });
        }
        judged
    }

    /// Returns the scaler's count for a minute, which is that of the next tick if the minute lies in a short gap.
    fn count(&self, minute: i64) -> Option<f64> {
        self.late.range(minute - BRIDGED..=minute).next()?;
        let (_, &late) = self.late.range(minute..=minute + BRIDGED).next()?;
        Some(late)
    }

    fn ran_without_counting(&self, minute: i64) -> bool {
        let mut ticks = self.ticked.range(minute - BRIDGED..=minute + BRIDGED);
        minute < self.counted_from && ticks.next().is_some()
    }
}

impl Messages {
    pub fn total<'a>(minutes: impl IntoIterator<Item = &'a JudgedMinute>) -> Self {
        let mut total = Self::default();
        for minute in minutes {
            total.all += minute.messages.all;
            total.late += minute.messages.late;
            total.unknown += minute.messages.unknown;
        }
        total
    }

    pub fn is_empty(self) -> bool {
        self.all + self.late == 0.0
    }

    /// Returns the share on time if every unknown message was late.
    pub fn least_on_time(self) -> f64 {
        self.share_without(self.late + self.unknown)
    }

    /// Returns the share on time if every unknown message was on time.
    pub fn most_on_time(self) -> f64 {
        self.share_without(self.late)
    }

    fn share_without(self, messages: f64) -> f64 {
        (1.0 - messages / self.all.max(f64::MIN_POSITIVE)).max(0.0)
    }

    /// Returns the share that was on time for sure, unless too many messages are unknown for that to be near the truth.
    pub fn on_time(self) -> Option<f64> {
        let is_known = !self.is_empty() && self.unknown <= MOST_UNKNOWN * self.all;
        is_known.then(|| self.least_on_time())
    }

    /// Returns true if this percentage was on time, or `None` if that depends on the unknown messages.
    pub fn keep(self, percentile: f64) -> Option<bool> {
        let promised = percentile / 100.0;
        if self.most_on_time() < promised {
            Some(false)
        } else {
            (self.least_on_time() >= promised).then_some(true)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Judges a broker's queue of 50 messages a minute, for which the scaler has no count in the minutes of `gap`.
    fn judge(minutes: i64, gap: std::ops::Range<i64>) -> Vec<JudgedMinute> {
        let counted = (0..minutes).filter(|minute| !gap.contains(minute));
        let by_minute = |value| counted.clone().map(|minute| (60 * minute, value)).collect();
        let evidence = Evidence {
            sent: &by_minute(50.0),
            sent_is_whole: false,
            late: &by_minute(0.0),
            estimated: &BTreeMap::new(),
            ticked: &BTreeSet::new(),
            took_over: -86_400,
            counted_from: -86_400,
            now: 60 * minutes,
        };
        evidence.judge(0, 60 * minutes)
    }

    #[test]
    fn half_an_hour_that_was_not_seen_leaves_a_day_unknown_and_a_month_kept() {
        let kept = |days: i64| Messages::total(&judge(days * 1440, 600..630)).keep(95.0);
        assert_eq!([kept(1), kept(30)], [None, Some(true)]);
    }

    #[test]
    fn a_gap_at_either_end_of_a_period_is_unseen_to_the_minute() {
        for gap in [0..360, 1080..1440] {
            let judged = judge(1440, gap);
            let unseen = judged.iter().filter(|minute| minute.basis == Basis::Unseen);
            assert_eq!(unseen.count(), 360);
            assert_eq!(Messages::total(&judged).on_time(), None);
        }
    }

    #[test]
    fn messages_that_became_late_in_an_outage_count_once() {
        let gap = 30 * 60..50 * 60;
        let minutes = (0..100).map(|minute| minute * 60);
        let counted = minutes.clone().filter(|at| !gap.contains(at));
        let all_late = Messages {
            all: 100.0,
            late: 100.0,
            unknown: 0.0,
        };
        let evidence = Evidence {
            sent: &minutes.map(|at| (at, 100.0)).collect(),
            sent_is_whole: true,
            late: &counted
                .map(|at| (at, if at == gap.end { 1500.0 } else { 0.0 }))
                .collect(),
            estimated: &gap.clone().step_by(60).map(|at| (at, all_late)).collect(),
            ticked: &BTreeSet::new(),
            took_over: 0,
            counted_from: 0,
            now: 6000,
        };
        assert_eq!(Messages::total(&evidence.judge(0, 6000)).late, 2000.0);
    }
}
