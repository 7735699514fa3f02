//! The scaler's thinking, free of clocks, networks and logs.
//!
//! A tick passes through three stages. [`estimate`] turns readings and [`Memory`] into the state of
//! the queue. A [`policy`] proposes a count from that. [`decide`] applies the safety rules, which are
//! the same for every policy. Times are seconds, and instants are seconds since 1970.

mod decide;
pub mod erlang;
pub mod estimate;
pub mod forecast;
mod guard;
mod memory;
mod observation;
pub mod policy;
mod reason;
mod rules;
mod schedule;
mod situation;

pub use decide::{Decision, decide};
pub use guard::LONG_JOB_OVER_MEAN;
pub use memory::{Memory, Point, Recent, WINDOW};
pub use observation::{Depth, Minute, Tasks};
pub use reason::{Reason, Span};
pub use rules::{Bounds, Guard, MAX_TASKS, Promise, Rules};
pub use schedule::{Schedule, bounds_at};
pub use situation::{Situation, StopFacts};

/// Ticks closer together than this are one tick, delivered twice.
pub const SAME_TICK: f64 = 5.0;
