//! Runs the agents of one service under faults, and checks these invariants:
//!
//! - No job is cut off while its agent lives.
//! - The service ends up with its desired count, all of one deployment.
//! - All agents together stay under half of ECS's documented call rates.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashSet, VecDeque};
use std::ops::Range;

use futures::FutureExt;

use super::{Broken, Luck, for_each_seed};
use crate::failure::{Answer, Failure, FailureKind};
use crate::units::Seconds;
use crate::watch::{Deployment, Health, Scheduler, Service, Task, Watch};

/// The simulation advances by this many seconds at a time.
const STEP: i64 = 5;
/// The seconds of a run in which faults strike.
const FAULTS: Range<i64> = 600..1800;
/// The service must have settled by this second.
const END: i64 = 4 * 3600;
const LARGEST_SERVICE: usize = 1000;
/// Fargate starts about 500 tasks of a service a minute.
const LAUNCHES_A_STEP: usize = 40;
const LONGEST_JOB: i64 = 900;
/// A task counts as working once it has run for this many seconds.
const WORKING_AFTER: i64 = 40;
const HOSTS: u64 = 97;
/// A stale description of the service is the oldest of this many steps.
const STALE_STEPS: usize = 4;
/// ECS lists or describes at most this many tasks or hosts in one call.
const ITEMS_A_CALL: usize = 100;
/// The agents' call rates are averaged over this many seconds.
const RATE_WINDOW: i64 = 300;

/// One of ECS's rate limits.
#[derive(Clone, Copy, Debug)]
enum Limit {
    Services,
    TasksAndHosts,
    Protection,
}

impl Limit {
    const ALL: [Self; 3] = [Self::Services, Self::TasksAndHosts, Self::Protection];

    /// Returns the calls a second that the agents may make, which is half of what ECS allows.
    fn agents_share(self) -> f64 {
        match self {
            Self::Services | Self::TasksAndHosts => 10.0,
            Self::Protection => 40.0,
        }
    }
}

/// What the simulated ECS knows of a task.
struct TaskState {
    deployment: u32,
    started_at: i64,
    /// This is 0 for a task that has never been protected.
    protected_until: i64,
}

struct Agent {
    started_at: i64,
    watch: Watch,
    /// When the agent and its task end. The worker is never idle, so once told to leave it exits after its job.
    exits_at: Option<i64>,
}

impl Agent {
    /// Takes the steps of the watch that are due, and tells the worker to leave if the watch says so.
    fn act(&mut self, client: &Client, now: i64) {
        let luck = client.luck;
        let age = Seconds::between(self.started_at, now);
        while self.watch.next_step_at() <= age {
            let _ = self.watch.step(client, age).now_or_never();
            // An agent that dies takes its container with it.
            let dies = luck.strikes() && luck.between(0..200) == 0;
            if dies {
                self.exits_at.get_or_insert(now);
            }
        }
        if self.exits_at.is_none() && self.watch.leave_reason.is_some() {
            self.exits_at = Some(now + luck.between(0..LONGEST_JOB));
        }
    }
}

/// A simulated ECS with one service.
#[derive(Default)]
struct Ecs {
    now: i64,
    desired: usize,
    /// The number of the primary deployment.
    primary: u32,
    /// The tasks run on container instances, and not on Fargate.
    on_hosts: bool,
    tasks: BTreeMap<u64, TaskState>,
    /// The service as it was described at each of the last steps, the newest first.
    descriptions: VecDeque<Service>,
    /// The calls against each [`Limit`] in the current window.
    calls: [Cell<u32>; 3],
}

impl Ecs {
    fn describe_service(&self) -> Service {
        let mut running_by_deployment = BTreeMap::from([(self.primary, 0)]);
        for task in self.tasks.values() {
            *running_by_deployment.entry(task.deployment).or_default() += 1;
        }
        let deployments = running_by_deployment
            .into_iter()
            .map(|(id, running)| Deployment {
                id: id.to_string(),
                outgoing: id != self.primary,
                running,
                desired: None,
            });
        Service {
            desired: self.desired as u32,
            running: self.tasks.len() as u32,
            minimum_healthy: self.desired as u32,
            deployments: deployments.collect(),
            ..Service::default()
        }
    }

    fn describe_task(&self, id: u64) -> Task {
        let task = &self.tasks[&id];
        let health = if self.now - task.started_at >= WORKING_AFTER {
            Health::Working
        } else {
            Health::Unproven
        };
        Task {
            arn: format!("{id:020}"),
            deployment: task.deployment.to_string(),
            host: self.on_hosts.then(|| (id % HOSTS).to_string()),
            started_at: task.started_at,
            health,
            ..Task::default()
        }
    }

    /// Counts the tasks of the primary deployment.
    fn primary_tasks(&self) -> usize {
        let tasks = self.tasks.values();
        tasks.filter(|task| task.deployment == self.primary).count()
    }

    /// Returns true if the service has its desired count, and no old deployment.
    fn has_settled(&self) -> bool {
        self.tasks.len() == self.desired && self.descriptions[0].deployments.len() == 1
    }

    /// Does one step of the scheduler's work: removes the tasks that have exited, stops those that are unwanted, and
    /// launches those that are missing.
    fn schedule(&mut self, agents: &mut BTreeMap<u64, Agent>, luck: &Luck) -> Result<(), Broken> {
        agents.retain(|_, agent| agent.exits_at.is_none_or(|at| at > self.now));
        self.tasks.retain(|id, _| agents.contains_key(id));
        self.stop_unwanted_tasks(agents)?;
        let missing = self.desired.saturating_sub(self.primary_tasks());
        for _ in 0..missing.min(LAUNCHES_A_STEP) {
            self.launch_task(agents, luck);
        }
        self.descriptions.push_front(self.describe_service());
        self.descriptions.truncate(STALE_STEPS);
        Ok(())
    }

    /// Stops the unprotected tasks that are surplus or replaced, as ECS does.
    fn stop_unwanted_tasks(&mut self, agents: &mut BTreeMap<u64, Agent>) -> Result<(), Broken> {
        let mut primary_tasks = self.primary_tasks();
        let unprotected: Vec<u64> = self
            .tasks
            .iter()
            .filter(|(_, task)| task.protected_until <= self.now)
            .map(|(&id, _)| id)
            .collect();
        for id in unprotected {
            let is_primary = self.tasks[&id].deployment == self.primary;
            let competitors = if is_primary {
                primary_tasks
            } else {
                self.tasks.len()
            };
            if competitors <= self.desired {
                continue;
            }
            // A worker that ECS never protected runs all the same, and is no worse off than without the agent.
            if self.tasks[&id].protected_until > 0 {
                let now = self.now;
                return Err(format!(
                    "second {now}: a job was cut off while its agent lived"
                ));
            }
            primary_tasks -= usize::from(is_primary);
            self.tasks.remove(&id);
            agents.remove(&id);
        }
        Ok(())
    }

    fn launch_task(&mut self, agents: &mut BTreeMap<u64, Agent>, luck: &Luck) {
        let id = luck.between(1..i64::MAX) as u64;
        let phase = luck.between(0..1000) as f64 / 1000.0;
        let task = TaskState {
            deployment: self.primary,
            started_at: self.now,
            protected_until: 0,
        };
        let agent = Agent {
            started_at: self.now,
            watch: Watch::new(Seconds(30.0), None, phase),
            exits_at: None,
        };
        self.tasks.insert(id, task);
        agents.insert(id, agent);
    }

    /// Checks the call rates of the window that has just ended, and begins a new window.
    fn check_call_rates(&self) -> Result<(), Broken> {
        for limit in Limit::ALL {
            let rate = f64::from(self.calls[limit as usize].take()) / RATE_WINDOW as f64;
            if rate > limit.agents_share() {
                return Err(format!(
                    "second {}: {} agents make {rate} calls a second for {limit:?}",
                    self.now,
                    self.tasks.len()
                ));
            }
        }
        Ok(())
    }
}

/// One agent's connection to the simulated ECS. Its calls may be throttled, and its answers may be stale.
struct Client<'a> {
    ecs: &'a RefCell<Ecs>,
    luck: &'a Luck,
    task_id: u64,
}

impl Client<'_> {
    /// Counts calls against a limit, and fails if they are throttled.
    fn make_calls(&self, limit: Limit, count: usize) -> Answer<()> {
        self.ecs.borrow().calls[limit as usize].update(|calls| calls + count as u32);
        if count > 0 && self.luck.strikes() {
            Err(Failure::new(FailureKind::Deferred, "throttled"))
        } else {
            Ok(())
        }
    }
}

impl Scheduler for Client<'_> {
    async fn set_protection(&self, lease: Option<Seconds>) -> Answer<()> {
        self.make_calls(Limit::Protection, 1)?;
        let ecs = &mut *self.ecs.borrow_mut();
        let other_protected_tasks = ecs
            .tasks
            .iter()
            .filter(|&(&id, task)| id != self.task_id && task.protected_until > ecs.now)
            .count();
        if lease.is_some() && other_protected_tasks >= ecs.desired {
            return Err(Failure::new(FailureKind::Blocked, "blocked"));
        }
        let task = ecs.tasks.get_mut(&self.task_id).unwrap();
        task.protected_until = ecs.now + lease.unwrap_or_default().0 as i64;
        Ok(())
    }

    async fn this_task(&self) -> Answer<Task> {
        self.make_calls(Limit::TasksAndHosts, 1)?;
        Ok(self.ecs.borrow().describe_task(self.task_id))
    }

    async fn service(&self, _: &str) -> Answer<Service> {
        self.make_calls(Limit::Services, 1)?;
        let descriptions = &self.ecs.borrow().descriptions;
        let is_stale = self.luck.strikes();
        let description = if is_stale {
            descriptions.back()
        } else {
            descriptions.front()
        };
        Ok(description.unwrap().clone())
    }

    async fn running_tasks(&self, _: &str) -> Answer<Vec<Task>> {
        let ecs = self.ecs.borrow();
        let pages = ecs.tasks.len().div_ceil(ITEMS_A_CALL);
        self.make_calls(Limit::TasksAndHosts, 2 * pages)?;
        // A stale list lacks one task in seven.
        let is_stale = self.luck.strikes();
        Ok(ecs
            .tasks
            .keys()
            .filter(|id| !(is_stale && id.is_multiple_of(7)))
            .map(|&id| ecs.describe_task(id))
            .collect())
    }

    async fn draining_hosts(&self, hosts: &[String]) -> Answer<HashSet<String>> {
        self.make_calls(Limit::TasksAndHosts, hosts.len().div_ceil(ITEMS_A_CALL))?;
        Ok(HashSet::new())
    }
}

/// Takes one drawn service through three changes and a stretch of faults, until it has settled.
fn run(seed: u64) -> Result<(), Broken> {
    let luck = &Luck::new(seed);
    let size = match seed % 60 {
        0 => LARGEST_SERVICE,
        1 => 300,
        _ => luck.pick(&[2, 6, 30, 60]),
    };
    let shared_ecs = RefCell::new(Ecs {
        desired: size,
        on_hosts: size < LARGEST_SERVICE && luck.between(0..2) == 0,
        ..Ecs::default()
    });
    let severity = luck.pick(&[0.0, 0.1, 0.3]);
    let change_times: Vec<i64> = (0..3).map(|_| luck.between(60..360) * STEP).collect();
    let mut agents = BTreeMap::new();
    for now in (0..END).step_by(STEP as usize) {
        luck.severity
            .set(if FAULTS.contains(&now) { severity } else { 0.0 });
        let mut ecs = shared_ecs.borrow_mut();
        ecs.now = now;
        // One change is a release, except in the largest service. The others set a new desired count.
        match change_times.iter().position(|&at| at == now) {
            Some(0) if size < LARGEST_SERVICE => ecs.primary += 1,
            Some(_) => ecs.desired = luck.between(0..size as i64 + 1) as usize,
            None => {}
        }
        ecs.schedule(&mut agents, luck)?;
        if now > FAULTS.end && ecs.has_settled() {
            return Ok(());
        }
        if now % RATE_WINDOW == 0 {
            ecs.check_call_rates()?;
        }
        drop(ecs);
        for (&task_id, agent) in &mut agents {
            let client = Client {
                ecs: &shared_ecs,
                luck,
                task_id,
            };
            agent.act(&client, now);
        }
    }
    let ecs = shared_ecs.into_inner();
    Err(format!(
        "{} tasks never became {}",
        ecs.tasks.len(),
        ecs.desired
    ))
}

#[test]
fn the_agents_hold_their_invariants() {
    for_each_seed(run);
}
