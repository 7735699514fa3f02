//! The scaler's decisions, made without a clock, a network or a log. Nothing outside [`plan`] decides a count.
//!
//! | Step of a plan | Runs for | Result |
//! |---|---|---|
//! | `reconcile` | each tier | a reading: what waits and what runs, as far as it can be believed |
//! | `estimate` | each tier | a [`Workload`]: load, backlog and margin, with what a task gets done (`capacity`) and how many are of use (`ceiling`) |
//! | `demand` | each tier | the tasks wanted, those worth keeping, and how urgently |
//! | `allocate` | the fleet | a [`Decision`] for each service: a count for each of its targets, with the reasons |
//!
//! `assess` runs the first three steps for one service, and `remember` makes the next memory of a plan.
//! The forecast reads weeks of counts, so it is made beforehand, and is part of the [`Snapshot`].

mod allocate;
mod assess;
mod capacity;
mod ceiling;
mod concurrency;
mod cuts;
mod demand;
mod doubt;
mod estimate;
mod figure;
mod forecast;
mod learnt;
mod memory;
mod minute;
mod observation;
pub mod pace;
mod plan;
mod point;
mod reading;
mod reason;
mod reconcile;
mod remember;
mod rules;
mod sample;
mod schedule;
mod serialise;
mod snapshot;
mod start_by;
mod stops;
#[cfg(test)]
mod tests;
mod totals;
mod tuning;

pub use allocate::{Decision, Work, harmless_chance, needs_protection_count, remedies};
pub use concurrency::Concurrency;
pub use cuts::Cuts;
pub use demand::erlang;
pub use doubt::Doubt;
pub use estimate::{Exposure, Margin, Workload, smoothing};
pub use figure::Figure;
pub use forecast::{COARSE, FINE, History, Months, Outlook};
pub use learnt::{Backlog, Bottleneck, Excess, Phase, UsualLoad};
pub use memory::{Memory, WINDOW};
pub use minute::Minute;
pub use pace::Pace;
pub use plan::{Plan, plan};
pub use point::Point;
pub use reason::{Count, Reason, Remedy, Stall, counted};
pub use rules::{Bounds, Guard, MAX_CONCURRENCY, MAX_TASKS, Policy, Promise, Rules, Step};
pub use sample::{
    COHORTS_A_LOG, Cohort, Delivery, Prefetch, Presence, Processes, Sample, WorkerReport, cohorts,
};
pub use schedule::{Opening, Schedule, bounds_at};
pub use serialise::is_default;
pub use snapshot::{
    Allotment, Hold, Membership, Override, Snapshot, StopFacts, TargetSnapshot, Tasks, TierSnapshot,
};
pub use start_by::{Cutoff, StartBy};
pub use stops::{Stop, Stops};
pub use tuning::{Mechanism, Tuning};
