//! A scaler whose store is CloudWatch.

use super::last_tick::LastTick;
use super::store::CloudWatchStore;
use super::warm::Warm;
use crate::config::ServiceConfig;
use crate::control::plan;
use crate::formats::Record;
use crate::metrics::Metrics;
use crate::scaler::{Mode, Read, Scaler, Seams, Source, Target, scales_out};

/// An account with queues, targets and CloudWatch: AWS, or the simulator.
pub trait Cloud: Source + Target + Metrics {}

impl<T: Source + Target + Metrics> Cloud for T {}

/// One of the processes that take turns at the ticks. What it holds is only a cache: a new one carries on from CloudWatch.
pub struct Process {
    scaler: Scaler,
    warm: Warm,
}

impl Process {
    pub fn new(namespace: impl Into<String>, mode: Mode) -> Self {
        Self {
            scaler: Scaler::new(mode),
            warm: Warm::new(namespace.into()),
        }
    }

    /// States the seconds between the ticks of all processes together, where that is known.
    pub fn ticking_every(mut self, seconds: Option<i64>) -> Self {
        self.warm.last_tick = LastTick::with_interval(seconds);
        self
    }

    /// Runs a tick, and returns a record for each service.
    pub async fn tick(
        &mut self,
        cloud: &impl Cloud,
        services: &[ServiceConfig],
        now: i64,
    ) -> Vec<Record> {
        let read = self.read(cloud, services, now).await;
        self.act(cloud, &read).await
    }

    /// Runs the first step of a tick, which changes nothing outside this process.
    pub async fn read<'a>(
        &mut self,
        cloud: &impl Cloud,
        services: &'a [ServiceConfig],
        now: i64,
    ) -> Read<'a> {
        self.warm.keep_only(services);
        let mut seams = Seams {
            source: cloud,
            target: cloud,
            store: &mut CloudWatchStore::new(cloud, &mut self.warm),
        };
        self.scaler.read(&mut seams, services, now).await
    }

    /// Returns true if acting could undo or outrun the work of another process, which may have a newer configuration.
    pub fn may_be_overtaken(&self, read: &Read) -> bool {
        let mut has_missed_a_tick = false;
        for service in &read.services {
            let left = self.warm.left(service.config);
            if !service.config.dry_run && left.is_some_and(|left| left.counts != service.counts()) {
                return true;
            }
            has_missed_a_tick |=
                !left.is_some_and(|left| self.warm.last_tick.was(left.at, read.now));
        }
        has_missed_a_tick && scales_out(&read.snapshots, &plan(&read.snapshots))
    }

    /// Runs the rest of the tick that was last read.
    pub async fn act(&mut self, cloud: &impl Cloud, read: &Read<'_>) -> Vec<Record> {
        let mut seams = Seams {
            source: cloud,
            target: cloud,
            store: &mut CloudWatchStore::new(cloud, &mut self.warm),
        };
        let records = self.scaler.act(&mut seams, read).await;
        self.warm.last_tick.note(read.now);
        records
    }
}
