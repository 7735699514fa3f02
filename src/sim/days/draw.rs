//! Draws a day from a seed: traffic, a job length, a promise and a source, mostly a habit of the workers, and up to two events.

use std::f64::consts::PI;

use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_distr::Poisson;

use super::play::Day;
use crate::sim::arrivals::Traffic;
use crate::sim::events::Event;
use crate::sim::source::Source;
use crate::sim::workers::{Shield, Workers};
use crate::units::Seconds;

/// A Wednesday, at six in the morning UTC.
const START: i64 = 1_772_604_000;
const MINUTES: usize = 360;
const MINUTES_OF_HISTORY: usize = 1440;
/// Jobs are made long enough that a day has no more than so many, which keeps it quick to play.
const MOST_JOBS: f64 = 40_000.0;
const LONGEST_JOB: f64 = 150.0;

/// The share of the peak at each share of the day.
type Shape = fn(f64) -> f64;

const SHAPES: [(&str, Shape); 5] = [
    ("steady", |_| 1.0),
    ("rush", |at| {
        0.25 + 0.75 * ((0.16 - (at - 0.55).abs()) / 0.02).clamp(0.0, 1.0)
    }),
    ("swings", |at| 0.6 - 0.4 * (5.0 * PI * at).cos()),
    ("evening", |at| (12.0 * (1.0 / 3.0 - at)).clamp(0.0, 1.0)),
    ("morning", |at| (12.0 * (at - 0.5)).clamp(0.03, 1.0)),
];

/// Each with its weight.
const SOURCES: [(&str, Source, u32); 10] = [
    ("SQS", Source::Plain, 18),
    ("Sidekiq", Source::Sidekiq, 3),
    ("BullMQ", Source::BullMq, 3),
    ("Celery", Source::Celery, 2),
    ("Celery unmatched", Source::CeleryUnmatched, 1),
    ("Celery on RabbitMQ", Source::CeleryOnRabbitMq, 2),
    ("RabbitMQ", Source::RabbitMq, 2),
    ("Postgres", Source::Postgres, 3),
    ("metric every minute", Source::CloudWatch(1), 1),
    ("metric every 5 minutes", Source::CloudWatch(5), 1),
];

/// A day while it is drawn.
struct Draft {
    rng: ChaCha8Rng,
    workers: Workers,
    /// The workers that the peak keeps busy.
    busy: f64,
    /// The messages that each minute has on average.
    rates: Vec<f64>,
    events: Vec<(usize, Event)>,
    tags: Vec<&'static str>,
}

/// A name, the sources that it can go with, and what it does to a day. An event is given its minute.
type Habit = (&'static str, fn(Source) -> bool, fn(&mut Draft));
type Happening = (&'static str, fn(Source) -> bool, fn(&mut Draft, usize));

fn any(_: Source) -> bool {
    true
}

fn sqs(source: Source) -> bool {
    source == Source::Plain
}

fn sqs_or_celery(source: Source) -> bool {
    sqs(source) || source.acknowledges_early()
}

const HABITS: [Habit; 17] = [
    ("batches", sqs, |day| day.workers.batch = day.pick(&[4, 10])),
    ("rounds", sqs, |day| day.workers.rounds = true),
    ("rests", any, |day| {
        day.workers.rest = Seconds(day.job() * day.between(0.2, 1.5))
    }),
    ("slow boot", any, |day| {
        day.workers.boot = Seconds(day.between(60.0, 420.0))
    }),
    ("new hosts", any, |day| {
        day.workers.startup_time = Seconds(20.0);
        day.workers.hosts = Some((day.pick(&[1, 2, 4]), Seconds(day.between(120.0, 480.0))));
    }),
    ("duds", any, |day| day.workers.duds = 0.15),
    ("a limit", any, |day| {
        day.workers.limit = day.near_the_peak()
    }),
    ("FIFO groups", sqs, |day| {
        (day.workers.limit, day.workers.fifo) = (day.near_the_peak(), true)
    }),
    ("a database", any, |day| {
        day.workers.database = day.near_the_peak()
    }),
    ("a rate limit", sqs_or_celery, |day| {
        let a_minute = day.busy / day.job() * 60.0 * day.between(0.7, 1.3);
        day.workers.rate_limit = Some(a_minute.ceil() as u32);
    }),
    ("countdowns", sqs_or_celery, |day| {
        day.workers.parked = (0.05, Seconds(1800.0))
    }),
    ("failures", any, |day| {
        day.workers.failing = day.between(0.01, 0.2)
    }),
    ("some always fail", any, |day| day.workers.poison = 0.002),
    ("clumps", any, |day| day.workers.clump = day.pick(&[5, 20])),
    ("two kinds of job", any, |day| {
        let job = day.workers.service_time;
        (day.workers.service_time, day.workers.long_jobs) = (job * 0.7, (0.02, job * 15.0));
    }),
    ("stale counts", sqs, |day| {
        day.workers.staleness = Seconds(day.pick(&[15.0, 45.0]))
    }),
    ("noisy counts", sqs, |day| {
        day.workers.noise = day.between(0.1, 0.3)
    }),
];

const HAPPENINGS: [Happening; 18] = [
    ("concurrency", any, |day, at| {
        let times = day.pick(&[0.1, 0.25, 0.5, 2.0, 4.0, 10.0]);
        let concurrency = (f64::from(day.concurrency()) * times).round().max(1.0) as u32;
        day.events.push((
            at,
            Event::Release {
                concurrency,
                length: 1.0,
            },
        ));
    }),
    ("length", any, |day, at| {
        let length = day.pick(&[0.1, 0.3, 2.0, 3.0]);
        day.release(at, length);
    }),
    ("packing", any, |day, at| {
        let jobs = (LONGEST_JOB / day.job()).clamp(1.0, 10.0);
        day.rates[at..].iter_mut().for_each(|rate| *rate /= jobs);
        day.release(at, jobs);
    }),
    ("slowdown", any, |day, at| {
        let times = day.pick(&[2.0, 3.0]);
        day.events.push((at, Event::Slowdown(times)));
    }),
    ("all fail", any, |day, at| {
        let usual = Event::Failing(day.workers.failing);
        day.events
            .extend([(at, Event::Failing(1.0)), (at + 30, usual)]);
    }),
    ("workers take nothing", any, |day, at| {
        day.events.push((at, Event::Pause(900.0)))
    }),
    ("jobs hang", any, |day, at| {
        day.events.push((at, Event::Freeze(900.0)))
    }),
    ("stuck workers", any, |day, at| {
        day.events
            .push((at, Event::Stuck((day.busy / 5.0).ceil() as u32)))
    }),
    ("long job", any, |day, at| {
        day.events.push((at, Event::LongJob(7200.0)))
    }),
    ("poison", any, |day, at| {
        day.events.push((at, Event::Poison))
    }),
    ("flood", any, |day, at| {
        day.rates[at] += day.busy / day.job() * day.between(300.0, 1800.0)
    }),
    ("purged flood", any, |day, at| {
        day.events
            .extend([(at, Event::Mistake(50_000)), (at + 5, Event::Purge)])
    }),
    ("guest", any, |day, at| {
        let guests = Event::Guests(5 * day.concurrency());
        day.events
            .extend([(at, guests), (at + 5, Event::Guests(0))]);
    }),
    ("stranded", sqs_or_celery, |day, at| {
        day.events
            .push((at, Event::Stranded((3.0 * day.busy) as u32, 900.0)))
    }),
    (
        "jobs for tomorrow",
        Source::acknowledges_early,
        |day, at| day.events.push((at, Event::ForTomorrow(3000))),
    ),
    ("no capacity", any, |day, at| {
        day.events.extend([
            (at, Event::NoCapacity(true)),
            (at + 20, Event::NoCapacity(false)),
        ])
    }),
    ("cron", any, |day, at| {
        let batch = day.busy / day.job() * 300.0;
        day.rates[at..]
            .iter_mut()
            .step_by(30)
            .for_each(|rate| *rate += batch);
    }),
    ("new process", any, |day, at| {
        day.events.push((at, Event::NewProcess))
    }),
];

pub fn day(seed: u64) -> Day {
    let mut day = Draft::new(seed);
    let (source, peak) = (day.workers.source, day.busy / day.job() * 60.0);
    let mut keys = day.promise();
    if day.rng.random_bool(0.65) {
        let habits = Vec::from_iter(HABITS.into_iter().filter(|habit| habit.1(source)));
        let (name, _, adopt) = day.pick(&habits);
        day.tags.push(name);
        adopt(&mut day);
    } else {
        day.tags.push("tidy");
    }
    let mut happenings = Vec::from_iter(HAPPENINGS.into_iter().filter(|own| own.1(source)));
    let mut minutes =
        Vec::from_iter((0..day.pick(&[0, 1, 1, 2])).map(|_| day.rng.random_range(60..240)));
    minutes.sort_unstable();
    for minute in minutes {
        let (name, _, happen) = happenings.remove(day.rng.random_range(0..happenings.len()));
        day.tags.push(name);
        happen(&mut day, minute);
    }
    day.events.sort_by_key(|event| event.0);
    keys += day.guard();
    let (tick, processes) = (day.pick(&[15, 15, 15, 60]), day.pick(&[1, 1, 1, 2, 3]));
    day.tags.extend((tick == 60).then_some("tick of 60 s"));
    day.tags
        .extend((processes > 1).then_some("several processes"));

    let Draft {
        mut rng,
        workers,
        rates,
        events,
        tags,
        ..
    } = day;
    let mut count =
        |rate: f64| Poisson::new(rate).map_or(0, |own| rng.sample::<f64, _>(own) as u32);
    let traffic = Traffic {
        start: START,
        history: (0..MINUTES_OF_HISTORY).map(|_| count(0.6 * peak)).collect(),
        minutes: rates.into_iter().map(count).collect(),
    };
    Day {
        seed,
        keys,
        workers,
        traffic,
        events,
        tick,
        processes,
        unattended: 0,
        tags,
    }
}

impl Draft {
    /// With tidy workers, and nothing that happens.
    fn new(seed: u64) -> Self {
        let mut day = Self {
            rng: ChaCha8Rng::seed_from_u64(seed),
            workers: Workers::new(Seconds::ZERO, Seconds::ZERO),
            busy: 0.0,
            rates: Vec::new(),
            events: Vec::new(),
            tags: Vec::new(),
        };
        let (concurrency, job) = loop {
            let concurrency = day.pick(&[1, 1, 2, 4, 10, 20]);
            day.busy = f64::from(concurrency) * day.between(2.0, 30.0);
            let job = day
                .between(1.0, 120.0)
                .max(day.busy * 60.0 * MINUTES as f64 / MOST_JOBS);
            if job <= LONGEST_JOB {
                break (concurrency, Seconds(job));
            }
        };
        let (shape_name, shape) = day.pick(&SHAPES);
        let &(source_name, source, _) = SOURCES
            .choose_weighted(&mut day.rng, |own| own.2)
            .expect("there are sources");
        let rate = |minute: usize| day.busy / job.0 * 60.0 * shape(minute as f64 / MINUTES as f64);
        day.rates = (0..MINUTES).map(rate).collect();
        day.tags = vec![source_name, shape_name];
        day.workers = Workers {
            concurrency: Some(concurrency),
            variation: Some(day.pick(&[0.3, 0.7, 1.0])),
            failure_time: job * 0.1,
            visibility_timeout: Seconds(day.pick(&[60.0, 300.0, 900.0])).max(job * 10.0),
            metric_lag: Seconds(day.pick(&[60.0, 120.0, 120.0, 180.0])),
            source,
            prefetch: match source {
                Source::RabbitMq => day.pick(&[0, 1, 4]),
                _ if source.acknowledges_early() => 4,
                _ => 0,
            },
            ..Workers::new(job, Seconds(day.between(35.0, 120.0)))
        };
        day
    }

    /// The entry's keys, but for the guard.
    fn promise(&mut self) -> String {
        let (concurrency, is_stated) = (self.concurrency(), self.rng.random_bool(0.6));
        let max_wait = self.between((2.0 * self.job()).max(30.0), 900.0).round();
        let (least, most) = (
            self.pick(&[0, 1]),
            (20.0 + 15.0 * self.busy / f64::from(concurrency)).ceil(),
        );
        let keys = format!("max_wait: {max_wait}, min_tasks: {least}, max_tasks: {most}");
        self.tags
            .push(if is_stated { "stated" } else { "unstated" });
        match is_stated {
            true => format!("{keys}, concurrency: {concurrency}"),
            false => keys,
        }
    }

    /// Most days are about the count alone: their stopped tasks have time for nearly any job.
    fn guard(&mut self) -> &'static str {
        if self.rng.random_bool(0.7) {
            self.workers.stop_timeout = Seconds((20.0 * self.job()).max(120.0));
            self.workers.fargate = false;
            return ", scale_in_guard: in_flight";
        }
        self.workers.stop_timeout = Seconds(self.pick(&[30.0, 120.0, 120.0]));
        if self.rng.random_bool(0.3) {
            self.workers.shield = Shield::Agent;
            self.tags.push("agent");
        } else {
            self.workers.patience =
                (self.workers.source == Source::Sidekiq).then_some(Seconds(25.0));
            self.tags.push("default guard");
        }
        ""
    }

    fn release(&mut self, at: usize, length: f64) {
        let concurrency = self.concurrency();
        self.events.push((
            at,
            Event::Release {
                concurrency,
                length,
            },
        ));
    }

    /// After the releases so far.
    fn concurrency(&self) -> u32 {
        let released = self.events.iter().rev().find_map(|event| match event.1 {
            Event::Release { concurrency, .. } => Some(concurrency),
            _ => None,
        });
        released.or(self.workers.concurrency).unwrap_or(1)
    }

    fn job(&self) -> f64 {
        self.workers.service_time.0
    }

    fn near_the_peak(&mut self) -> Option<u32> {
        Some((self.busy * self.between(0.6, 1.2)).ceil() as u32)
    }

    /// Evenly on a logarithmic scale.
    fn between(&mut self, low: f64, high: f64) -> f64 {
        low * (high / low).powf(self.rng.random())
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.rng).expect("there are choices")
    }
}
