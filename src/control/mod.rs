//! The scaler's thinking, free of clocks, networks and logs. Nothing outside these three steps decides a count.
//!
//! | Step | Runs for | Result |
//! |---|---|---|
//! | [`estimate`] | each queue | a [`Workload`]: load, backlog, service time, start-up time and margin |
//! | [`demand`] | each queue | a [`Demand`]: the tasks wanted, those worth keeping, and how urgently |
//! | [`allocate`] | the fleet | a [`Decision`] for each service: a count for each of its targets, with the reasons |
//!
//! The forecast reads weeks of counts, so it is made beforehand, and is part of the [`Observation`].

mod allocate;
mod demand;
mod estimate;
mod forecast;
mod memory;
mod observation;
mod reason;
mod rules;
mod schedule;
#[cfg(test)]
mod tests;

pub use allocate::{
    Allotment, Decision, Limits, NEARLY_ALWAYS, Override, Pool, Request, StopFacts, Target, allocate,
    needs_protection_count, remedies, settle,
};
pub use demand::{Demand, demand, erlang};
pub use estimate::{Backlog, DEFAULT_STARTUP_TIME, Exposure, Workload, estimate};
pub use forecast::{COARSE, FINE, History, Months};
pub use memory::{Memory, Point, WINDOW};
pub use observation::{Minute, Observation, Outlook, Reading, Tasks, expected_jobs};
pub use reason::{Reason, Remedy, Stall};
pub use rules::{Bounds, Guard, MAX_TASKS, Policy, Promise, Rules, Step};
pub use schedule::{Opening, Schedule, bounds_at};
