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
use crate::sim::source::SourceModel;
use crate::sim::workers::Workers;

/// The first minutes of a day are not scored.
pub const WARM_UP: usize = 45;

/// Everything that is needed to play a day again exactly.
#[derive(Clone)]
pub struct Day {
    pub seed: u64,
    /// The entry's keys, which is all that the scaler is told.
    pub keys: String,
    pub workers: Workers,
    pub traffic: Traffic,
    /// The events, each with its minute, in order.
    pub events: Vec<(usize, Event)>,
    /// The seconds between ticks.
    pub tick: i64,
    /// The number of the scaler's processes. Each tick goes to one of them at random.
    pub processes: usize,
    /// The minutes before the first tick.
    pub unattended: usize,
    /// The words that say what is special about the day.
    pub tags: Vec<&'static str>,
}

/// How a day went. All but `minutes` and `cut` leave out the warm-up.
#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    /// The share of messages that began late or never.
    pub late: f64,
    /// The share that the scaler published as late, over the minutes for which it published any figure.
    pub published_late: Option<f64>,
    pub task_hours: f64,
    pub launches: u64,
    /// The number of jobs that were done.
    pub done: u64,
    /// The number of jobs that were cut off.
    pub cut: u64,
    pub minutes: Vec<PlayedMinute>,
}

/// A minute's messages, and the plant at its first tick.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PlayedMinute {
    pub sent: u32,
    pub late: u32,
    pub tasks: u32,
    pub visible: u64,
    pub in_flight: u64,
    pub jobs: usize,
}

impl Outcome {
    /// Returns the share of the messages sent from `minute` on that were late.
    pub fn late_from(&self, minute: usize) -> f64 {
        let minutes = &self.minutes[minute..];
        let late: u32 = minutes.iter().map(|minute| minute.late).sum();
        let sent: u32 = minutes.iter().map(|minute| minute.sent).sum();
        f64::from(late) / f64::from(sent.max(1))
    }
}

impl Day {
    /// Returns the service's configuration.
    pub fn entry(&self) -> ServiceConfig {
        // Nothing connects to the broker. A tick treats only Sidekiq and Celery specially, so BullMQ stands for the rest.
        let kind = match self.workers.source {
            SourceModel::Sidekiq => "sidekiq",
            SourceModel::Celery | SourceModel::CeleryUnmatched => "celery",
            _ => "bullmq",
        };
        let broker = match self.workers.source {
            SourceModel::Plain => "",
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

    /// Plays the day with the real scaler in charge.
    pub fn play(&self, tuning: &'static Tuning, mut on_record: impl FnMut(Record)) -> Outcome {
        let mut service = self.entry();
        service.rules.tuning = tuning;
        let start = |_| Process::new(DEFAULT_NAMESPACE, Mode::Live).ticking_every(Some(self.tick));
        let mut processes = Vec::from_iter((0..self.processes).map(start));
        let mut rng = ChaCha8Rng::seed_from_u64(self.seed);
        self.run(&service, |cloud, events| {
            if events.iter().any(|&(_, event)| event == Event::NewProcess) {
                processes = (0..self.processes).map(start).collect();
            }
            let scaler = &mut processes[rng.random_range(0..self.processes)];
            let now = cloud.plant(0).time();
            let tick = scaler.tick(cloud, std::slice::from_ref(&service), now);
            let records = tick
                .now_or_never()
                .expect("the simulated cloud answers at once");
            for record in records {
                on_record(record);
            }
        })
    }

    /// Plays the day with the scaler under the entry that `in_charge` gives for each minute, and down where it gives none.
    /// Returns the outcome, and what `read` finds in the cloud at the last tick.
    #[cfg(all(test, feature = "cli"))]
    pub fn play_and_read<'a, T>(
        &self,
        in_charge: impl Fn(usize) -> Option<&'a ServiceConfig>,
        read: impl Fn(&SimCloud) -> T,
    ) -> (Outcome, T) {
        let start = |_| Process::new(DEFAULT_NAMESPACE, Mode::Live).ticking_every(Some(self.tick));
        let mut processes = Vec::from_iter((0..self.processes).map(start));
        let mut rng = ChaCha8Rng::seed_from_u64(self.seed);
        let mut found = None;
        let outcome = self.run(&self.entry(), |cloud, events| {
            let now = cloud.plant(0).time();
            let elapsed = now - self.traffic.start;
            let service = in_charge(elapsed as usize / 60);
            if service.is_none() || events.iter().any(|&(_, event)| event == Event::NewProcess) {
                processes = (0..self.processes).map(start).collect();
            }
            if let Some(service) = service {
                let scaler = &mut processes[rng.random_range(0..self.processes)];
                let tick = scaler.tick(cloud, std::slice::from_ref(service), now);
                tick.now_or_never()
                    .expect("the simulated cloud answers at once");
            }
            if elapsed + self.tick >= self.traffic.duration() {
                found = Some(read(cloud));
            }
        });
        (outcome, found.expect("a day has a last tick"))
    }

    /// Plays the day with the reference in charge.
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

    /// Plays the day, and calls `tick` at every tick with the events since the last one.
    pub(super) fn run(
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
        let mut to_come = &self.events[..];
        let mut minutes = Vec::new();
        let mut warm_up = Spending::default();
        for elapsed in (FIRST_TICK..scenario.duration()).step_by(self.tick as usize) {
            let minute = elapsed as usize / 60;
            let (due, later) = to_come.split_at(to_come.partition_point(|&(at, _)| at <= minute));
            to_come = later;
            if minute == minutes.len() {
                let plant = &mut *cloud.plant(0);
                plant.advance(60 * minute as i64);
                for &(_, event) in due {
                    plant.undergo(event);
                }
                if minute == WARM_UP {
                    warm_up = Spending::so_far(plant);
                }
            }
            cloud.advance(elapsed);
            if minute >= self.unattended {
                tick(&cloud, due);
            }
            if minute == minutes.len() {
                minutes.push(played_minute(&cloud.plant(0), self.traffic.minutes[minute]));
            }
        }
        self.outcome(&cloud, minutes, warm_up)
    }

    /// Ends the day and sums it up, without what was spent in the warm-up.
    fn outcome(
        &self,
        cloud: &SimCloud,
        mut minutes: Vec<PlayedMinute>,
        warm_up: Spending,
    ) -> Outcome {
        let plant = &mut *cloud.plant(0);
        plant.close();
        let queue = &plant.queues[0];
        for (minute, &late) in minutes.iter_mut().zip(&queue.tally.late) {
            minute.late = late;
        }
        let spent = Spending::so_far(plant);
        let mut outcome = Outcome {
            late: 0.0,
            published_late: self.published_late(cloud),
            task_hours: spent.task_hours - warm_up.task_hours,
            launches: spent.launches - warm_up.launches,
            done: queue.reported[WARM_UP..]
                .iter()
                .map(|minute| u64::from(minute.deleted))
                .sum(),
            cut: queue.tally.interrupted,
            minutes,
        };
        outcome.late = outcome.late_from(WARM_UP);
        outcome
    }

    /// Returns the share of messages that the scaler published as late after the warm-up, if it published any figure.
    fn published_late(&self, cloud: &SimCloud) -> Option<f64> {
        let mut late = 0.0;
        let mut sent = 0.0;
        let first = self.traffic.start + 60 * WARM_UP as i64;
        for (at, published) in cloud.store.borrow().points(state::LATE).range(first..) {
            let minute = (at - self.traffic.start) / 60;
            late += published;
            sent += f64::from(self.traffic.sent(minute).unwrap_or(0));
        }
        (sent > 0.0).then(|| late / sent)
    }
}

/// What a plant has used since the start of the day.
#[derive(Default)]
struct Spending {
    task_hours: f64,
    launches: u64,
}

impl Spending {
    fn so_far(plant: &Plant) -> Self {
        Self {
            task_hours: plant.tasks.task_hours(plant.now as f64),
            launches: plant.tasks.launches,
        }
    }
}

/// Returns the plant's state now. The minute's late messages are filled in when the day ends.
fn played_minute(plant: &Plant, sent: u32) -> PlayedMinute {
    let counts = plant.sqs_counts(0);
    PlayedMinute {
        sent,
        late: 0,
        tasks: plant.counts().desired,
        visible: counts.visible,
        in_flight: counts.in_flight,
        jobs: plant.jobs(0).count(),
    }
}
