//! The first step: from what a source saw to the [`Reading`] that the other steps go by.
//!
//! The figures are held against the tasks and against each other. Nothing here asks which kind of source it has.
//!
//! | Fact | File |
//! |---|---|
//! | A job runs on a task that exists, so one that is older than them all is an orphan. | `orphans.rs` |
//! | Jobs that no figure shows may still be running. | `hidden.rs` |
//! | A queue that has been seen does not vanish, and no message has waited since before it was empty. | here |

mod hidden;
mod orphans;
#[cfg(test)]
mod tests;

use super::doubt::Doubt;
use super::figure::Figure;
use super::memory::Memory;
use super::observation::Observation;
use super::reading::Reading;
use super::sample::{Presence, Sample, messages_in};
use super::totals::Evidence;
use crate::units::Seconds;
use orphans::Orphans;

pub struct Reconciled {
    /// The reading, or `None` if there is no sample or it cannot be believed at all.
    pub reading: Option<Reading>,
    /// The memory, with the desired count and the sample's counters taken in.
    pub memory: Memory,
    pub doubts: Vec<Doubt>,
}

/// Checks a sample against an observation that has no reading yet.
pub fn reconcile(sample: Option<&Sample>, observation: &Observation) -> Reconciled {
    let mut memory = observation.memory.clone();
    memory.saw_desired(observation.now, observation.tasks.desired);
    let Some(sample) = sample else {
        return Reconciled {
            reading: None,
            memory,
            doubts: Vec::new(),
        };
    };
    if has_vanished(sample, observation) {
        return Reconciled {
            reading: None,
            memory,
            doubts: vec![Doubt::Vanished],
        };
    }

    let orphans = orphans::find(sample, observation);
    let reading = read(sample, &orphans, observation);
    memory.job_began_at = (!reading.shows_jobs()).then(|| hidden::last_sign_of_a_job(observation));
    if !sample.delivery.keeps_history {
        let jobs = reading.in_flight.upper_bound();
        let evidence = Evidence {
            sample,
            outstanding: reading.waiting + reading.in_flight.or_zero(),
            jobs: jobs.map(|jobs| jobs.min(observation.workers())),
            longest_job: orphans.longest_live_job,
            unheard_factor: unheard_factor(sample, observation),
            stated_service_time: observation.rules.stated_service_time(),
            measured_service_time: memory.service_time(),
            tuning: observation.tuning,
        };
        memory.totals.add(&evidence, &mut memory.minutes);
    }

    let mut doubts = Vec::from_iter(orphans.doubt());
    if let Figure::AtLeast(counted) = sample.waiting {
        doubts.push(Doubt::Capped { counted });
    }
    if sample.paused > 0.0 {
        doubts.push(Doubt::Paused {
            messages: sample.paused,
        });
    }
    Reconciled {
        reading: Some(reading),
        memory,
        doubts,
    }
}

/// Returns true if a queue that had work, and whose tasks still run, has lost the keys that it keeps even while empty.
fn has_vanished(sample: &Sample, observation: &Observation) -> bool {
    sample.presence == Presence::Missing
        && sample.is_empty()
        && observation.memory.has_seen_work()
        && observation.tasks.running > 0
}

/// Returns the sample's figures, as far as they are believed.
fn read(sample: &Sample, orphans: &Orphans, observation: &Observation) -> Reading {
    let unheard_factor = unheard_factor(sample, observation);
    let in_flight =
        in_flight(sample, observation).map(|jobs| (jobs - orphans.jobs).max(0.0) * unheard_factor);
    let visible = sample.waiting.or_zero();
    let visible =
        visible.min(most_until_confirmed(sample, in_flight, observation).unwrap_or(visible));
    // The policies by depth go by the visible messages alone. Without a task, no prefetched message is about to begin.
    let counts_prefetched = observation.rules.promise().is_some() && observation.tasks.running > 0;
    let prefetched = if counts_prefetched {
        sample.prefetched
    } else {
        0.0
    };
    let waiting = visible + prefetched;
    let is_absent = sample.presence != Presence::Found && sample.is_empty();
    Reading {
        waiting,
        is_capped: matches!(sample.waiting, Figure::AtLeast(_)),
        prefetched,
        in_flight,
        prefetch: sample.delivery.prefetch,
        most_jobs: hidden::most_jobs(sample, in_flight, observation),
        is_blind: hidden::jobs_leave_no_trace(sample, in_flight),
        stranded: orphans.jobs + sample.parked + sample.prefetched - prefetched,
        delayed: sample.delayed,
        oldest_wait: if waiting > 0.0 {
            oldest_wait(sample, observation)
        } else {
            None
        },
        least_oldest_wait: match sample.oldest_wait {
            Figure::AtLeast(wait) => Seconds(wait),
            _ => Seconds::ZERO,
        },
        service_time: sample.timed,
        job_limit: sample.limit,
        processes: sample.workers.processes,
        lag: sample.lag,
        visibility_timeout: Seconds(sample.delivery.visibility_timeout.into()),
        has_groups: sample.delivery.fifo,
        loses_cut_jobs: sample.delivery.loses_cut_jobs,
        never_seen: is_absent && !observation.memory.has_seen_work(),
    }
}

/// Returns the messages in flight, as a figure for the running jobs. A list of the jobs' ages is surer than a bare count.
fn in_flight(sample: &Sample, observation: &Observation) -> Figure {
    match (&sample.ages, sample.running) {
        (Some(ages), _) => Figure::Exact(messages_in(ages)),
        (None, Figure::AtMost(messages)) if hidden::are_deleted_on_receipt(observation) => {
            Figure::AtLeast(messages)
        }
        (None, running) => running,
    }
}

/// Returns the started tasks, over those whose workers were heard. The unheard tasks are taken to be as busy as the others.
fn unheard_factor(sample: &Sample, observation: &Observation) -> f64 {
    match sample.workers.tasks_heard {
        None | Some(0) => 1.0,
        Some(heard) => (f64::from(observation.started_tasks()) / f64::from(heard)).max(1.0),
    }
}

/// Returns the most waiting messages to believe in, if a backlog has come from nowhere and has neither aged nor filled
/// the workers. The next reading settles it.
fn most_until_confirmed(
    sample: &Sample,
    in_flight: Figure,
    observation: &Observation,
) -> Option<f64> {
    let tuning = observation.tuning;
    let last = observation.memory.points.last()?;
    let jobs = in_flight.upper_bound()?;
    let workers = observation.concurrency.workers(observation.started_tasks());
    let has_idle_workers = jobs + 1.0 <= workers * (1.0 - tuning.tolerance);
    let is_contradicted = match sample.oldest_wait.exact() {
        Some(wait) => wait == 0.0 && jobs < workers,
        None => observation.is_whole && last.busy > 0.0 && has_idle_workers,
    };
    let is_sudden = observation.rules.promise().is_some() && last.waiting <= last.busy;
    (is_sudden && is_contradicted).then_some((jobs + 1.0) * tuning.trial_step)
}

/// Returns the longest wait that the source reports, but no more than the time since the queue was empty. A retried or
/// delayed job may carry the time at which it was first sent.
fn oldest_wait(sample: &Sample, observation: &Observation) -> Option<Seconds> {
    let reported = Seconds(sample.oldest_wait.exact()?);
    let mut points = observation.memory.points.iter();
    Some(match points.rfind(|point| point.waiting == 0.0) {
        Some(empty) => reported.min(observation.age(empty.at) + sample.lag),
        None => reported,
    })
}
