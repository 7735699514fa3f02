//! The tasks of a service, and their workers. Times are seconds into the run.
//!
//! A task is billed from its launch, and takes messages once it has started. It is stopped as ECS does it:
//! it takes no new message, and is killed at the stop timeout unless something shields it.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use super::workers::{Shield, Workers};
use crate::control::Tasks;
use crate::units::Seconds;

/// Fargate bills a task for at least a minute.
const LEAST_BILLED: f64 = 60.0;
/// Start-up times are uniform within this share of their mean.
const STARTUP_SPREAD: f64 = 0.25;

#[derive(Clone, Copy, Debug, Default)]
pub struct Job {
    /// Which of the service's queues it is from.
    pub queue: usize,
    pub sent: f64,
    pub start: f64,
    pub end: f64,
}

struct Task {
    id: u32,
    launched: f64,
    running: f64,
}

/// One worker, and its last job.
struct Slot {
    task: u32,
    job: Job,
}

pub struct Crew {
    workers: Workers,
    concurrency: u32,
    rng: ChaCha8Rng,
    /// In the order of their launch.
    tasks: Vec<Task>,
    next_task: u32,
    slots: Vec<Slot>,
    /// When each slot is free, and its index. Times are not negative, so their bits sort as they do.
    free: BinaryHeap<Reverse<(u64, usize)>>,
    /// Of the tasks that were stopped: the jobs that go on, and when each shielded task ends.
    finishing: Vec<Job>,
    leaving: Vec<f64>,
    end_of_run: f64,
    billed: f64,
    pub launches: u64,
}

impl Crew {
    pub fn new(workers: Workers, concurrency: u32, tasks: u32, end_of_run: f64, seed: u64) -> Self {
        let mut crew = Self {
            workers,
            concurrency,
            rng: ChaCha8Rng::seed_from_u64(seed),
            tasks: Vec::new(),
            next_task: 0,
            slots: Vec::new(),
            free: BinaryHeap::new(),
            finishing: Vec::new(),
            leaving: Vec::new(),
            end_of_run,
            billed: 0.0,
            launches: 0,
        };
        (0..tasks).for_each(|_| crew.launch(None));
        crew
    }

    pub fn next_free(&self) -> f64 {
        self.free.peek().map_or(f64::INFINITY, |&Reverse((bits, _))| f64::from_bits(bits))
    }

    /// Gives a job to the worker that is free first.
    pub fn begin(&mut self, job: Job) {
        if let Some(mut first) = self.free.peek_mut() {
            self.slots[first.0.1].job = job;
            first.0.0 = (job.end + self.workers.rest.0).to_bits();
        }
    }

    pub fn jobs(&self, now: f64) -> impl Iterator<Item = &Job> {
        self.slots.iter().map(|slot| &slot.job).chain(&self.finishing).filter(move |job| job.end > now)
    }

    pub fn tasks(&self, now: f64) -> Tasks {
        let running = self.startup_times(now).count() + self.leaving(now);
        Tasks { desired: self.tasks.len() as u32, running: running as u32, ..Tasks::default() }
    }

    /// Of the running tasks, the newest first.
    pub fn startup_times(&self, now: f64) -> impl Iterator<Item = Seconds> {
        self.tasks
            .iter()
            .rev()
            .filter(move |task| task.running <= now)
            .map(|task| Seconds(task.running - task.launched))
    }

    pub fn protected(&self, now: f64) -> u32 {
        match self.workers.shield {
            Shield::None => 0,
            Shield::Protection => (self.busy_until(now).len() + self.leaving(now)) as u32,
            Shield::Agent => self.tasks(now).running,
        }
    }

    fn leaving(&self, now: f64) -> usize {
        self.leaving.iter().filter(|&&end| end > now).count()
    }

    fn busy_until(&self, now: f64) -> HashMap<u32, f64> {
        let mut ends = HashMap::new();
        for Slot { task, job } in self.slots.iter().filter(|slot| slot.job.end > now) {
            ends.entry(*task).and_modify(|end: &mut f64| *end = end.max(job.end)).or_insert(job.end);
        }
        ends
    }

    /// Returns the jobs that the change will cut off, each with the time at which it is killed.
    pub fn set_desired(&mut self, count: u32, now: f64) -> Vec<(Job, f64)> {
        while self.tasks.len() < count as usize {
            self.launch(Some(now));
            self.launches += 1;
        }
        if self.tasks.len() == count as usize { Vec::new() } else { self.stop(self.tasks.len() - count as usize, now) }
    }

    /// Without a time, the task is running when the run begins.
    fn launch(&mut self, at: Option<f64>) {
        let startup = self.workers.startup_time.0 * (1.0 + self.rng.random_range(-STARTUP_SPREAD..STARTUP_SPREAD));
        let launched = at.unwrap_or(-startup - self.workers.boot.0);
        let ready = (launched + startup + self.workers.boot.0).max(0.0);
        self.tasks.push(Task { id: self.next_task, launched, running: (launched + startup).min(ready) });
        for _ in 0..self.concurrency {
            self.free.push(Reverse((ready.to_bits(), self.slots.len())));
            self.slots.push(Slot { task: self.next_task, job: Job::default() });
        }
        self.next_task += 1;
    }

    fn stop(&mut self, count: usize, now: f64) -> Vec<(Job, f64)> {
        let (busy_until, shield) = (self.busy_until(now), self.workers.shield);
        let done_at = |task: u32| busy_until.get(&task).copied().unwrap_or(now);
        // Tasks that are still starting go first. Among the others ECS cannot tell busy from idle.
        let rank = |task: &Task| {
            let protected_until = if shield == Shield::Protection { done_at(task.id) } else { now };
            (task.running <= now, protected_until.to_bits(), self.rng.random::<u32>(), task.id)
        };
        let mut ranks: Vec<_> = self.tasks.iter().map(rank).collect();
        ranks.sort_unstable();
        let mut stopped: Vec<u32> = ranks[..count].iter().map(|rank| rank.3).collect();
        stopped.sort_unstable();
        let is_stopped = |task: u32| stopped.binary_search(&task).is_ok();

        let killed_at = if shield == Shield::None { now + self.workers.stop_timeout.0 } else { f64::INFINITY };
        self.leaving.retain(|&end| end > now);
        for task in self.tasks.extract_if(.., |task| is_stopped(task.id)) {
            let end = done_at(task.id).min(killed_at);
            self.leaving.extend((shield != Shield::None).then_some(end));
            self.billed += end.max(task.launched + LEAST_BILLED).min(self.end_of_run) - task.launched.max(0.0);
        }

        let (slots, mut cut) = (std::mem::take(&mut self.slots), Vec::new());
        self.finishing.retain(|job| job.end > now);
        for Reverse((free_at, index)) in std::mem::take(&mut self.free) {
            let Slot { task, job } = slots[index];
            if !is_stopped(task) {
                self.free.push(Reverse((free_at, self.slots.len())));
                self.slots.push(Slot { task, job });
            } else if job.end > killed_at {
                cut.push((job, killed_at));
            } else {
                self.finishing.push(job);
            }
        }
        cut
    }

    pub fn task_hours(&self) -> f64 {
        (self.billed + self.tasks.iter().map(|task| self.end_of_run - task.launched.max(0.0)).sum::<f64>()) / 3600.0
    }
}
