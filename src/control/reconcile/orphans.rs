//! Jobs that are marked as running, though their workers are gone.

use super::context::Context;
use crate::control::doubt::Doubt;
use crate::control::memory::WINDOW;
use crate::control::sample::{Cohort, Sample};
use crate::units::Seconds;

#[derive(Default)]
pub struct Orphans {
    pub jobs: f64,
    youngest: Option<Seconds>,
    /// Of the others.
    pub longest_job: Option<Seconds>,
}

pub fn find(sample: &Sample, context: &Context) -> Orphans {
    let Some(ages) = &sample.ages else {
        return Orphans::default();
    };
    let is_older_than_all_tasks = |cohort: &Cohort| {
        context.tasks.running == 0
            || context
                .tasks
                .oldest
                .is_some_and(|task| cohort.youngest > task)
    };
    // What has run for the whole hour had to fit on the fewest tasks of that hour.
    let fewest_tasks = context
        .memory
        .points
        .iter()
        .map(|point| point.running)
        .fold(context.tasks.running, u32::min);
    let is_ancient = |cohort: &Cohort| cohort.youngest.0 > WINDOW as f64;
    let ancient: f64 = ages
        .iter()
        .filter(|cohort| is_ancient(cohort))
        .map(|cohort| cohort.messages)
        .sum();
    let too_many = ancient > context.rules.workers(fewest_tasks);

    let (orphans, live): (Vec<&Cohort>, Vec<&Cohort>) = ages.iter().partition(|cohort| {
        cohort.youngest > context.rules.tuning.youngest_orphan
            && (is_older_than_all_tasks(cohort) || (too_many && is_ancient(cohort)))
    });
    Orphans {
        jobs: orphans
            .iter()
            .fold(0.0, |jobs, cohort| jobs + cohort.messages),
        youngest: orphans
            .iter()
            .map(|cohort| cohort.youngest)
            .reduce(Seconds::min),
        longest_job: Some(
            live.iter()
                .map(|cohort| cohort.oldest)
                .fold(Seconds::ZERO, Seconds::max),
        ),
    }
}

impl Orphans {
    pub fn doubt(&self) -> Option<Doubt> {
        Some(Doubt::Orphans {
            jobs: self.jobs,
            age: self.youngest?,
        })
    }
}
