//! Jobs that are marked as running, though their workers are gone.

use crate::control::doubt::Doubt;
use crate::control::memory::WINDOW;
use crate::control::observation::Observation;
use crate::control::sample::{Cohort, Sample, messages_in, oldest_in};
use crate::units::Seconds;

#[derive(Default)]
pub struct Orphans {
    pub jobs: f64,
    /// The age of the youngest orphan.
    youngest: Option<Seconds>,
    /// The age of the oldest job that is no orphan.
    pub longest_live_job: Option<Seconds>,
}

/// Returns the jobs that no task can be running. A source that gives no ages shows none.
pub fn find(sample: &Sample, observation: &Observation) -> Orphans {
    let Some(ages) = &sample.ages else {
        return Orphans::default();
    };
    let tasks = observation.tasks;
    let outlasts_all_tasks = |cohort: &Cohort| {
        tasks.running == 0 || tasks.oldest.is_some_and(|age| cohort.youngest > age)
    };
    // Jobs that have run for the whole hour had to fit on the fewest tasks of that hour.
    let outlasts_memory = |cohort: &Cohort| cohort.youngest.0 > WINDOW as f64;
    let running = observation.memory.points.iter().map(|point| point.running);
    let room = observation
        .concurrency
        .workers(running.fold(tasks.running, u32::min));
    let old_jobs_do_not_fit =
        messages_in(ages.iter().filter(|cohort| outlasts_memory(cohort))) > room;

    // A younger job may be on a task that is still stopping.
    let (orphans, live): (Vec<Cohort>, Vec<Cohort>) = ages.iter().partition(|cohort| {
        cohort.youngest > observation.tuning.longest_boot
            && (outlasts_all_tasks(cohort) || (old_jobs_do_not_fit && outlasts_memory(cohort)))
    });
    Orphans {
        jobs: messages_in(&orphans),
        youngest: orphans
            .iter()
            .map(|cohort| cohort.youngest)
            .reduce(Seconds::min),
        longest_live_job: Some(oldest_in(&live)),
    }
}

impl Orphans {
    /// Returns the warning about these orphans, if there are any.
    pub fn doubt(&self) -> Option<Doubt> {
        Some(Doubt::Orphans {
            jobs: self.jobs,
            age: self.youngest?,
        })
    }
}
