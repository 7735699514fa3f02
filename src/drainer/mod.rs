//! Holds a terminating instance until its work is done.
//!
//! It needs no state. Each pass finds the waiting instances, heartbeats and checks them, and lets the idle
//! ones go. Every step can be repeated, so passes may overlap.

mod check;
mod containers;
mod event;
mod fleet;
mod pass;
mod probe;
mod report;
mod verdict;

pub use check::{Access, Check, Finding, Leaver};
pub use event::{Leaving, Trigger, triggers};
pub use fleet::{ContainerInstance, Fleet, Hook, Instance, LiveTask, Members, Starts};
pub use pass::Drainer;
pub use probe::{Hosts, Output, Probe, Reply, read_verdict};
pub use report::{GroupReport, InstanceRecord, Step};
pub use verdict::{Verdict, longest_wait, never_idle_warning, signal_warning, warnings};
