//! Jobs that are marked as running, though their workers are gone.

use crate::control::doubt::Doubt;
use crate::control::memory::WINDOW;
use crate::control::observation::Observation;
use crate::control::sample::{Cohort, Sample};
use crate::units::Seconds;

#[derive(Default)]
pub struct Orphans {
    pub jobs: f64,
    youngest: Option<Seconds>,
    /// Of the others.
    pub longest_job: Option<Seconds>,
}

pub fn find(sample: &Sample, seen: &Observation) -> Orphans {
    let Some(ages) = &sample.ages else {
        return Orphans::default();
    };
    let is_older_than_all_tasks = |cohort: &Cohort| {
        seen.tasks.running == 0 || seen.tasks.oldest.is_some_and(|task| cohort.youngest > task)
    };
    // What has run for the whole hour had to fit on the fewest tasks of that hour.
    let fewest_tasks = seen
        .memory
        .points
        .iter()
        .map(|point| point.running)
        .fold(seen.tasks.running, u32::min);
    let is_ancient = |cohort: &Cohort| cohort.youngest.0 > WINDOW as f64;
    let ancient: f64 = ages
        .iter()
        .filter(|cohort| is_ancient(cohort))
        .map(|cohort| cohort.messages)
        .sum();
    let too_many = ancient > seen.concurrency.workers(fewest_tasks);

    let (orphans, live): (Vec<&Cohort>, Vec<&Cohort>) = ages.iter().partition(|cohort| {
        cohort.youngest > seen.rules.tuning.longest_boot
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
