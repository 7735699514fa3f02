//! Which of the messages that are handed out are running jobs.
//!
//! A count of messages in flight includes those that a worker has prefetched, and those that are parked: failed ones that
//! wait for their next delivery, and countdowns. A count of jobs that is simply wrong looks the same, and is treated so.

use super::context::Context;
use super::orphans::Orphans;
use crate::control::figure::Figure;
use crate::control::memory::Memory;
use crate::control::minute::{Minute, expected_jobs};
use crate::control::sample::{Prefetch, Sample};
use crate::control::tuning::Tuning;
use crate::units::{MINUTE, Seconds, median};

pub struct Jobs {
    pub running: Option<f64>,
    /// They were counted, and not inferred from the traffic.
    pub counted: bool,
    pub prefetched: f64,
    /// Those among the source's running jobs that are suspected of being parked.
    pub parked: Option<f64>,
    /// All that is handed out, where no job can be missing from that.
    pub taken: Option<f64>,
    /// The ready tasks, over those whose workers were heard.
    pub unheard: f64,
}

pub fn find(sample: &Sample, orphans: &Orphans, context: &Context) -> Jobs {
    let (memory, workers) = (context.memory, context.rules.workers(context.tasks.running));
    let tuning = context.rules.tuning;
    let heard = sample.crew.tasks_heard.filter(|&tasks| tasks > 0);
    let unheard = heard.map_or(1.0, |heard| {
        (f64::from(context.ready_tasks()) / f64::from(heard)).max(1.0)
    });
    // Without a worker, nothing that was handed out is about to begin.
    let in_hand = if workers > 0.0 {
        sample.prefetched
    } else {
        0.0
    };
    let with_ages = sample
        .ages
        .as_ref()
        .map(|ages| ages.iter().fold(0.0, |jobs, cohort| jobs + cohort.messages));
    let Some(reported) = with_ages.or(sample.running.value()) else {
        return Jobs {
            running: None,
            counted: false,
            prefetched: in_hand,
            parked: None,
            taken: None,
            unheard,
        };
    };
    let held = (reported - orphans.jobs).max(0.0);

    let (visible, service_time) = (sample.waiting.or_zero(), memory.service_time());
    let beyond_workers = (held - workers_that_may_hold_one(context, service_time)).max(0.0);
    let prefetched = match sample.delivery.prefetch {
        Prefetch::Pushed => (held - workers).max(0.0),
        // What was parked before a backlog still is. What comes on top of it may be waiting in a batch.
        Prefetch::Batches(size) => {
            let on_top = (beyond_workers - memory.parked.unwrap_or(0.0)).max(0.0);
            on_top.min(visible).min(workers * (size - 1.0))
        }
        _ => 0.0,
    };
    // With workers to spare, the count hides parked messages. Once they have shown, the traffic tells them from jobs.
    let expected = expected_jobs(&memory.minutes, service_time);
    let is_suspect =
        memory.parked.is_some() || (visible == 0.0 && one_is_long_overdue(memory, tuning));
    let unexplained = expected
        .filter(|_| is_suspect && visible == 0.0)
        .map_or(0.0, |jobs| held - jobs);
    let parked = (beyond_workers - prefetched).max(unexplained).max(0.0);
    let oldest = memory
        .minutes
        .iter()
        .rev()
        .find_map(|minute| minute.oldest_age);
    let one_is_overdue = oldest
        .zip(service_time)
        .is_some_and(|(age, job)| age > job * tuning.still_parked);
    // A count that ages or the workers' own word bear out is capped, and never doubted.
    let is_borne_out = with_ages.is_some() || heard.is_some();
    let suspected = !is_borne_out
        && (stands_out(parked, held.min(workers), tuning) || (is_suspect && one_is_overdue));

    let begun = if is_borne_out {
        held * unheard
    } else {
        held - prefetched - parked
    };
    let (least, counted) = match sample.running {
        Figure::AtLeast(_) if visible > 0.0 || prefetched > 0.0 => (workers, false),
        Figure::AtLeast(_) => (expected.unwrap_or(0.0), false),
        _ => (deleted_on_receipt(context), !suspected),
    };
    let is_complete = !matches!(sample.running, Figure::AtLeast(_));
    Jobs {
        running: Some(begun.max(least).min(workers)),
        counted,
        prefetched: in_hand + prefetched,
        parked: suspected.then_some(parked),
        taken: is_complete.then_some(held * unheard + sample.prefetched + sample.parked),
        unheard,
    }
}

fn stands_out(parked: f64, jobs: f64, tuning: &Tuning) -> bool {
    parked >= (jobs * tuning.noticeably_parked).max(1.0)
}

/// In each of the newest minutes, and with no backlog that would explain it.
fn one_is_long_overdue(memory: &Memory, tuning: &Tuning) -> bool {
    let Some(service_time) = memory.service_time() else {
        return false;
    };
    let limit = (service_time * tuning.surely_parked).max(tuning.youngest_parked);
    let newest = memory
        .minutes
        .iter()
        .rev()
        .filter_map(|minute| Some((minute, minute.oldest_age?)))
        .take(tuning.parked_minutes);
    let had_no_backlog = |minute: &Minute| {
        memory
            .points
            .iter()
            .find(|point| point.at >= minute.start - 60)
            .is_some_and(|point| point.waiting == 0.0)
    };
    newest
        .filter(|&(minute, age)| age > limit && had_no_backlog(minute))
        .count()
        == tuning.parked_minutes
}

/// What a source's own history shows in flight beyond the jobs that the last ticks stored.
pub fn parked_lately(minutes: &[Minute], memory: &Memory, tuning: &Tuning) -> Option<f64> {
    let beyond = minutes
        .iter()
        .rev()
        .take(tuning.recent_minutes)
        .filter_map(|minute| {
            let point = memory
                .points
                .iter()
                .find(|point| point.at >= minute.start)
                .filter(|point| point.waiting == 0.0)?;
            Some(minute.in_flight? - point.busy)
        });
    median(beyond.collect()).filter(|&parked| {
        memory
            .points
            .last()
            .is_some_and(|point| stands_out(parked, point.busy, tuning))
    })
}

/// A task that was told to stop may still be finishing its job.
fn workers_that_may_hold_one(context: &Context, service_time: Option<Seconds>) -> f64 {
    let span = service_time.unwrap_or_default() * context.rules.tuning.finishing;
    let lately = context
        .memory
        .points
        .iter()
        .rev()
        .take_while(|point| Seconds::between(point.at, context.now) <= span);
    context.rules.workers(
        lately
            .map(|point| point.running)
            .fold(context.tasks.running, u32::max),
    )
}

/// A stated service time far above the time that messages are seen in flight means that they are deleted
/// before their job is done. Then each is expected to run on, with an exponential length.
fn deleted_on_receipt(context: &Context) -> f64 {
    let Some(stated) = context
        .rules
        .promise()
        .and_then(|promise| promise.service_time)
    else {
        return 0.0;
    };
    let deletions = context
        .memory
        .minutes
        .iter()
        .filter(|minute| minute.done.is_some_and(|count| count > 0.0));
    let oldest = deletions
        .clone()
        .filter_map(|minute| minute.oldest_age)
        .reduce(Seconds::max);
    let still_running = |minute: &Minute| {
        Some(minute.done? * Seconds::between(minute.end(), context.now).fading(stated))
    };
    let is_deleted_early = oldest
        .is_some_and(|oldest| oldest.max(MINUTE) * context.rules.tuning.deleted_early <= stated);
    let jobs = if is_deleted_early {
        deletions.filter_map(still_running).sum()
    } else {
        0.0
    };
    if jobs < context.rules.tuning.negligible_jobs {
        0.0
    } else {
        jobs
    }
}
