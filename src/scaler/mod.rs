//! One tick for every service: observe, decide, apply, record.

mod apply;
mod cloud;
mod lookups;
mod observe;
mod overflow;
pub mod overrides;
mod packed;
mod pools;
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
use crate::control::Claims;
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
        let (first_tick, mut earlier) = (self.tracked.is_empty(), std::mem::take(&mut self.tracked));
        let mut entries: Vec<(&ServiceConfig, Vec<ServiceConfig>)> =
            services.iter().map(|config| (config, config.lanes().collect())).collect();
        let moved = rota::rotate(&mut entries, now);
        // A service's turn comes right after those of its lanes.
        let configs = entries.iter().flat_map(|(config, lanes)| lanes.iter().chain([*config]));
        let mut turns: Vec<Turn> =
            configs.map(|config| Turn::new(config, earlier.remove(&key(config)).unwrap_or_default(), now)).collect();

        observe::live(cloud, &mut turns).await;
        observe::metrics(cloud, &self.namespace, &mut turns).await;
        lookups::background(cloud, &mut turns, first_tick || self.mode == Mode::ReadOnly).await;
        let mut claims = Claims::default();
        for turn in &mut turns {
            turn.decide(claims);
            claims = turn.claims().filter(|_| turn.config.is_lane).unwrap_or_default();
        }
        pools::share_out(&mut turns);
        lookups::before_scale_in(cloud, &mut turns).await;
        if self.mode == Mode::Live {
            apply::counts(cloud, &mut turns).await;
            apply::state(cloud, &self.namespace, &mut turns).await;
        }

        let (mut records, mut lanes) = (Vec::new(), Vec::new());
        for turn in turns {
            let config = turn.config;
            let (tracked, record) = turn.finish();
            self.tracked.insert(key(config), tracked);
            match config.is_lane {
                true => lanes.push(record),
                false => records.push(Record { earlier_queues: std::mem::take(&mut lanes), ..record }),
            }
        }
        records.rotate_right(moved);
        records
    }
}
