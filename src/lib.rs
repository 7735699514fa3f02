//! An autoscaler for queue workers on ECS and EC2, and a drainer for EC2 Auto Scaling groups.
//!
//! The library exists for the package's four programs; the manual describes those.

#[cfg(all(feature = "agent", target_os = "linux"))]
mod agent;
#[cfg(feature = "aws")]
mod aws;
#[cfg(feature = "brokers")]
mod brokers;
#[cfg(feature = "simulator")]
mod cli;
mod cloudwatch;
#[cfg(feature = "brokers")]
mod command_line;
mod config;
mod control;
#[cfg(feature = "aws")]
mod drainer;
mod failure;
mod formats;
#[cfg(all(feature = "try", unix))]
mod in_memory;
#[cfg(feature = "aws")]
mod lambda;
mod last;
#[cfg(all(feature = "try", unix))]
mod local;
mod metrics;
#[cfg(all(feature = "agent", target_os = "linux"))]
mod processes;
mod redact;
mod rotation;
mod scaler;
mod series;
#[cfg(feature = "brokers")]
mod shutdown;
#[cfg(feature = "simulator")]
mod sim;
mod units;
#[cfg(all(feature = "agent", target_os = "linux"))]
mod watch;

#[cfg(all(feature = "agent", target_os = "linux"))]
pub use agent::run_agent;
#[cfg(feature = "simulator")]
pub use cli::run as run_cli;
#[cfg(feature = "aws")]
pub use lambda::{run_drainer, run_scaler};
#[cfg(feature = "simulator")]
pub use sim::{run_days_benchmark, run_tuning_benchmark};

/// Property tests try the same cases on every run.
#[cfg(test)]
fn seeded_cases() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}
