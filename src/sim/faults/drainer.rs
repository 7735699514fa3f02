//! The drainer under faults. Invariants: no instance is let go while it has work and time, none that
//! is in service is touched, none is left to time out, and an idle one goes within ten minutes of the
//! last fault, or later where a large drain finds calls scarce.

use std::cell::{Cell, RefCell, RefMut};
use std::time::Duration;

use futures::future::join_all;

use super::{Broken, Luck, RECOVERY, for_each_seed, run_to_end};
use crate::config::testing::group;
use crate::config::{GroupConfig, OnDeadline};
use crate::drainer::{
    Access, ContainerInstance, Drainer, Fleet, Hook, Hosts, Instance, LiveTask, Members, Output,
    Probe, Reply, Starts,
};
use crate::failure::{Answer, Failure, FailureKind};
use crate::units::Seconds;

/// Longer than any stretch of faults, and shorter than many jobs.
const HOOK_TIMEOUT: i64 = 1800;
const DEADLINE: i64 = 4200;
const GRACE: i64 = 120;
/// Heartbeats, ECS checks, probes and results that one sweep gets through AWS's rate limits.
const A_SWEEP: [u32; 4] = [350, 250, 400, 250];
const LARGE_DRAIN: usize = 1000;

struct Host {
    id: String,
    leaves_at: i64,
    task_ends: i64,
    process_ends: i64,
    healthy: bool,
    heartbeat_at: i64,
    draining: bool,
    probe_failed: bool,
    gone: bool,
}

impl Host {
    fn idle_at(&self) -> i64 {
        self.task_ends
            .max(self.process_ends)
            .max(self.leaves_at + GRACE)
    }
}

struct World {
    luck: Luck,
    now: Cell<i64>,
    hosts: RefCell<Vec<Host>>,
    /// (command, when the answer can be read, the answer)
    replies: RefCell<Vec<(String, i64, Reply)>>,
    calls_left: Cell<[u32; 4]>,
    broken: RefCell<Option<Broken>>,
}

impl World {
    /// A host that the drainer acts on.
    fn touch(&self, id: &str) -> RefMut<'_, Host> {
        let host = RefMut::map(self.hosts.borrow_mut(), |hosts| {
            &mut hosts[id[2..].parse::<usize>().unwrap()]
        });
        if host.leaves_at > self.now.get() {
            self.broken
                .replace(Some(format!("{id} was touched while in service")));
        }
        host
    }

    fn spend_call(&self, kind: usize) -> Answer<()> {
        let mut left = self.calls_left.get();
        left[kind] = left[kind].checked_sub(1).ok_or(Failure::new(
            FailureKind::Deferred,
            "no room in the rate limit",
        ))?;
        self.calls_left.set(left);
        Ok(())
    }

    async fn lifecycle_action(&self, kind: usize, id: &str) -> Answer<RefMut<'_, Host>> {
        self.spend_call(kind)?;
        self.luck.call().await?;
        Some(self.touch(id))
            .filter(|host| !host.gone)
            .ok_or(Failure::new(FailureKind::NoActiveAction, "over"))
    }

    async fn ended(&self, wanted: impl Fn(&str, &Reply) -> bool) -> Answer<Vec<Reply>> {
        self.luck.call().await?;
        let replies = self.replies.borrow();
        let ended = replies
            .iter()
            .filter(|(command, at, reply)| *at <= self.now.get() && wanted(command, reply));
        Ok(ended.map(|(_, _, reply)| reply.clone()).collect())
    }
}

impl Fleet for World {
    async fn hook(&self, _: &GroupConfig) -> Answer<Hook> {
        self.luck.call().await.map(|()| Hook {
            heartbeat_timeout: Seconds(HOOK_TIMEOUT as f64),
        })
    }

    async fn members(&self, _: &str) -> Answer<Members> {
        self.luck.call().await?;
        let state = |host: &Host| {
            if host.leaves_at <= self.now.get() {
                "Terminating:Wait"
            } else {
                "InService"
            }
        };
        let hosts = self.hosts.borrow();
        let listed = hosts
            .iter()
            .filter(|host| !host.gone || self.luck.strikes());
        let instances = listed.map(|host| Instance {
            id: host.id.clone(),
            state: state(host).into(),
            healthy: host.healthy,
        });
        Ok(Members {
            instances: instances.collect(),
            warm_pool_failure: None,
        })
    }

    async fn leaving_since(&self, _: &str, instances: &[&str]) -> Starts {
        let failure = self.luck.call().await.err();
        let found = instances
            .iter()
            .filter(|_| !self.luck.strikes())
            .map(|&id| (id.into(), self.touch(id).leaves_at));
        Starts {
            found: found.collect(),
            failure,
        }
    }

    async fn heartbeat(&self, _: &GroupConfig, instance: &str) -> Answer<()> {
        self.lifecycle_action(0, instance)
            .await
            .map(|mut host| host.heartbeat_at = self.now.get())
    }

    async fn complete(&self, _: &GroupConfig, instance: &str, _: OnDeadline) -> Answer<()> {
        let (mut host, now) = (self.lifecycle_action(3, instance).await?, self.now.get());
        let waited = now - host.leaves_at;
        // An unhealthy host is given up once its own probe fails, unless that has lately found it busy.
        let given_up = !host.healthy && now >= host.leaves_at + 1800 && host.probe_failed;
        if now < host.idle_at() && waited < DEADLINE && !given_up {
            self.broken.replace(Some(format!(
                "{instance} was let go {} s before it was idle",
                host.idle_at() - now
            )));
        }
        host.gone = true;
        Ok(())
    }

    async fn container_instances(
        &self,
        _: &str,
        instances: &[&str],
    ) -> Answer<Vec<ContainerInstance>> {
        self.luck.call().await?;
        Ok(instances
            .iter()
            .map(|&id| ContainerInstance {
                instance: id.into(),
                arn: id.into(),
                draining: self.touch(id).draining,
                connected: true,
            })
            .collect())
    }

    async fn drain(&self, _: &str, container_instances: &[&str]) -> Vec<Answer<()>> {
        let answer = self.luck.call().await;
        container_instances
            .iter()
            .map(|id| answer.clone().map(|()| self.touch(id).draining = true))
            .collect()
    }

    async fn live_tasks(&self, _: &str, container_instance: &str) -> Answer<Vec<LiveTask>> {
        self.spend_call(1)?;
        self.luck.call().await?;
        let task = LiveTask {
            id: "task".into(),
            family: "job".into(),
            service: None,
            status: "STOPPING".into(),
        };
        Ok((self.now.get() < self.touch(container_instance).task_ends)
            .then_some(task)
            .into_iter()
            .collect())
    }
}

impl Hosts for World {
    async fn send(&self, instances: &[&str], probe: &Probe) -> Vec<Answer<String>> {
        let sent = self.luck.call().await;
        let (command, now) = (self.replies.borrow().len().to_string(), self.now.get());
        let answers: Vec<Answer<String>> = instances
            .iter()
            .map(|_| {
                sent.clone()
                    .and(self.spend_call(2))
                    .map(|()| command.clone())
            })
            .collect();
        for (&id, _) in instances
            .iter()
            .zip(&answers)
            .filter(|(_, answer)| answer.is_ok())
        {
            let runs_at = now
                + if self.luck.strikes() {
                    self.luck.between(1..120)
                } else {
                    0
                };
            let verdict = if runs_at < self.touch(id).process_ends {
                "busy process"
            } else {
                "idle"
            };
            let fails = self.luck.strikes();
            self.touch(id).probe_failed |= fails;
            let output = if fails {
                Output::Failed("TimedOut".into())
            } else {
                Output::Printed(format!("headroom-probe: {verdict}\n"))
            };
            let reply = Reply {
                instance: id.into(),
                sent_at: now,
                label: probe.label.clone(),
                output,
            };
            self.replies
                .borrow_mut()
                .push((command.clone(), runs_at, reply));
        }
        answers
    }

    async fn replies(&self, command: &str) -> Answer<Vec<Reply>> {
        self.ended(|own, _| own == command).await
    }

    async fn replies_since(&self, instance: Option<&str>, since: i64) -> Answer<Vec<Reply>> {
        self.ended(|_, reply| {
            instance.is_none_or(|id| reply.instance == id) && reply.sent_at >= since
        })
        .await
    }

    async fn pause(&self, _: Duration) -> bool {
        true
    }
}

fn run(seed: u64) -> Result<(), Broken> {
    let luck = Luck::new(seed);
    let config = group(&format!(
        "ecs_cluster: prod, pid_file: /run/a.pid, grace: {GRACE}, deadline: {DEADLINE}"
    ));
    let faults_begin = luck.between(0..40);
    let (faults, severity) = (
        faults_begin..faults_begin + luck.between(3..25),
        luck.pick(&[0.1, 0.3, 0.6]),
    );
    let size = if seed.is_multiple_of(60) {
        LARGE_DRAIN
    } else {
        4
    };
    // A large drain needs several sweeps for one round of heartbeats, so it can bear only a shorter outage.
    let (faults, queueing) = if size == LARGE_DRAIN {
        (faults.start..faults.start + 5, 8)
    } else {
        (faults, 0)
    };
    let hosts = (0..size).map(|number| {
        let leaves_at = luck.between(0..if size == LARGE_DRAIN { 60 } else { 1800 });
        let end = || {
            leaves_at
                + luck.pick(&[0, 1])
                    * luck.between(0..if size == LARGE_DRAIN { 2400 } else { 4800 })
        };
        let (id, healthy) = (format!("i-{number}"), luck.between(0..4) > 0);
        Host {
            id,
            leaves_at,
            task_ends: end(),
            process_ends: end(),
            healthy,
            heartbeat_at: leaves_at,
            draining: false,
            probe_failed: false,
            gone: false,
        }
    });
    let world = World {
        hosts: RefCell::new(hosts.collect()),
        luck,
        now: Cell::new(0),
        replies: RefCell::default(),
        calls_left: Cell::default(),
        broken: RefCell::default(),
    };

    for minute in 0.. {
        let luck = &world.luck;
        luck.severity.set(if faults.contains(&minute) {
            severity
        } else {
            0.0
        });
        for (second, overlapping) in luck.invocations() {
            let now = minute * 60 + second;
            world.now.set(now);
            world.calls_left.set(A_SWEEP);
            // Every process is a new one.
            let drainer = Drainer::default();
            // An event may come for any instance at any time: lost, on time, repeated or stray.
            let event = Some(format!("i-{}", luck.between(0..4))).filter(|_| luck.strikes());
            let passes = [
                Some(None),
                overlapping.then_some(None),
                event.as_deref().map(Some),
            ];
            run_to_end(join_all(passes.into_iter().flatten().map(|only| {
                drainer.pass((&world, &world), &config, only, Access::Live, now)
            })));
        }
        world
            .broken
            .take()
            .map_or(Ok(()), |what| Err(format!("minute {minute}: {what}")))?;
        let mut hosts = world.hosts.borrow_mut();
        for host in hosts
            .iter_mut()
            .filter(|host| !host.gone && host.leaves_at <= minute * 60)
        {
            let due = host.idle_at().min(host.leaves_at + DEADLINE) / 60 + 1;
            if minute * 60 - host.heartbeat_at >= HOOK_TIMEOUT {
                return Err(format!("minute {minute}: {} was left to time out", host.id));
            } else if minute > due.max(faults.end) + RECOVERY + queueing {
                return Err(format!(
                    "minute {minute}: {} has been free to go since minute {due}",
                    host.id
                ));
            }
            // A second writer: someone completes the action by hand.
            host.gone = luck.strikes() && luck.between(0..50) == 0;
        }
        if hosts.iter().all(|host| host.gone) {
            break;
        }
    }
    Ok(())
}

#[test]
fn the_drainer_holds_its_invariants() {
    for_each_seed(run);
}
