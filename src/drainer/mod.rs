//! Holds a terminating instance until its work is done.
//!
//! It keeps no state. Each pass finds the waiting instances, heartbeats them, checks them, and lets the
//! idle ones go. Every step can be repeated, so passes may overlap.

mod containers;
mod event;
mod fleet;
mod pass;
mod probe;
mod report;
mod verdict;

pub use event::{Leaving, Trigger, triggers};
pub use fleet::{ContainerInstance, Fleet, Hook, Hosts, Instance, LiveTask, Members, Reply};
pub use pass::{Access, pass};
pub use probe::{Probe, Probing};
pub use report::{GroupReport, InstanceRecord, Step};
pub use verdict::{Finding, Verdict, hook_warnings};
