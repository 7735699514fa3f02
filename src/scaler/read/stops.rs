//! Reading the last day's scale-ins, once in a process, for a service whose guard holds tasks.

use std::collections::HashMap;

use super::live::Live;
use super::stored::read_together;
use crate::failure::Answer;
use crate::formats::state;
use crate::metrics::{Range, Series};
use crate::scaler::cloud::Store;

const AT_ONCE: usize = 20;

pub async fn read(store: &impl Store, namespace: &str, fleet: &[Live<'_>], now: i64) {
    let is_due = |live: &&Live| live.cache.borrow().was_held && !live.cache.borrow().has_read_stops;
    let due = Vec::from_iter(fleet.iter().filter(is_due).take(AT_ONCE));
    let queries = due.iter().map(|live| {
        let metrics =
            [state::DESIRED, state::BUSY].map(|name| state::metric(&live.config.last_tier(), name));
        metrics
            .map(|metric| state::query(namespace, metric, Range::last(86_400, 60, now)))
            .into()
    });
    for (live, answers) in due
        .iter()
        .zip(read_together(store, queries.collect()).await)
    {
        // Without them the budget is only smaller, and a store that is down shows in the other reads.
        let Ok(series) = answers.into_iter().collect::<Answer<Vec<Series>>>() else {
            continue;
        };
        let cache = &mut *live.cache.borrow_mut();
        let memory = &mut cache.tiers[live.tiers.len() - 1].memory;
        let (busy, end) = (
            HashMap::<_, _>::from_iter(series[1].clone()),
            memory.stops.since.unwrap_or(now),
        );
        let each = memory
            .concurrency()
            .unwrap_or_default()
            .0
            .max(live.config.rules.concurrency.into());
        for pair in series[0].windows(2).take_while(|pair| pair[1].0 < end) {
            let (from, to) = (pair[0].1 as u32, pair[1].1 as u32);
            // Essential metrics keep no history of the workers, so all are taken to have been busy.
            let busy = busy
                .get(&pair[1].0)
                .copied()
                .unwrap_or(f64::from(from) * each);
            memory
                .stops
                .add(pair[1].0, from.saturating_sub(to), (busy, from), None);
        }
        cache.has_read_stops = true;
    }
}
