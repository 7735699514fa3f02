//! One wrong figure at a time, on each kind of source. None may starve the queue, cut a job off or buy the maximum.

use std::collections::VecDeque;
use std::ops::Range;

use super::{Broken, Luck, for_each_seed, run_to_end};
use crate::config::testing::load;
use crate::control::{Crew, Delivery, Figure, Prefetch, Sample};
use crate::scaler::{DEFAULT_NAMESPACE, Mode, Scaler};
use crate::sim::tests::{played, scenario, traffic};
use crate::sim::{Plant, Scenario, SimCloud, Workers};
use crate::units::Seconds;

const TICK: i64 = 15;
/// In minutes. The traffic changes five minutes into the fault.
const FAULT: Range<i64> = 20..40;
const END: i64 = 55;
const JUMP: f64 = 500.0;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Sqs,
    Sidekiq,
    BullMq,
    Celery,
    RabbitMq,
    Postgres,
    CloudWatch,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Which {
    Waiting,
    Running,
    OldestWait,
    Done,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Unknown,
    Stale,
    Capped,
    Frozen,
    Jumping,
    TooHigh,
    TooLow,
}

/// Leaves out of the whole truth what this kind cannot know.
fn as_seen_by(kind: Kind, truth: Sample, last_minute: Figure, service_time: Seconds) -> Sample {
    let by_the_minute = Sample { done: Figure::Unknown, done_last_minute: last_minute, ..truth.clone() };
    match kind {
        Kind::Sqs | Kind::BullMq => truth,
        Kind::Sidekiq => Sample { done: Figure::Unknown, timed: Some(service_time), ..truth },
        Kind::Postgres => by_the_minute,
        Kind::CloudWatch => Sample { ages: None, ..by_the_minute },
        Kind::Celery => Sample {
            ages: None,
            oldest_wait: Figure::Unknown,
            crew: Crew { tasks_heard: Some(u32::MAX), ..Crew::default() },
            ..by_the_minute
        },
        Kind::RabbitMq => Sample {
            running: Figure::AtMost(truth.running.or_zero()),
            ages: None,
            oldest_wait: Figure::Unknown,
            delivery: Delivery { prefetch: Prefetch::Pushed, ..Delivery::default() },
            ..truth
        },
    }
}

/// `past` holds the true values since two minutes before the fault.
fn corrupt(fault: Fault, figure: Figure, past: &[f64]) -> Figure {
    let Some(value) = figure.value() else { return figure };
    let wrong = match fault {
        Fault::Unknown => return Figure::Unknown,
        Fault::Capped if value > past[8].max(3.0) => return Figure::AtLeast(past[8].max(3.0)),
        Fault::Capped => value,
        Fault::Stale => past[past.len() - 9],
        Fault::Frozen => past[8],
        Fault::Jumping => value + if past.len().is_multiple_of(20) { JUMP } else { 0.0 },
        Fault::TooHigh => value * 10.0,
        Fault::TooLow => (value / 10.0).round(),
    };
    if let Figure::AtMost(_) = figure { Figure::AtMost(wrong) } else { Figure::Exact(wrong) }
}

fn distortion(
    kind: Kind,
    which: Which,
    fault: Fault,
    start: i64,
    service_time: Seconds,
) -> impl FnMut(Sample) -> Sample {
    let (mut totals, mut past) = (VecDeque::new(), Vec::new());
    move |truth| {
        totals.push_back(truth.done.or_zero());
        let last_minute =
            if totals.len() > 4 { totals.pop_front().map(|before| truth.done.or_zero() - before) } else { None };
        let (minute, mut sample) =
            ((truth.at - start) / 60, as_seen_by(kind, truth, Figure::if_known(last_minute), service_time));
        let mut timed = Figure::if_known(sample.timed.map(|time| time.0));
        let figure = match which {
            Which::Waiting => &mut sample.waiting,
            Which::Running => &mut sample.running,
            Which::OldestWait => &mut sample.oldest_wait,
            Which::Done if sample.timed.is_some() => &mut timed,
            Which::Done if sample.done == Figure::Unknown => &mut sample.done_last_minute,
            Which::Done => &mut sample.done,
        };
        past.extend((minute >= FAULT.start - 2).then_some(figure.or_zero()));
        if FAULT.contains(&minute) {
            *figure = corrupt(fault, *figure, &past);
        }
        Sample { timed: timed.value().map(|time| Seconds(time.max(0.1))), ..sample }
    }
}

fn run(seed: u64) -> Result<(), Broken> {
    use {Fault::*, Kind::*, Which::*};
    let luck = Luck::new(seed);
    let kind = [Sqs, Sidekiq, BullMq, Celery, RabbitMq, Postgres, CloudWatch][seed as usize % 7];
    let which = luck.pick(if kind == Sqs { &[Waiting, Running] } else { &[Waiting, Running, OldestWait, Done] });
    // A source that cannot count the waiting messages fails as a whole, which the scaler's own run covers.
    let fault = luck.pick(&[Unknown, Stale, Capped, Frozen, Jumping, TooHigh, TooLow][usize::from(which == Waiting)..]);
    let (before, factor) = (luck.between(8..20) as f64, luck.pick(&[0.5, 1.0, 2.0]));
    // The long jobs outlast a stop, and the short ones never do.
    let (service_time, stop_timeout) = luck.pick(&[(5.0, 120.0), (5.0, 120.0), (90.0, 30.0)]);

    let broker = if kind == Sqs { "" } else { ", broker: b" };
    let config = load(&format!(
        "{{brokers: [{{broker: b, kind: bullmq, url: 'redis://127.0.0.1/0'}}],
        services: [{{cluster: prod, service: worker, queue: jobs, concurrency: 2, max_wait: 60, max_tasks: 300{broker}}}]}}"
    ));
    let (config, a_minute) = (&config.services[0], before * 60.0 / service_time);
    let queues = played(traffic(seed, &[(25, a_minute), (END as usize - 25, a_minute * factor)]), config);
    let workers = Workers { stop_timeout: Seconds(stop_timeout), ..Workers::new(Seconds(service_time), Seconds(45.0)) };
    let cloud = SimCloud::new([Plant::new(&Scenario { seed, ..scenario(&queues, config, workers) })]);
    *cloud.distort.borrow_mut() = Box::new(distortion(kind, which, fault, cloud.advance(0), Seconds(service_time)));

    let (mut scaler, mut longest_wait, mut counts) = (Scaler::new(DEFAULT_NAMESPACE, Mode::Live), 0.0_f64, Vec::new());
    let mut was_full_at_a_jump = false;
    for elapsed in (7..END * 60).step_by(TICK as usize) {
        let record = run_to_end(scaler.tick(&cloud, std::slice::from_ref(config), cloud.advance(elapsed))).remove(0);
        let (plant, estimate) = (cloud.plant(0), record.situation.ok_or("no decision")?.estimate);
        was_full_at_a_jump |=
            estimate.waiting >= JUMP && estimate.busy + 1.0 > 0.9 * config.rules.workers(plant.counts().running);
        longest_wait = longest_wait.max(plant.now as f64 - plant.queues[0].next_visible());
        counts.push(plant.counts().desired);
    }
    let (cut, most) = (cloud.plant(0).interrupted(), counts.iter().copied().max().unwrap_or(0));
    // Beside workers that all happen to be busy, nothing tells a jump from a true flood, which must be served at once.
    let may_be_a_flood = (which, fault) == (Waiting, Jumping) && was_full_at_a_jump;
    match longest_wait <= 600.0 && cut == 0 && (most < config.bounds.max || may_be_a_flood) {
        true => Ok(()),
        false => Err(format!(
            "{kind:?}, {which:?} {fault:?}, jobs of {service_time} s, load {before} times {factor}: waited {longest_wait:.0} s, \
             {cut} cut off, tasks by minute {:?}",
            Vec::from_iter(counts.iter().step_by(4).skip(FAULT.start as usize))
        )),
    }
}

#[test]
fn no_single_wrong_figure_starves_the_queue_cuts_a_job_off_or_buys_the_maximum() {
    for_each_seed(|seed| run(2 * seed).and_then(|()| run(2 * seed + 1)));
}
