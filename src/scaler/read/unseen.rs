//! What a pool's members run that have no snapshot, because they cannot be described or their entries cannot be read.

use std::collections::{HashMap, HashSet};

use super::live::{Live, Unseen};
use crate::config::{Address, Pool, ServiceId, Stray};
use crate::failure::{Answer, FailureKind};
use crate::formats::state;
use crate::metrics::Range;
use crate::scaler::cloud::{Cloud, Service};

/// Seconds. No pin lasts longer.
const LONGEST_PIN: i64 = 30 * 86_400;

/// By the name of the pool. Where nothing is known, it is more than any limit.
pub async fn tasks(
    cloud: &impl Cloud,
    namespace: &str,
    seen: &[Live<'_>],
    unseen: &[Unseen<'_>],
    now: i64,
) -> HashMap<String, u32> {
    let pools: HashMap<&str, &Pool> = seen
        .iter()
        .filter_map(|live| live.config.pool.as_ref())
        .map(|pool| (&pool.name[..], pool))
        .collect();
    let mut totals = HashMap::<String, u32>::new();
    let mut add = |pool: &Pool, tasks: u32| {
        let total = totals.entry(pool.name.clone()).or_default();
        *total = total.saturating_add(tasks);
    };

    let members = Vec::from_iter(
        unseen
            .iter()
            .filter_map(|own| Some((own, *pools.get(&own.entry.config.pool.as_ref()?.name[..])?))),
    );
    let stored_count = |(own, _): &(&Unseen, _)| {
        let metric = state::metric(&own.entry.config.last_tier(), state::DESIRED);
        state::query(namespace, metric, Range::last(LONGEST_PIN, 3600, now))
    };
    let stored = if members.is_empty() {
        Vec::new()
    } else {
        cloud
            .read_metrics(&Vec::from_iter(members.iter().map(stored_count)))
            .await
    };
    for ((own, pool), stored) in members.into_iter().zip(stored) {
        // A forced pin may have taken it past its maximum, which only its last known count shows.
        let remembered = own
            .entry
            .cache
            .borrow()
            .left
            .as_ref()
            .map(|&(_, tasks)| tasks);
        let stored = stored.ok().map(|hours| {
            hours
                .iter()
                .rev()
                .take(2)
                .map(|&(_, count)| count as u32)
                .max()
                .unwrap_or(0)
        });
        let last_known = remembered.max(stored).unwrap_or(u32::MAX);
        let is_gone =
            own.failure.kind == FailureKind::Missing && own.entry.config.overflow.is_none();
        add(
            pool,
            if is_gone {
                0
            } else {
                last_known.max(own.entry.config.whole_bounds().max)
            },
        );
    }

    for pool in pools.into_values().filter(|pool| !pool.strays.is_empty()) {
        let configs = seen
            .iter()
            .map(|live| live.config)
            .chain(unseen.iter().map(|own| own.entry.config));
        let counted = HashSet::from_iter(
            configs
                .flat_map(|config| config.targets())
                .map(|target| target.id.clone()),
        );
        let addresses = Vec::from_iter(
            pool.strays
                .iter()
                .flat_map(|stray| stray.targets.iter().flatten()),
        );
        let answers = cloud.services(&addresses, now).await;
        let described = HashMap::from_iter(addresses.into_iter().map(Address::id).zip(answers));
        pool.strays
            .iter()
            .for_each(|stray| add(pool, of_stray(stray, &described, &counted)));
    }
    totals
}

/// `counted` are the targets that have sound entries too.
fn of_stray(
    stray: &Stray,
    described: &HashMap<ServiceId, Answer<Service>>,
    counted: &HashSet<ServiceId>,
) -> u32 {
    let of_target = |places: &Vec<Address>| {
        let ids = places.iter().map(Address::id);
        let found =
            ids.filter_map(|id| Some((counted.contains(&id), described[&id].as_ref().ok()?.tasks)));
        found
            .map(|(is_counted, tasks)| {
                if is_counted {
                    0
                } else {
                    tasks.desired + tasks.beyond_desired()
                }
            })
            .reduce(|a, b| a + b)
    };
    let each = Vec::from_iter(stray.targets.iter().map(of_target));
    let running = each.iter().flatten().sum();
    if each.is_empty() || each.contains(&None) {
        stray.max_tasks.unwrap_or(u32::MAX).max(running)
    } else {
        running
    }
}
