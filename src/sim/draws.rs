//! Days that are drawn at random: some traffic, a job length, a promise, a kind of source and one hardship.

use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::arrivals::Traffic;
use super::cloud::SimCloud;
use super::day::generated_day;
use super::distortion::{Fault, Kind, Which, distortion};
use super::scenario::{Played, Scenario};
use super::score::Score;
use super::workers::{Shield, Workers};
use crate::config::{Author, Config, Document};
use crate::control::{Figure, Sample, Tuning};
use crate::units::Seconds;

/// A day is played for so many minutes.
const PLAYED: usize = 180;
/// The seconds of a run for which a hardship lasts, where it comes and goes.
const TROUBLE: std::ops::Range<i64> = 2400..6000;

#[derive(Clone, Copy, PartialEq)]
enum Hardship {
    None,
    Clumps,
    Batches,
    Failures,
    Countdowns,
    TwoKindsOfJob,
    Rests,
    SlowBoot,
    ShortStopTimeout,
    BudgetOfCuts,
    Slowdown,
    SharedDatabase,
    NoCapacity,
    SpotIsOut,
    TickAMinute,
    NoCounters,
    NoCountOfJobs,
    HiddenLimit,
    WrongFigure,
}

/// Each day takes the next, so the first days have them all.
const HARDSHIPS: [Hardship; 23] = {
    use Hardship::*;
    [
        None,
        Clumps,
        Batches,
        Failures,
        Countdowns,
        TwoKindsOfJob,
        Rests,
        SlowBoot,
        ShortStopTimeout,
        BudgetOfCuts,
        Slowdown,
        SharedDatabase,
        NoCapacity,
        SpotIsOut,
        TickAMinute,
        NoCounters,
        NoCountOfJobs,
        HiddenLimit,
        None,
        WrongFigure,
        WrongFigure,
        WrongFigure,
        WrongFigure,
    ]
};

/// Every tuning meets the same messages and the same troubles on a day of this number.
pub fn play(day: u64, tuning: &'static Tuning) -> Score {
    let rng = &mut ChaCha8Rng::seed_from_u64(day);
    let hardship = hardship(day);
    let (job, max_wait) = (
        Seconds(pick(rng, &[2.0, 10.0, 40.0, 200.0])),
        Seconds(pick(rng, &[15.0, 60.0, 600.0])),
    );
    let (concurrency, percentile) = (pick(rng, &[1, 1, 4]), pick(rng, &[95.0, 95.0, 99.0]));
    let wrong = (hardship == Hardship::WrongFigure).then(|| wrong_figure(day));
    let kind = source(hardship, wrong, rng);

    let mut keys = format!(
        "max_wait: {}, percentile: {percentile}, min_tasks: 0, max_tasks: 500",
        max_wait.0
    );
    // The simulator takes the concurrency from the entry, and one job a task is what headroom assumes until it has found it.
    keys += &if concurrency > 1 {
        format!(", concurrency: {concurrency}")
    } else {
        String::new()
    };
    keys += if kind == Kind::Sqs { "" } else { ", broker: b" };
    keys += match hardship {
        Hardship::BudgetOfCuts => ", max_interrupted: 1%",
        Hardship::SpotIsOut => ", overflow_to: {service: t, max_tasks: 500}",
        _ => "",
    };
    let text = format!(
        "{{brokers: [{{broker: b, kind: bullmq, url: 'redis://127.0.0.1/0'}}],
        services: [{{cluster: c, service: s, queue: q, {keys}}}]}}"
    );
    let mut service = Config::load(&[Document {
        author: Author::Deployer,
        name: "day".into(),
        text,
    }])
    .services
    .remove(0);
    service.rules.tuning = tuning;

    let workers = workers(
        hardship,
        Workers::new(job, Seconds(pick(rng, &[30.0, 60.0, 120.0]))),
    );
    let queues = &[Played {
        traffic: traffic(day, job, rng),
        max_wait,
        percentile,
    }];
    let tick = if hardship == Hardship::TickAMinute {
        60
    } else {
        15
    };
    let disturb = |cloud: &SimCloud, elapsed: i64| {
        if elapsed < tick {
            let mut seen = distortion(kind, wrong, queues[0].traffic.start, job);
            *cloud.distort.borrow_mut() = Box::new(move |truth| withhold(hardship, seen(truth)));
        }
        trouble(hardship, cloud, job, TROUBLE.contains(&elapsed));
    };
    Scenario {
        queues,
        service: &service,
        workers,
        tick,
        seed: day,
    }
    .run_disturbed(disturb, drop)
}

fn hardship(day: u64) -> Hardship {
    HARDSHIPS[day as usize % HARDSHIPS.len()]
}

fn pick<T: Copy>(rng: &mut ChaCha8Rng, choices: &[T]) -> T {
    *choices.choose(rng).expect("there are choices")
}

/// The generated day's lunch rush or its burst, a cron job's batches, or a trickle.
fn traffic(day: u64, job: Seconds, rng: &mut ChaCha8Rng) -> Traffic {
    let Traffic {
        start,
        mut history,
        minutes,
    } = generated_day(day);
    let first = history.len() + pick(rng, &[630, 930]);
    let start = start + 60 * (first - history.len()) as i64;
    history.extend(minutes);
    history.truncate(first + PLAYED);

    let (shape, period) = (rng.random_range(0..6), pick(rng, &[20, 45]));
    let scale = |minute: usize| match shape {
        0 if minute.is_multiple_of(period) => 100.0 / job.0,
        0 => 0.0,
        1 => 0.0004,
        _ => 10.0 / job.0.max(5.0),
    };
    for (minute, count) in history.iter_mut().enumerate() {
        *count = (f64::from(*count) * scale(minute) + rng.random::<f64>()) as u32;
    }
    let minutes = history.split_off(first);
    Traffic {
        start,
        history,
        minutes,
    }
}

fn source(hardship: Hardship, wrong: Option<(Which, Fault)>, rng: &mut ChaCha8Rng) -> Kind {
    use {Hardship::*, Kind::*};
    match hardship {
        Batches | Failures | Countdowns | TickAMinute => Sqs,
        NoCounters | NoCountOfJobs | HiddenLimit => BullMq,
        Slowdown | SharedDatabase => pick(rng, &[Sqs, BullMq]),
        _ if wrong.is_some_and(|(which, _)| !Sqs.figures().contains(&which)) => {
            pick(rng, &[Sidekiq, BullMq, Postgres])
        }
        _ => pick(
            rng,
            &[
                Sqs, Sqs, Sqs, Sidekiq, BullMq, Celery, RabbitMq, Postgres, CloudWatch,
            ],
        ),
    }
}

/// The days with a wrong figure take each figure with each of its faults in turn.
fn wrong_figure(day: u64) -> (Which, Fault) {
    let turn = (0..day)
        .filter(|&earlier| hardship(earlier) == Hardship::WrongFigure)
        .count();
    let all = Kind::BullMq
        .figures()
        .iter()
        .flat_map(|&which| which.faults().iter().map(move |&fault| (which, fault)));
    all.cycle().nth(turn).expect("a cycle has no end")
}

fn workers(hardship: Hardship, plain: Workers) -> Workers {
    let job = plain.service_time;
    let plain = Workers {
        stop_timeout: job * 15.0,
        ..plain
    };
    match hardship {
        Hardship::Clumps => Workers { clump: 50, ..plain },
        Hardship::Batches => Workers { batch: 10, ..plain },
        Hardship::Failures => Workers {
            failing: 0.02,
            visibility_timeout: job * 6.0 + Seconds(600.0),
            ..plain
        },
        Hardship::Countdowns => Workers {
            parked: (0.05, Seconds(1800.0)),
            ..plain
        },
        Hardship::TwoKindsOfJob => Workers {
            long_jobs: (0.02, job * 30.0),
            shield: Shield::Agent,
            ..plain
        },
        Hardship::Rests => Workers {
            rest: job * 0.5,
            ..plain
        },
        Hardship::SlowBoot => Workers {
            boot: Seconds(120.0),
            ..plain
        },
        Hardship::ShortStopTimeout => Workers {
            stop_timeout: job * 2.5,
            ..plain
        },
        Hardship::BudgetOfCuts => Workers {
            stop_timeout: job * 0.5,
            ..plain
        },
        _ => plain,
    }
}

/// What the source does not tell.
fn withhold(hardship: Hardship, sample: Sample) -> Sample {
    match hardship {
        Hardship::NoCounters => Sample {
            done: Figure::Unknown,
            ages: None,
            ..sample
        },
        Hardship::NoCountOfJobs => Sample {
            running: Figure::Unknown,
            done: Figure::Unknown,
            ages: None,
            ..sample
        },
        _ => sample,
    }
}

fn trouble(hardship: Hardship, cloud: &SimCloud, job: Seconds, is_on: bool) {
    /// The workers that a shared database, or a limit on running jobs, lets work at once.
    const AT_ONCE: f64 = 16.0;
    let plant = &mut *cloud.plant(0);
    let workers = plant.scenario.service.rules.workers(plant.counts().running);
    match hardship {
        Hardship::Slowdown => plant.workers.service_time = job * if is_on { 6.0 } else { 1.0 },
        Hardship::SharedDatabase => plant.workers.service_time = job * (workers / AT_ONCE).max(1.0),
        Hardship::HiddenLimit => {
            plant.tasks.workers.rest = job * (workers / AT_ONCE - 1.0).max(0.0)
        }
        Hardship::NoCapacity | Hardship::SpotIsOut => plant.tasks.targets[0].no_capacity = is_on,
        _ => {}
    }
}
