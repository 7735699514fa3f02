//! An autoscaler for SQS workers on ECS, and a drainer for EC2 Auto Scaling groups.
//!
//! The library exists for the package's three binaries; the manual describes those.

// Some of what the functions share with the command line is used only there.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

mod aws;
#[cfg(feature = "cli")]
mod cli;
mod config;
mod control;
mod drainer;
mod failure;
mod lambda;
mod scaler;
#[cfg(feature = "cli")]
mod sim;

#[cfg(feature = "cli")]
pub use cli::run as run_cli;
pub use lambda::{run_drainer, run_scaler};

/// Property tests try the same cases on every run.
#[cfg(test)]
fn seeded_cases() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
