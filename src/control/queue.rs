//! Stage 1: what the messages and the workers are doing right now.
//!
//! SQS counts messages in flight, and that is not the workers at work. It misses a worker between two
//! messages, and one that deletes on receipt. It includes the rest of a batch, and messages that are
//! parked: failed ones that wait for their next delivery, and countdowns.

use super::evidence::Evidence;
use super::observation::Depth;
use crate::units::{MINUTE, Rate, Seconds};

/// ReceiveMessage hands a worker at most this many.
pub const LARGEST_BATCH: f64 = 10.0;
/// Jobs that may still be running, below which none is taken to be.
const NEGLIGIBLE: f64 = 0.05;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Queue {
    /// Messages that no worker has begun.
    pub waiting: f64,
    /// Jobs that are running.
    pub jobs: f64,
    /// Workers that are not spare: they have a job, or a message waits for them.
    pub busy: f64,
    /// Messages in flight that no worker holds, as far as that has lately shown.
    pub parked: f64,
    /// Too many messages are parked to tell the jobs from the count in flight.
    pub murky: bool,
    /// Since the last sign of a message; `None` while there is one.
    pub quiet_for: Option<Seconds>,
}

pub fn observe(evidence: &Evidence, depth: &Depth) -> Queue {
    let (tuning, learnt) = (evidence.tuning, &evidence.memory.learnt);
    let (visible, in_flight, workers) = (depth.visible as f64, depth.in_flight as f64, evidence.running_workers());
    let beyond_workers = (in_flight - workers_that_may_hold_one(evidence)).max(0.0);
    // Batches fill up only from a backlog, so there are no more in hand than that backlog explains.
    let in_hand = beyond_workers.min(visible).min(workers * (LARGEST_BATCH - 1.0));
    let parked_before = learnt.parked * evidence.since_learnt().fading(tuning.parked_memory);
    let (held, expected) = (in_flight.min(workers), expected_jobs(evidence));
    let mut parked = (beyond_workers - in_hand).max(parked_before);
    let stands_out = |parked: f64, jobs: f64| parked >= (jobs * tuning.murky_share).max(1.0);
    // More workers hide parked messages, but their age still shows.
    if let Some(expected) =
        expected.filter(|&jobs| stands_out(parked, jobs.min(held)) && some_linger(evidence) && visible == 0.0)
    {
        parked = parked.max(in_flight - expected);
    }
    let murky = stands_out(parked.min(in_flight), held);

    let jobs = match expected.filter(|_| murky && depth.visible == 0) {
        // Nothing waits, so the workers are keeping up. Taking them for a little quicker than they were
        // measured leads in time to a backlog, which measures them again.
        Some(expected) => expected.min(held) * tuning.optimism,
        None => held.max(deleted_on_receipt(evidence).min(workers)),
    };
    let waiting = if evidence.rules.promise().is_some() && !murky { visible + in_hand } else { visible };
    let busy = if depth.fifo { jobs } else { (jobs + visible).min(workers) };
    let quiet_for = (depth.is_empty() && jobs == 0.0).then(|| quiet_for(evidence));
    Queue { waiting, jobs, busy, parked, murky, quiet_for }
}

/// A task that was told to stop may still be finishing its job.
fn workers_that_may_hold_one(evidence: &Evidence) -> f64 {
    let span = evidence.memory.learnt.service_time.unwrap_or_default() * 2.0;
    let lately = evidence.points.iter().rev().take_while(|point| evidence.age(point.at) <= span);
    evidence.rules.workers(lately.map(|point| point.running).fold(evidence.seen.tasks.running, u32::max))
}

pub fn some_linger(evidence: &Evidence) -> bool {
    let oldest = evidence.seen.traffic.iter().rev().find_map(|minute| minute.oldest_age);
    oldest.zip(evidence.memory.learnt.service_time).is_some_and(|(age, job)| age > job * evidence.tuning.linger_age)
}

/// By Little's law, from the newest count of arrivals.
fn expected_jobs(evidence: &Evidence) -> Option<f64> {
    let sent = evidence.seen.traffic.iter().rev().find_map(|minute| minute.sent)?;
    Some(Rate::of(sent, MINUTE) * evidence.memory.learnt.service_time?)
}

/// A stated service time far above the time that messages are seen in flight means that they are deleted
/// before their job is done. Then each is expected to run on, with an exponential length.
fn deleted_on_receipt(evidence: &Evidence) -> f64 {
    let Some(stated) = evidence.rules.promise().and_then(|promise| promise.service_time) else { return 0.0 };
    let deletions = evidence.seen.traffic.iter().filter(|minute| minute.deleted.is_some_and(|count| count > 0.0));
    let oldest = deletions.clone().filter_map(|minute| minute.oldest_age).fold(Seconds::ZERO, Seconds::max);
    let still_running =
        deletions.filter_map(|minute| Some(minute.deleted? * evidence.age(minute.end()).fading(stated)));
    let jobs = if oldest.max(MINUTE) * 2.0 <= stated { still_running.sum() } else { 0.0 };
    if jobs < NEGLIGIBLE { 0.0 } else { jobs }
}

/// Since the first of the empty readings, or the last minute with an arrival: short jobs can come and
/// go between readings.
fn quiet_for(evidence: &Evidence) -> Seconds {
    let first_empty = evidence.points.iter().rev().take_while(|point| point.waiting + point.busy == 0.0).last();
    let empty_for = first_empty.map_or(Seconds::ZERO, |point| evidence.age(point.at));
    let last_arrival = evidence.seen.traffic.iter().rfind(|minute| minute.sent.is_some_and(|sent| sent > 0.0));
    last_arrival.map_or(empty_for, |minute| empty_for.min(evidence.age(minute.end())))
}
