//! The reference scaler, which the real one is judged against. It follows the five sentences of `docs/explanation/model.md`, but is
//! told the truth: every wait, what a task gets done, when it is ready, and how many tasks are of use. It has its own
//! constants, so that tuning the real scaler does not move the measure.

use std::collections::VecDeque;

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;

use crate::control::Guard;
use crate::control::erlang::Steady;
use crate::sim::plant::{Plant, STARTING_SURPLUS};
use crate::sim::source::SourceModel;
use crate::sim::workers::{Shield, Workers};

// Each has the meaning that its name has in `docs/explanation/model.md`.
const SMOOTHING: f64 = 1.2;
const TREND_NOISE: f64 = 2.0;
const SPARE: f64 = 1.5;
const AIM: f64 = 0.9;
const CAUTION: f64 = 0.25;
const CATCH_UP: f64 = 0.6;
const EASE: f64 = 0.4;
/// The margin rests where this share of the allowed lateness is used.
const RESTING_LATENESS: f64 = 0.4;
/// The margin moves by one in this many seconds, for each allowance of lateness beyond the resting share.
const MARGIN_PACE: f64 = 4.0 * 3600.0;
/// A wait counts as late from this share of `max_wait` on.
const NEARLY_LATE: f64 = 0.95;
/// A late moment weighs at most this many times a moment of the usual load.
const HEAVIEST_MOMENT: f64 = 3.0;
/// A limit outside the workers is given this many times the tasks that fill it.
const OVER_A_LIMIT: f64 = 1.1;

/// The reference's state. Loads are in busy workers, and times are in seconds.
pub struct Reference {
    tick: f64,
    reaction_time: f64,
    max_wait: f64,
    /// The share of messages that may be late.
    allowance: f64,
    load: f64,
    /// The load, smoothed a second time. The trend is the load's lead over it.
    lagging_load: f64,
    /// The mean of the busy workers over all ticks so far.
    usual_load: f64,
    ticks: f64,
    margin: f64,
    /// The waiting messages and the jobs at the last tick.
    last_waiting: f64,
    last_busy: f64,
    /// The time for which there has been no work.
    empty_for: f64,
    /// The tasks that each tick of the last reaction time wanted.
    wanted: VecDeque<f64>,
    /// The revision for which `busy_per_task` was worked out.
    revision: u32,
    busy_per_task: f64,
}

impl Reference {
    pub fn new(plant: &Plant) -> Self {
        let workers = &plant.workers;
        let promise = plant.scenario.last();
        let tick = plant.scenario.tick as f64;
        let new_host = workers.hosts.map_or(0.0, |hosts| hosts.startup_time.0);
        let load = f64::from(plant.counts().desired * plant.tasks.concurrency) / STARTING_SURPLUS;
        Self {
            tick,
            reaction_time: workers.startup_time.0 + workers.boot.0 + new_host + tick / 4.0,
            max_wait: promise.max_wait.0,
            allowance: 1.0 - promise.percentile / 100.0,
            load,
            lagging_load: load,
            usual_load: load,
            ticks: 0.0,
            margin: 1.0,
            last_waiting: 0.0,
            last_busy: load,
            empty_for: 0.0,
            wanted: VecDeque::new(),
            revision: 0,
            busy_per_task: 0.0,
        }
    }

    /// Runs one tick, and returns the desired count.
    pub fn decide(&mut self, plant: &Plant) -> u32 {
        let workers = &plant.workers;
        let queue = &plant.queues[0];
        let now = plant.now as f64;
        let long = workers.long_jobs;
        let service_time = (1.0 - long.share) * workers.service_time.0 + long.share * long.time.0;
        let not_begun = || plant.held(0).chain(queue.turned_away(now));
        let waiting = queue.visible(now) as f64 + not_begun().count() as f64;
        let oldest = not_begun()
            .map(|message| message.sent)
            .fold(queue.next_visible(), f64::min);
        let busy = plant.jobs(0).count() as f64;
        if self.revision != plant.tasks.revision {
            self.revision = plant.tasks.revision;
            self.busy_per_task = busy_per_task(plant);
        }

        let load = self.load_ahead(waiting, busy, service_time);
        self.move_margin(now - oldest, busy, service_time);
        let wanted = self.wanted_workers(load, waiting, busy, service_time) / self.busy_per_task;
        let current = plant.counts().desired;
        let count = self.settle(wanted, current, waiting + busy > 0.0);

        let useful_workers = most_useful_workers(workers, service_time);
        let mut count =
            count.min(((OVER_A_LIMIT * useful_workers / self.busy_per_task).ceil() + 1.0) as u32);
        if workers.failing >= 1.0 || now < plant.paused_until.max(plant.frozen_until) {
            count = count.min(current.max(1));
        }
        if count < current && must_hold(plant) {
            count = current;
        }
        let bounds = plant.scenario.service.whole_bounds();
        count.clamp(bounds.min, bounds.max)
    }

    /// Updates the smoothed load, and returns it plus its trend where that stands out from chance.
    fn load_ahead(&mut self, waiting: f64, busy: f64, service_time: f64) -> f64 {
        let growth = waiting + busy - self.last_waiting - self.last_busy;
        let arrived = (busy + self.last_busy) / 2.0 + growth * service_time / self.tick;
        self.last_waiting = waiting;
        self.last_busy = busy;
        let span = SMOOTHING * (self.reaction_time + service_time + self.max_wait);
        let weight = -(-self.tick / span).exp_m1();
        self.load = (self.load + weight * (arrived - self.load)).max(0.0);
        self.lagging_load += weight * (self.load - self.lagging_load);
        self.ticks += 1.0;
        self.usual_load += (busy - self.usual_load) / self.ticks;
        let chance = TREND_NOISE * (self.load * service_time / span / 2.0).sqrt();
        self.load + (self.load - self.lagging_load - chance).max(0.0)
    }

    /// Raises the margin while the oldest message is late, and lowers it slowly otherwise.
    fn move_margin(&mut self, longest_wait: f64, busy: f64, service_time: f64) {
        let at_work = if busy > 0.0 {
            busy
        } else {
            service_time / self.reaction_time
        };
        let used = if longest_wait >= NEARLY_LATE * self.max_wait {
            (at_work / self.usual_load.max(1e-3)).min(HEAVIEST_MOMENT) / self.allowance
        } else {
            0.0
        };
        self.margin =
            (self.margin + (used - RESTING_LATENESS) * self.tick / MARGIN_PACE).clamp(-1.0, 5.0);
    }

    /// Returns the workers for the load, its spare workers and the backlog, and at least those that stand by.
    fn wanted_workers(&self, load: f64, waiting: f64, busy: f64, service_time: f64) -> f64 {
        let tightness = self.reaction_time / (self.reaction_time + self.max_wait);
        let spare =
            self.erlang_workers(load, service_time) - load + SPARE * self.margin * load.sqrt();
        let steady = load + tightness * spare;
        let aim = self.load * self.max_wait * AIM * (-CAUTION * self.margin).exp();
        let excess = (waiting + (busy - steady).max(0.0)) * service_time - aim;
        let steering = excess.max(EASE * excess) / (CATCH_UP * self.max_wait + service_time);
        (steady + steering).max(self.margin.max(0.0) * tightness * self.usual_load)
    }

    /// Returns the workers that keep the promise under a steady load. It interpolates between whole numbers, on the
    /// logarithm of the chance of being late.
    fn erlang_workers(&self, load: f64, service_time: f64) -> f64 {
        if load < 1e-6 {
            return 0.0;
        }
        let steady = Steady { load, service_time };
        let allowed = self.allowance.ln();
        let mut too_few = load;
        let mut too_late = 0.0;
        loop {
            let workers = too_few.floor() + 1.0;
            let late = steady
                .late_chance(workers as u32, self.max_wait)
                .max(f64::MIN_POSITIVE)
                .ln();
            if late <= allowed {
                return too_few + (workers - too_few) * (allowed - too_late) / (late - too_late);
            }
            too_few = workers;
            too_late = late;
        }
    }

    /// Turns the wanted tasks into a count, which rises at once and falls to what the last reaction time wanted.
    fn settle(&mut self, wanted: f64, current: u32, has_work: bool) -> u32 {
        self.wanted.push_front(wanted);
        self.wanted
            .truncate((self.reaction_time / self.tick) as usize + 1);
        self.empty_for = if has_work {
            0.0
        } else {
            self.empty_for + self.tick
        };
        let can_wake_in_time = self.max_wait >= self.reaction_time + self.tick;
        let lingers = self.empty_for < if can_wake_in_time { 30.0 } else { 1800.0 };
        let rise = wanted.round() as u32;
        let kept = self.wanted.iter().copied().fold(0.0, f64::max);
        if rise == 0 && !lingers {
            return 0;
        }
        rise.max(current.min(kept.ceil() as u32))
            .max(u32::from(has_work))
    }
}

/// Returns the number of workers beyond which a limit outside them lets no more get done. It may be infinite.
fn most_useful_workers(workers: &Workers, service_time: f64) -> f64 {
    let by_rate = workers
        .rate_limit
        .map(|most| f64::from(most) / 60.0 * service_time);
    let limits = [
        workers.limit.map(f64::from),
        workers.database.map(f64::from),
        by_rate,
    ];
    limits.into_iter().flatten().fold(f64::INFINITY, f64::min)
}

/// Returns the workers that a task keeps busy beside a backlog, allowing for rests, rounds and duds.
fn busy_per_task(plant: &Plant) -> f64 {
    const ROUNDS: u32 = 200;
    let workers = &plant.workers;
    let concurrency = plant.tasks.concurrency;
    let mut turn = workers.service_time.0;
    if workers.rounds {
        let rng = &mut ChaCha8Rng::seed_from_u64(0);
        let slowest = |_| {
            (0..concurrency)
                .map(|_| workers.draw_job(rng))
                .fold(0.0, f64::max)
        };
        turn = (0..ROUNDS).map(slowest).sum::<f64>() / f64::from(ROUNDS);
    }
    f64::from(concurrency) * (1.0 - workers.duds) * workers.service_time.0 / (turn + workers.rest.0)
}

/// Returns true if the default guard forbids a scale-in, because that could cut a job off. The reference knows when
/// each job ends. But where no scaler can see the jobs, it waits until there are none, unless they are far shorter than
/// the stop timeout.
fn must_hold(plant: &Plant) -> bool {
    const FAR_SHORTER: f64 = 15.0;
    let workers = &plant.workers;
    let grace = workers.grace().0;
    let is_blind = matches!(
        workers.source,
        SourceModel::CeleryUnmatched | SourceModel::CeleryOnRabbitMq
    );
    let is_wary = is_blind && FAR_SHORTER * workers.service_time.0 > grace;
    plant.scenario.service.rules.guard == Guard::Auto
        && workers.shield == Shield::None
        && plant
            .jobs(0)
            .any(|job| is_wary || job.end > plant.now as f64 + grace)
}
