//! Reading the last day's scale-ins, which have spent a part of the guard's budget.

use std::collections::HashMap;

use super::warm::Warm;
use crate::config::ServiceConfig;
use crate::control::Memory;
use crate::formats::state;
use crate::metrics::{Metrics, Query, read_together};
use crate::scaler::SaveRequest;
use crate::series::{Range, Series};

const SERVICES_PER_TICK: usize = 20;

/// Adds the scale-ins from before its memory to each service whose guard holds tasks. That is done once in a process.
pub async fn read_past(
    metrics: &dyn Metrics,
    warm: &mut Warm,
    requests: &[SaveRequest<'_>],
    now: i64,
) {
    let is_due = |config: &&ServiceConfig| {
        let service = warm.service(config);
        service.needs_past_stops && !service.has_past_stops
    };
    let configs = requests.iter().map(|request| request.config);
    let due = Vec::from_iter(configs.filter(is_due).take(SERVICES_PER_TICK));
    let lists = due
        .iter()
        .map(|config| queries(&warm.namespace, config, now));
    let answers = read_together(metrics, lists.collect()).await;

    for (config, answers) in due.into_iter().zip(answers) {
        // Without them the budget is only smaller, and a store that is down shows in the other reads.
        if let [Ok(desired), Ok(busy)] = &answers[..] {
            let service = warm.service(config);
            let memory = &mut service.tiers[config.tier_count() - 1].memory;
            add_stops(memory, config, desired, busy, now);
            service.has_past_stops = true;
        }
    }
}

fn queries(namespace: &str, config: &ServiceConfig, now: i64) -> Vec<Query> {
    let query = |name| {
        let metric = state::metric(&config.last_tier(), name);
        state::query(namespace, metric, Range::last(86_400, 60, now))
    };
    vec![query(state::DESIRED), query(state::BUSY)]
}

/// Adds a stop for each fall of the desired count before those that the memory knows.
fn add_stops(
    memory: &mut Memory,
    config: &ServiceConfig,
    desired: &Series,
    busy: &Series,
    now: i64,
) {
    let busy_by_minute: HashMap<i64, f64> = busy.iter().copied().collect();
    let known_since = memory.stops.since.unwrap_or(now);
    let learnt = memory.concurrency().unwrap_or_default().0;
    let concurrency = learnt.max(config.rules.concurrency.into());
    for step in desired
        .windows(2)
        .take_while(|step| step[1].0 < known_since)
    {
        let minute = step[1].0;
        let from = step[0].1 as u32;
        let to = step[1].1 as u32;
        // Essential metrics keep no history of the workers, so all are taken to have been busy.
        let all_workers = f64::from(from) * concurrency;
        let busy = busy_by_minute.get(&minute).copied().unwrap_or(all_workers);
        memory
            .stops
            .add(minute, from.saturating_sub(to), busy, from, None);
    }
}
