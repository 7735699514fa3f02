//! A queue, its tasks and a lagging CloudWatch, in memory. The real tick runs against them.

mod arrivals;
mod cloud;
mod day;
#[cfg(test)]
mod faults;
pub mod peers;
mod plant;
mod score;
mod store;
#[cfg(test)]
mod tests;

use futures::FutureExt;

use crate::config::ServiceConfig;
use crate::scaler::{DEFAULT_NAMESPACE, Mode, Record, Scaler};
pub use arrivals::Traffic;
pub use cloud::SimCloud;
pub use day::generated_day;
pub use plant::{Plant, Workers};
pub use score::{Bin, Score};
#[cfg(test)]
pub use store::MetricStore;

/// Everything about a run but who does the scaling.
#[derive(Clone, Copy)]
pub struct Scenario<'a> {
    pub traffic: &'a Traffic,
    pub service: &'a ServiceConfig,
    pub workers: Workers,
    /// Seconds: the wait that counts as on time.
    pub max_wait: f64,
    /// The share of messages that should be on time, in percent.
    pub percentile: f64,
    /// Seconds between headroom's ticks.
    pub tick: i64,
    pub seed: u64,
}

impl Scenario<'_> {
    /// Plays the traffic with the real scaler in charge.
    pub fn run(&self, mut on_record: impl FnMut(Record)) -> Score {
        // EventBridge fires some seconds into the minute.
        const FIRST_TICK: i64 = 7;
        let cloud = SimCloud::new(Plant::new(self));
        let mut scaler = Scaler::new(DEFAULT_NAMESPACE, Mode::Live);
        for elapsed in (FIRST_TICK..self.traffic.duration()).step_by(self.tick as usize) {
            let now = cloud.advance(elapsed);
            let tick = scaler.tick(&cloud, std::slice::from_ref(self.service), now);
            tick.now_or_never().expect("the simulated cloud answers at once").into_iter().for_each(&mut on_record);
        }
        cloud.into_plant().finish()
    }
}
