//! Copies of a command on this machine, as a target. Each copy is a task.

mod keeper;
mod processes;
mod task;

pub use keeper::keep;
pub use processes::{Processes, Settings, Tally};
