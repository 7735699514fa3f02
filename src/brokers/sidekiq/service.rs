//! Completes a service's samples with what its Sidekiq processes show: their threads, their jobs and the service time.

use std::collections::{BTreeSet, HashMap};

use super::capsules::Mix;
use super::processes::{Process, RunningJob};
use super::timings::Timings;
use crate::brokers::lengths::JobLengths;
use crate::control::{Figure, Processes, Sample, WorkerReport, cohorts};
use crate::redact;
use crate::scaler::Samples;
use crate::units::Seconds;

/// A class's time counts only finished jobs, so it is not believed where the running jobs seem this many times as long.
const MAX_DISAGREEMENT: f64 = 4.0;
/// The seconds to which Sidekiq rounds a job's start.
const START_RESOLUTION: f64 = 1.0;
/// The seconds over which the mix of running jobs is averaged, so that one job more or less does not move the count.
const MIX_WINDOW: f64 = 120.0;
/// A queue leaves the mix when its jobs have faded below this number.
const MIN_JOBS_IN_MIX: f64 = 0.01;

/// What earlier polls have shown about the services' jobs.
#[derive(Default)]
pub struct Notes {
    pub timings: Timings,
    /// The lengths of each tier's jobs, by the tier's queues.
    lengths: HashMap<Vec<String>, JobLengths>,
    /// Each service's mix of running jobs, by the service's queues.
    mixes: HashMap<Vec<String>, RecentMix>,
}

#[derive(Default)]
struct RecentMix {
    updated_at: i64,
    jobs: Mix,
}

/// The processes that work for one service.
struct ServiceProcesses<'a> {
    queues: &'a [&'a str],
    processes: Vec<&'a Process>,
    /// The queues that all of these processes take from, but that the service's entry lacks.
    unlisted_queues: BTreeSet<&'a String>,
}

impl<'a> ServiceProcesses<'a> {
    /// Picks the processes that take from exactly these queues, or failing that from any of them.
    /// Exact matches come first because another service's processes may share some of the queues.
    fn pick(queues: &'a [&'a str], all: &'a [Process]) -> Self {
        let wanted: BTreeSet<&str> = queues.iter().copied().collect();
        let is_exact = |process: &&Process| {
            BTreeSet::from_iter(process.queues.iter().map(String::as_str)) == wanted
        };
        let mut processes: Vec<&Process> = all.iter().filter(is_exact).collect();
        if processes.is_empty() {
            processes.extend(all.iter().filter(|process| process.takes_from(queues)));
        }
        let unlisted_queues = processes
            .iter()
            .flat_map(|process| &process.queues)
            .filter(|queue| !wanted.contains(queue.as_str()))
            .filter(|queue| {
                processes
                    .iter()
                    .all(|process| process.queues.contains(queue))
            })
            .collect();
        Self {
            queues,
            processes,
            unlisted_queues,
        }
    }

    /// Returns the process whose settings are taken to be those of all.
    fn typical(&self) -> Option<&'a Process> {
        self.processes.get(self.processes.len() / 2).copied()
    }

    /// Returns the running jobs from the service's queues and from the unlisted queues.
    fn jobs(&self) -> impl Iterator<Item = &'a RunningJob> {
        self.processes
            .iter()
            .flat_map(|process| &process.jobs)
            .filter(|job| {
                self.queues.contains(&job.queue.as_str())
                    || self.unlisted_queues.contains(&job.queue)
            })
    }

    /// Returns true if a job from `queue` occupies a thread that could run the service's jobs.
    fn competes_for_threads(&self, queue: &str) -> bool {
        self.queues.contains(&queue)
            || self
                .typical()
                .is_some_and(|process| process.capsules.shares_threads(self.queues, queue))
    }

    /// Returns true if the processes have capsules that take from none of the service's queues.
    fn have_other_capsules(&self) -> bool {
        self.unlisted_queues
            .iter()
            .any(|queue| !self.competes_for_threads(queue))
    }

    /// Returns a sentence for each queue that the entry lacks.
    fn gaps(&self) -> Vec<String> {
        let queues = self
            .unlisted_queues
            .iter()
            .filter(|queue| redact::is_name(queue));
        let gaps = queues.map(|queue| {
format!(
"The workers also take from queue {queue}, which the entry lacks, so no task is started for its jobs. Add it to queue."
)
});
        gaps.collect()
    }
}

impl Notes {
    /// Completes the `samples` of a service's queues, and adds their sum. `processed` is Sidekiq's count of all finished jobs.
    pub fn complete_samples(
        &mut self,
        queues: &[&str],
        mut samples: Vec<Sample>,
        processes: &[Process],
        processed: Option<f64>,
        now: i64,
    ) -> Samples {
        let service = ServiceProcesses::pick(queues, processes);
        let capsules = service.typical().map(|process| &process.capsules);
        // A job in another capsule takes none of the service's threads, but it still needs its task.
        let (jobs, jobs_in_other_capsules): (Vec<&RunningJob>, Vec<&RunningJob>) = service
            .jobs()
            .partition(|job| service.competes_for_threads(&job.queue));

        let has_backlog = samples.iter().any(|sample| sample.waiting.or_zero() > 0.0);
        let mix = self.update_mix(queues, &jobs, now);
        let concurrency =
            capsules.and_then(|capsules| capsules.concurrency(queues, mix, has_backlog));
        for (index, sample) in samples.iter_mut().enumerate() {
            let tier = &queues[..=index];
            sample.timed = self.update_service_time(tier, processes);
            sample.workers = WorkerReport {
                processes: concurrency.map(|concurrency| Processes {
                    count: service.processes.len() as u32,
                    concurrency,
                }),
                share: capsules.and_then(|capsules| capsules.share_of(tier)),
                ..WorkerReport::default()
            };
        }

        let runs_every_job =
            service.processes.len() == processes.len() && !service.have_other_capsules();
        let done = if runs_every_job {
            Figure::Exact(processed.unwrap_or(0.0))
        } else {
            Figure::Unknown
        };
        let together = Sample::sum(&samples).map(|sum| Sample {
            done,
            parked: jobs_in_other_capsules.len() as f64,
            ..with_running_jobs(sum, jobs.into_iter())
        });
        Samples {
            together,
            gaps: service.gaps(),
            ..Samples::of(samples)
        }
    }

    /// Takes in the ages of the jobs that run now from `queues`, and returns the best estimate of their service time.
    fn update_service_time(&mut self, queues: &[&str], processes: &[Process]) -> Option<Seconds> {
        let ages: Vec<Seconds> = processes
            .iter()
            .flat_map(|process| &process.jobs)
            .filter(|job| queues.contains(&job.queue.as_str()))
            .filter_map(|job| job.age)
            .collect();
        let key = queues.iter().map(ToString::to_string).collect();
        let lengths = self.lengths.entry(key).or_default();
        lengths.add(&ages, START_RESOLUTION);

        let Some(by_class) = self.timings.class_time(queues) else {
            return lengths.mean();
        };
        if let Some(by_ages) = lengths.mean()
            && lengths.is_reliable()
            && (!by_class.is_representative || by_ages > by_class.mean * MAX_DISAGREEMENT)
        {
            return Some(by_ages);
        }
        Some(by_class.mean)
    }

    /// Takes in the jobs that run now, and returns the recent mix. Only its proportions have a meaning.
    fn update_mix(&mut self, queues: &[&str], jobs: &[&RunningJob], now: i64) -> &Mix {
        let key = queues.iter().map(ToString::to_string).collect();
        let mix = self.mixes.entry(key).or_default();
        let decay = (-(now - mix.updated_at).max(0) as f64 / MIX_WINDOW).exp();
        mix.updated_at = now;
        for count in mix.jobs.values_mut() {
            *count *= decay;
        }
        mix.jobs.retain(|_, count| *count >= MIN_JOBS_IN_MIX);
        for job in jobs {
            *mix.jobs.entry(job.queue.clone()).or_default() += 1.0;
        }
        &mix.jobs
    }
}

/// Returns `sample` with the count of these jobs, and with their ages if all are known.
pub fn with_running_jobs<'a>(sample: Sample, jobs: impl Iterator<Item = &'a RunningJob>) -> Sample {
    let ages: Vec<Option<Seconds>> = jobs.map(|job| job.age).collect();
    Sample {
        running: Figure::count(ages.len() as u64),
        ages: ages.into_iter().collect::<Option<Vec<_>>>().map(cohorts),
        ..sample
    }
}
