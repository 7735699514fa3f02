//! A drawn day as a dry run, while something else sets the count.

use futures::FutureExt;

use super::play::{Day, Outcome};
use crate::cloudwatch::{DEFAULT_NAMESPACE, Process};
use crate::config::ServiceConfig;
use crate::scaler::Mode;
use crate::sim::cloud::SimCloud;
use crate::sim::peers::target_tracking;

/// What sets the count during a dry run.
#[derive(Clone, Copy, Debug)]
pub enum OldScaler {
    Fixed(u32),
    /// Target tracking, with its target of messages a task.
    TargetTracking(f64),
}

impl Day {
    /// Plays the day as a dry run, and calls `at_end` after the last tick.
    pub fn play_dry(
        &self,
        old: OldScaler,
        mut at_end: impl FnMut(&SimCloud, &ServiceConfig),
    ) -> Outcome {
        let mut service = self.entry();
        service.dry_run = true;
        let mut scaler = Process::new(DEFAULT_NAMESPACE, Mode::Live).ticking_every(Some(self.tick));
        let mut tracking = None;
        self.run(&service, |cloud, _| {
            let elapsed = cloud.plant(0).now;
            if elapsed % 60 < self.tick {
                let plant = &mut *cloud.plant(0);
                let count = match old {
                    OldScaler::Fixed(count) => count,
                    OldScaler::TargetTracking(target) => {
                        let wanted = tracking.get_or_insert_with(|| target_tracking(target))(plant);
                        wanted.clamp(1, service.bounds.max)
                    }
                };
                plant.set_desired(count);
            }
            let now = cloud.plant(0).time();
            let tick = scaler.tick(cloud, std::slice::from_ref(&service), now);
            tick.now_or_never()
                .expect("the simulated cloud answers at once");
            if elapsed + self.tick >= self.traffic.duration() {
                at_end(cloud, &service);
            }
        })
    }
}
