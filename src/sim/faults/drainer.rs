//! Runs the drainer under faults, and checks these invariants:
//!
//! - No instance is let go while it has work and time left.
//! - No instance that is in service is touched.
//! - No instance is left to time out.
//! - An idle instance goes within ten minutes of the last fault, or a little later in a large drain, where calls
//!   are scarce.

use std::cell::{Cell, RefCell, RefMut};
use std::ops::Range;
use std::time::Duration;

use futures::future::join_all;

use super::{Broken, Luck, RECOVERY, for_each_seed, run_to_end};
use crate::config::testing::group;
use crate::config::{GroupConfig, OnDeadline};
use crate::drainer::{
    Access, ContainerInstance, Drainer, Fleet, GroupInstances, Hook, Instance, LeavingTimes,
    LiveTask, Output, Probe, Reply, RunCommand,
};
use crate::failure::{Answer, Failure, FailureKind};
use crate::units::Seconds;

/// The hook's timeout is longer than any stretch of faults, and shorter than many jobs.
const HOOK_TIMEOUT: i64 = 1800;
const DEADLINE: i64 = 4200;
const GRACE: i64 = 120;
/// The drainer may give up on an unhealthy host that has not answered for this many seconds.
const UNKNOWN_DEADLINE: i64 = 1800;
/// The instances in a usual run, and in every sixtieth.
const SMALL_DRAIN: usize = 4;
const LARGE_DRAIN: usize = 1000;
/// A large drain needs several sweeps for one round of heartbeats, so its faults last only this many minutes.
const LARGE_DRAIN_FAULT_MINUTES: i64 = 5;
/// An idle instance of a large drain may wait this many more minutes for its calls.
const LARGE_DRAIN_QUEUEING_MINUTES: i64 = 8;

/// How many calls of each kind AWS's rate limits still allow in the current invocation.
#[derive(Default)]
struct CallsLeft {
    heartbeats: Cell<u32>,
    task_lists: Cell<u32>,
    probes: Cell<u32>,
    results: Cell<u32>,
}

impl CallsLeft {
    fn refill(&self) {
        self.heartbeats.set(350);
        self.task_lists.set(250);
        self.probes.set(400);
        self.results.set(250);
    }
}

/// Takes one call from a rate limit, or fails as deferred if none is left.
fn spend_call(calls_left: &Cell<u32>) -> Answer<()> {
    if calls_left.get() == 0 {
        let message = "no room in the rate limit";
        return Err(Failure::new(FailureKind::Deferred, message));
    }
    calls_left.update(|calls| calls - 1);
    Ok(())
}

/// A simulated instance. Its id is `i-` and its index among the world's hosts.
struct Host {
    id: String,
    leaves_at: i64,
    task_ends_at: i64,
    process_ends_at: i64,
    healthy: bool,
    last_heartbeat_at: i64,
    draining: bool,
    /// At least one probe has failed on this host.
    probe_failed: bool,
    /// The host's lifecycle action has been completed.
    gone: bool,
}

impl Host {
    /// Draws a host. The hosts of a large drain all leave within a minute, and have shorter jobs.
    fn draw(index: usize, is_large_drain: bool, luck: &Luck) -> Self {
        let leaves_within = if is_large_drain { 60 } else { 1800 };
        let longest_job = if is_large_drain { 2400 } else { 4800 };
        let leaves_at = luck.between(0..leaves_within);
        let healthy = luck.between(0..4) > 0;
        // Half of the tasks and processes have no job.
        let draw_end = || leaves_at + luck.pick(&[0, 1]) * luck.between(0..longest_job);
        Self {
            id: format!("i-{index}"),
            leaves_at,
            task_ends_at: draw_end(),
            process_ends_at: draw_end(),
            healthy,
            last_heartbeat_at: leaves_at,
            draining: false,
            probe_failed: false,
            gone: false,
        }
    }

    /// Returns when the host's work and its grace are both over.
    fn idle_at(&self) -> i64 {
        self.task_ends_at
            .max(self.process_ends_at)
            .max(self.leaves_at + GRACE)
    }
}

/// A probe that SSM has sent to one host.
struct SentProbe {
    command: String,
    /// When the host runs the probe, and its reply can be read.
    runs_at: i64,
    reply: Reply,
}

/// A simulated Auto Scaling group, with ECS and SSM.
struct World {
    luck: Luck,
    now: Cell<i64>,
    hosts: RefCell<Vec<Host>>,
    probes: RefCell<Vec<SentProbe>>,
    calls_left: CallsLeft,
    /// The invariant that a call of the drainer has broken.
    broken: RefCell<Option<Broken>>,
}

impl World {
    /// Returns a host that the drainer acts on, which breaks an invariant if the host is in service.
    fn touch(&self, id: &str) -> RefMut<'_, Host> {
        let index: usize = id.trim_start_matches("i-").parse().unwrap();
        let host = RefMut::map(self.hosts.borrow_mut(), |hosts| &mut hosts[index]);
        if host.leaves_at > self.now.get() {
            self.broken
                .replace(Some(format!("{id} was touched while in service")));
        }
        host
    }

    /// Makes a call about the host's lifecycle action, and returns the host if that action is still active.
    async fn lifecycle_call(&self, calls_left: &Cell<u32>, id: &str) -> Answer<RefMut<'_, Host>> {
        spend_call(calls_left)?;
        self.luck.call().await?;
        let host = self.touch(id);
        if host.gone {
            return Err(Failure::new(FailureKind::NoActiveAction, "over"));
        }
        Ok(host)
    }

    /// Delivers a probe to a host, which may run it late, or fail to run it.
    fn deliver_probe(&self, id: &str, command: &str, probe: &Probe) {
        let now = self.now.get();
        let delay = if self.luck.strikes() {
            self.luck.between(1..120)
        } else {
            0
        };
        let runs_at = now + delay;
        let mut host = self.touch(id);
        let output = if self.luck.strikes() {
            host.probe_failed = true;
            Output::Failed("TimedOut".into())
        } else if runs_at < host.process_ends_at {
            Output::Printed("headroom-probe: busy process\n".into())
        } else {
            Output::Printed("headroom-probe: idle\n".into())
        };
        self.probes.borrow_mut().push(SentProbe {
            command: command.into(),
            runs_at,
            reply: Reply {
                instance: id.into(),
                sent_at: now,
                label: probe.label.clone(),
                output,
            },
        });
    }

    /// Returns the replies to the wanted probes that have run by now.
    async fn read_replies(&self, is_wanted: impl Fn(&SentProbe) -> bool) -> Answer<Vec<Reply>> {
        self.luck.call().await?;
        let probes = self.probes.borrow();
        Ok(probes
            .iter()
            .filter(|probe| probe.runs_at <= self.now.get() && is_wanted(probe))
            .map(|probe| probe.reply.clone())
            .collect())
    }

    /// Runs a sweep in a new process. A second sweep may overlap it, and so may an event for any instance, whether
    /// that is leaving or not.
    fn invoke_drainer(&self, config: &GroupConfig, now: i64, is_doubled: bool) {
        self.now.set(now);
        self.calls_left.refill();
        let drainer = Drainer::default();
        let event_instance = format!("i-{}", self.luck.between(0..SMALL_DRAIN as i64));
        let pass = |instance| drainer.pass(self, self, config, instance, Access::Live, now);
        let mut passes = vec![pass(None)];
        if is_doubled {
            passes.push(pass(None));
        }
        if self.luck.strikes() {
            passes.push(pass(Some(event_instance.as_str())));
        }
        run_to_end(join_all(passes));
    }

    /// Checks that no waiting host has timed out, or has been held for more than `slack` minutes after it was free
    /// to go and the faults were over.
    fn check_waiting_hosts(
        &self,
        minute: i64,
        faults: &Range<i64>,
        slack: i64,
    ) -> Result<(), Broken> {
        let now = minute * 60;
        for host in self.hosts.borrow_mut().iter_mut() {
            if host.gone || host.leaves_at > now {
                continue;
            }
            if now - host.last_heartbeat_at >= HOOK_TIMEOUT {
                return Err(format!("minute {minute}: {} was left to time out", host.id));
            }
            let free_since = host.idle_at().min(host.leaves_at + DEADLINE) / 60 + 1;
            if minute > free_since.max(faults.end) + slack {
                return Err(format!(
                    "minute {minute}: {} has been free to go since minute {free_since}",
                    host.id
                ));
            }
            // Now and then, someone completes the action by hand.
            host.gone = self.luck.strikes() && self.luck.between(0..50) == 0;
        }
        Ok(())
    }
}

impl Fleet for World {
    async fn hook(&self, _: &GroupConfig) -> Answer<Hook> {
        self.luck.call().await?;
        Ok(Hook {
            heartbeat_timeout: Seconds(HOOK_TIMEOUT as f64),
        })
    }

    async fn group_instances(&self, _: &str) -> Answer<GroupInstances> {
        self.luck.call().await?;
        let state = |host: &Host| {
            if host.leaves_at <= self.now.get() {
                "Terminating:Wait"
            } else {
                "InService"
            }
        };
        let hosts = self.hosts.borrow();
        // A stale list still has a host that is gone.
        let listed = hosts
            .iter()
            .filter(|host| !host.gone || self.luck.strikes());
        let instances = listed.map(|host| Instance {
            id: host.id.clone(),
            state: state(host).into(),
            healthy: host.healthy,
        });
        Ok(GroupInstances {
            instances: instances.collect(),
            warm_pool_failure: None,
        })
    }

    async fn leaving_times(&self, _: &str, instances: &[&str]) -> LeavingTimes {
        let mut times = LeavingTimes {
            failure: self.luck.call().await.err(),
            ..LeavingTimes::default()
        };
        for &id in instances {
            let lacks_activity = self.luck.strikes();
            if !lacks_activity {
                let leaves_at = self.touch(id).leaves_at;
                times.by_instance.insert(id.into(), leaves_at);
            }
        }
        times
    }

    async fn heartbeat(&self, _: &GroupConfig, instance: &str) -> Answer<()> {
        let calls_left = &self.calls_left.heartbeats;
        let mut host = self.lifecycle_call(calls_left, instance).await?;
        host.last_heartbeat_at = self.now.get();
        Ok(())
    }

    async fn complete(&self, _: &GroupConfig, instance: &str, _: OnDeadline) -> Answer<()> {
        let calls_left = &self.calls_left.results;
        let mut host = self.lifecycle_call(calls_left, instance).await?;
        let now = self.now.get();
        let waited = now - host.leaves_at;
        let may_be_given_up = !host.healthy && waited >= UNKNOWN_DEADLINE && host.probe_failed;
        if now < host.idle_at() && waited < DEADLINE && !may_be_given_up {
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
                accepts_tasks: !self.touch(id).draining,
                connected: true,
            })
            .collect())
    }

    async fn set_draining(&self, _: &str, container_instances: &[&str]) -> Vec<Answer<()>> {
        let answer = self.luck.call().await;
        if answer.is_ok() {
            for id in container_instances {
                self.touch(id).draining = true;
            }
        }
        vec![answer; container_instances.len()]
    }

    async fn live_tasks(&self, _: &str, container_instance: &str) -> Answer<Vec<LiveTask>> {
        spend_call(&self.calls_left.task_lists)?;
        self.luck.call().await?;
        if self.now.get() >= self.touch(container_instance).task_ends_at {
            return Ok(Vec::new());
        }
        Ok(vec![LiveTask {
            id: "task".into(),
            family: "job".into(),
            service: None,
            status: "STOPPING".into(),
        }])
    }
}

impl RunCommand for World {
    async fn send_probe(&self, instances: &[&str], probe: &Probe) -> Vec<Answer<String>> {
        let call = self.luck.call().await;
        let command = self.probes.borrow().len().to_string();
        let mut answers = Vec::new();
        for id in instances {
            let sent = call.clone().and(spend_call(&self.calls_left.probes));
            if sent.is_ok() {
                self.deliver_probe(id, &command, probe);
            }
            answers.push(sent.map(|()| command.clone()));
        }
        answers
    }

    async fn replies_to(&self, command: &str) -> Answer<Vec<Reply>> {
        self.read_replies(|probe| probe.command == command).await
    }

    async fn replies_since(&self, instance: Option<&str>, since: i64) -> Answer<Vec<Reply>> {
        self.read_replies(|SentProbe { reply, .. }| {
            instance.is_none_or(|id| reply.instance == id) && reply.sent_at >= since
        })
        .await
    }

    async fn pause(&self, _: Duration) -> bool {
        true
    }
}

/// Drains one drawn group through one stretch of faults, until every host is gone or an invariant is broken.
fn run(seed: u64) -> Result<(), Broken> {
    let luck = Luck::new(seed);
    let config = group(&format!(
        "ecs_cluster: prod, pid_file: /run/a.pid, grace: {GRACE}, deadline: {DEADLINE}"
    ));
    let faults_begin = luck.between(0..40);
    let mut faults = faults_begin..faults_begin + luck.between(3..25);
    let severity = luck.pick(&[0.1, 0.3, 0.6]);
    let is_large_drain = seed.is_multiple_of(60);
    let mut size = SMALL_DRAIN;
    let mut slack = RECOVERY;
    if is_large_drain {
        size = LARGE_DRAIN;
        slack += LARGE_DRAIN_QUEUEING_MINUTES;
        faults.end = faults.start + LARGE_DRAIN_FAULT_MINUTES;
    }
    let hosts = (0..size).map(|index| Host::draw(index, is_large_drain, &luck));
    let world = World {
        hosts: RefCell::new(hosts.collect()),
        luck,
        now: Cell::new(0),
        probes: RefCell::default(),
        calls_left: CallsLeft::default(),
        broken: RefCell::default(),
    };

    for minute in 0.. {
        world.luck.severity.set(if faults.contains(&minute) {
            severity
        } else {
            0.0
        });
        for (second, is_doubled) in world.luck.invocations() {
            world.invoke_drainer(&config, minute * 60 + second, is_doubled);
        }
        if let Some(broken) = world.broken.take() {
            return Err(format!("minute {minute}: {broken}"));
        }
        world.check_waiting_hosts(minute, &faults, slack)?;
        if world.hosts.borrow().iter().all(|host| host.gone) {
            break;
        }
    }
    Ok(())
}

#[test]
fn the_drainer_holds_its_invariants() {
    for_each_seed(run);
}
