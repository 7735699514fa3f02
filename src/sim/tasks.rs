//! The tasks of a service and of its overflow, and their workers. Times are seconds into the run.
//!
//! They come and go as in ECS. A task is billed from its launch, and takes messages once it has started. One that is stopped
//! takes no new message, and is killed at the stop timeout unless something shields it. A shielded task counts against the
//! desired count until it has gone, so none is started in its place before that.

use std::collections::{HashMap, VecDeque};

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use super::queue::Job;
use super::slots::{Slot, Slots};
use super::workers::{Shield, Workers, happens};
use crate::control::{Hold, Tasks};

/// Each worker takes memory, so no task is launched that would bring a run beyond this many.
pub const MOST_WORKERS: u32 = 1_000_000;
/// Fargate bills a task for at least a minute.
const LEAST_BILLED: f64 = 60.0;
/// Start-up times are uniform within this share of their mean.
const STARTUP_SPREAD: f64 = 0.25;
/// Stands for the task of workers that belong to none.
const GUEST: u32 = u32::MAX;

/// With the time at which it is killed.
pub type Cut = (Job, f64);

#[derive(Clone, Copy)]
struct Task {
    id: u32,
    /// The service is 0, and its overflow 1.
    target: usize,
    launched: f64,
    running: f64,
    /// From when it takes messages, which may be never.
    ready: f64,
}

/// A shielded task that is surplus.
struct Leaving {
    task: Task,
    slots: Vec<Slot>,
    ends: f64,
}

#[derive(Clone, Copy)]
pub struct SimTarget {
    desired: u32,
    pub shield: Shield,
    /// No task can be started, as when Spot has no capacity.
    pub no_capacity: bool,
}

pub struct TaskSet {
    pub targets: [SimTarget; 2],
    pub workers: Workers,
    pub concurrency: u32,
    /// Of the task definition.
    pub revision: u32,
    rng: ChaCha8Rng,
    /// In the order of their launch.
    tasks: Vec<Task>,
    next_task: u32,
    pub slots: Slots,
    /// When each spare host is ready, the soonest first.
    spare_hosts: VecDeque<f64>,
    leaving: Vec<Leaving>,
    /// The jobs of stopped tasks that end within the stop timeout.
    finishing: Vec<Job>,
    end_of_run: f64,
    billed: f64,
    pub launches: u64,
    /// A launch was left out because of `MOST_WORKERS`.
    pub passed_limit: bool,
}

impl TaskSet {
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
                workers.hosts.map_or(0, |hosts| hosts.0 as usize)
            ]),
            leaving: Vec::new(),
            finishing: Vec::new(),
            end_of_run,
            billed: 0.0,
            launches: 0,
            passed_limit: false,
        };
        for (target, count) in counts.into_iter().enumerate() {
            (0..count).for_each(|_| set.launch(target, None));
        }
        set
    }

    /// When the next leaving task goes, and so may be replaced.
    pub fn next_exit(&self) -> f64 {
        self.leaving
            .iter()
            .map(|leaving| leaving.ends)
            .fold(f64::INFINITY, f64::min)
    }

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

    pub fn counts(&self, target: usize, now: f64) -> Tasks {
        let running =
            self.of(target).filter(|task| task.running <= now).count() + self.leaving(target);
        let (desired, existing) = (
            self.targets[target].desired,
            self.of(target).count() + self.leaving(target),
        );
        Tasks {
            desired,
            running: running as u32,
            surplus: (existing as u32).saturating_sub(desired),
            ..Tasks::default()
        }
    }

    /// The tasks whose workers have come up.
    pub fn at_work(&self, now: f64) -> u32 {
        (self.tasks.iter().filter(|task| task.ready <= now).count() + self.leaving.len()) as u32
    }

    /// When the oldest task of a target was launched.
    pub fn first_launch(&self, target: usize) -> Option<f64> {
        let leaving = self.leaving.iter().map(|leaving| &leaving.task);
        let all = self
            .tasks
            .iter()
            .chain(leaving)
            .filter(|task| task.target == target);
        all.map(|task| task.launched).reduce(f64::min)
    }

    /// When each task was launched, and since when it is running.
    pub fn launch_times(
        &self,
        target: usize,
        now: f64,
    ) -> impl Iterator<Item = (f64, Option<f64>)> {
        self.of(target)
            .map(move |task| (task.launched, Some(task.running).filter(|&at| at <= now)))
    }

    pub fn protected(&self, target: usize, now: f64) -> u32 {
        let busy = self.busy_until(now);
        match self.targets[target].shield {
            Shield::None => 0,
            Shield::Protection => {
                (self
                    .of(target)
                    .filter(|task| busy.contains_key(&task.id))
                    .count()
                    + self.leaving(target)) as u32
            }
            Shield::Agent => self.counts(target, now).running,
        }
    }

    fn of(&self, target: usize) -> impl Iterator<Item = &Task> {
        self.tasks.iter().filter(move |task| task.target == target)
    }

    fn leaving(&self, target: usize) -> usize {
        self.leaving
            .iter()
            .filter(|leaving| leaving.task.target == target)
            .count()
    }

    /// The leaving tasks that count against the desired count. Those that a hook holds do not.
    fn still_counted(&self, target: usize) -> usize {
        let is_hooked =
            self.workers.hold == Hold::ByHook && self.targets[target].shield == Shield::Agent;
        if is_hooked { 0 } else { self.leaving(target) }
    }

    fn busy_until(&self, now: f64) -> HashMap<u32, f64> {
        let mut ends = HashMap::new();
        for slot in self.slots.iter().filter(|slot| slot.busy_until() > now) {
            let end = ends.entry(slot.task).or_insert(now);
            *end = slot.busy_until().max(*end);
        }
        ends
    }

    /// Returns the jobs that the change will cut off.
    pub fn set_desired(&mut self, target: usize, count: u32, now: f64) -> Vec<Cut> {
        self.targets[target].desired = count;
        self.reconcile(now);
        let (staying, starting) = (
            self.of(target).count(),
            self.of(target).filter(|task| task.running > now).count(),
        );
        // Those that are leaving still count, so a task that has not started yet may be surplus beside them.
        let surplus = (staying + self.still_counted(target)).saturating_sub(count as usize);
        self.stop(
            target,
            staying
                .saturating_sub(count as usize)
                .max(surplus.min(starting)),
            now,
        )
    }

    /// Takes every task of a target away, as Spot does.
    #[cfg(test)]
    pub fn reclaim(&mut self, target: usize, now: f64) -> Vec<Cut> {
        let shield = std::mem::replace(&mut self.targets[target].shield, Shield::None);
        let cut = self.stop(target, self.of(target).count(), now);
        (
            self.targets[target].shield,
            self.targets[target].no_capacity,
        ) = (shield, true);
        cut
    }

    /// Lets the tasks go that have finished, and starts those that are lacking.
    pub fn reconcile(&mut self, now: f64) {
        for Leaving { task, ends, .. } in self
            .leaving
            .extract_if(.., |leaving| leaving.ends <= now)
            .collect::<Vec<_>>()
        {
            self.bill(task, ends);
        }
        for (
            target,
            SimTarget {
                desired,
                shield,
                no_capacity,
            },
        ) in self.targets.into_iter().enumerate()
        {
            // A task that protects itself never learns that it was surplus, so it simply stays.
            while shield == Shield::Protection
                && self.of(target).count() < desired as usize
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
            for _ in (self.of(target).count() + self.still_counted(target)..desired as usize)
                .filter(|_| !no_capacity)
            {
                self.launch(target, Some(now));
                self.launches += 1;
            }
        }
    }

    /// Every task gets new workers at once, and the old ones finish their jobs.
    pub fn release(&mut self, concurrency: u32, now: f64) {
        self.dismiss(|task| task != GUEST);
        (self.concurrency, self.revision) = (concurrency, self.revision + 1);
        for Task { id, ready, .. } in self.tasks.clone() {
            self.add_workers(id, concurrency, ready.max(now));
        }
    }

    pub fn set_guests(&mut self, workers: u32, now: f64) {
        self.dismiss(|task| task == GUEST);
        if workers > 0 {
            self.add_workers(GUEST, workers, now);
        }
    }

    /// The workers of some tasks finish their jobs and take no more, while the tasks stay.
    pub fn dismiss(&mut self, goes: impl Fn(u32) -> bool) {
        let slots = self.slots.remove(goes);
        self.finishing
            .extend(slots.into_iter().flat_map(|slot| slot.jobs));
    }

    fn add_workers(&mut self, task: u32, count: u32, ready: f64) {
        for slot in Slot::all_of(task, count, &self.workers, ready) {
            self.slots.add(slot);
        }
    }

    /// Takes a spare host, and asks for another in its place.
    fn wait_for_host(&mut self, now: f64) -> f64 {
        let Some((_, new_host)) = self.workers.hosts else {
            return 0.0;
        };
        self.spare_hosts.push_back(now + new_host.0);
        self.spare_hosts
            .pop_front()
            .map_or(0.0, |ready| (ready - now).max(0.0))
    }

    /// Without a time, the task is running when the run begins.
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

    fn stop(&mut self, target: usize, count: usize, now: f64) -> Vec<Cut> {
        if count == 0 {
            return Vec::new();
        }
        let (busy_until, shield) = (self.busy_until(now), self.targets[target].shield);
        let done_at = |task: u32| busy_until.get(&task).copied().unwrap_or(now);
        // Tasks that are still starting go first. Among the others neither ECS nor the agent tells busy from idle.
        let rank = |task: &Task| {
            let protected_until = if shield == Shield::Protection {
                done_at(task.id)
            } else {
                now
            };
            (
                task.running <= now,
                protected_until.to_bits(),
                self.rng.random::<u32>(),
                task.id,
            )
        };
        let mut ranks: Vec<_> = self
            .tasks
            .iter()
            .filter(|task| task.target == target)
            .map(rank)
            .collect();
        ranks.sort_unstable();
        let mut stopped: HashMap<u32, Vec<Slot>> = ranks[..count]
            .iter()
            .map(|rank| (rank.3, Vec::new()))
            .collect();

        for slot in self.slots.remove(|task| stopped.contains_key(&task)) {
            stopped.entry(slot.task).or_default().push(slot);
        }
        let (killed_at, mut cut) = (now + self.workers.grace().0, Vec::new());
        self.finishing.retain(|job| job.end > now);
        for task in self
            .tasks
            .extract_if(.., |task| stopped.contains_key(&task.id))
            .collect::<Vec<_>>()
        {
            let (slots, ends) = (
                stopped.remove(&task.id).unwrap_or_default(),
                done_at(task.id),
            );
            // Its host is spare now, in place of the one that would be ready last.
            self.spare_hosts.push_front(now);
            self.spare_hosts.pop_back();
            if shield != Shield::None && ends > now {
                self.leaving.push(Leaving { task, slots, ends });
                continue;
            }
            self.bill(task, ends.min(killed_at));
            for job in slots.into_iter().flat_map(|slot| slot.jobs) {
                if job.end > killed_at {
                    cut.push((job, killed_at))
                } else {
                    self.finishing.push(job)
                }
            }
        }
        cut
    }

    fn bill(&mut self, task: Task, end: f64) {
        self.billed +=
            end.max(task.launched + LEAST_BILLED).min(self.end_of_run) - task.launched.max(0.0);
    }

    /// Of the tasks that have gone, and of the others up to a time.
    pub fn task_hours(&self, until: f64) -> f64 {
        let still_there = self
            .tasks
            .iter()
            .chain(self.leaving.iter().map(|leaving| &leaving.task));
        (self.billed
            + still_there
                .map(|task| until - task.launched.max(0.0))
                .sum::<f64>())
            / 3600.0
    }
}
