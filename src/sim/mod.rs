//! A queue, its tasks and a lagging CloudWatch, in memory. The real tick runs against them.

mod arrivals;
mod cloud;
mod day;
mod days;
mod events;
#[cfg(test)]
mod faults;

pub mod peers;
#[cfg(test)]
mod picture;
mod plant;
mod queue;
mod scenario;
mod score;
mod sensitivity;
mod slots;
mod source;
mod store;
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
pub use plant::Plant;
pub use scenario::{Played, Scenario};
pub use score::{Bin, Score};
pub use sensitivity::run_tuning_benchmark;
#[cfg(test)]
pub use store::MetricStore;
pub use tasks::MOST_WORKERS;
pub use workers::{Shield, Workers};
