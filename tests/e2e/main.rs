//! The built programs, run as processes. One binary, because each takes long to link.
//!
//! Tests marked `ignore` need tools that `.ci/test` installs.

mod agent;
mod backtest;
mod brokers;
mod check;
mod cli;
mod discover;
mod drainer;
mod first_deployment;
mod generated;
mod groups;
mod imports;
mod journey;
mod money;
mod moto;
mod on_call;
#[cfg(feature = "operator")]
mod operator;
mod plan_and_explain;
mod probe;
mod report;
mod scaler;
mod simulate;
mod support;
mod template;
mod try_out;
