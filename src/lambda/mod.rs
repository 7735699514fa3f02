//! The two functions as Lambda runs them: events, the clock, the environment and the log.

mod drainer;
mod environment;
mod log;
mod scaler;
mod settings;
mod ticks;
mod trouble;

pub use drainer::run_drainer;
pub use scaler::run_scaler;
