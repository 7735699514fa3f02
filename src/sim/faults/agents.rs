//! A service's agents under faults. Invariants: no job is cut off while its agent lives, the count comes right,
//! and all together stay under half of ECS's documented call rates.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashSet, VecDeque};

use futures::FutureExt;

use super::{Broken, Luck, for_each_seed};
use crate::failure::{Answer, Failure, FailureKind};
use crate::units::Seconds;
use crate::watch::{Deployment, Health, Member, Scheduler, Service, Watch};

const STEP: i64 = 5;
/// Fargate starts about 500 tasks of a service a minute.
const LAUNCHES_A_STEP: usize = 40;
const LONGEST_JOB: i64 = 900;
/// Half of ECS's refill a second, for services, for tasks and hosts, and for protection; held over five minutes.
const HALF_RATES: [f64; 3] = [10.0, 10.0, 40.0];
const RATE_WINDOW: i64 = 300;

struct Task {
    deployment: u32,
    started_at: i64,
    protected_until: i64,
}

struct Agent {
    born: i64,
    watch: Watch,
    /// Its worker is never idle; once told to leave, it exits at the end of its job.
    exits_at: Option<i64>,
}

#[derive(Default)]
struct Ecs {
    now: i64,
    desired: usize,
    primary: u32,
    on_hosts: bool,
    tasks: BTreeMap<u64, Task>,
    /// The service as it was on the last steps, for stale answers.
    earlier: VecDeque<Service>,
    calls: [Cell<u32>; 3],
}

impl Ecs {
    fn service(&self) -> Service {
        let mut running = BTreeMap::from([(self.primary, 0)]);
        self.tasks
            .values()
            .for_each(|task| *running.entry(task.deployment).or_default() += 1);
        let deployment = |(id, running): (u32, u32)| Deployment {
            id: id.to_string(),
            outgoing: id != self.primary,
            running,
            desired: None,
        };
        let (desired, deployments) = (
            self.desired as u32,
            running.into_iter().map(deployment).collect(),
        );
        Service {
            desired,
            running: self.tasks.len() as u32,
            pending: 0,
            least_healthy: desired,
            deployments,
            ..Service::default()
        }
    }

    fn member(&self, id: u64) -> Option<Member> {
        let (deployment, host) = (
            self.tasks.get(&id)?.deployment.to_string(),
            self.on_hosts.then(|| (id % 97).to_string()),
        );
        let started_at = self.tasks[&id].started_at;
        let health = if self.now - started_at >= 40 {
            Health::Working
        } else {
            Health::Unproven
        };
        Some(Member {
            arn: format!("{id:020}"),
            deployment,
            host,
            started_at,
            health,
            ..Member::default()
        })
    }
}

struct View<'a> {
    ecs: &'a RefCell<Ecs>,
    luck: &'a Luck,
    id: u64,
}

impl View<'_> {
    fn calls(&self, kind: usize, count: usize) -> Answer<()> {
        self.ecs.borrow().calls[kind].update(|calls| calls + count as u32);
        if count > 0 && self.luck.strikes() {
            Err(Failure::new(FailureKind::Deferred, "throttled"))
        } else {
            Ok(())
        }
    }
}

impl Scheduler for View<'_> {
    async fn protect(&self, lease: Option<Seconds>) -> Answer<()> {
        self.calls(2, 1)?;
        let ecs = &mut *self.ecs.borrow_mut();
        let others = ecs
            .tasks
            .iter()
            .filter(|&(&id, task)| id != self.id && task.protected_until > ecs.now)
            .count();
        if lease.is_some() && others >= ecs.desired {
            return Err(Failure::new(FailureKind::Blocked, "blocked"));
        }
        ecs.tasks.get_mut(&self.id).unwrap().protected_until =
            ecs.now + lease.unwrap_or_default().0 as i64;
        Ok(())
    }

    async fn own_task(&self) -> Answer<Member> {
        self.calls(1, 1)
            .map(|()| self.ecs.borrow().member(self.id).unwrap())
    }

    async fn service(&self, _: &str) -> Answer<Service> {
        self.calls(0, 1)?;
        let earlier = &self.ecs.borrow().earlier;
        Ok(earlier[if self.luck.strikes() {
            earlier.len() - 1
        } else {
            0
        }]
        .clone())
    }

    async fn members(&self, _: &str) -> Answer<Vec<Member>> {
        self.calls(1, 2 * self.ecs.borrow().tasks.len().div_ceil(100))?;
        let (ecs, lacking) = (
            self.ecs.borrow(),
            if self.luck.strikes() { 7 } else { u64::MAX },
        );
        Ok(ecs
            .tasks
            .keys()
            .filter(|&id| id % lacking != 0)
            .filter_map(|&id| ecs.member(id))
            .collect())
    }

    async fn draining(&self, hosts: &[String]) -> Answer<HashSet<String>> {
        self.calls(1, hosts.len().div_ceil(100))
            .map(|()| HashSet::new())
    }
}

fn run(seed: u64) -> Result<(), Broken> {
    let luck = &Luck::new(seed);
    let size = match seed % 60 {
        0 => 1000,
        1 => 300,
        _ => luck.pick(&[2, 6, 30, 60]),
    };
    let ecs = &RefCell::new(Ecs {
        desired: size,
        on_hosts: size < 1000 && luck.between(0..2) == 0,
        ..Ecs::default()
    });
    let (severity, mut agents) = (luck.pick(&[0.0, 0.1, 0.3]), BTreeMap::<u64, Agent>::new());
    let changes: Vec<i64> = (0..3).map(|_| luck.between(60..360) * STEP).collect();
    for now in (0..4 * 3600).step_by(STEP as usize) {
        luck.severity.set(if (600..1800).contains(&now) {
            severity
        } else {
            0.0
        });
        let mut world = ecs.borrow_mut();
        world.now = now;
        match changes.iter().position(|&at| at == now) {
            Some(0) if size < 1000 => world.primary += 1,
            Some(_) => world.desired = luck.between(0..size as i64 + 1) as usize,
            None => {}
        }
        schedule(&mut world, &mut agents, luck)?;
        let settled = world.tasks.len() == world.desired && world.earlier[0].deployments.len() == 1;
        if now > 1800 && settled {
            return Ok(());
        }
        if now % RATE_WINDOW == 0 {
            let rates = world
                .calls
                .each_ref()
                .map(|calls| f64::from(calls.take()) / RATE_WINDOW as f64);
            if rates
                .iter()
                .zip(HALF_RATES)
                .any(|(rate, limit)| *rate > limit)
            {
                return Err(format!(
                    "second {now}: {size} agents make {rates:?} calls a second"
                ));
            }
        }
        drop(world);
        for (&id, agent) in &mut agents {
            let age = Seconds::between(agent.born, now);
            while agent.watch.due_at() <= age {
                let _ = agent
                    .watch
                    .step(&View { ecs, luck, id }, age)
                    .now_or_never();
                // An agent that dies takes its container with it.
                agent.exits_at = agent
                    .exits_at
                    .or((luck.strikes() && luck.between(0..200) == 0).then_some(now));
            }
            agent.exits_at = agent.exits_at.or_else(|| {
                agent
                    .watch
                    .departure
                    .map(|_| now + luck.between(0..LONGEST_JOB))
            });
        }
    }
    Err(format!(
        "{} tasks never became {}",
        ecs.borrow().tasks.len(),
        ecs.borrow().desired
    ))
}

/// As ECS does: stops what is surplus or replaced and not protected, and launches what is missing.
fn schedule(ecs: &mut Ecs, agents: &mut BTreeMap<u64, Agent>, luck: &Luck) -> Result<(), Broken> {
    let now = ecs.now;
    agents.retain(|id, agent| {
        agent.exits_at.is_none_or(|at| at > now) || ecs.tasks.remove(id).is_none()
    });
    let mut current = ecs
        .tasks
        .values()
        .filter(|task| task.deployment == ecs.primary)
        .count();
    let unprotected: Vec<u64> = ecs
        .tasks
        .iter()
        .filter(|(_, task)| task.protected_until <= now)
        .map(|(&id, _)| id)
        .collect();
    for id in unprotected {
        let (is_current, ever_protected) = (
            ecs.tasks[&id].deployment == ecs.primary,
            ecs.tasks[&id].protected_until > 0,
        );
        if if is_current {
            current > ecs.desired
        } else {
            ecs.tasks.len() > ecs.desired
        } {
            current -= usize::from(is_current);
            ecs.tasks.remove(&id);
            // A worker that ECS would never protect runs all the same, as it would without the agent.
            if agents.remove(&id).is_some() && ever_protected {
                return Err(format!(
                    "second {now}: a job was cut off while its agent lived"
                ));
            }
        }
    }
    for _ in 0..ecs.desired.saturating_sub(current).min(LAUNCHES_A_STEP) {
        let (id, phase) = (
            luck.between(1..i64::MAX) as u64,
            luck.between(0..1000) as f64 / 1000.0,
        );
        ecs.tasks.insert(
            id,
            Task {
                deployment: ecs.primary,
                started_at: now,
                protected_until: 0,
            },
        );
        agents.insert(
            id,
            Agent {
                born: now,
                watch: Watch::new(Seconds(30.0), None, phase),
                exits_at: None,
            },
        );
    }
    ecs.earlier.push_front(ecs.service());
    ecs.earlier.truncate(4);
    Ok(())
}

#[test]
fn the_agents_hold_their_invariants() {
    for_each_seed(run);
}
