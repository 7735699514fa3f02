//! One tick for every service: read, estimate, demand, allocate, apply, record.

mod apply;
mod cache;
mod cloud;
pub mod failures;
mod history;
mod lookups;
mod managed;
pub mod overrides;
mod packed;
mod read;
mod readings;
mod record;
mod situation;
pub mod state;
#[cfg(test)]
mod stories;
pub mod traffic;

use std::collections::HashMap;

use crate::config::{Queue, ServiceConfig, ServiceId};
use crate::control::allocate;
use crate::rotation;
use cache::Cache;
pub use cloud::{Cloud, Datum, Metric, Query, Range, Series, Service, Statistic};
use managed::Managed;
pub use record::{Action, RECORD_FORMAT, Record};
pub use situation::Situation;

pub const DEFAULT_NAMESPACE: &str = "Headroom";
/// A new process with at most this many services reads their history and start-up times before it first decides.
const FEW: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Live,
    /// Decide, but write nothing to ECS or CloudWatch.
    ReadOnly,
}

/// What a process carries from tick to tick. It is only a cache: a new one carries on from CloudWatch.
pub struct Scaler {
    namespace: String,
    mode: Mode,
    just_tagged: Option<(ServiceId, String, String)>,
    caches: HashMap<(ServiceId, bool, Vec<Queue>, usize), Cache>,
}

impl Scaler {
    pub fn new(namespace: impl Into<String>, mode: Mode) -> Self {
        Self { namespace: namespace.into(), mode, just_tagged: None, caches: HashMap::new() }
    }

    /// For a tag that has just been set, and that AWS may not show yet.
    pub fn with_tag(self, service: &ServiceId, key: &str, value: &str) -> Self {
        Self { just_tagged: Some((service.clone(), key.into(), value.into())), ..self }
    }

    /// Returns a record for each service, in order. A failure stays within its service's record.
    pub async fn tick(&mut self, cloud: &impl Cloud, services: &[ServiceConfig], now: i64) -> Vec<Record> {
        let key = |config: &ServiceConfig| {
            (config.id.clone(), config.dry_run, config.queues.clone(), config.earlier_promises.len())
        };
        let (mut caches, namespace, read_only) =
            (std::mem::take(&mut self.caches), &self.namespace, self.mode == Mode::ReadOnly);
        let learns_first = read_only || (caches.is_empty() && services.len() <= FEW);
        let mut fleet: Vec<Managed> =
            services.iter().map(|config| Managed::new(config, caches.remove(&key(config)), now)).collect();
        let moved = rotation::rotate(&mut fleet, now);

        read::live(cloud, &mut fleet).await;
        if let Some((id, key, value)) = &self.just_tagged {
            let services = fleet
                .iter_mut()
                .filter(|managed| managed.config.id == *id)
                .filter_map(|managed| managed.services.first_mut());
            services.for_each(|service| service.tags.push((key.clone(), value.clone())));
        }
        read::metrics(cloud, namespace, &mut fleet).await;
        if learns_first {
            lookups::for_estimates(cloud, namespace, &mut fleet).await;
        }
        fleet.iter_mut().for_each(Managed::assess);

        // A scale-out waits for no look-up. What the guards then lack is fetched afterwards, for the next tick.
        let guards_first = read_only || !fleet.iter().any(Managed::wants_more);
        if guards_first {
            lookups::for_guards(cloud, &mut fleet, read_only).await;
        }
        // In the configuration's order, so that ties in a pool fall alike on every tick.
        fleet.rotate_right(moved);
        let decisions = allocate(&fleet.iter().map(Managed::request).collect::<Vec<_>>());
        fleet.iter_mut().zip(decisions).for_each(|(managed, decision)| managed.decided(decision));
        fleet.rotate_left(moved);

        if !read_only {
            apply::counts(cloud, &mut fleet).await;
            apply::state(cloud, namespace, &mut fleet).await;
            if !guards_first {
                lookups::for_guards(cloud, &mut fleet, false).await;
            }
            lookups::for_estimates(cloud, namespace, &mut fleet).await;
        }

        fleet.rotate_right(moved);
        let record = |managed: Managed| {
            let key = key(managed.config);
            let (cache, record) = managed.finish();
            self.caches.insert(key, cache);
            record
        };
        fleet.into_iter().map(record).collect()
    }
}
