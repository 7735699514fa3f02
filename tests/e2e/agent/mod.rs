//! The built agent, with real worker processes.
#![cfg(target_os = "linux")]

mod cluster;
mod container;
pub mod host;
mod quieting;
mod recipes;
mod rehearsal;
mod run;
mod trial;
mod wrappers;

const AGENT: &str = env!("CARGO_BIN_EXE_headroom-agent");
