//! One tick for every service: observe, decide, apply, record.

mod apply;
mod cloud;
mod lookups;
mod observe;
mod readings;
mod record;
mod situation;
pub mod state;
#[cfg(test)]
mod stories;
mod tracked;
pub mod traffic;
mod turn;

use std::collections::HashMap;

use crate::config::{Queue, ServiceConfig, ServiceId};
use crate::rota;
pub use cloud::{Cloud, Datum, Metric, Query, Range, Series, Service, Statistic};
pub use record::{Action, RECORD_FORMAT, Record};
pub use situation::Situation;
use tracked::Tracked;
use turn::Turn;

pub const DEFAULT_NAMESPACE: &str = "Headroom";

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
    tracked: HashMap<(ServiceId, bool, Vec<Queue>), Tracked>,
}

impl Scaler {
    pub fn new(namespace: impl Into<String>, mode: Mode) -> Self {
        Self { namespace: namespace.into(), mode, tracked: HashMap::new() }
    }

    /// Returns a record for each service, in order. A failure stays within its service's record.
    pub async fn tick(&mut self, cloud: &impl Cloud, services: &[ServiceConfig], now: i64) -> Vec<Record> {
        let key = |config: &ServiceConfig| (config.id.clone(), config.dry_run, config.queues.clone());
        let first_tick = self.tracked.is_empty();
        let mut earlier = std::mem::take(&mut self.tracked);
        let mut turns: Vec<Turn> = services
            .iter()
            .map(|config| Turn::new(config, earlier.remove(&key(config)).unwrap_or_default(), now))
            .collect();
        let moved = rota::rotate(&mut turns, now);

        observe::live(cloud, &mut turns).await;
        observe::metrics(cloud, &self.namespace, &mut turns).await;
        lookups::background(cloud, &mut turns, first_tick || self.mode == Mode::ReadOnly).await;
        turns.iter_mut().for_each(Turn::decide);
        lookups::before_scale_in(cloud, &mut turns).await;
        if self.mode == Mode::Live {
            apply::counts(cloud, &mut turns).await;
            apply::state(cloud, &self.namespace, &mut turns).await;
        }

        let finish = |turn: Turn| {
            let key = key(turn.config);
            let (tracked, record) = turn.finish();
            self.tracked.insert(key, tracked);
            record
        };
        turns.rotate_right(moved);
        turns.into_iter().map(finish).collect()
    }
}
