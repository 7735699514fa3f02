//! The tasks of a service and of its overflow, and their workers. Times are seconds into the run.
//!
//! They come and go as in ECS. A task is billed from its launch, and takes messages once it has started. One that is stopped
//! takes no new message, and is killed at the stop timeout unless something shields it. A shielded task counts against the
//! desired count until it has gone, so none is started in its place before that.

use std::collections::{HashMap, VecDeque};

use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::queue::Job;
use super::slots::{Slot, Slots};
use super::workers::{Shield, Workers, happens};
use crate::control::{Hold, Tasks};

/// Each worker takes memory, so no task is launched that would bring a run beyond this many.
pub const MOST_WORKERS: u32 = 1_000_000;
/// Fargate bills a task for at least a minute.
const LEAST_BILLED_SECONDS: f64 = 60.0;
/// Start-up times are uniform within this share of their mean.
const STARTUP_SPREAD: f64 = 0.25;
/// The chance that a cluster stops another task than the chosen one.
const WRONG_TASK_CHANCE: f64 = 1.0 / 300.0;
/// This task id stands for workers that someone runs by hand, outside any task.
const GUEST: u32 = u32::MAX;

/// A job that is cut off.
pub struct Cut {
    pub job: Job,
    pub killed_at: f64,
}

#[derive(Clone, Copy)]
struct Task {
    id: u32,
    /// The primary is 0, and the fallback is 1.
    target: usize,
    launched: f64,
    /// The time from which ECS reports the task as running.
    running: f64,
    /// The time from which the task takes messages. It is infinite for a task that never does.
    ready: f64,
}

/// A surplus task that its shield keeps until its jobs have ended.
struct Leaving {
    task: Task,
    slots: Vec<Slot>,
    ends: f64,
}

#[derive(Clone, Copy)]
pub struct SimTarget {
    desired: u32,
    pub shield: Shield,
    /// If true, no task can be started, as when Spot has no capacity.
    pub no_capacity: bool,
}

/// The tasks of a service's primary and fallback, and what they have cost.
pub struct TaskSet {
    pub targets: [SimTarget; 2],
    pub workers: Workers,
    pub concurrency: u32,
    /// The revision of the task definition.
    pub revision: u32,
    rng: ChaCha8Rng,
    /// The tasks that have not been stopped, in the order of their launch.
    tasks: Vec<Task>,
    next_task: u32,
    pub slots: Slots,
    /// The time at which each spare host is ready, the soonest first.
    spare_hosts: VecDeque<f64>,
    leaving: Vec<Leaving>,
    /// The jobs of stopped tasks that end within the stop timeout.
    finishing: Vec<Job>,
    end_of_run: f64,
    /// The task-seconds of the tasks that have gone.
    billed_seconds: f64,
    pub launches: u64,
    /// True if a launch was left out because of `MOST_WORKERS`.
    pub passed_limit: bool,
}

impl TaskSet {
    /// Returns a set in which the primary's and the fallback's `counts` are already running.
    pub fn new(
        workers: Workers,
        concurrency: u32,
        counts: [u32; 2],
        end_of_run: f64,
        seed: u64,
    ) -> Self {
        let mut set = Self {
            targets: counts.map(|desired| SimTarget {
                desired,
                shield: workers.shield,
                no_capacity: false,
            }),
            workers,
            concurrency,
            rng: ChaCha8Rng::seed_from_u64(seed),
            tasks: Vec::new(),
            next_task: 0,
            revision: 1,
            slots: Slots::default(),
            spare_hosts: VecDeque::from(vec![
                0.0;
                workers.hosts.map_or(0, |hosts| hosts.spare as usize)
            ]),
            leaving: Vec::new(),
            finishing: Vec::new(),
            end_of_run,
            billed_seconds: 0.0,
            launches: 0,
            passed_limit: false,
        };
        for (target, count) in counts.into_iter().enumerate() {
            for _ in 0..count {
                set.launch(target, None);
            }
        }
        set
    }

    /// Returns the time at which the next leaving task goes, and so may be replaced.
    pub fn next_exit(&self) -> f64 {
        self.leaving
            .iter()
            .map(|leaving| leaving.ends)
            .fold(f64::INFINITY, f64::min)
    }

    /// Returns the jobs that are running at `now`, including those of stopped tasks.
    pub fn jobs(&self, now: f64) -> impl Iterator<Item = &Job> {
        let slots = self
            .slots
            .iter()
            .chain(self.leaving.iter().flat_map(|leaving| &leaving.slots));
        slots
            .flat_map(|slot| &slot.jobs)
            .chain(&self.finishing)
            .filter(move |job| job.end > now)
    }

    /// Returns a target's counts as ECS would describe them.
    pub fn counts(&self, target: usize, now: f64) -> Tasks {
        let running = self
            .staying(target)
            .filter(|task| task.running <= now)
            .count()
            + self.leaving_count(target);
        let desired = self.targets[target].desired;
        let existing = self.staying(target).count() + self.leaving_count(target);
        Tasks {
            desired,
            running: running as u32,
            surplus: (existing as u32).saturating_sub(desired),
            ..Tasks::default()
        }
    }

    /// Returns the number of tasks whose workers have come up.
    pub fn at_work(&self, now: f64) -> u32 {
        (self.tasks.iter().filter(|task| task.ready <= now).count() + self.leaving.len()) as u32
    }

    /// Returns the time at which a target's oldest task was launched.
    pub fn first_launch(&self, target: usize) -> Option<f64> {
        let leaving = self.leaving.iter().map(|leaving| &leaving.task);
        let all = self
            .tasks
            .iter()
            .chain(leaving)
            .filter(|task| task.target == target);
        all.map(|task| task.launched).reduce(f64::min)
    }

    /// Returns for each task the time of its launch and, if it is running, the time since which it has been.
    pub fn launch_times(
        &self,
        target: usize,
        now: f64,
    ) -> impl Iterator<Item = (f64, Option<f64>)> {
        self.staying(target)
            .map(move |task| (task.launched, Some(task.running).filter(|&at| at <= now)))
    }

    /// Returns the number of a target's tasks that have scale-in protection.
    pub fn protected(&self, target: usize, now: f64) -> u32 {
        let busy = self.busy_until(now);
        match self.targets[target].shield {
            Shield::None => 0,
            Shield::Protection => {
                (self
                    .staying(target)
                    .filter(|task| busy.contains_key(&task.id))
                    .count()
                    + self.leaving_count(target)) as u32
            }
            Shield::Agent => self.counts(target, now).running,
        }
    }

    /// Returns a target's tasks that have not been stopped.
    fn staying(&self, target: usize) -> impl Iterator<Item = &Task> {
        self.tasks.iter().filter(move |task| task.target == target)
    }

    fn leaving_count(&self, target: usize) -> usize {
        self.leaving
            .iter()
            .filter(|leaving| leaving.task.target == target)
            .count()
    }

    /// Returns the number of leaving tasks that count against the desired count. Those that a hook holds do not.
    fn still_counted(&self, target: usize) -> usize {
        let is_hooked =
            self.workers.hold == Hold::ByHook && self.targets[target].shield == Shield::Agent;
        if is_hooked {
            0
        } else {
            self.leaving_count(target)
        }
    }

    /// Returns the time at which each busy task's last job ends, by the task's id.
    fn busy_until(&self, now: f64) -> HashMap<u32, f64> {
        let mut ends = HashMap::new();
        for slot in self.slots.iter().filter(|slot| slot.busy_until() > now) {
            let end = ends.entry(slot.task).or_insert(now);
            *end = slot.busy_until().max(*end);
        }
        ends
    }

    /// Sets a target's desired count, and returns the jobs that the change will cut off.
    pub fn set_desired(&mut self, target: usize, count: u32, now: f64) -> Vec<Cut> {
        self.targets[target].desired = count;
        self.reconcile(now);
        let staying = self.staying(target).count();
        let starting = self
            .staying(target)
            .filter(|task| task.running > now)
            .count();
        // Those that are leaving still count, so a task that has not started yet may be surplus beside them.
        let surplus = (staying + self.still_counted(target)).saturating_sub(count as usize);
        let to_stop = staying
            .saturating_sub(count as usize)
            .max(surplus.min(starting));
        self.stop(target, to_stop, now)
    }

    /// Returns the id of a task of the primary that takes messages and has no job, if there is one.
    pub fn choose_idle(&mut self, now: f64) -> Option<u32> {
        let busy = self.busy_until(now);
        let is_idle = |task: &&Task| task.ready <= now && !busy.contains_key(&task.id);
        let idle = Vec::from_iter(self.staying(0).filter(is_idle).map(|task| task.id));
        idle.choose(&mut self.rng).copied()
    }

    /// Lowers the primary's count by one so that `task` goes, and returns the jobs that this cuts off. As in a cluster, a
    /// task that is still starting goes first, and now and then the choice is missed.
    pub fn stop_chosen(&mut self, task: u32, now: f64) -> Vec<Cut> {
        self.targets[0].desired -= 1;
        let one_is_starting = self.staying(0).any(|task| task.running > now);
        if one_is_starting || happens(WRONG_TASK_CHANCE, &mut self.rng) {
            return self.stop(0, 1, now);
        }
        self.stop_tasks(0, vec![task], now)
    }

    /// Takes every task of a target away, as Spot does.
    #[cfg(test)]
    pub fn reclaim(&mut self, target: usize, now: f64) -> Vec<Cut> {
        let shield = std::mem::replace(&mut self.targets[target].shield, Shield::None);
        let cut = self.stop(target, self.staying(target).count(), now);
        self.targets[target].shield = shield;
        self.targets[target].no_capacity = true;
        cut
    }

    /// Lets the tasks go that have finished, and starts those that are lacking.
    pub fn reconcile(&mut self, now: f64) {
        let finished = Vec::from_iter(self.leaving.extract_if(.., |leaving| leaving.ends <= now));
        for Leaving { task, ends, .. } in finished {
            self.bill(task, ends);
        }
        for target in 0..self.targets.len() {
            if self.targets[target].shield == Shield::Protection {
                self.keep_leaving_tasks(target, now);
            }
            if !self.targets[target].no_capacity {
                self.launch_missing_tasks(target, now);
            }
        }
    }

    /// Puts leaving tasks back to work while the target lacks tasks. A task that protects itself never learns that it
    /// was surplus, so it simply stays.
    fn keep_leaving_tasks(&mut self, target: usize, now: f64) {
        while self.staying(target).count() < self.targets[target].desired as usize
            && let Some(index) = self
                .leaving
                .iter()
                .rposition(|leaving| leaving.task.target == target)
        {
            let Leaving { task, slots, .. } = self.leaving.remove(index);
            self.tasks.push(task);
            for mut slot in slots {
                slot.free_at = slot.busy_until().max(now);
                self.slots.add(slot);
            }
        }
    }

    fn launch_missing_tasks(&mut self, target: usize, now: f64) {
        let counted = self.staying(target).count() + self.still_counted(target);
        for _ in counted..self.targets[target].desired as usize {
            self.launch(target, Some(now));
            self.launches += 1;
        }
    }

    /// Deploys a new revision. Every task gets new workers at once, and the old workers finish their jobs.
    pub fn release(&mut self, concurrency: u32, now: f64) {
        self.dismiss(|task| task != GUEST);
        self.concurrency = concurrency;
        self.revision += 1;
        for Task { id, ready, .. } in self.tasks.clone() {
            self.add_workers(id, concurrency, ready.max(now));
        }
    }

    /// Replaces the workers that run outside any task with `workers` new ones.
    pub fn set_guests(&mut self, workers: u32, now: f64) {
        self.dismiss(|task| task == GUEST);
        if workers > 0 {
            self.add_workers(GUEST, workers, now);
        }
    }

    /// Lets the workers of the selected tasks finish their jobs and take no more. The tasks themselves stay.
    pub fn dismiss(&mut self, is_dismissed: impl Fn(u32) -> bool) {
        let slots = self.slots.remove(is_dismissed);
        self.finishing
            .extend(slots.into_iter().flat_map(|slot| slot.jobs));
    }

    fn add_workers(&mut self, task: u32, count: u32, ready: f64) {
        for slot in Slot::for_task(task, count, &self.workers, ready) {
            self.slots.add(slot);
        }
    }

    /// Takes a spare host and orders another in its place. Returns the seconds until the host that was taken is ready.
    fn wait_for_host(&mut self, now: f64) -> f64 {
        let Some(hosts) = self.workers.hosts else {
            return 0.0;
        };
        self.spare_hosts.push_back(now + hosts.startup_time.0);
        self.spare_hosts
            .pop_front()
            .map_or(0.0, |ready| (ready - now).max(0.0))
    }

    /// Launches a task at the time `at`. With `None`, the task is already running when the run begins.
    fn launch(&mut self, target: usize, at: Option<f64>) {
        if self.tasks.len() + self.leaving.len() >= (MOST_WORKERS / self.concurrency) as usize {
            self.passed_limit = true;
            return;
        }
        let startup = self.workers.startup_time.0
            * (1.0 + self.rng.random_range(-STARTUP_SPREAD..STARTUP_SPREAD))
            + at.map_or(0.0, |now| self.wait_for_host(now));
        let launched = at.unwrap_or(-startup - self.workers.boot.0);
        let ready = (launched + startup + self.workers.boot.0).max(0.0);
        let running = (launched + startup).min(ready);
        let is_dud = at.is_some() && happens(self.workers.duds, &mut self.rng);
        let ready = if is_dud { f64::INFINITY } else { ready };
        self.tasks.push(Task {
            id: self.next_task,
            target,
            launched,
            running,
            ready,
        });
        self.add_workers(self.next_task, self.concurrency, ready);
        self.next_task += 1;
    }

    /// Chooses `count` tasks to stop, and returns their ids. Tasks that are still starting go first. Among the others
    /// the choice is random, unless workers protect their own tasks: neither ECS nor the agent tells busy from idle.
    fn choose_to_stop(&mut self, target: usize, count: usize, now: f64) -> Vec<u32> {
        let protected_until = match self.targets[target].shield {
            Shield::Protection => self.busy_until(now),
            Shield::None | Shield::Agent => HashMap::new(),
        };
        let mut ranked = Vec::new();
        for task in self.tasks.iter().filter(|task| task.target == target) {
            let is_running = task.running <= now;
            let stoppable_at = protected_until.get(&task.id).copied().unwrap_or(now);
            let rank = (is_running, stoppable_at.to_bits(), self.rng.random::<u32>());
            ranked.push((rank, task.id));
        }
        ranked.sort_unstable();
        ranked[..count].iter().map(|&(_, id)| id).collect()
    }

    /// Stops `count` of a target's tasks, and returns the jobs that this cuts off.
    fn stop(&mut self, target: usize, count: usize, now: f64) -> Vec<Cut> {
        if count == 0 {
            return Vec::new();
        }
        let chosen = self.choose_to_stop(target, count, now);
        self.stop_tasks(target, chosen, now)
    }

    /// Stops the target's tasks with the `chosen` ids, and returns the jobs that this cuts off.
    fn stop_tasks(&mut self, target: usize, chosen: Vec<u32>, now: f64) -> Vec<Cut> {
        let busy_until = self.busy_until(now);
        let shield = self.targets[target].shield;
        let mut stopped: HashMap<u32, Vec<Slot>> =
            chosen.into_iter().map(|id| (id, Vec::new())).collect();
        for slot in self.slots.remove(|task| stopped.contains_key(&task)) {
            stopped.entry(slot.task).or_default().push(slot);
        }
        let killed_at = now + self.workers.grace().0;
        let mut cut = Vec::new();
        self.finishing.retain(|job| job.end > now);
        let tasks = Vec::from_iter(
            self.tasks
                .extract_if(.., |task| stopped.contains_key(&task.id)),
        );
        for task in tasks {
            let slots = stopped.remove(&task.id).unwrap_or_default();
            let ends = busy_until.get(&task.id).copied().unwrap_or(now);
            // The task's host is spare now, in place of the one that would be ready last.
            self.spare_hosts.push_front(now);
            self.spare_hosts.pop_back();
            if shield != Shield::None && ends > now {
                self.leaving.push(Leaving { task, slots, ends });
                continue;
            }
            self.bill(task, ends.min(killed_at));
            for job in slots.into_iter().flat_map(|slot| slot.jobs) {
                if job.end > killed_at {
                    cut.push(Cut { job, killed_at })
                } else {
                    self.finishing.push(job)
                }
            }
        }
        cut
    }

    /// Adds the part of a task's life that lies within the run to the bill.
    fn bill(&mut self, task: Task, end: f64) {
        self.billed_seconds += end
            .max(task.launched + LEAST_BILLED_SECONDS)
            .min(self.end_of_run)
            - task.launched.max(0.0);
    }

    /// Returns the task-hours of the tasks that have gone, and of the others up to `until`.
    pub fn task_hours(&self, until: f64) -> f64 {
        let still_there = self
            .tasks
            .iter()
            .chain(self.leaving.iter().map(|leaving| &leaving.task));
        let unbilled_seconds: f64 = still_there.map(|task| until - task.launched.max(0.0)).sum();
        (self.billed_seconds + unbilled_seconds) / 3600.0
    }
}
