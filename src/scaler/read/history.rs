//! Reading a queue's last weeks, once in a process.

use super::live::Live;
use super::stored::{read_together, tiers};
use crate::control::{COARSE, FINE, History, Months};
use crate::failure::Answer;
use crate::metrics::{Query, Range, Series};
use crate::scaler::cache::{AGAIN, Last};
use crate::scaler::cloud::Store;
use crate::scaler::traffic::{Origin, SENT};

/// Tiers a tick. The answers take a megabyte each while they are decoded.
const AT_ONCE: usize = 20;

/// The part of the weeks that the forecast needs, and today's date in the last two months. It is not tried for a service
/// whose recent metrics could not be read.
pub async fn read(
    store: &impl Store,
    namespace: &str,
    fleet: &[Live<'_>],
    metrics_read: &[bool],
    now: i64,
) {
    let readable = tiers(fleet).filter(|&(index, _)| metrics_read[index]);
    let mut due: Vec<_> = readable
        .map(|(index, tier)| (&fleet[index], tier, ranges(&fleet[index], tier, now)))
        .collect();
    due.retain(|(_, _, ranges)| !ranges.is_empty());
    due.sort_by_key(|&(live, tier, _)| live.cache.borrow().tiers[tier].tried_history);
    due.truncate(AT_ONCE);
    let queries = due.iter().map(|(live, tier, ranges)| {
        let origin = Origin {
            tier: &live.tiers[*tier],
            account: live.account(),
            namespace,
        };
        ranges
            .iter()
            .flat_map(|&range| SENT.queries(origin, range))
            .collect::<Vec<Query>>()
    });
    let answers = read_together(store, queries.collect()).await;

    for ((live, tier, ranges), answers) in due.into_iter().zip(answers) {
        let each = answers.len() / ranges.len();
        let series = live
            .log
            .unless_deferred(answers.into_iter().collect::<Answer<Vec<Series>>>());
        let (own, cache) = (&live.tiers[tier], &mut live.cache.borrow_mut().tiers[tier]);
        cache.tried_history = Last(series.is_none().then_some(now));
        let Some(series) = series else { continue };
        let mut series = series.chunks(each);
        let mut next = || {
            series
                .next()
                .map(|queues| SENT.combine(own, queues))
                .unwrap_or_default()
        };
        let history = cache
            .history
            .get_or_insert_with(|| History::new(&next(), &next()));
        history.months = Months::new(
            now,
            &series
                .map(|queues| SENT.combine_settled(queues, i64::MAX))
                .collect::<Vec<_>>(),
        );
    }
}

fn ranges(live: &Live, tier: usize, now: i64) -> Vec<Range> {
    let cache = &live.cache.borrow().tiers[tier];
    let readable = cache.unmetered_queue.is_none() && cache.tried_history.due(AGAIN, now);
    let Some(promise) = live.tiers[tier].rules.promise().filter(|_| readable) else {
        return Vec::new();
    };
    let mut ranges = Vec::new();
    if cache.history.is_none() {
        ranges.extend([COARSE, FINE].map(|(span, step)| Range::last(span, step, now)));
    }
    if promise.forecast
        && cache
            .history
            .as_ref()
            .is_none_or(|history| !history.months.is_for(now))
    {
        ranges.extend(
            Months::stretches(now)
                .into_iter()
                .map(|(start, end)| Range {
                    start,
                    end,
                    period: Months::STEP,
                }),
        );
    }
    ranges
}
