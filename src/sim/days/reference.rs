//! The five sentences of `docs/model.md`, for a scaler that is told the truth: every wait, what a task gets done, when it
//! is ready, and how many tasks are of use. Its numbers are its own, so that tuning the scaler does not move the measure.

use std::collections::VecDeque;

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;

use crate::control::Guard;
use crate::control::erlang::Steady;
use crate::sim::plant::Plant;
use crate::sim::source::Source;
use crate::sim::workers::Shield;

// Each has the meaning that its name has in `docs/model.md`.
const SMOOTHING: f64 = 1.2;
const TREND_NOISE: f64 = 2.0;
const SPARE: f64 = 1.5;
const AIM: f64 = 0.9;
const CAUTION: f64 = 0.25;
const CATCH_UP: f64 = 0.6;
const EASE: f64 = 0.4;
/// The share of the allowed lateness at which the margin rests, and the seconds in which it moves by one.
const RESTING: f64 = 0.4;
const MARGIN_PACE: f64 = 4.0 * 3600.0;
/// A limit outside the workers is given this many times the tasks that fill it.
const OVER_A_LIMIT: f64 = 1.1;

/// Loads are in busy workers, and times in seconds.
pub struct Reference {
    tick: f64,
    reaction: f64,
    max_wait: f64,
    allowance: f64,
    load: f64,
    lagging: f64,
    usual: f64,
    ticks: f64,
    margin: f64,
    /// The waiting messages and the jobs at the last tick.
    before: (f64, f64),
    empty_for: f64,
    /// The tasks that each tick of the last reaction time wanted.
    wanted: VecDeque<f64>,
    /// A release, and the workers that one of its tasks keeps busy beside a backlog.
    yield_of: (u32, f64),
}

impl Reference {
    pub fn new(plant: &Plant) -> Self {
        let (workers, promise) = (&plant.workers, plant.scenario.last());
        let tick = plant.scenario.tick as f64;
        let new_host = workers.hosts.map_or(0.0, |hosts| hosts.1.0);
        let load = f64::from(plant.counts().desired * plant.tasks.concurrency) / 1.5;
        Self {
            tick,
            reaction: workers.startup_time.0 + workers.boot.0 + new_host + tick / 4.0,
            max_wait: promise.max_wait.0,
            allowance: 1.0 - promise.percentile / 100.0,
            load,
            lagging: load,
            usual: load,
            ticks: 0.0,
            margin: 1.0,
            before: (0.0, load),
            empty_for: 0.0,
            wanted: VecDeque::new(),
            yield_of: (0, 0.0),
        }
    }

    pub fn decide(&mut self, plant: &Plant) -> u32 {
        let (workers, queue, now) = (&plant.workers, &plant.queues[0], plant.now as f64);
        let (long, long_time) = workers.long_jobs;
        let job = (1.0 - long) * workers.service_time.0 + long * long_time.0;
        let aside = || plant.held(0).chain(queue.turned_away(now));
        let waiting = queue.visible(now) as f64 + aside().count() as f64;
        let oldest = aside()
            .map(|message| message.sent)
            .fold(queue.next_visible(), f64::min);
        let busy = plant.jobs(0).count() as f64;
        if self.yield_of.0 != plant.tasks.revision {
            self.yield_of = (plant.tasks.revision, yield_of_a_task(plant));
        }

        let load = self.load_ahead(waiting, busy, job);
        self.move_margin(now - oldest, busy, job);
        let wanted = self.workers(load, waiting, busy, job) / self.yield_of.1;
        let current = plant.counts().desired;
        let count = self.settle(wanted, current, waiting + busy > 0.0);

        let by_rate = workers.rate_limit.map(|most| f64::from(most) / 60.0 * job);
        let at_once = [workers.limit, workers.database].map(|most| most.map(f64::from));
        let of_use = at_once
            .into_iter()
            .chain([by_rate])
            .flatten()
            .fold(f64::INFINITY, f64::min);
        let mut count = count.min(((OVER_A_LIMIT * of_use / self.yield_of.1).ceil() + 1.0) as u32);
        if workers.failing >= 1.0 || now < plant.paused_until.max(plant.frozen_until) {
            count = count.min(current.max(1));
        }
        if count < current && must_hold(plant) {
            count = current;
        }
        let bounds = plant.scenario.service.whole_bounds();
        count.clamp(bounds.min, bounds.max)
    }

    /// The work that arrives, smoothed, plus its trend where that stands out from chance.
    fn load_ahead(&mut self, waiting: f64, busy: f64, job: f64) -> f64 {
        let (waited, was_busy) = std::mem::replace(&mut self.before, (waiting, busy));
        let growth = waiting + busy - waited - was_busy;
        let arrived = (busy + was_busy) / 2.0 + growth * job / self.tick;
        let span = SMOOTHING * (self.reaction + job + self.max_wait);
        let weight = -(-self.tick / span).exp_m1();
        self.load = (self.load + weight * (arrived - self.load)).max(0.0);
        self.lagging += weight * (self.load - self.lagging);
        self.ticks += 1.0;
        self.usual += (busy - self.usual) / self.ticks;
        let chance = TREND_NOISE * (self.load * job / span / 2.0).sqrt();
        self.load + (self.load - self.lagging - chance).max(0.0)
    }

    fn move_margin(&mut self, longest_wait: f64, busy: f64, job: f64) {
        let at_work = if busy > 0.0 {
            busy
        } else {
            job / self.reaction
        };
        let used = match longest_wait >= 0.95 * self.max_wait {
            true => (at_work / self.usual.max(1e-3)).min(3.0) / self.allowance,
            false => 0.0,
        };
        self.margin = (self.margin + (used - RESTING) * self.tick / MARGIN_PACE).clamp(-1.0, 5.0);
    }

    /// For the load, its spare workers and the backlog, and at least those that stand by.
    fn workers(&self, load: f64, waiting: f64, busy: f64, job: f64) -> f64 {
        let tightness = self.reaction / (self.reaction + self.max_wait);
        let spare = self.by_erlang(load, job) - load + SPARE * self.margin * load.sqrt();
        let steady = load + tightness * spare;
        let aim = self.load * self.max_wait * AIM * (-CAUTION * self.margin).exp();
        let excess = (waiting + (busy - steady).max(0.0)) * job - aim;
        let steering = excess.max(EASE * excess) / (CATCH_UP * self.max_wait + job);
        (steady + steering).max(self.margin.max(0.0) * tightness * self.usual)
    }

    /// The workers that keep the promise under a steady load, between two whole numbers.
    fn by_erlang(&self, load: f64, service_time: f64) -> f64 {
        if load < 1e-6 {
            return 0.0;
        }
        let (steady, allowed) = (Steady { load, service_time }, self.allowance.ln());
        let (mut too_few, mut too_late) = (load, 0.0);
        loop {
            let workers = too_few.floor() + 1.0;
            let late = steady
                .late_chance(workers as u32, self.max_wait)
                .max(f64::MIN_POSITIVE)
                .ln();
            if late <= allowed {
                return too_few + (workers - too_few) * (allowed - too_late) / (late - too_late);
            }
            (too_few, too_late) = (workers, late);
        }
    }

    /// The count rises at once, and falls to what the last reaction time wanted.
    fn settle(&mut self, wanted: f64, current: u32, has_work: bool) -> u32 {
        self.wanted.push_front(wanted);
        self.wanted
            .truncate((self.reaction / self.tick) as usize + 1);
        self.empty_for = if has_work {
            0.0
        } else {
            self.empty_for + self.tick
        };
        let can_wake_in_time = self.max_wait >= self.reaction + self.tick;
        let lingers = self.empty_for < if can_wake_in_time { 30.0 } else { 1800.0 };
        let (rise, kept) = (
            wanted.round() as u32,
            self.wanted.iter().copied().fold(0.0, f64::max),
        );
        if rise == 0 && !lingers {
            return 0;
        }
        rise.max(current.min(kept.ceil() as u32))
            .max(u32::from(has_work))
    }
}

fn yield_of_a_task(plant: &Plant) -> f64 {
    const ROUNDS: u32 = 200;
    let (workers, concurrency) = (&plant.workers, plant.tasks.concurrency);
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

/// Under the default guard it stops no task while that could cut a job off. It knows when each job ends, but where no
/// scaler can see the jobs it waits until there are none, unless they are far shorter than a stop.
fn must_hold(plant: &Plant) -> bool {
    const FAR_SHORTER: f64 = 15.0;
    let (workers, grace) = (&plant.workers, plant.workers.grace().0);
    let is_blind = matches!(
        workers.source,
        Source::CeleryUnmatched | Source::CeleryOnRabbitMq
    );
    let is_wary = is_blind && FAR_SHORTER * workers.service_time.0 > grace;
    plant.scenario.service.rules.guard == Guard::Auto
        && workers.shield == Shield::None
        && plant
            .jobs(0)
            .any(|job| is_wary || job.end > plant.now as f64 + grace)
}
