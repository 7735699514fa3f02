//! An autoscaler for queue workers on ECS and EC2, and a drainer for EC2 Auto Scaling groups.
//!
//! The library exists for the package's programs, and the manual describes those. Its public modules are the layers
//! that the programs share, and are no stable interface.

#[cfg(all(feature = "agent", target_os = "linux"))]
mod agent;
#[cfg(feature = "aws")]
mod aws;
#[cfg(feature = "brokers")]
pub mod brokers;
#[cfg(feature = "simulator")]
mod cli;
pub mod cloudwatch;
#[cfg(feature = "brokers")]
mod command_line;
pub mod config;
pub mod control;
#[cfg(feature = "aws")]
#[expect(async_fn_in_trait, reason = "every program runs on one thread")]
pub mod drainer;
pub mod failure;
pub mod formats;
#[cfg(all(feature = "try", unix))]
mod in_memory;
#[cfg(feature = "aws")]
mod lambda;
pub mod last;
#[cfg(all(feature = "try", unix))]
mod local;
#[cfg(feature = "aws")]
mod log;
#[cfg(test)]
mod manual;
pub mod metrics;
#[cfg(all(feature = "operator", unix))]
mod operator;
#[cfg(all(feature = "agent", target_os = "linux"))]
mod processes;
mod redact;
mod rotation;
pub mod scaler;
pub mod series;
#[cfg(feature = "brokers")]
mod shutdown;
#[cfg(feature = "simulator")]
mod sim;
pub mod units;
#[cfg(all(feature = "agent", target_os = "linux"))]
mod watch;

#[cfg(all(feature = "agent", target_os = "linux"))]
pub use agent::run_agent;
#[cfg(feature = "simulator")]
pub use cli::run as run_cli;
#[cfg(feature = "aws")]
pub use lambda::{run_drainer, run_scaler};
#[cfg(all(feature = "operator", unix))]
pub use operator::run_operator;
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
