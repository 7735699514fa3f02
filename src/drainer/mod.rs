//! Holds a terminating instance until its work is done.
//!
//! The drainer stores nothing. Each pass finds the waiting instances, sends their heartbeats, checks them, and lets
//! the idle ones go. Every step can be repeated, so passes may overlap.

mod check;
mod containers;
mod event;
mod fleet;
mod pass;
mod probe;
mod report;
mod run_command;
mod verdict;
mod waiting;
mod warnings;

pub use check::{Access, Finding, HostChecker, HostToCheck};
pub use event::{LifecycleAction, Trigger, triggers};
pub use fleet::{ContainerInstance, Fleet, GroupInstances, Hook, Instance, LeavingTimes, LiveTask};
pub use pass::Drainer;
pub use probe::{Probe, parse_finding};
pub use report::{GroupReport, InstanceRecord, Step};
pub use run_command::{Output, Reply, RunCommand};
pub use verdict::{Verdict, longest_wait};
pub use warnings::{never_idle_warning, signal_warning, warnings};
