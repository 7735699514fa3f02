//! The scaler's thinking, free of clocks, networks and logs. [`step`] is the way in.
//!
//! | Stage | Hands on |
//! |---|---|
//! | 1. `queue` | what waits and what runs, right now |
//! | 2. `workload` | the arrival rate, the service and start-up times, and the margin |
//! | 3. `forecast` | what the queue's history expects. It reads weeks of counts, so it is made beforehand and observed |
//! | 4. `size` | the least count to run and the most to keep |
//! | 5. `scale_in` | how far the count may fall |
//! | 6. `step` | the count within its bounds |

mod evidence;
mod forecast;
mod memory;
mod observation;
mod queue;
mod reason;
mod rules;
mod scale_in;
mod schedule;
mod size;
mod step;
#[cfg(test)]
mod tests;
mod tuning;
mod workload;

pub use forecast::{COARSE, FINE, History, Months};
pub use memory::{Learnt, Memory, Point, WINDOW};
pub use observation::{Allotment, Claims, Depth, Minute, Observation, Outlook, Pin, StopFacts, Tasks};
pub use reason::{Decision, Reason, Remedy, Stall};
pub use rules::{Bounds, Guard, MAX_TASKS, Policy, Promise, Rules};
pub use scale_in::{Exposure, NEARLY_ALWAYS, remedies};
pub use schedule::{Opening, Schedule, bounds_at};
pub use size::erlang;
pub use step::{Outcome, step};
pub use tuning::Tuning;
pub use workload::{Arrivals, Backlog, DEFAULT_STARTUP_TIME, Launch, wait_at_end};
