//! What a queue's figures are held against.

use crate::control::memory::Memory;
use crate::control::observation::Tasks;
use crate::control::pace::Pace;
use crate::control::rules::Rules;

pub struct Context<'a> {
    pub now: i64,
    pub rules: &'a Rules,
    pub tasks: Tasks,
    pub pace: Pace,
    pub memory: &'a Memory,
    /// These are all of the service's queues, so its workers have no other work.
    pub is_whole: bool,
}

impl Context<'_> {
    /// Those that have had the time to start their workers.
    pub fn ready_tasks(&self) -> u32 {
        self.memory
            .ready_tasks(self.now, self.tasks.running, self.pace.startup_time)
    }
}
