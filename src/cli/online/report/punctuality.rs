//! Which messages were on time. The scaler counts the late ones, and a minute without that count was not seen.

use std::collections::{BTreeMap, BTreeSet};

use crate::cli::online::past::Arrived;

/// Minutes at either end of a period whose points may not be readable yet.
const EDGE: i64 = 3;
/// A tick's count covers the time since the last one, so it fills a gap of so many minutes.
const BRIDGED: i64 = 2;
/// A minute whose messages are not known either is taken to have had a rush: this many times the mean, or the peak.
const RUSH: f64 = 10.0;

/// What is known of one queue, by the minute.
pub struct Evidence<'a> {
    pub sent: &'a BTreeMap<i64, f64>,
    /// A queue that keeps its own history had no message in a minute for which it reports none.
    pub sent_is_whole: bool,
    pub late: &'a BTreeMap<i64, f64>,
    /// The scaler counted before this period already.
    pub was_counting: bool,
    /// The minutes in which it stored a reading. There are none under essential metrics.
    pub read: &'a BTreeSet<i64>,
    /// Worked out from the queue's counts.
    pub estimated: &'a [Arrived],
}

#[derive(Default)]
pub struct Punctuality {
    pub arrived: Vec<Arrived>,
    /// From before the scaler counted.
    pub estimated_minutes: usize,
    pub unseen_minutes: BTreeSet<i64>,
    /// The most messages that those may have had.
    pub unseen_messages: f64,
}

pub fn of(
    Evidence {
        sent,
        sent_is_whole,
        late,
        was_counting,
        read,
        estimated,
    }: Evidence,
    (start, end): (i64, i64),
) -> Punctuality {
    let estimated = BTreeMap::from_iter(estimated.iter().map(|own| (own.minute, *own)));
    let counted_from = if was_counting {
        start
    } else {
        late.keys().next().copied().unwrap_or(i64::MAX)
    };
    let mean = sent.values().sum::<f64>() / sent.len().max(1) as f64;
    let rush = sent.values().copied().fold(mean * RUSH, f64::max);

    let mut found = Punctuality::default();
    // The first count after a gap has all that is overdue by then, which the gap's own estimate has too.
    let mut late_in_gap = 0.0;
    for minute in (start / 60 * 60..end).step_by(60) {
        let messages = sent.get(&minute).copied();
        let next_count = late
            .range(minute..=minute + 60 * BRIDGED)
            .next()
            .map(|(_, &late)| late);
        let is_bridged = late.range(minute - 60 * BRIDGED..=minute).next().is_some();
        let is_edge = minute < start + 60 * EDGE || minute >= end - 60 * EDGE;
        let was_read = read.is_empty()
            || read
                .range(minute - 60 * BRIDGED..=minute + 60 * BRIDGED)
                .next()
                .is_some();
        let is_earlier = minute < counted_from && was_read;
        match (next_count.filter(|_| is_bridged), estimated.get(&minute)) {
            // The arrivals of the newest minutes are counted later than their late messages.
            (Some(late), _) => {
                let stand_in = if sent_is_whole && !is_edge { 0.0 } else { mean };
                let late = (late - std::mem::take(&mut late_in_gap)).max(0.0);
                found.arrived.push(Arrived {
                    minute,
                    messages: messages.unwrap_or(stand_in),
                    late,
                });
            }
            (None, Some(&own)) if is_earlier => {
                found.arrived.push(own);
                found.estimated_minutes += 1;
            }
            (None, _) if is_edge || (sent_is_whole && is_earlier) => {}
            (None, own) => {
                // What the queue's own counts show to be late is late, and the rest is not known to be on time.
                let late = own.map_or(0.0, |own| own.late);
                found.arrived.push(Arrived {
                    minute,
                    messages: late,
                    late,
                });
                late_in_gap += late;
                found.unseen_minutes.insert(minute);
                found.unseen_messages +=
                    (messages.unwrap_or(if sent_is_whole { 0.0 } else { rush }) - late).max(0.0);
            }
        }
    }
    found
}

impl Punctuality {
    /// `None` if it depends on the time that was not seen.
    pub fn is_kept(&self, promised: f64) -> Option<bool> {
        let (seen, late) = self.arrived.iter().fold((0.0, 0.0), |(all, late), own| {
            (all + own.messages, late + own.late)
        });
        let allowed = |messages: f64| messages * (1.0 - promised);
        match () {
            _ if late > allowed(seen) => Some(false),
            _ if seen > 0.0
                && late + self.unseen_messages <= allowed(seen + self.unseen_messages) =>
            {
                Some(true)
            }
            _ => None,
        }
    }
}

#[test]
fn half_an_hour_that_was_not_seen_leaves_a_day_unknown_and_a_month_kept() {
    let judge = |days: i64| {
        let seen = (0..days * 1440)
            .filter(|minute| !(600..630).contains(minute))
            .map(|minute| minute * 60);
        let (sent, late) = (
            &seen.clone().map(|at| (at, 50.0)).collect(),
            &seen.map(|at| (at, 0.0)).collect(),
        );
        let found = of(
            Evidence {
                sent,
                sent_is_whole: false,
                late,
                was_counting: true,
                read: &BTreeSet::new(),
                estimated: &[],
            },
            (0, days * 86_400),
        );
        (found.unseen_minutes.len(), found.is_kept(0.95))
    };
    assert_eq!([judge(1), judge(30)], [(30, None), (30, Some(true))]);
}

#[test]
fn messages_that_became_late_in_an_outage_count_once() {
    let (gap, minutes) = (30 * 60..50 * 60, (0..100).map(|minute| minute * 60));
    let sent = &minutes.clone().map(|at| (at, 100.0)).collect();
    let counted = minutes.clone().filter(|at| !gap.contains(at));
    let late = &counted
        .map(|at| (at, if at == gap.end { 1500.0 } else { 0.0 }))
        .collect();
    let late_at = |minute| if gap.contains(&minute) { 100.0 } else { 0.0 };
    let estimated = &Vec::from_iter(minutes.map(|minute| Arrived {
        minute,
        messages: 100.0,
        late: late_at(minute),
    }));
    let evidence = Evidence {
        sent,
        sent_is_whole: true,
        late,
        was_counting: true,
        read: &BTreeSet::new(),
        estimated,
    };
    assert_eq!(
        of(evidence, (0, 6000))
            .arrived
            .iter()
            .map(|own| own.late)
            .sum::<f64>(),
        2000.0
    );
}
