//! The first step: from what a source saw to the [`Reading`] that the other steps go by.
//!
//! The figures are held against the tasks and against each other. Nothing here asks which kind of source it has.
//!
//! | Fact | File |
//! |---|---|
//! | A job runs on a task that exists, so one that is older than them all is an orphan. | `orphans.rs` |
//! | Jobs never outnumber the workers. What is taken beyond them is prefetched or parked. | `jobs.rs` |
//! | Jobs that no figure shows may still be running. | `hidden.rs` |
//! | Workers that stay idle beside a backlog may not take it. | `idle.rs` |
//! | A queue that has been seen does not vanish, and no message has waited since before it was empty. | here |

mod context;
mod hidden;
mod idle;
mod jobs;
mod orphans;
#[cfg(test)]
mod tests;

use super::concurrency;
use super::doubt::Doubt;
use super::figure::Figure;
use super::memory::Memory;
use super::observation::Reading;
use super::sample::{Presence, Sample};
use super::totals::Step;
use crate::units::Seconds;
pub use context::Context;
pub use jobs::parked_lately;

pub struct Reconciled {
    /// `None` if the sample cannot be believed at all.
    pub reading: Option<Reading>,
    /// It has taken the sample in.
    pub memory: Memory,
    pub doubts: Vec<Doubt>,
}

pub fn reconcile(sample: &Sample, context: &Context) -> Reconciled {
    let (mut memory, workers) = (
        context.memory.clone(),
        context.rules.workers(context.tasks.running),
    );
    let is_absent = sample.presence != Presence::Found && sample.is_empty();
    if is_absent && sample.presence == Presence::Missing && memory.has_seen_work() && workers > 0.0
    {
        return Reconciled {
            reading: None,
            memory,
            doubts: vec![Doubt::Vanished],
        };
    }

    let orphans = orphans::find(sample, context);
    let jobs = jobs::find(sample, &orphans, context);
    let (visible, is_capped) = (
        sample.waiting.or_zero(),
        matches!(sample.waiting, Figure::AtLeast(_)),
    );
    let visible =
        visible.min(most_until_confirmed(sample, jobs.running, context).unwrap_or(visible));
    // The policies by depth are told a count of visible messages.
    let waiting = visible
        + if context.rules.promise().is_some() {
            jobs.prefetched
        } else {
            0.0
        };
    let idle = idle::find(
        sample,
        jobs.running
            .filter(|_| jobs.counted || sample.delivery.fifo),
        context,
    );
    let reading = Reading {
        waiting,
        is_capped,
        jobs: jobs.running,
        counted: jobs.counted,
        unseen_jobs: hidden::unseen_jobs(sample, &jobs, context),
        taken: jobs.taken,
        stranded: orphans.jobs
            + if jobs.taken.is_none() {
                sample.in_flight()
            } else {
                0.0
            },
        delayed: sample.delayed,
        oldest_age: oldest_wait(sample, context).filter(|_| waiting > 0.0),
        least_wait: Seconds(if let Figure::AtLeast(age) = sample.oldest_wait {
            age
        } else {
            0.0
        }),
        in_hand: sample.prefetched.min(jobs.prefetched),
        timed: sample.timed,
        limit: sample.limit,
        useful_workers: idle.useful_workers,
        workers_idle: idle.for_a_minute,
        has_groups: sample.delivery.fifo,
        loses_cut_jobs: sample.delivery.loses_cut_jobs,
        never_seen: is_absent && !memory.has_seen_work(),
    };

    memory.parked = jobs.parked;
    let shown = concurrency::shown(
        sample,
        orphans.jobs,
        context.tasks,
        context.memory,
        context.rules.tuning,
        context.now,
    );
    if !sample.delivery.keeps_history {
        let stated = context
            .rules
            .promise()
            .and_then(|promise| promise.service_time);
        let known = context.memory.service_time();
        let step = Step {
            sample,
            waiting,
            jobs: jobs.running,
            unheard: jobs.unheard,
            stated,
            known,
            tuning: context.rules.tuning,
        };
        memory
            .totals
            .add(&step, orphans.longest_job, &mut memory.minutes);
    }
    let doubts = [
        orphans.doubt(),
        is_capped.then_some(Doubt::Capped {
            counted: sample.waiting.or_zero(),
        }),
        (sample.paused > 0.0).then_some(Doubt::Paused {
            messages: sample.paused,
        }),
        concurrency::doubt(shown, sample, context.rules, context.tasks)
            .filter(|_| context.is_whole),
    ];
    Reconciled {
        reading: Some(reading),
        memory: memory.with_concurrency(shown),
        doubts: doubts.into_iter().flatten().collect(),
    }
}

/// A backlog that has come from nowhere, and has neither aged nor filled the workers, is believed only this far.
/// The next reading settles it.
fn most_until_confirmed(sample: &Sample, jobs: Option<f64>, context: &Context) -> Option<f64> {
    let last = context
        .memory
        .points
        .last()
        .filter(|last| context.rules.promise().is_some() && last.waiting <= last.busy)?;
    let (jobs, workers) = (jobs?, context.rules.workers(context.ready_tasks()));
    let leaves_workers_idle = context.is_whole
        && last.busy > 0.0
        && jobs + 1.0 <= workers * context.rules.tuning.nearly_full;
    let is_gainsaid = sample
        .oldest_wait
        .exact()
        .map_or(leaves_workers_idle, |age| age == 0.0 && jobs < workers);
    is_gainsaid.then_some((jobs + 1.0) * context.rules.tuning.flood)
}

/// A retried or delayed job may carry the time at which it was first sent.
fn oldest_wait(sample: &Sample, context: &Context) -> Option<Seconds> {
    let last_empty = context
        .memory
        .points
        .iter()
        .rfind(|point| point.waiting == 0.0);
    let longest = last_empty.map_or(f64::INFINITY, |point| (context.now - point.at) as f64);
    sample
        .oldest_wait
        .exact()
        .map(|age| Seconds(age.min(longest)))
}
