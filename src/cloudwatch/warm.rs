//! The copy of the stored state that a process keeps between ticks, since CloudWatch bills each read and lags by minutes.

use std::collections::{HashMap, HashSet};

use super::last_tick::LastTick;
use crate::config::{ServiceConfig, ServiceKey};
use crate::control::Memory;
use crate::formats::sparse::{CutWrites, Terms};
use crate::last::Last;

pub struct Warm {
    pub namespace: String,
    pub last_tick: LastTick,
    services: HashMap<ServiceKey, WarmService>,
}

#[derive(Default)]
pub struct WarmService {
    pub tiers: Vec<WarmTier>,
    pub left: Option<Left>,
    /// The guard has held tasks back, so it is worth knowing how much of its budget the last day spent.
    pub needs_past_stops: bool,
    pub has_past_stops: bool,
}

#[derive(Default)]
pub struct WarmTier {
    pub memory: Memory,
    /// The promise that CloudWatch is known to have.
    pub stored_terms: Option<Terms>,
    /// The writes of the service's cuts, which its last tier keeps.
    pub cut_writes: CutWrites,
    /// The memory has everything that CloudWatch has.
    pub is_current: bool,
    /// When the counters that the scaler keeps for a broker were last read back.
    pub counters_read: Last,
}

/// What this process's latest tick left of a service.
pub struct Left {
    pub at: i64,
    /// Each target's desired count.
    pub counts: Vec<u32>,
    /// The tasks of all targets, with those that were stopping.
    pub tasks: u32,
}

impl Warm {
    pub fn new(namespace: String) -> Self {
        Self {
            namespace,
            last_tick: LastTick::default(),
            services: HashMap::new(),
        }
    }

    /// Forgets the services that are no longer listed.
    pub fn keep_only(&mut self, services: &[ServiceConfig]) {
        let listed: HashSet<ServiceKey> = services.iter().map(ServiceConfig::key).collect();
        self.services.retain(|key, _| listed.contains(key));
    }

    /// Returns the copy of a service's state, which is empty at first.
    pub fn service(&mut self, config: &ServiceConfig) -> &mut WarmService {
        let service = self.services.entry(config.key()).or_default();
        service
            .tiers
            .resize_with(config.tier_count(), WarmTier::default);
        service
    }

    pub fn left(&self, config: &ServiceConfig) -> Option<&Left> {
        self.services.get(&config.key())?.left.as_ref()
    }
}
