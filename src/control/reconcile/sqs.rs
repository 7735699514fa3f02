//! What SQS's counts say about the workers.
//!
//! SQS counts messages in flight, and that is not the jobs that are running. It includes the rest of a batch that a worker
//! has prefetched, and messages that are parked: failed ones that wait for their next delivery, and countdowns. It misses
//! the job of a worker that deletes on receipt.

use super::context::Context;
use crate::control::depth::Depth;
use crate::control::memory::{Memory, Point};
use crate::control::minute::{Minute, expected_jobs};
use crate::control::observation::Reading;
use crate::units::{MINUTE, Seconds, median};

/// ReceiveMessage hands a worker at most this many.
const LARGEST_BATCH: f64 = 10.0;
/// Jobs that may still be running, below which none is taken to be.
const NEGLIGIBLE: f64 = 0.05;
/// A FIFO queue is short of groups if it leaves workers idle by this factor.
const IDLE: f64 = 1.4;
/// Parked messages blur the count of jobs once they are this share of it.
const NOTICEABLE: f64 = 0.2;
/// A message that is this many service times old is no running job.
const OVERDUE: f64 = 10.0;

/// `suspected` is the parked messages that the last reading found, and is brought up to date.
pub fn reading(depth: &Depth, context: &Context, minutes: &[Minute], suspected: &mut Option<f64>) -> Reading {
    let (visible, in_flight) = (depth.visible as f64, depth.in_flight as f64);
    let (workers, service_time) = (context.rules.workers(context.tasks.running), context.memory.service_time());
    let beyond_workers = (in_flight - workers_that_may_hold_one(context, service_time)).max(0.0);

    // Batches fill up only from a backlog, so there are no more prefetched than that backlog explains.
    let in_batches = visible.min(workers * (LARGEST_BATCH - 1.0));
    let prefetched = if suspected.is_some() { 0.0 } else { beyond_workers.min(in_batches) };
    // With workers to spare, the count hides parked messages. Once they have shown, the traffic tells them from jobs.
    let expected = expected_jobs(minutes, service_time).filter(|_| suspected.is_some() && visible == 0.0);
    let parked = (beyond_workers - prefetched).max(expected.map_or(0.0, |jobs| in_flight - jobs));
    let oldest = minutes.iter().rev().find_map(|minute| minute.oldest_age);
    let one_is_overdue = oldest.zip(service_time).is_some_and(|(age, job)| age > job * OVERDUE);
    let stays_suspected = suspected.is_some() && one_is_overdue;
    *suspected = Some(parked).filter(|_| stands_out(parked, in_flight.min(workers)) || stays_suspected);

    let jobs = (in_flight - prefetched - parked).max(deleted_on_receipt(context, minutes)).min(workers);
    let workers_idle = depth.fifo && visible > 0.0 && jobs < workers;
    Reading {
        waiting: visible + if context.rules.promise().is_some() { prefetched } else { 0.0 },
        jobs: Some(jobs),
        counted: suspected.is_none(),
        taken: Some(in_flight),
        delayed: depth.delayed as f64,
        useful_workers: workers_idle.then(|| useful_workers(context, jobs)).flatten(),
        ..Reading::default()
    }
}

fn stands_out(parked: f64, jobs: f64) -> bool {
    parked >= (jobs * NOTICEABLE).max(1.0)
}

/// What SQS's metrics show in flight beyond the jobs that the last ticks stored.
pub fn parked_lately(minutes: &[Minute], memory: &Memory) -> Option<f64> {
    let beyond = minutes.iter().rev().take(10).filter_map(|minute| {
        let point = memory.points.iter().find(|point| point.at >= minute.start).filter(|point| point.waiting == 0.0)?;
        Some(minute.in_flight? - point.busy)
    });
    median(beyond.collect()).filter(|&parked| memory.points.last().is_some_and(|point| stands_out(parked, point.busy)))
}

/// A task that was told to stop may still be finishing its job.
fn workers_that_may_hold_one(context: &Context, service_time: Option<Seconds>) -> f64 {
    let span = service_time.unwrap_or_default() * 2.0;
    let lately = context.memory.points.iter().rev().take_while(|point| Seconds::between(point.at, context.now) <= span);
    context.rules.workers(lately.map(|point| point.running).fold(context.tasks.running, u32::max))
}

/// A stated service time far above the time that messages are seen in flight means that they are deleted
/// before their job is done. Then each is expected to run on, with an exponential length.
fn deleted_on_receipt(context: &Context, minutes: &[Minute]) -> f64 {
    let Some(stated) = context.rules.promise().and_then(|promise| promise.service_time) else { return 0.0 };
    let deletions = minutes.iter().filter(|minute| minute.done.is_some_and(|count| count > 0.0));
    let oldest = deletions.clone().filter_map(|minute| minute.oldest_age).fold(MINUTE, Seconds::max);
    let still_running =
        |minute: &Minute| Some(minute.done? * Seconds::between(minute.end(), context.now).fading(stated));
    let jobs = if oldest * 2.0 <= stated { deletions.filter_map(still_running).sum() } else { 0.0 };
    if jobs < NEGLIGIBLE { 0.0 } else { jobs }
}

/// A FIFO queue has one message in flight for each group at most. Workers that rest between messages
/// also hold fewer than their number, but then the same share whatever their number.
fn useful_workers(context: &Context, jobs: f64) -> Option<f64> {
    let points = context.memory.unbroken(context.now);
    let backlog = &points[points.iter().rposition(|point| point.waiting == 0.0).map_or(0, |index| index + 1)..];
    let startup_time = context.pace.startup_time;
    let ready =
        |point: &Point| context.rules.workers(context.memory.ready_tasks(point.at, point.running, startup_time));
    let most = backlog.iter().map(ready).fold(0.0, f64::max);

    // Only readings with about the most workers show how many could be busy, and later ones that are higher.
    let widest: Vec<&Point> = backlog.iter().filter(|point| ready(point) * IDLE > most).collect();
    let watched = widest.last()?.at - widest[0].at >= 55;
    let newest = widest.iter().rev().take(3).copied().chain(backlog.iter().rev().take(2));
    let groups = newest.map(|point| point.busy).fold(jobs, f64::max);

    let waited = points.iter().filter(|point| point.waiting > 0.0).map(|point| (point.busy, ready(point)));
    let fewer = waited.filter(|&(_, ready)| ready > 0.0 && ready * IDLE <= most);
    let fewest = fewer.clone().map(|(_, ready)| ready).fold(f64::INFINITY, f64::min);
    let with_fewest = fewer.filter(|&(_, ready)| ready / IDLE <= fewest);
    let (held, there) = with_fewest.fold((0.0, 0.0), |sums, (busy, ready)| (sums.0 + busy, sums.1 + ready));
    let workers = if held > 0.0 { groups * there / held } else { groups };
    (watched && (workers + context.rules.workers(1)) * IDLE <= most).then_some(workers)
}
