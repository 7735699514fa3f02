//! A run whose jobs change in length from queue to queue and from minute to minute, as recorded ones did.

use std::cell::RefCell;
use std::iter::zip;

use super::scenario::Scenario;
use super::score::Score;
use crate::units::{MINUTE, Seconds};

pub struct Rerun {
    pub score: Score,
    /// The desired count at the start of each minute.
    pub tasks: Vec<u32>,
    /// The same, without the tasks that only the guard kept.
    pub unguarded_tasks: Vec<u32>,
}

impl Scenario<'_> {
    /// Plays the traffic as `run` does. `service_time` gives the mean length of a job, for a queue and a minute.
    pub fn rerun(&self, service_time: impl Fn(usize, usize) -> Seconds) -> Rerun {
        let tasks = RefCell::new(Vec::new());
        let mut held = Vec::new();
        let score = self.run_disturbed(
            |cloud, elapsed| {
                let minute = (elapsed / MINUTE.whole()) as usize;
                let plant = &mut *cloud.plant(0);
                for (queue, scale) in plant.job_scales.iter_mut().enumerate() {
                    *scale = service_time(queue, minute) / self.workers.service_time;
                }
                tasks
                    .borrow_mut()
                    .resize(minute + 1, plant.counts().desired);
            },
            |record| {
                let decision = record.decision.as_ref();
                held.resize(
                    tasks.borrow().len(),
                    decision.map_or(0, |decision| decision.held),
                );
            },
        );
        let tasks = tasks.into_inner();
        let unguarded = zip(&tasks, held).map(|(tasks, held)| tasks.saturating_sub(held));
        Rerun {
            score,
            unguarded_tasks: unguarded.collect(),
            tasks,
        }
    }
}
