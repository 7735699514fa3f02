//! One tick for every service: read, plan, apply, record.

mod apply;
mod cache;
mod cloud;
pub mod dead_letters;
mod failures;
mod read;
mod record;
#[cfg(test)]
mod stories;
pub mod traffic;
mod turns;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use crate::config::{Queue, ServiceConfig, ServiceId};
use crate::control::{Plan, Snapshot, plan};
use crate::formats::Record;
use crate::rotation;
use cache::Cache;
pub use cloud::{Cloud, Look, Roster, Service, Sources, Store, Subject, Targets};
use read::{Entry, Live, Read, lookups};
use turns::Turns;

pub const DEFAULT_NAMESPACE: &str = "Headroom";
/// A new process with at most this many services reads their history and start-up times before it first decides.
const FEW: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Live,
    /// Decide, but write nothing to ECS or CloudWatch.
    ReadOnly,
}

/// A service, whether it is a dry run, its queues, and the number of its promises.
type CacheKey = (ServiceId, bool, Vec<Queue>, usize);

/// What a process carries from tick to tick. It is only a cache: a new one carries on from CloudWatch.
pub struct Scaler {
    namespace: String,
    mode: Mode,
    just_tagged: Option<(ServiceId, String, String)>,
    turns: Turns,
    caches: HashMap<CacheKey, Rc<RefCell<Cache>>>,
}

impl Scaler {
    pub fn new(namespace: impl Into<String>, mode: Mode) -> Self {
        Self {
            namespace: namespace.into(),
            mode,
            just_tagged: None,
            turns: Turns::default(),
            caches: HashMap::new(),
        }
    }

    /// For a tag that has just been set, and that AWS may not show yet.
    pub fn with_tag(self, service: &ServiceId, key: &str, value: &str) -> Self {
        Self {
            just_tagged: Some((service.clone(), key.into(), value.into())),
            ..self
        }
    }

    /// Says how many seconds apart the ticks of all processes together are.
    pub fn ticking_every(mut self, seconds: Option<i64>) -> Self {
        self.turns.interval = seconds;
        self
    }

    /// Returns a record for each service, in order. A failure stays within its service's record.
    pub async fn tick(
        &mut self,
        cloud: &impl Cloud,
        services: &[ServiceConfig],
        now: i64,
    ) -> Vec<Record> {
        let read = self.read(cloud, services, now).await;
        self.act(cloud, read).await
    }

    /// It changes nothing outside this process, so the result may be dropped.
    pub async fn read<'a>(
        &mut self,
        cloud: &impl Cloud,
        services: &'a [ServiceConfig],
        now: i64,
    ) -> Read<'a> {
        let learns_first =
            self.mode == Mode::ReadOnly || (self.caches.is_empty() && services.len() <= FEW);
        let mut entries = self.entries(services, now);
        rotation::rotate(&mut entries, now);
        if learns_first {
            lookups::first_rosters(cloud, &entries, now).await;
        }
        let mut read = read::read(cloud, &self.namespace, entries, now).await;
        if let Some((id, key, value)) = &self.just_tagged {
            let tagged = read.seen.iter_mut().filter(|live| live.config.id == *id);
            tagged.for_each(|live| live.targets[0].tags.push((key.clone(), value.clone())));
        }
        if learns_first {
            lookups::for_estimates(cloud, &self.namespace, &read.seen, &read.metrics_read, now)
                .await;
        }
        read
    }

    /// Whether acting could undo or outrun the work of another process, which may have a newer configuration.
    pub fn may_be_overtaken(&self, read: &Read) -> bool {
        let finds_changes = read
            .seen
            .iter()
            .any(|live| !live.config.dry_run && live.changed_from().is_some());
        let missed_a_tick = read.seen.iter().any(|live| {
            !self
                .turns
                .was_the_last(live.cache.borrow().ticked.0, read.now)
        });
        let raises = || {
            let (snapshots, plans) = planned(read);
            scale_out(&snapshots, &plans)
        };
        finds_changes || (missed_a_tick && raises())
    }

    pub async fn act(&mut self, cloud: &impl Cloud, read: Read<'_>) -> Vec<Record> {
        let (fleet, now, is_live) = (&read.seen[..], read.now, self.mode == Mode::Live);
        let changed_from = Vec::from_iter(
            fleet
                .iter()
                .map(|live| self.changed_by_a_stranger(live, now)),
        );
        let keeps_until_its_next_turn = self
            .turns
            .since_its_last(now)
            .is_none_or(|gap| gap < lookups::PROTECTION);
        self.turns.take(now);

        let (mut snapshots, mut plans) = planned(&read);
        // A scale-out waits for no look-up. What the guards then lack is fetched afterwards, for this process's next turn.
        let guards_wait = is_live && keeps_until_its_next_turn && scale_out(&snapshots, &plans);
        if !guards_wait && plans.iter().any(|plan| plan.lacks_stop_facts) {
            lookups::for_guards(cloud, fleet, &plans, !is_live, now).await;
            (snapshots, plans) = planned(&read);
        }

        let outcomes = match self.mode {
            Mode::Live => apply::counts(cloud, fleet, &plans, now).await,
            Mode::ReadOnly => fleet
                .iter()
                .zip(&plans)
                .map(|(live, plan)| apply::rehearsed(live, plan, now))
                .collect(),
        };
        if is_live {
            apply::state(
                cloud,
                &self.namespace,
                fleet,
                (&snapshots, &plans),
                &outcomes,
            )
            .await;
            if guards_wait {
                lookups::for_guards(cloud, fleet, &plans, false, now).await;
            }
            lookups::for_estimates(cloud, &self.namespace, fleet, &read.metrics_read, now).await;
        }

        let of_seen = fleet.iter().enumerate().map(|(index, live)| {
            (
                live.place,
                record::of(
                    live,
                    &snapshots[index],
                    &plans[index],
                    &outcomes[index],
                    changed_from[index],
                ),
            )
        });
        let of_unseen = read
            .unseen
            .iter()
            .map(|own| (own.entry.place, record::of_unseen(own, now)));
        let mut records = Vec::from_iter(of_seen.chain(of_unseen));
        records.sort_by_key(|&(place, _)| place);
        records.into_iter().map(|(_, record)| record).collect()
    }

    /// The count that the last tick left, if it is known and no longer stands.
    fn changed_by_a_stranger(&self, live: &Live, now: i64) -> Option<u32> {
        let cache = live.cache.borrow();
        if self.turns.was_the_last(cache.ticked.0, now) {
            return Some(live.changed_from()?.iter().sum());
        }
        // Only the minute's first tick stores its count.
        let [only] = &live.targets[..] else {
            return None;
        };
        let stored = cache
            .whole()
            .memory
            .points
            .last()
            .filter(|point| self.turns.is_scheduled_before(point.at, now))?;
        Some(stored.desired).filter(|&count| count != only.tasks.desired)
    }

    /// A service that is no longer listed, or has other queues, loses its cache.
    fn entries<'a>(&mut self, services: &'a [ServiceConfig], now: i64) -> Vec<Entry<'a>> {
        let mut earlier = std::mem::take(&mut self.caches);
        let entry = |(place, config): (usize, &'a ServiceConfig)| {
            let tiers = config.earlier_promises.len() + 1;
            let key = (
                config.id.clone(),
                config.dry_run,
                config.queues.clone(),
                tiers,
            );
            let cache = earlier.remove(&key).unwrap_or_default();
            cache.borrow_mut().age(tiers, now);
            self.caches.insert(key, cache.clone());
            Entry {
                place,
                config,
                cache,
            }
        };
        services.iter().enumerate().map(entry).collect()
    }
}

fn planned(read: &Read) -> (Vec<Snapshot>, Vec<Plan>) {
    let snapshots = read.snapshots();
    let plans = plan(&snapshots);
    (snapshots, plans)
}

fn scale_out(snapshots: &[Snapshot], plans: &[Plan]) -> bool {
    let mut live = snapshots
        .iter()
        .zip(plans)
        .filter(|(snapshot, _)| !snapshot.dry_run);
    live.any(|(snapshot, plan)| {
        snapshot
            .targets
            .iter()
            .zip(&plan.decision.counts)
            .any(|(target, &count)| count > target.tasks.desired)
    })
}
