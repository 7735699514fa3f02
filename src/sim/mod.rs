//! The simulator: queues, their tasks and a lagging CloudWatch, all in memory. The real tick runs against them. A
//! `Scenario` describes a run, a `Plant` plays it, and a `Score` says how it went.

mod arrivals;
mod cloud;
mod day;
mod days;
mod events;
#[cfg(test)]
mod faults;
mod metrics;
pub mod peers;
mod plant;
mod queue;
#[cfg(any(feature = "cli", test))]
mod rerun;
mod scenario;
mod score;
mod sensitivity;
mod slots;
mod source;
mod tally;
mod tasks;
#[cfg(test)]
pub mod tests;
mod view;
mod workers;

pub use arrivals::Traffic;
#[cfg(test)]
pub use cloud::SimCloud;
pub use day::generated_day;
pub use days::run_days_benchmark;
#[cfg(test)]
pub use days::{Day, OldScaler, Outcome, drawn_day};
#[cfg(test)]
pub use metrics::SimMetrics;
#[cfg(test)]
pub use plant::Plant;
#[cfg(any(feature = "cli", test))]
pub use rerun::Rerun;
pub use scenario::{Played, Scenario};
pub use score::{Bin, Score};
pub use sensitivity::run_tuning_benchmark;
pub use tasks::MOST_WORKERS;
pub use workers::{Shield, Workers};
