//! Named stories: the real tick, on a fake clock, against readings that the story dictates.

mod changed_entries;
mod depth_policies;
mod fleet;
mod guards;
mod hardships;
mod lateness;
mod overflow;
mod overrides;
mod pools;
mod properties;
mod queues;
mod readings;
mod rules;
mod schedules;
mod script;
mod start_by;
mod stored;
mod wait;

use std::cell::RefMut;

use futures::FutureExt;

use super::Mode;
use crate::cloudwatch::{DEFAULT_NAMESPACE, Process};
use crate::config::ServiceConfig;
use crate::config::testing::service;
use crate::control::{Mechanism, Reason, Tuning};
use crate::formats::{Record, state};
use crate::metrics::Datum;
use script::{Script, ScriptedQueue, ScriptedService};

/// 2026-03-04T12:00:07Z
const START: i64 = 1_772_625_607;

struct Story {
    cloud: Script,
    scaler: Process,
    services: Vec<ServiceConfig>,
    /// If true, every tick runs in a new process.
    cold: bool,
}

impl Story {
    /// Returns a story of one service with this many tasks running, on an empty queue.
    fn new(keys: &str, tasks: u32) -> Self {
        Self::of(vec![service(keys)], tasks, START)
    }

    fn of(services: Vec<ServiceConfig>, tasks: u32, start: i64) -> Self {
        Self {
            cloud: Script::new(&services, tasks, start),
            scaler: Process::new(DEFAULT_NAMESPACE, Mode::Live),
            services,
            cold: false,
        }
    }

    /// Tells a story twice: to one process, and to a new one at every tick.
    fn warm_and_cold(keys: &str, tasks: u32, tell: impl Fn(Self)) {
        for cold in [false, true] {
            tell(Self {
                cold,
                ..Self::new(keys, tasks)
            });
        }
    }

    /// Switches off the tasks that stand by for the usual load, which would hide the count that a story is about.
    fn switch_off_standby(&mut self) {
        static NO_STANDBY: Tuning = Tuning {
            without: Some(Mechanism::Standby),
            ..Tuning::DEFAULT
        };
        for service in &mut self.services {
            service.rules.tuning = &NO_STANDBY;
        }
    }

    fn queue(&self) -> RefMut<'_, ScriptedQueue> {
        self.cloud.queue(&self.services[0].queues[0].name)
    }

    fn service(&self) -> RefMut<'_, ScriptedService> {
        self.cloud.service(self.services[0].address.name())
    }

    fn depth(&self, visible: u64, in_flight: u64) {
        let depth = &mut self.queue().depth;
        depth.visible = visible;
        depth.in_flight = in_flight;
    }

    /// Makes `a_minute` messages arrive and get done each minute, and keep `busy` workers busy.
    fn steady(&self, a_minute: f64, busy: u64) {
        self.depth(0, busy);
        self.queue().flow = [a_minute; 3];
    }

    /// Writes a state metric now, as another process would.
    fn store(&self, name: &'static str, value: f64) {
        let datum = Datum {
            metric: state::metric(&self.services[0].last_tier(), name),
            at: self.cloud.now,
            value,
            fine: false,
        };
        self.cloud.store.borrow_mut().write(&datum, self.cloud.now);
    }

    fn desired(&self) -> u32 {
        self.service().tasks.desired
    }

    fn tick_all_after(&mut self, seconds: i64) -> Vec<Record> {
        self.cloud.advance(seconds);
        if self.cold {
            self.scaler = Process::new(DEFAULT_NAMESPACE, Mode::Live);
        }
        self.scaler
            .tick(&self.cloud, &self.services, self.cloud.now)
            .now_or_never()
            .unwrap()
    }

    fn tick_after(&mut self, seconds: i64) -> Record {
        self.tick_all_after(seconds).remove(0)
    }

    fn tick(&mut self) -> Record {
        self.tick_after(60)
    }

    /// Ticks once a minute, and returns the desired count after each tick.
    fn run(&mut self, minutes: usize) -> Vec<u32> {
        self.run_with(minutes, |_, _| ())
    }

    /// Does as `run` does, and calls `before` with each minute's number ahead of its tick.
    fn run_with(&mut self, minutes: usize, before: impl Fn(&Self, u64)) -> Vec<u32> {
        let minute = |number| {
            before(self, number);
            self.tick();
            self.desired()
        };
        (0..minutes as u64).map(minute).collect()
    }

    /// Runs a tick, and returns the service time that it measures, in seconds.
    fn next_service_time(&mut self) -> f64 {
        self.tick()
            .situation
            .unwrap()
            .estimate
            .service_time
            .unwrap()
            .0
    }

    /// Runs a tick, and returns the reason that settled its count.
    fn next_reason(&mut self) -> Reason {
        self.tick().reasons().last().unwrap().clone()
    }
}
