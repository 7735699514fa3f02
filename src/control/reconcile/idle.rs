//! Workers that stay idle beside a backlog, because of a limit, a pause or FIFO groups. More of them cannot help.
//!
//! Workers that rest between messages also hold fewer than their number, and so do those whose concurrency is overstated.
//! But they hold the same share whatever their number, which tells the two apart.

use super::context::Context;
use crate::control::memory::Point;
use crate::control::minute::Minute;
use crate::control::sample::{Prefetch, Sample};
use crate::units::Seconds;

#[derive(Default)]
pub struct Idle {
    /// The most that the queue can keep busy.
    pub useful_workers: Option<f64>,
    pub for_a_minute: bool,
}

pub fn find(sample: &Sample, jobs: Option<f64>, context: &Context) -> Idle {
    // A batch that is deleted on receipt looks idle. Where nothing at all is taken, that is a stall.
    let may_hide_jobs = matches!(sample.delivery.prefetch, Prefetch::Batches(_));
    let is_telling = |jobs: f64| sample.delivery.fifo || (jobs > 0.0 && !may_hide_jobs);
    let has_room =
        |&jobs: &f64| is_telling(jobs) && jobs < context.rules.workers(context.tasks.running);
    let Some(jobs) = jobs
        .filter(has_room)
        .filter(|_| context.is_whole && sample.waiting.or_zero() > 0.0)
    else {
        return Idle::default();
    };
    let points = context.memory.unbroken(context.now);
    let backlog = &points[points
        .iter()
        .rposition(|point| point.waiting == 0.0)
        .map_or(0, |index| index + 1)..];
    let idle_since = backlog
        .iter()
        .rev()
        .take_while(|point| point.busy * context.rules.tuning.idle_factor < ready(point, context))
        .last();
    Idle {
        useful_workers: useful_workers(sample, jobs, backlog, context),
        for_a_minute: idle_since.is_some_and(|point| {
            Seconds::between(point.at, context.now) >= context.rules.tuning.idle_for
        }),
    }
}

fn ready(point: &Point, context: &Context) -> f64 {
    context.rules.workers(context.memory.ready_tasks(
        point.at,
        point.running,
        context.pace.startup_time,
    ))
}

fn useful_workers(sample: &Sample, jobs: f64, backlog: &[Point], context: &Context) -> Option<f64> {
    let (ready, has_groups) = (|point: &Point| ready(point, context), sample.delivery.fifo);
    let tuning = context.rules.tuning;
    let most = backlog.iter().map(ready).fold(0.0, f64::max);

    // Only readings with about the most workers show how many could be busy, and later ones that are higher.
    let widest: Vec<&Point> = backlog
        .iter()
        .filter(|point| ready(point) * tuning.idle_factor > most)
        .collect();
    let watched = Seconds::between(widest.first()?.at, widest.last()?.at)
        >= if has_groups {
            tuning.idle_for
        } else {
            tuning.limited_for
        };
    let newest = widest
        .iter()
        .rev()
        .take(3)
        .copied()
        .chain(backlog.iter().rev().take(2));
    let busiest = newest.map(|point| point.busy).fold(jobs, f64::max);

    let waited = context
        .memory
        .unbroken(context.now)
        .iter()
        .filter(|point| point.waiting > 0.0);
    let fewer = Vec::from_iter(
        waited.filter(|point| ready(point) > 0.0 && ready(point) * tuning.idle_factor <= most),
    );
    let fewest = fewer
        .iter()
        .map(|point| ready(point))
        .fold(f64::INFINITY, f64::min);
    let narrowest = Vec::from_iter(
        fewer
            .into_iter()
            .filter(|point| ready(point) / tuning.idle_factor <= fewest),
    );
    let (held, there) = narrowest.iter().fold((0.0, 0.0), |sums, point| {
        (sums.0 + point.busy, sums.1 + ready(point))
    });
    let one_task = context.rules.workers(1);
    let workers = match held > 0.0 {
        // No more were busy for there being more of them, so a task for each job is enough.
        true if busiest * narrowest.len() as f64 <= held * (1.0 + tuning.no_busier) => {
            (busiest * there / held).min(busiest * one_task)
        }
        true => busiest * there / held,
        false if has_groups => busiest,
        // Most tasks have no job at all. Half of them go, which gives the comparison.
        false if busiest * one_task * 2.0 < most => most / 2.0 - one_task,
        false => return None,
    };
    // The count of jobs may be what is wrong.
    let did_more = done_a_minute(&widest, context).zip(done_a_minute(&narrowest, context));
    let did_more = !has_groups
        && did_more.is_some_and(|(wide, narrow)| wide > narrow * tuning.idle_factor + 1.0);
    (watched && !did_more && (workers + one_task) * tuning.idle_factor <= most).then_some(workers)
}

fn done_a_minute(points: &[&Point], context: &Context) -> Option<f64> {
    let of_point = |point: &&Point| Minute::at(&context.memory.minutes, point.at)?.done;
    let counts = Vec::from_iter(points.iter().filter_map(of_point));
    (!counts.is_empty()).then(|| counts.iter().sum::<f64>() / counts.len() as f64)
}
