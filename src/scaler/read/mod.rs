//! The first step of a tick: everything that the counts depend on.

mod history;
mod live;
pub mod lookups;
mod snapshot;
mod stops;
mod stored;
mod unseen;

use std::collections::HashMap;

use super::cloud::Cloud;
use crate::config::Pool;
use crate::control::{Membership, Snapshot};
pub use live::{Entry, Live, Unseen};
pub use snapshot::overrides;

pub struct Read<'a> {
    pub now: i64,
    pub seen: Vec<Live<'a>>,
    pub unseen: Vec<Unseen<'a>>,
    /// For each that was seen: whether the store answered.
    pub metrics_read: Vec<bool>,
    /// By pool.
    unseen_tasks: HashMap<String, u32>,
}

pub async fn read<'a>(
    cloud: &impl Cloud,
    namespace: &str,
    entries: Vec<Entry<'a>>,
    now: i64,
) -> Read<'a> {
    let (seen, unseen) = live::read(cloud, entries, now).await;
    let (metrics_read, unseen_tasks) = futures::join!(
        stored::read(cloud, namespace, &seen, now),
        unseen::tasks(cloud, namespace, &seen, &unseen, now)
    );
    Read {
        now,
        seen,
        unseen,
        metrics_read,
        unseen_tasks,
    }
}

impl Read<'_> {
    /// One for each service that was seen, with what has been looked up so far.
    pub fn snapshots(&self) -> Vec<Snapshot> {
        let membership = |Pool {
                              name, max_tasks, ..
                          }: &Pool| Membership::Of {
            pool: name.clone(),
            max_tasks: *max_tasks,
            unseen: self.unseen_tasks.get(name).copied().unwrap_or(0),
        };
        let each = self.seen.iter().zip(&self.metrics_read);
        each.map(|(live, &metrics_read)| {
            snapshot::snapshot(
                live,
                metrics_read,
                live.config.pool.as_ref().map(membership),
                self.now,
            )
        })
        .collect()
    }
}
