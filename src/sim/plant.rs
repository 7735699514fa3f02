//! One queue and the service that works it off, message by message.
//!
//! Times are seconds into the run. Messages start in the order of their arrival. A task is billed from
//! its launch, takes messages once it has started, and when stopped finishes those that it holds.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rand_distr::Exp1;

use super::arrivals::Arrivals;
use super::score::Tally;
use super::{Scenario, Score, Traffic};
use crate::control::{Depth, Tasks};

/// Fargate bills a task for at least a minute.
const LEAST_BILLED: f64 = 60.0;
/// Start-up times are uniform within this share of their mean.
const STARTUP_SPREAD: f64 = 0.25;

#[derive(Clone, Copy, Debug)]
pub struct Workers {
    /// The mean; service times are exponential.
    pub service_time: f64,
    pub startup_time: f64,
    /// The share of deliveries that fail at once, and stay in flight until the visibility timeout.
    pub failing: f64,
    pub visibility_timeout: u32,
    /// Messages that a worker receives at once.
    pub batch: u32,
    /// Seconds from the end of a minute until SQS's metrics for it are whole.
    pub metric_lag: i64,
}

impl Workers {
    pub fn new(service_time: f64, startup_time: f64) -> Self {
        Self { service_time, startup_time, failing: 0.0, visibility_timeout: 3600, batch: 1, metric_lag: 120 }
    }
}

struct Task {
    id: u32,
    launched: f64,
    ready: f64,
}

/// One worker. Times are not negative, so their bits sort as they do.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Slot {
    free_at_bits: u64,
    task: u32,
    has_worked: bool,
}

impl Slot {
    fn free_at(&self) -> f64 {
        f64::from_bits(self.free_at_bits)
    }

    fn busy_at(&self, now: f64) -> bool {
        self.has_worked && self.free_at() > now
    }
}

/// What SQS would report for a minute.
#[derive(Clone, Copy, Default)]
pub struct Reported {
    pub received: u32,
    pub deleted: u32,
    pub in_flight: u64,
    pub oldest_age: f64,
}

pub struct Plant<'a> {
    pub traffic: &'a Traffic,
    pub workers: Workers,
    pub now: i64,
    pub reported: Vec<Reported>,
    concurrency: u32,
    /// Separate streams, so that every scaler meets the same messages.
    message_rng: ChaCha8Rng,
    task_rng: ChaCha8Rng,
    arrived: Arrivals<'a>,
    started: Arrivals<'a>,
    /// When each failed message is visible again.
    retries: VecDeque<f64>,
    slots: BinaryHeap<Reverse<Slot>>,
    /// Workers of stopped tasks that are on their last message.
    finishing: Vec<Slot>,
    /// In the order of their launch.
    tasks: Vec<Task>,
    next_task: u32,
    tally: Tally,
}

impl<'a> Plant<'a> {
    /// Begins with the tasks that someone careful would run for the first minutes' traffic.
    pub fn new(scenario: &Scenario<'a>) -> Self {
        let first = &scenario.traffic.minutes[..scenario.traffic.minutes.len().min(10)];
        let rate = first.iter().copied().map(f64::from).sum::<f64>() / (60.0 * first.len() as f64);
        let (rules, bounds) = (&scenario.service.rules, scenario.service.bounds);
        Self::with_tasks(
            scenario,
            rules.tasks(1.5 * rate * scenario.workers.service_time).clamp(bounds.min, bounds.max),
        )
    }

    pub fn with_tasks(scenario: &Scenario<'a>, tasks: u32) -> Self {
        let stream = |number: u64| scenario.seed.wrapping_mul(4).wrapping_add(number);
        let mut plant = Self {
            traffic: scenario.traffic,
            workers: scenario.workers,
            now: 0,
            reported: vec![Reported::default(); scenario.traffic.minutes.len()],
            concurrency: scenario.service.rules.concurrency,
            message_rng: ChaCha8Rng::seed_from_u64(stream(2)),
            task_rng: ChaCha8Rng::seed_from_u64(stream(3)),
            arrived: Arrivals::new(scenario.traffic, stream(1)),
            started: Arrivals::new(scenario.traffic, stream(1)),
            retries: VecDeque::new(),
            slots: BinaryHeap::new(),
            finishing: Vec::new(),
            tasks: Vec::new(),
            next_task: 0,
            tally: Tally::new(scenario),
        };
        (0..tasks).for_each(|_| plant.launch(true));
        plant
    }

    pub fn advance(&mut self, until: i64) {
        while self.now < until.min(self.traffic.duration()) {
            self.now = until.min((self.now / 60 + 1) * 60);
            self.serve();
            if self.now % 60 == 0 {
                let minute = (self.now / 60 - 1) as usize;
                self.reported[minute].in_flight = self.depth().in_flight;
                self.reported[minute].oldest_age = (self.now as f64 - self.started.next).max(0.0);
                self.tally.minute_ended(minute, self.tasks.len());
            }
        }
    }

    /// Starts every message that gets a worker before now.
    fn serve(&mut self) {
        let now = self.now as f64;
        while self.arrived.next < now {
            self.arrived.take();
        }
        self.finishing.retain(|slot| slot.busy_at(now));
        while let Some(mut slot) = self.slots.peek_mut() {
            let retry = self.retries.front().copied().filter(|&at| at < self.started.next);
            let arrival = retry.unwrap_or(self.started.next);
            let start = arrival.max(slot.0.free_at());
            if start >= now {
                break;
            }
            if retry.is_some() {
                self.retries.pop_front();
            } else {
                self.started.take();
                self.tally.message_waited(arrival, start - arrival);
            }
            self.reported[(start / 60.0) as usize].received += 1;
            if self.workers.failing > 0.0 && self.message_rng.random_bool(self.workers.failing) {
                self.retries.push_back(start + f64::from(self.workers.visibility_timeout));
                continue;
            }
            let work = self.workers.service_time * self.message_rng.sample::<f64, _>(Exp1);
            self.tally.work_seconds += work / f64::from(self.concurrency);
            (slot.0.free_at_bits, slot.0.has_worked) = ((start + work).to_bits(), true);
            if let Some(minute) = self.reported.get_mut(((start + work) / 60.0) as usize) {
                minute.deleted += 1;
            }
        }
    }

    pub fn depth(&self) -> Depth {
        let now = self.now as f64;
        let busy = self.slots.iter().map(|slot| &slot.0).chain(&self.finishing).filter(|slot| slot.busy_at(now)).count()
            as u64;
        let returned = self.retries.partition_point(|&at| at < now);
        let waiting = self.arrived.taken - self.started.taken + returned as u64;
        // A worker is on average halfway through its batch.
        let in_hand = (waiting / 2).min(busy * u64::from(self.workers.batch - 1) / 2);
        Depth {
            visible: waiting - in_hand,
            in_flight: busy + in_hand + (self.retries.len() - returned) as u64,
            visibility_timeout: self.workers.visibility_timeout,
            ..Depth::default()
        }
    }

    pub fn tasks(&self) -> Tasks {
        Tasks { desired: self.tasks.len() as u32, running: self.startup_times().count() as u32, ..Tasks::default() }
    }

    /// Of the running tasks, the newest first.
    pub fn startup_times(&self) -> impl Iterator<Item = f64> {
        self.tasks.iter().rev().filter(|task| task.ready <= self.now as f64).map(|task| task.ready - task.launched)
    }

    pub fn set_desired(&mut self, count: u32) {
        while self.tasks.len() < count as usize {
            self.launch(false);
            self.tally.launches += 1;
        }
        while self.tasks.len() > count as usize {
            // Tasks that are still starting go first. Among the others, ECS cannot tell busy from idle.
            let starting = self.tasks.iter().rposition(|task| task.ready > self.now as f64);
            let victim = starting.unwrap_or_else(|| self.task_rng.random_range(0..self.tasks.len() as u32) as usize);
            self.stop(victim);
        }
    }

    fn launch(&mut self, already_running: bool) {
        let startup = self.workers.startup_time * (1.0 + self.task_rng.random_range(-STARTUP_SPREAD..STARTUP_SPREAD));
        let ready = self.now as f64 + if already_running { 0.0 } else { startup };
        let id = self.next_task;
        self.next_task += 1;
        self.tasks.push(Task { id, launched: ready - startup, ready });
        self.slots.extend(
            (0..self.concurrency).map(|_| Reverse(Slot { free_at_bits: ready.to_bits(), task: id, has_worked: false })),
        );
    }

    fn stop(&mut self, index: usize) {
        let task = self.tasks.remove(index);
        let now = self.now as f64;
        let mut end = now.max(task.launched + LEAST_BILLED);
        self.slots.retain(|Reverse(slot)| {
            if slot.task == task.id && slot.busy_at(now) {
                end = end.max(slot.free_at());
                self.finishing.push(Slot { ..*slot });
            }
            slot.task != task.id
        });
        self.tally.bill(task.launched, end);
    }

    /// A message that never started has waited until the end.
    pub fn finish(mut self) -> Score {
        let end = self.traffic.duration();
        self.advance(end);
        while self.started.next < end as f64 {
            self.tally.message_waited(self.started.next, end as f64 - self.started.next);
            self.started.take();
        }
        for task in &self.tasks {
            self.tally.bill(task.launched, end as f64);
        }
        self.tally.score(self.traffic)
    }
}
