//! Looking up the weeks of arrivals that the forecast needs.

use futures::future::join;

use super::candidate::Candidate;
use crate::config::Tier;
use crate::control::{COARSE, FINE, History, Months};
use crate::failure::Answer;
use crate::last::Last;
use crate::scaler::facts::{Facts, LOOK_UP_AGAIN, TierFacts};
use crate::scaler::seams::{HistoryRequest, Seams};
use crate::series::{Range, Series};

/// The tiers that are looked up in one tick. An answer takes a megabyte while it is decoded.
const PER_TICK: usize = 20;

/// The history of one tier.
pub struct Found {
    /// The service's index in the configuration.
    pub place: usize,
    pub tier: usize,
    /// A series for each of the ranges that [`missing_ranges`] gave.
    pub answer: Answer<Vec<Series>>,
}

struct Due<'a> {
    place: usize,
    tier: usize,
    request: HistoryRequest<'a>,
}

/// Returns the histories that are due. A source that keeps counters has them, and otherwise the store has.
pub async fn look_up(
    seams: &Seams<'_>,
    candidates: &[Candidate<'_>],
    facts: &[Facts],
    now: i64,
) -> Vec<Found> {
    let mut due = Vec::new();
    for candidate in candidates
        .iter()
        .filter(|candidate| candidate.is_past_readable)
    {
        let service = candidate.service;
        for (index, tier) in service.tiers.iter().enumerate() {
            let request = HistoryRequest {
                tier,
                account: service.account(),
                ranges: missing_ranges(tier, &facts[service.place].tiers[index], now),
            };
            if !request.ranges.is_empty() {
                due.push(Due {
                    place: service.place,
                    tier: index,
                    request,
                });
            }
        }
    }
    due.sort_by_key(|due| facts[due.place].tiers[due.tier].history_failed);
    due.truncate(PER_TICK);
    if due.is_empty() {
        return Vec::new();
    }

    let has_counters = |due: &Due| facts[due.place].tiers[due.tier].counters.is_some();
    let (at_source, in_store): (Vec<Due>, Vec<Due>) = due.into_iter().partition(has_counters);
    let (from_source, from_store) = join(
        seams.source.history(&requests(&at_source), now),
        seams.store.history(&requests(&in_store), now),
    )
    .await;
    let answers = from_source.into_iter().chain(from_store);
    let found = at_source.iter().chain(&in_store).zip(answers);
    found
        .map(|(due, answer)| Found {
            place: due.place,
            tier: due.tier,
            answer,
        })
        .collect()
}

fn requests<'a>(due: &[Due<'a>]) -> Vec<HistoryRequest<'a>> {
    due.iter().map(|due| due.request.clone()).collect()
}

/// Keeps the series of the ranges that [`missing_ranges`] gave, or notes that they could not be read.
pub fn keep(series: Option<Vec<Series>>, facts: &mut TierFacts, now: i64) {
    let Some(series) = series else {
        facts.history_failed = Last::at(now);
        return;
    };
    let mut series = series.into_iter();
    let history = facts.history.get_or_insert_with(|| {
        let coarse = series.next().unwrap_or_default();
        let fine = series.next().unwrap_or_default();
        History::new(&coarse, &fine)
    });
    history.months = Months::new(now, series.as_slice());
    facts.history_failed = Last::NEVER;
}

/// Returns the last weeks, once in a process, and then today's date in the last two months, once a day.
fn missing_ranges(tier: &Tier, facts: &TierFacts, now: i64) -> Vec<Range> {
    let mut ranges = Vec::new();
    let Some(promise) = tier.rules.promise() else {
        return ranges;
    };
    let has_gap = facts
        .counters
        .as_ref()
        .is_some_and(|counters| counters.gap.is_some());
    if has_gap || !facts.history_failed.is_due(LOOK_UP_AGAIN, now) {
        return ranges;
    }
    if facts.history.is_none() {
        ranges.extend([COARSE, FINE].map(|bins| Range::last(bins.span, bins.step, now)));
    }
    let has_months = facts
        .history
        .as_ref()
        .is_some_and(|history| history.months.is_for(now));
    if promise.forecast && !has_months {
        for stretch in Months::stretches(now) {
            ranges.push(Range {
                start: stretch.start,
                end: stretch.end,
                period: Months::STEP,
            });
        }
    }
    ranges
}
