//! The built programs, run as processes. One binary, because each takes long to link.
//!
//! Tests marked `ignore` need tools that `.ci/test` installs.

mod agent;
mod backtest;
mod check;
mod cli;
mod drainer;
mod generated;
mod moto;
mod plan_and_explain;
mod probe;
mod scaler;
mod simulate;
mod support;
mod template;
