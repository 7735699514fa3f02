//! The built agent, with real worker processes.
#![cfg(target_os = "linux")]

mod cluster;
pub mod host;
mod run;

const AGENT: &str = env!("CARGO_BIN_EXE_headroom-agent");
