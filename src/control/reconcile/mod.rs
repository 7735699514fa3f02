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
use super::observation::{Observation, Reading};
use super::sample::{Presence, Sample};
use super::totals::Step;
use crate::units::Seconds;

pub struct Reconciled {
    /// `None` if the sample cannot be believed at all.
    pub reading: Option<Reading>,
    /// It has taken the sample's counters in.
    pub memory: Memory,
    pub doubts: Vec<Doubt>,
}

/// `seen` has no reading yet.
pub fn reconcile(sample: &Sample, seen: &Observation) -> Reconciled {
    let mut memory = seen.memory.clone();
    let is_absent = sample.presence != Presence::Found && sample.is_empty();
    let has_vanished = is_absent && sample.presence == Presence::Missing && memory.has_seen_work();
    if has_vanished && seen.tasks.running > 0 {
        return Reconciled {
            reading: None,
            memory,
            doubts: vec![Doubt::Vanished],
        };
    }

    let orphans = orphans::find(sample, seen);
    let unheard = unheard_factor(sample, seen);
    let in_flight = in_flight(sample, seen).map(|jobs| (jobs - orphans.jobs).max(0.0) * unheard);
    let visible = sample.waiting.or_zero();
    let visible = visible.min(most_until_confirmed(sample, in_flight, seen).unwrap_or(visible));
    // The policies by depth are told a count of visible messages. Without a worker, nothing in hand is about to begin.
    let counts_in_hand = seen.rules.promise().is_some() && seen.tasks.running > 0;
    let in_hand = if counts_in_hand {
        sample.prefetched
    } else {
        0.0
    };
    let waiting = visible + in_hand;
    let reading = Reading {
        waiting,
        is_capped: matches!(sample.waiting, Figure::AtLeast(_)),
        in_hand,
        in_flight,
        prefetch: sample.delivery.prefetch,
        most_jobs: hidden::most_jobs(sample, in_flight, seen),
        is_blind: hidden::leave_no_trace(sample, in_flight),
        stranded: orphans.jobs + sample.parked + sample.prefetched - in_hand,
        delayed: sample.delayed,
        oldest_age: oldest_wait(sample, seen).filter(|_| waiting > 0.0),
        least_wait: match sample.oldest_wait {
            Figure::AtLeast(age) => Seconds(age),
            _ => Seconds::ZERO,
        },
        timed: sample.timed,
        limit: sample.limit,
        processes: sample.crew.processes,
        lag: sample.lag,
        visibility_timeout: Seconds(sample.delivery.visibility_timeout.into()),
        has_groups: sample.delivery.fifo,
        loses_cut_jobs: sample.delivery.loses_cut_jobs,
        never_seen: is_absent && !memory.has_seen_work(),
    };

    memory.job_began_at = (!reading.shows_jobs()).then(|| hidden::last_sign_of_a_job(seen));
    if !sample.delivery.keeps_history {
        let workers = seen.concurrency.workers(seen.tasks.running);
        let jobs = match in_flight {
            Figure::Exact(jobs) | Figure::AtMost(jobs) => Some(jobs.min(workers)),
            _ => None,
        };
        let step = Step {
            sample,
            present: waiting + in_flight.or_zero(),
            jobs,
            unheard,
            stated: seen
                .rules
                .promise()
                .and_then(|promise| promise.service_time),
            known: memory.service_time(),
            tuning: seen.rules.tuning,
        };
        memory
            .totals
            .add(&step, orphans.longest_job, &mut memory.minutes);
    }
    let doubts = [
        orphans.doubt(),
        reading.is_capped.then_some(Doubt::Capped {
            counted: sample.waiting.or_zero(),
        }),
        (sample.paused > 0.0).then_some(Doubt::Paused {
            messages: sample.paused,
        }),
    ];
    Reconciled {
        reading: Some(reading),
        memory,
        doubts: doubts.into_iter().flatten().collect(),
    }
}

/// A list of the jobs' ages is surer than a bare count of them.
fn in_flight(sample: &Sample, seen: &Observation) -> Figure {
    match (&sample.ages, sample.running) {
        (Some(ages), _) => {
            Figure::Exact(ages.iter().fold(0.0, |jobs, cohort| jobs + cohort.messages))
        }
        (None, Figure::AtMost(held)) if hidden::are_deleted_on_receipt(seen) => {
            Figure::AtLeast(held)
        }
        (None, running) => running,
    }
}

/// Returns the ready tasks, over those whose workers were heard. The others are taken to be like those.
fn unheard_factor(sample: &Sample, seen: &Observation) -> f64 {
    let heard = sample.crew.tasks_heard.filter(|&tasks| tasks > 0);
    heard.map_or(1.0, |heard| {
        (f64::from(seen.started_tasks()) / f64::from(heard)).max(1.0)
    })
}

/// A backlog that has come from nowhere, and has neither aged nor filled the workers, is believed only this far.
/// The next reading settles it.
fn most_until_confirmed(sample: &Sample, in_flight: Figure, seen: &Observation) -> Option<f64> {
    let tuning = seen.rules.tuning;
    let last = seen.memory.points.last()?;
    let (Figure::Exact(jobs) | Figure::AtMost(jobs)) = in_flight else {
        return None;
    };
    let workers = seen.concurrency.workers(seen.started_tasks());
    let is_contradicted = match sample.oldest_wait.exact() {
        Some(age) => age == 0.0 && jobs < workers,
        None => {
            seen.is_whole && last.busy > 0.0 && jobs + 1.0 <= workers * (1.0 - tuning.tolerance)
        }
    };
    let is_sudden = seen.rules.promise().is_some() && last.waiting <= last.busy;
    (is_sudden && is_contradicted).then_some((jobs + 1.0) * tuning.trial_step)
}

/// A retried or delayed job may carry the time at which it was first sent.
fn oldest_wait(sample: &Sample, seen: &Observation) -> Option<Seconds> {
    let last_empty = seen
        .memory
        .points
        .iter()
        .rfind(|point| point.waiting == 0.0);
    let longest = last_empty.map_or(f64::INFINITY, |point| (seen.age(point.at) + sample.lag).0);
    sample
        .oldest_wait
        .exact()
        .map(|age| Seconds(age.min(longest)))
}
