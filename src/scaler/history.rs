//! Reading a queue's last weeks, once in a process.

use super::cache::Last;
use super::lookups::AGAIN;
use super::managed::Managed;
use super::read::{read_together, tiers};
use super::traffic::{Origin, SENT};
use super::{Cloud, Query, Range, Series};
use crate::control::{COARSE, FINE, History, Months};
use crate::failure::Answer;

/// Tiers a tick. The answers take a megabyte each while they are decoded.
const AT_ONCE: usize = 20;

/// The part of the weeks that the forecast needs, and today's date in the last two months.
pub async fn read(cloud: &impl Cloud, namespace: &str, fleet: &mut [Managed<'_>]) {
    let mut due: Vec<_> = tiers(fleet).map(|(index, tier)| (index, tier, ranges(&fleet[index], tier))).collect();
    due.retain(|(_, _, ranges)| !ranges.is_empty());
    due.sort_by_key(|&(index, tier, _)| fleet[index].cache.tiers[tier].tried_history);
    due.truncate(AT_ONCE);
    let queries = due.iter().map(|(index, tier, ranges)| {
        let origin = Origin { tier: &fleet[*index].tiers[*tier], account: fleet[*index].account(), namespace };
        ranges.iter().flat_map(|&range| SENT.queries(origin, range)).collect::<Vec<Query>>()
    });
    let answers = read_together(cloud, queries.collect()).await;

    for ((index, tier, ranges), answers) in due.into_iter().zip(answers) {
        let (managed, each) = (&mut fleet[index], answers.len() / ranges.len());
        let series = managed.unless_deferred(answers.into_iter().collect::<Answer<Vec<Series>>>());
        let (own, cache) = (&managed.tiers[tier], &mut managed.cache.tiers[tier]);
        cache.tried_history = Last(series.is_none().then_some(managed.now));
        let Some(series) = series else { continue };
        let mut series = series.chunks(each);
        let mut next = || series.next().map(|queues| SENT.combine(own, queues)).unwrap_or_default();
        let history = cache.history.get_or_insert_with(|| History::new(&next(), &next()));
        history.months =
            Months::new(managed.now, &series.map(|queues| SENT.combine_settled(queues, i64::MAX)).collect::<Vec<_>>());
    }
}

fn ranges(managed: &Managed, tier: usize) -> Vec<Range> {
    let (cache, now) = (&managed.cache.tiers[tier], managed.now);
    let readable = managed.metrics_read && cache.unmetered_queue.is_none() && cache.tried_history.due(AGAIN, now);
    let Some(promise) = managed.tiers[tier].rules.promise().filter(|_| readable) else { return Vec::new() };
    let mut ranges = Vec::new();
    if cache.history.is_none() {
        ranges.extend([COARSE, FINE].map(|(span, step)| Range::last(span, step, now)));
    }
    if promise.forecast && cache.history.as_ref().is_none_or(|history| !history.months.is_for(now)) {
        ranges.extend(Months::stretches(now).into_iter().map(|(start, end)| Range {
            start,
            end,
            period: Months::STEP,
        }));
    }
    ranges
}
