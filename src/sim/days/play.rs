//! One day, with the real scaler or the reference in charge.

use futures::FutureExt;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use super::reference::Reference;
use crate::cloudwatch::{DEFAULT_NAMESPACE, Process};
use crate::config::{Author, Config, Document, ServiceConfig};
use crate::control::Tuning;
use crate::formats::{Record, state};
use crate::scaler::Mode;
use crate::sim::arrivals::Traffic;
use crate::sim::cloud::{FIRST_TICK, SimCloud};
use crate::sim::events::Event;
use crate::sim::plant::Plant;
use crate::sim::scenario::{Played, Scenario};
use crate::sim::source::Source;
use crate::sim::workers::Workers;

/// The first minutes of a day are not scored.
pub const WARM_UP: usize = 45;

#[derive(Clone)]
pub struct Day {
    pub seed: u64,
    /// The entry's keys, which is all that the scaler is told.
    pub keys: String,
    pub workers: Workers,
    pub traffic: Traffic,
    /// Each with its minute, in order.
    pub events: Vec<(usize, Event)>,
    /// Seconds between ticks, each of which goes to any of the processes.
    pub tick: i64,
    pub processes: usize,
    /// The minutes before the first tick.
    pub unattended: usize,
    /// What is special about it, in words.
    pub tags: Vec<&'static str>,
}

/// How a day went. All but `minutes` and `cut` leave out the warm-up.
#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    /// The share of messages that began late or never.
    pub late: f64,
    /// The share that the scaler published as late, over the minutes for which it published any figure.
    pub said_late: Option<f64>,
    pub task_hours: f64,
    pub launches: u64,
    pub done: u64,
    pub cut: u64,
    pub minutes: Vec<Moment>,
}

/// A minute's messages, and the plant at its first tick.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Moment {
    pub sent: u32,
    pub late: u32,
    pub tasks: u32,
    pub visible: u64,
    pub in_flight: u64,
    pub jobs: usize,
}

impl Outcome {
    /// Of the messages that were sent from a minute on.
    pub fn late_from(&self, minute: usize) -> f64 {
        let sum = |of: fn(&Moment) -> u32| self.minutes[minute..].iter().map(of).sum::<u32>();
        f64::from(sum(|own| own.late)) / f64::from(sum(|own| own.sent).max(1))
    }
}

impl Day {
    pub fn entry(&self) -> ServiceConfig {
        // Nothing connects to it. Only these two kinds mean more to a tick than their samples say.
        let kind = match self.workers.source {
            Source::Sidekiq => "sidekiq",
            Source::Celery | Source::CeleryUnmatched => "celery",
            _ => "bullmq",
        };
        let broker = match self.workers.source {
            Source::Plain => "",
            _ => "broker: b, ",
        };
        let text = format!(
            "{{brokers: [{{broker: b, kind: {kind}, url: 'redis://127.0.0.1/0'}}],
            services: [{{cluster: c, service: s, queue: q, {broker}{}}}]}}",
            self.keys
        );
        let mut config = Config::load(&[Document {
            author: Author::Deployer,
            name: "day".into(),
            text,
        }]);
        assert_eq!(config.problems, [], "{}", self.keys);
        config.services.remove(0)
    }

    pub fn play(&self, tuning: &'static Tuning, mut on_record: impl FnMut(Record)) -> Outcome {
        let mut service = self.entry();
        service.rules.tuning = tuning;
        let start = |_| Process::new(DEFAULT_NAMESPACE, Mode::Live).ticking_every(Some(self.tick));
        let mut processes = Vec::from_iter((0..self.processes).map(start));
        let mut rng = ChaCha8Rng::seed_from_u64(self.seed);
        self.run(&service, |cloud, events| {
            if events.iter().any(|event| event.1 == Event::NewProcess) {
                processes = (0..self.processes).map(start).collect();
            }
            let (scaler, now) = (
                &mut processes[rng.random_range(0..self.processes)],
                cloud.plant(0).time(),
            );
            let tick = scaler.tick(cloud, std::slice::from_ref(&service), now);
            let records = tick
                .now_or_never()
                .expect("the simulated cloud answers at once");
            records.into_iter().for_each(&mut on_record);
        })
    }

    pub fn play_reference(&self) -> Outcome {
        let mut reference = None;
        self.run(&self.entry(), |cloud, _| {
            let plant = &mut *cloud.plant(0);
            let count = reference
                .get_or_insert_with(|| Reference::new(plant))
                .decide(plant);
            plant.set_desired(count);
        })
    }

    /// `tick` is given the events since the last one.
    fn run(
        &self,
        service: &ServiceConfig,
        mut tick: impl FnMut(&SimCloud, &[(usize, Event)]),
    ) -> Outcome {
        let promise = service.rules.promise().expect("a day has a promise");
        let scenario = Scenario {
            queues: &[Played {
                traffic: self.traffic.clone(),
                max_wait: promise.max_wait,
                percentile: promise.percentile,
            }],
            service,
            workers: self.workers,
            tick: self.tick,
            seed: self.seed,
        };
        let cloud = SimCloud::new([Plant::new(&scenario)]);
        let (mut to_come, mut minutes, mut unscored) = (&self.events[..], Vec::new(), (0.0, 0));
        for elapsed in (FIRST_TICK..scenario.duration()).step_by(self.tick as usize) {
            let (minute, events) = (elapsed as usize / 60, to_come);
            let (due, later) = events.split_at(events.partition_point(|event| event.0 <= minute));
            to_come = later;
            if minute == minutes.len() {
                let plant = &mut *cloud.plant(0);
                plant.advance(60 * minute as i64);
                due.iter().for_each(|event| plant.undergo(event.1));
                if minute == WARM_UP {
                    unscored = (
                        plant.tasks.task_hours(plant.now as f64),
                        plant.tasks.launches,
                    );
                }
            }
            cloud.advance(elapsed);
            if minute >= self.unattended {
                tick(&cloud, due);
            }
            if minute == minutes.len() {
                minutes.push(moment(&cloud.plant(0), self.traffic.minutes[minute]));
            }
        }
        self.outcome(&cloud, minutes, unscored)
    }

    fn outcome(
        &self,
        cloud: &SimCloud,
        mut minutes: Vec<Moment>,
        (hours, launches): (f64, u64),
    ) -> Outcome {
        let plant = &mut *cloud.plant(0);
        plant.close();
        let queue = &plant.queues[0];
        for (moment, &late) in minutes.iter_mut().zip(&queue.tally.late) {
            moment.late = late;
        }
        let (mut said, mut of) = (0.0, 0.0);
        let first = self.traffic.start + 60 * WARM_UP as i64;
        for (at, late) in cloud.store.borrow().points(state::LATE).range(first..) {
            said += late;
            of += f64::from(
                self.traffic
                    .sent((at - self.traffic.start) / 60)
                    .unwrap_or(0),
            );
        }
        let mut outcome = Outcome {
            late: 0.0,
            said_late: (of > 0.0).then(|| said / of),
            task_hours: plant.tasks.task_hours(plant.now as f64) - hours,
            launches: plant.tasks.launches - launches,
            done: queue.reported[WARM_UP..]
                .iter()
                .map(|own| u64::from(own.deleted))
                .sum(),
            cut: queue.tally.interrupted,
            minutes,
        };
        outcome.late = outcome.late_from(WARM_UP);
        outcome
    }
}

fn moment(plant: &Plant, sent: u32) -> Moment {
    let depth = plant.depth(0);
    Moment {
        sent,
        late: 0,
        tasks: plant.counts().desired,
        visible: depth.visible,
        in_flight: depth.in_flight,
        jobs: plant.jobs(0).count(),
    }
}
