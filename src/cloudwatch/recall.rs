//! Reading back the state that other processes have left.

use super::counters::{self, Counter, DELETED, Origin, SENT};
use super::warm::{Warm, WarmTier};
use crate::config::Tier;
use crate::failure::{Answer, Failure};
use crate::formats::sparse::Terms;
use crate::formats::state;
use crate::last::Last;
use crate::metrics::{Metrics, Query, read_together};
use crate::scaler::LoadRequest;
use crate::series::Series;

/// After this many seconds without a tick of its own, a process takes it that others have ticked meanwhile.
const LONGEST_GAP: i64 = 90;
/// The counters that the scaler keeps for a broker.
const STORED_COUNTERS: [Counter; 2] = [SENT, DELETED];

/// Brings the warm copies up to date, and returns the failures of each service.
pub async fn recall(
    metrics: &dyn Metrics,
    warm: &mut Warm,
    requests: &[LoadRequest<'_>],
    now: i64,
) -> Vec<Vec<Failure>> {
    let outdated = outdated_tiers(warm, requests, now);
    let namespace = warm.namespace.clone();
    let mut lists = Vec::new();
    for &(service, index) in &outdated {
        let tier = &requests[service].tiers[index];
        let counters_read = warm.service(tier.config).tiers[index].counters_read;
        lists.push(counter_queries(&namespace, tier, counters_read, now));
        let mut queries = state::queries(&namespace, tier, now);
        state::ration(&mut queries, tier, outdated.len());
        lists.push(queries);
    }
    let mut answers = read_together(metrics, lists).await.into_iter();
    let mut next = || -> Answer<Vec<Series>> { answers.next().into_iter().flatten().collect() };

    let mut failures = vec![Vec::new(); requests.len()];
    for (service, index) in outdated {
        let request = &requests[service];
        let warm_tier = &mut warm.service(request.config).tiers[index];
        match next() {
            Ok(series) => take_counters(warm_tier, &series, now),
            Err(failure) => failures[service].push(failure),
        }
        match next() {
            Ok(series) => take_state(warm_tier, request, index, &series, now),
            Err(failure) => failures[service].push(failure),
        }
    }
    failures
}

/// Ages the warm copies, and returns the index of the request and of the tier for each that may be out of date.
fn outdated_tiers(warm: &mut Warm, requests: &[LoadRequest], now: i64) -> Vec<(usize, usize)> {
    let mut outdated = Vec::new();
    for (service_index, request) in requests.iter().enumerate() {
        let service = warm.service(request.config);
        let own_tick = Last(service.left.as_ref().map(|left| left.at));
        for (tier_index, tier) in service.tiers.iter_mut().enumerate() {
            tier.memory.align(now);
            tier.is_current &= !own_tick.is_due(LONGEST_GAP, now);
            if !tier.is_current {
                outdated.push((service_index, tier_index));
            }
        }
    }
    outdated
}

fn counter_queries(namespace: &str, tier: &Tier, last_read: Last, now: i64) -> Vec<Query> {
    if tier.config.source().keeps_history() {
        return Vec::new();
    }
    let origin = Origin {
        tier,
        account: None,
        namespace,
    };
    let range = counters::unread_range(last_read, now);
    STORED_COUNTERS
        .iter()
        .flat_map(|counter| counter.queries(origin, range))
        .collect()
}

fn take_counters(tier: &mut WarmTier, series: &[Series], now: i64) {
    tier.counters_read = Last::at(now);
    for (counter, series) in STORED_COUNTERS.iter().zip(series) {
        let series = counter.combine_settled(std::slice::from_ref(series), i64::MAX);
        counter.store_finished(&series, &mut tier.memory.minutes, now);
    }
}

fn take_state(
    tier: &mut WarmTier,
    request: &LoadRequest,
    index: usize,
    series: &[Series],
    now: i64,
) {
    let queues = request.tiers[index].queues.len();
    let present = state::Present {
        tasks: request.targets[0].tasks,
        sample: request.samples.and_then(|samples| samples.first(queues)),
        minutes: request.counters[index].map_or(&tier.memory.minutes, |counters| &counters.minutes),
    };
    let recalled = state::recall(request.config, series, &present, now);
    tier.memory.absorb(recalled);
    tier.memory.align(now);
    tier.stored_terms = series.last().and_then(Terms::last_packed);
    if let Some(packed) = series.last() {
        tier.cut_writes.recall(packed, now);
    }
    tier.is_current = true;
}
