//! Draws a day from a seed: its traffic, job length, promise and source, usually a habit of the workers, and up to two
//! incidents. The order of the draws is part of what a seed means.

use std::f64::consts::PI;

use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_distr::Poisson;

use super::play::Day;
use crate::sim::arrivals::Traffic;
use crate::sim::events::Event;
use crate::sim::source::SourceModel;
use crate::sim::workers::{Hosts, Portion, Shield, Workers};
use crate::units::Seconds;

/// The day starts on a Wednesday, at six in the morning UTC.
const START: i64 = 1_772_604_000;
const MINUTES: usize = 360;
const MINUTES_OF_HISTORY: usize = 1440;
/// Jobs are made long enough that a day has no more than so many, which keeps it quick to play.
const MOST_JOBS: f64 = 40_000.0;
const LONGEST_JOB: f64 = 150.0;

/// A shape turns the share of the day that has passed into the share of the peak traffic.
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

/// Each source has a name, a model and the weight with which it is drawn.
const SOURCES: [(&str, SourceModel, u32); 10] = [
    ("SQS", SourceModel::Plain, 18),
    ("Sidekiq", SourceModel::Sidekiq, 3),
    ("BullMQ", SourceModel::BullMq, 3),
    ("Celery", SourceModel::Celery, 2),
    ("Celery unmatched", SourceModel::CeleryUnmatched, 1),
    ("Celery on RabbitMQ", SourceModel::CeleryOnRabbitMq, 2),
    ("RabbitMQ", SourceModel::RabbitMq, 2),
    ("Postgres", SourceModel::Postgres, 3),
    ("metric every minute", SourceModel::CloudWatch(1), 1),
    ("metric every 5 minutes", SourceModel::CloudWatch(5), 1),
];

/// A day while it is drawn.
struct Draft {
    rng: ChaCha8Rng,
    workers: Workers,
    /// The workers that the peak keeps busy.
    peak_load: f64,
    /// The messages that each minute has on average.
    rates: Vec<f64>,
    events: Vec<(usize, Event)>,
    tags: Vec<&'static str>,
}

/// A habit lasts all day. It has a name, a test for the sources that it goes with, and its change to the day.
type Habit = (&'static str, fn(SourceModel) -> bool, fn(&mut Draft));
/// An incident has the same parts as a habit, and its change is also given the minute at which it happens.
type Incident = (&'static str, fn(SourceModel) -> bool, fn(&mut Draft, usize));

fn any(_: SourceModel) -> bool {
    true
}

fn sqs(source: SourceModel) -> bool {
    source == SourceModel::Plain
}

fn sqs_or_celery(source: SourceModel) -> bool {
    sqs(source) || source.acknowledges_early()
}

const HABITS: [Habit; 17] = [
    ("batches", sqs, |day| day.workers.batch = day.pick(&[4, 10])),
    ("rounds", sqs, |day| day.workers.rounds = true),
    ("rests", any, |day| {
        day.workers.rest = Seconds(day.service_time() * day.between(0.2, 1.5))
    }),
    ("slow boot", any, |day| {
        day.workers.boot = Seconds(day.between(60.0, 420.0))
    }),
    ("new hosts", any, |day| {
        day.workers.startup_time = Seconds(20.0);
        day.workers.hosts = Some(Hosts {
            spare: day.pick(&[1, 2, 4]),
            startup_time: Seconds(day.between(120.0, 480.0)),
        });
    }),
    ("duds", any, |day| day.workers.duds = 0.15),
    ("a limit", any, |day| day.workers.limit = day.draw_limit()),
    ("FIFO groups", sqs, |day| {
        day.workers.limit = day.draw_limit();
        day.workers.fifo = true;
    }),
    ("a database", any, |day| {
        day.workers.database = day.draw_limit()
    }),
    ("a rate limit", sqs_or_celery, |day| {
        let a_minute = day.peak_load / day.service_time() * 60.0 * day.between(0.7, 1.3);
        day.workers.rate_limit = Some(a_minute.ceil() as u32);
    }),
    ("countdowns", sqs_or_celery, |day| {
        day.workers.parked = Portion {
            share: 0.05,
            time: Seconds(1800.0),
        }
    }),
    ("failures", any, |day| {
        day.workers.failing = day.between(0.01, 0.2)
    }),
    ("some always fail", any, |day| day.workers.poison = 0.002),
    ("clumps", any, |day| day.workers.clump = day.pick(&[5, 20])),
    ("two kinds of job", any, |day| {
        let job = day.workers.service_time;
        day.workers.service_time = job * 0.7;
        day.workers.long_jobs = Portion {
            share: 0.02,
            time: job * 15.0,
        };
    }),
    ("stale counts", sqs, |day| {
        day.workers.staleness = Seconds(day.pick(&[15.0, 45.0]))
    }),
    ("noisy counts", sqs, |day| {
        day.workers.noise = day.between(0.1, 0.3)
    }),
];

const INCIDENTS: [Incident; 18] = [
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
        let jobs = (LONGEST_JOB / day.service_time()).clamp(1.0, 10.0);
        for rate in &mut day.rates[at..] {
            *rate /= jobs;
        }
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
            .push((at, Event::Stuck((day.peak_load / 5.0).ceil() as u32)))
    }),
    ("long job", any, |day, at| {
        day.events.push((at, Event::LongJob(7200.0)))
    }),
    ("poison", any, |day, at| {
        day.events.push((at, Event::Poison))
    }),
    ("flood", any, |day, at| {
        day.rates[at] += day.peak_load / day.service_time() * day.between(300.0, 1800.0)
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
            .push((at, Event::Stranded((3.0 * day.peak_load) as u32, 900.0)))
    }),
    (
        "jobs for tomorrow",
        SourceModel::acknowledges_early,
        |day, at| day.events.push((at, Event::ForTomorrow(3000))),
    ),
    ("no capacity", any, |day, at| {
        day.events.extend([
            (at, Event::NoCapacity(true)),
            (at + 20, Event::NoCapacity(false)),
        ])
    }),
    ("cron", any, |day, at| {
        let batch = day.peak_load / day.service_time() * 300.0;
        for rate in day.rates[at..].iter_mut().step_by(30) {
            *rate += batch;
        }
    }),
    ("new process", any, |day, at| {
        day.events.push((at, Event::NewProcess))
    }),
];

/// Draws the day of a seed.
pub fn day(seed: u64) -> Day {
    let mut day = Draft::new(seed);
    let peak = day.peak_load / day.service_time() * 60.0;
    let mut keys = day.draw_promise();
    day.draw_habit();
    day.draw_incidents();
    keys += day.draw_guard();
    let tick = day.pick(&[15, 15, 15, 60]);
    let processes = day.pick(&[1, 1, 1, 2, 3]);
    if tick == 60 {
        day.tags.push("tick of 60 s");
    }
    if processes > 1 {
        day.tags.push("several processes");
    }

    let Draft {
        mut rng,
        workers,
        rates,
        events,
        tags,
        ..
    } = day;
    let mut count =
        |rate: f64| Poisson::new(rate).map_or(0, |poisson| rng.sample::<f64, _>(poisson) as u32);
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
    /// Draws the traffic, the source and well-behaved workers, with no habit and no incident yet.
    fn new(seed: u64) -> Self {
        let mut day = Self {
            rng: ChaCha8Rng::seed_from_u64(seed),
            workers: Workers::new(Seconds::ZERO, Seconds::ZERO),
            peak_load: 0.0,
            rates: Vec::new(),
            events: Vec::new(),
            tags: Vec::new(),
        };
        let (concurrency, job) = loop {
            let concurrency = day.pick(&[1, 1, 2, 4, 10, 20]);
            day.peak_load = f64::from(concurrency) * day.between(2.0, 30.0);
            let job = day
                .between(1.0, 120.0)
                .max(day.peak_load * 60.0 * MINUTES as f64 / MOST_JOBS);
            if job <= LONGEST_JOB {
                break (concurrency, Seconds(job));
            }
        };
        let (shape_name, shape) = day.pick(&SHAPES);
        let &(source_name, source, _) = SOURCES
            .choose_weighted(&mut day.rng, |&(_, _, weight)| weight)
            .expect("there are sources");
        let rate =
            |minute: usize| day.peak_load / job.0 * 60.0 * shape(minute as f64 / MINUTES as f64);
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
                SourceModel::RabbitMq => day.pick(&[0, 1, 4]),
                _ if source.acknowledges_early() => 4,
                _ => 0,
            },
            ..Workers::new(job, Seconds(day.between(35.0, 120.0)))
        };
        day
    }

    /// Gives the workers of most days one habit that goes with their source.
    fn draw_habit(&mut self) {
        if !self.rng.random_bool(0.65) {
            self.tags.push("tidy");
            return;
        }
        let mut habits = HABITS.to_vec();
        habits.retain(|(_, goes_with, _)| goes_with(self.workers.source));
        let (name, _, adopt) = self.pick(&habits);
        self.tags.push(name);
        adopt(self);
    }

    /// Adds up to two different incidents that go with the source, from the second to the fourth hour.
    fn draw_incidents(&mut self) {
        let mut incidents = INCIDENTS.to_vec();
        incidents.retain(|(_, goes_with, _)| goes_with(self.workers.source));
        let count = self.pick(&[0, 1, 1, 2]);
        let mut minutes = Vec::from_iter((0..count).map(|_| self.rng.random_range(60..240)));
        minutes.sort_unstable();
        for minute in minutes {
            let (name, _, happen) = incidents.remove(self.rng.random_range(0..incidents.len()));
            self.tags.push(name);
            happen(self, minute);
        }
        self.events.sort_by_key(|&(minute, _)| minute);
    }

    /// Draws the promise and the bounds, and returns them as the entry's keys.
    fn draw_promise(&mut self) -> String {
        let concurrency = self.concurrency();
        let is_stated = self.rng.random_bool(0.6);
        let max_wait = self
            .between((2.0 * self.service_time()).max(30.0), 900.0)
            .round();
        let least = self.pick(&[0, 1]);
        let most = (20.0 + 15.0 * self.peak_load / f64::from(concurrency)).ceil();
        let keys = format!("max_wait: {max_wait}, min_tasks: {least}, max_tasks: {most}");
        self.tags
            .push(if is_stated { "stated" } else { "unstated" });
        if is_stated {
            format!("{keys}, concurrency: {concurrency}")
        } else {
            keys
        }
    }

    /// Draws how tasks stop, and returns the entry's key for the guard, if any. Most days are about the count alone, so
    /// their stopped tasks have time for nearly any job.
    fn draw_guard(&mut self) -> &'static str {
        if self.rng.random_bool(0.7) {
            self.workers.stop_timeout = Seconds((20.0 * self.service_time()).max(120.0));
            self.workers.fargate = false;
            return ", scale_in_guard: in_flight";
        }
        self.workers.stop_timeout = Seconds(self.pick(&[30.0, 120.0, 120.0]));
        if self.rng.random_bool(0.3) {
            self.workers.shield = Shield::Agent;
            self.tags.push("agent");
        } else {
            self.workers.shutdown_timeout =
                (self.workers.source == SourceModel::Sidekiq).then_some(Seconds(25.0));
            self.tags.push("default guard");
        }
        ""
    }

    /// Adds a release at the minute `at` that makes jobs `length` times as long.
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

    /// Returns the concurrency after the releases that have been drawn so far.
    fn concurrency(&self) -> u32 {
        let released = self
            .events
            .iter()
            .rev()
            .find_map(|&(_, event)| match event {
                Event::Release { concurrency, .. } => Some(concurrency),
                _ => None,
            });
        released.or(self.workers.concurrency).unwrap_or(1)
    }

    fn service_time(&self) -> f64 {
        self.workers.service_time.0
    }

    /// Draws a limit on the running jobs that is near the peak load.
    fn draw_limit(&mut self) -> Option<u32> {
        Some((self.peak_load * self.between(0.6, 1.2)).ceil() as u32)
    }

    /// Draws a number evenly on a logarithmic scale.
    fn between(&mut self, low: f64, high: f64) -> f64 {
        low * (high / low).powf(self.rng.random())
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        *choices.choose(&mut self.rng).expect("there are choices")
    }
}
