//! The seam behind which the scaler's memory is.

use async_trait::async_trait;

use super::source::{Counters, HistoryRequest, Samples};
use super::target::TargetState;
use crate::config::{ServiceConfig, Tier};
use crate::control::{Cuts, History, Memory, Plan};
use crate::failure::{Answer, Failure};
use crate::series::Series;

/// Something that keeps each service's memory from one tick to the next, and its history for weeks.
#[async_trait(?Send)]
pub trait Store {
    /// Returns what the earlier ticks left, whichever process ran them.
    async fn load(&mut self, requests: &[LoadRequest<'_>], now: i64) -> Vec<Loaded>;

    /// Keeps what this tick leaves.
    async fn save(&mut self, requests: &[SaveRequest<'_>], now: i64) -> Vec<Answer<()>>;

    /// Returns the messages that were sent in each range, for tiers whose source keeps no history.
    async fn history(&self, requests: &[HistoryRequest<'_>], now: i64) -> Vec<Answer<Vec<Series>>>;

    /// Returns the tasks that each service was last known to have, or `None` if the store cannot tell.
    async fn last_counts(&self, services: &[&ServiceConfig], now: i64) -> Vec<Option<u32>>;

    /// Returns false if other processes may run all the ticks of the next `seconds`.
    fn expects_tick_within(&self, _seconds: i64, _now: i64) -> bool {
        true
    }
}

/// A service whose memory is wanted, with what this tick has read of it. Stored values that contradict that are left out.
pub struct LoadRequest<'a> {
    pub config: &'a ServiceConfig,
    pub tiers: &'a [Tier<'a>],
    pub targets: &'a [TargetState],
    pub samples: Option<&'a Samples>,
    /// Each tier's counters, where its source keeps them.
    pub counters: Vec<Option<&'a Counters>>,
}

/// What a store has of one service.
#[derive(Default)]
pub struct Loaded {
    /// A memory for each tier. It is empty for a service that the store has not met.
    pub memories: Vec<Memory>,
    /// Each target's desired count as the previous tick left it, if the store is sure of that.
    pub previous_counts: Option<Vec<u32>>,
    /// The reads that failed. The memories may then be out of date, so the service is not scaled in.
    pub failures: Vec<Failure>,
}

/// What one tick leaves of one service.
pub struct SaveRequest<'a> {
    pub config: &'a ServiceConfig,
    pub tiers: &'a [Tier<'a>],
    pub plan: &'a Plan,
    /// The next memory of each tier.
    pub memories: &'a [Memory],
    /// The history of each tier, once it has been read.
    pub histories: Vec<Option<&'a History>>,
    /// Each target's desired count now.
    pub counts: &'a [u32],
    /// The desired count that the memories hold, which is that of all targets as one.
    pub desired: u32,
    /// What this tick's scale-in did to running jobs.
    pub cuts: Cuts,
    /// This is the service's first tick in a minute.
    pub opens_minute: bool,
}

impl SaveRequest<'_> {
    /// Returns the tasks that the service has now or has been asked for, with those that are stopping.
    pub fn tasks(&self) -> u32 {
        let asked: u32 = self.counts.iter().sum();
        self.plan.tasks.running.max(asked + self.plan.tasks.surplus)
    }
}
