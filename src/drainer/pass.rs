//! One pass over one group: find the waiting instances, heartbeat and check them side by side, and complete.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use futures::future::{OptionFuture, join};
use futures::{StreamExt, stream};

use super::check::{Access, Check, Finding, Leaver};
use super::containers;
use super::fleet::{Fleet, Hook, Instance};
use super::report::{GroupReport, InstanceRecord, Step};
use super::verdict::{Standing, Verdict, never_idle_warning, verdict, warnings};
use crate::config::{GroupConfig, OnDeadline};
use crate::failure::{Answer, FailureKind};
use crate::rotation;
use crate::units::{MINUTE, Seconds};

/// Calls that one group has open to Auto Scaling. So few, so that no group or kind of call crowds out another.
const AT_ONCE: usize = 4;

#[derive(Default)]
pub struct Drainer {
    /// When each instance was last seen busy. A warm process so knows a moment's silence from a dead host.
    last_busy: RefCell<HashMap<String, i64>>,
}

impl Drainer {
    /// Looks at the group's waiting instances, or at `only` one of them.
    pub async fn pass(
        &self,
        (fleet, hosts): (&impl Fleet, &impl Check),
        group: &GroupConfig,
        only: Option<&str>,
        access: Access,
        now: i64,
    ) -> GroupReport {
        self.last_busy
            .borrow_mut()
            .retain(|_, at| Seconds::between(*at, now) < Hook::LONGEST);
        let access = if access == Access::Live && group.dry_run {
            Access::DryRun
        } else {
            access
        };
        let report = RefCell::new(GroupReport {
            group: group.group.clone(),
            ..GroupReport::default()
        });
        let mut pass = Pass {
            drainer: self,
            fleet,
            hosts,
            group,
            access,
            now,
            hook: Hook::default(),
            report,
        };
        let waiting = pass.find(only).await;
        if !waiting.is_empty() {
            let warnings = &mut pass.report.get_mut().warnings;
            warnings.extend(never_idle_warning(group));
            pass.drain(&waiting).await;
        }
        pass.report.into_inner()
    }
}

struct Pass<'a, F, C> {
    drainer: &'a Drainer,
    fleet: &'a F,
    hosts: &'a C,
    group: &'a GroupConfig,
    access: Access,
    now: i64,
    hook: Hook,
    report: RefCell<GroupReport>,
}

struct Checked<'a> {
    instance: &'a Instance,
    since: Option<i64>,
    findings: Vec<Finding>,
}

impl<F: Fleet, C: Check> Pass<'_, F, C> {
    async fn find(&mut self, only: Option<&str>) -> Vec<Instance> {
        let (hook, members) = join(
            self.fleet.hook(self.group),
            self.fleet.members(&self.group.group),
        )
        .await;
        let missing = hook
            .as_ref()
            .is_err_and(|failure| failure.kind == FailureKind::Missing);
        self.report.get_mut().incomplete = match &members {
            Ok(members) => members.warm_pool_failure.is_some(),
            Err(failure) => failure.kind != FailureKind::Missing,
        };
        // If the look-up merely failed, go on: a heartbeat that is accepted confirms the hook as well.
        if let Some(hook) = self.noted(hook) {
            self.hook = hook;
            self.report.get_mut().warnings = warnings(self.group, hook);
        }
        let Some(members) = self.noted(members).filter(|_| !missing) else {
            return Vec::new();
        };
        self.noted(members.warm_pool_failure.map_or(Ok(()), Err));
        let mut waiting = members.instances;
        waiting.retain(|instance| {
            (instance.is_terminating() || instance.is_entering_pool())
                && only.is_none_or(|id| id == instance.id)
        });
        waiting.sort_by(|a, b| a.id.cmp(&b.id));
        waiting.dedup_by(|a, b| a.id == b.id);
        rotation::rotate(&mut waiting, self.now);
        waiting
    }

    /// Heartbeats wait for nothing, so that a slow check cannot let a hook time out.
    async fn drain(&self, waiting: &[Instance]) {
        let look = async {
            let ids: Vec<&str> = waiting
                .iter()
                .map(|instance| instance.id.as_str())
                .collect();
            let starts = self.fleet.leaving_since(&self.group.group, &ids).await;
            self.noted(starts.failure.map_or(Ok(()), Err));
            let started = waiting
                .iter()
                .map(|instance| (instance, starts.found.get(&instance.id).copied()));
            let leaving: Vec<_> = started
                .filter(|(instance, since)| instance.is_terminating() || since.is_some())
                .collect();
            let returning = leaving
                .iter()
                .map(|&(instance, _)| instance)
                .filter(|instance| instance.is_entering_pool());
            join(self.heartbeat(returning), self.check(&leaving)).await
        };
        let terminating = waiting.iter().filter(|instance| instance.is_terminating());
        let (over, (also_over, checked)) = join(self.heartbeat(terminating), look).await;
        let settled = checked.into_iter().map(async |checked| {
            let id = checked.instance.id.as_str();
            match over.contains(id) || also_over.contains(id) {
                true => self.record(
                    Checked {
                        findings: Vec::new(),
                        ..checked
                    },
                    None,
                    Step::AlreadyDone,
                ),
                false => self.settle(checked).await,
            }
        });
        let records = stream::iter(settled).buffered(AT_ONCE).collect().await;
        self.report.borrow_mut().instances = records;
    }

    /// Returns the instances that our hook no longer holds.
    async fn heartbeat<'i>(
        &self,
        instances: impl Iterator<Item = &'i Instance>,
    ) -> HashSet<&'i str> {
        let beats = instances.filter(|_| self.access == Access::Live);
        let beats = beats.map(async |instance| {
            (
                instance.id.as_str(),
                self.fleet.heartbeat(self.group, &instance.id).await,
            )
        });
        let answers: Vec<(&str, Answer<()>)> = stream::iter(beats)
            .buffer_unordered(AT_ONCE)
            .collect()
            .await;
        let (all, mut deferred, mut over) = (answers.len(), 0, HashSet::new());
        for (id, answer) in answers {
            match answer.as_ref().map_err(|failure| failure.kind) {
                Err(FailureKind::NoActiveAction) => drop(over.insert(id)),
                Err(FailureKind::Deferred) => deferred += 1,
                _ => drop(self.noted(answer)),
            }
        }
        if deferred > 0 {
            let report = &mut *self.report.borrow_mut();
            let round = MINUTE * (2.0 * all as f64 / (all - deferred) as f64);
            let (list, remedy) = match round < self.hook.heartbeat_timeout {
                true => (&mut report.warnings, "each gets one in time, in rotation"),
                false => (
                    &mut report.errors,
                    "some may time out; raise the hook's heartbeat timeout",
                ),
            };
            list.push(format!(
                "Auto Scaling's rate limit left no heartbeat for {deferred} of {all} instances; {remedy}"
            ));
        }
        over
    }

    async fn check<'i>(&self, leaving: &[(&'i Instance, Option<i64>)]) -> Vec<Checked<'i>> {
        if leaving.is_empty() {
            return Vec::new();
        }
        let leavers: Vec<Leaver> = leaving
            .iter()
            .map(|&(instance, since)| Leaver {
                id: &instance.id,
                since,
            })
            .collect();
        let ids: Vec<&str> = leavers.iter().map(|leaver| leaver.id).collect();
        let (group, live) = (self.group, self.access == Access::Live);
        let tasks = group
            .ecs_cluster
            .as_ref()
            .map(|cluster| containers::check(self.fleet, group, cluster, &ids, live));
        let processes = group
            .host
            .as_ref()
            .map(|check| self.hosts.look(check, &leavers, self.access, self.now));
        let (tasks, processes) =
            join(OptionFuture::from(tasks), OptionFuture::from(processes)).await;
        let checked = |(index, &(instance, since)): (usize, &(&'i Instance, _))| {
            let answers = tasks
                .iter()
                .chain(&processes)
                .map(|answers| self.finding(instance, answers[index].clone()));
            let fault = group
                .fault
                .iter()
                .map(|fault| Finding::Unchecked(format!("its entry is at fault: {fault}")));
            Checked {
                instance,
                since,
                findings: answers.chain(fault).collect(),
            }
        };
        leaving.iter().enumerate().map(checked).collect()
    }

    fn finding(&self, instance: &Instance, answer: Answer<Finding>) -> Finding {
        answer.unwrap_or_else(|failure| {
            let (silent, why) = (
                failure.kind == FailureKind::Unreachable,
                failure.message.clone(),
            );
            if !(silent && instance.may_be_off()) {
                self.unless_deferred::<()>(Err(failure));
            }
            if silent {
                Finding::Unknown(why)
            } else {
                Finding::Unchecked(why)
            }
        })
    }

    async fn settle(&self, checked: Checked<'_>) -> InstanceRecord {
        let (id, judged) = (&checked.instance.id, self.judge(&checked).await);
        let result = match judged.0 {
            Verdict::Idle => Some(OnDeadline::Continue),
            Verdict::Deadline => Some(self.group.on_deadline),
            Verdict::Busy | Verdict::Unknown | Verdict::Grace => None,
        };
        let step = match result {
            _ if self.access != Access::Live => Step::Watched,
            None => Step::Held,
            Some(result) => match self.fleet.complete(self.group, id, result).await {
                Ok(()) if result == OnDeadline::Abandon => Step::Abandoned,
                Ok(()) => Step::Continued,
                Err(failure) if failure.kind == FailureKind::NoActiveAction => Step::AlreadyDone,
                failed => (self.unless_deferred(failed), Step::Held).1,
            },
        };
        self.record(checked, Some(judged), step)
    }

    async fn judge(&self, checked: &Checked<'_>) -> (Verdict, Option<Seconds>) {
        let (id, last_busy) = (&checked.instance.id, &self.drainer.last_busy);
        if checked
            .findings
            .iter()
            .any(|finding| matches!(finding, Finding::Busy(_)))
        {
            last_busy.borrow_mut().insert(id.clone(), self.now);
        }
        let given = |busy_at: Option<i64>| {
            let standing = Standing {
                waited: self.age(checked.since),
                since_busy: self.age(busy_at),
                may_be_off: checked.instance.may_be_off(),
            };
            verdict(self.group, self.hook, &checked.findings, standing)
        };
        let remembered = last_busy.borrow().get(id).copied();
        let only_for_silence = given(remembered).0 == Verdict::Deadline
            && given(Some(self.now)).0 != Verdict::Deadline;
        if !(only_for_silence && self.group.host.is_some()) {
            return given(remembered);
        }
        // Another process may have heard from it. What cannot be looked up counts as busy just now.
        let on_record = self
            .hosts
            .last_busy(id, checked.since.unwrap_or(self.now))
            .await;
        given(
            self.unless_deferred(on_record)
                .unwrap_or(Some(self.now))
                .max(remembered),
        )
    }

    fn age(&self, at: Option<i64>) -> Option<Seconds> {
        at.map(|at| Seconds::between(at.min(self.now), self.now))
    }

    fn noted<T>(&self, answer: Answer<T>) -> Option<T> {
        crate::failure::noted(&mut self.report.borrow_mut().errors, answer)
    }

    /// What found no room in a rate limit is done by a later sweep, which is no error.
    fn unless_deferred<T>(&self, answer: Answer<T>) -> Option<T> {
        match answer {
            Err(failure) if failure.kind == FailureKind::Deferred => {
                (self.report.borrow_mut().deferred += 1, None).1
            }
            answer => self.noted(answer),
        }
    }

    fn record(
        &self,
        checked: Checked,
        judged: Option<(Verdict, Option<Seconds>)>,
        step: Step,
    ) -> InstanceRecord {
        InstanceRecord {
            group: self.group.group.clone(),
            hook: self.group.hook.clone(),
            instance: checked.instance.id.clone(),
            dry_run: self.group.dry_run,
            verdict: judged.map(|(verdict, _)| verdict),
            step,
            findings: checked.findings,
            waited: self.age(checked.since),
            left: judged.and_then(|(_, left)| left),
        }
    }
}
