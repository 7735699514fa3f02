//! The room in a pool that is taken by members which have no snapshot.

use std::collections::HashMap;

use crate::config::ServiceConfig;
use crate::control::Membership;
use crate::failure::FailureKind;
use crate::scaler::seams::Store;
use crate::scaler::service::{Service, Undescribed};

/// A count above any limit, which keeps a pool from growing.
const UNKNOWN: u32 = u32::MAX;

/// Returns the tasks that each pool's undescribed members may have, by the pool's name.
pub async fn unknown_tasks<'a>(
    store: &dyn Store,
    services: &[Service<'_>],
    undescribed: &[Undescribed<'a>],
    now: i64,
) -> HashMap<&'a str, u32> {
    let shares_a_pool = |member: &&Undescribed| {
        let pool = &member.config.pool;
        pool.is_some() && services.iter().any(|service| service.config.pool == *pool)
    };
    let members = Vec::from_iter(undescribed.iter().filter(shares_a_pool));
    let mut totals = HashMap::new();
    if members.is_empty() {
        return totals;
    }
    let configs = Vec::from_iter(members.iter().map(|member| member.config));
    let last_counts = store.last_counts(&configs, now).await;
    for (member, last_count) in members.into_iter().zip(last_counts) {
        if let Some(pool) = &member.config.pool {
            let total: &mut u32 = totals.entry(pool.name.as_str()).or_default();
            *total = total.saturating_add(most_tasks(member, last_count));
        }
    }
    totals
}

/// Returns the most tasks that a member may have. A forced pin may have taken it past its maximum.
fn most_tasks(member: &Undescribed, last_count: Option<u32>) -> u32 {
    let is_gone = member.failure.kind == FailureKind::Missing && member.config.overflow.is_none();
    if is_gone {
        return 0;
    }
    last_count
        .unwrap_or(UNKNOWN)
        .max(member.config.whole_bounds().max)
}

/// Returns the service's place in its pool, if it has one.
pub fn membership(
    config: &ServiceConfig,
    unknown_tasks: &HashMap<&str, u32>,
) -> Option<Membership> {
    let pool = config.pool.as_ref()?;
    let unseen = match pool.invalid_member {
        Some(_) => UNKNOWN,
        None => unknown_tasks.get(pool.name.as_str()).copied().unwrap_or(0),
    };
    Some(Membership::Of {
        pool: pool.name.clone(),
        max_tasks: pool.max_tasks,
        unseen,
    })
}
