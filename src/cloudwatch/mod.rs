//! What the scaler keeps in CloudWatch and reads from it: its own state, and SQS's counters.
//!
//! Everything here goes through [`Metrics`](crate::metrics::Metrics), so the simulator runs it too.

pub mod counters;
pub mod dead_letters;
mod history;
mod last_tick;
mod process;
mod recall;
pub mod sqs;
mod stops;
mod store;
mod warm;

pub use process::Process;

pub const DEFAULT_NAMESPACE: &str = "Headroom";
