//! One pass over one group: find, heartbeat, check, complete.

use std::cell::RefCell;
use std::collections::HashMap;

use futures::future::{OptionFuture, join, join_all};

use super::verdict::verdict;
use super::{
    Finding, Fleet, GroupReport, Hook, Hosts, Instance, InstanceRecord, Probe, Probing, Step, Verdict, containers,
    hook_warnings,
};
use crate::config::{GroupConfig, OnDeadline};
use crate::failure::{Answer, FailureKind};

const TERMINATING: [&str; 2] = ["Terminating:Wait", "Warmed:Terminating:Wait"];
/// An instance waits here both on its way back to the warm pool and on its first way in.
const ENTERING_POOL: &str = "Warmed:Pending:Wait";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Live,
    /// As a dry run, and without even sending a probe.
    ReadOnly,
}

/// Looks at the group's waiting instances, or at `only` one of them.
pub async fn pass<W: Fleet + Hosts>(
    world: &W,
    group: &GroupConfig,
    only: Option<&str>,
    access: Access,
    now: i64,
) -> GroupReport {
    let report = RefCell::new(GroupReport { group: group.group.clone(), ..GroupReport::default() });
    let acts = access == Access::Live && !group.dry_run;
    let mut pass = Pass { world, group, access, acts, now, hook: Hook::default(), starts: HashMap::new(), report };
    let waiting = pass.find(only).await;
    if !waiting.is_empty() {
        let held = pass.hold(waiting).await;
        pass.check(&held).await;
    }
    pass.report.into_inner()
}

struct Pass<'a, W> {
    world: &'a W,
    group: &'a GroupConfig,
    access: Access,
    acts: bool,
    now: i64,
    hook: Hook,
    starts: HashMap<String, i64>,
    report: RefCell<GroupReport>,
}

impl<W: Fleet + Hosts> Pass<'_, W> {
    async fn find(&mut self, only: Option<&str>) -> Vec<Instance> {
        let (hook, members) = join(self.world.hook(self.group), self.world.members(&self.group.group)).await;
        let missing = hook.as_ref().is_err_and(|failure| failure.kind == FailureKind::Missing);
        // If the look-up merely failed, go on: a heartbeat that is accepted confirms the hook as well.
        if let Some(hook) = self.noted(hook) {
            self.hook = hook;
            self.report.get_mut().warnings = hook_warnings(self.group, hook);
        }
        let Some(members) = self.noted(members).filter(|_| !missing) else {
            return Vec::new();
        };
        self.noted(members.warm_pool_failure.map_or(Ok(()), Err));
        let mut waiting = members.instances;
        waiting.retain(|instance| {
            (TERMINATING.contains(&instance.state.as_str()) || instance.state == ENTERING_POOL)
                && only.is_none_or(|id| id == instance.id)
        });
        waiting.sort_by(|a, b| a.id.cmp(&b.id));
        waiting.dedup_by(|a, b| a.id == b.id);
        waiting
    }

    /// Heartbeats come before any check, so that a slow check cannot let a hook time out.
    async fn hold(&mut self, waiting: Vec<Instance>) -> Vec<Instance> {
        let (entering, terminating): (Vec<_>, Vec<_>) =
            waiting.iter().partition(|instance| instance.state == ENTERING_POOL);
        let mut held = self.heartbeat(terminating).await;
        let starts = self.world.leaving_since(&self.group.group, &ids(&waiting)).await;
        self.starts = self.noted(starts).unwrap_or_default();
        held.extend(
            self.heartbeat(entering.into_iter().filter(|instance| self.starts.contains_key(&instance.id)).collect())
                .await,
        );
        held
    }

    async fn heartbeat(&self, instances: Vec<&Instance>) -> Vec<Instance> {
        let beats = instances.into_iter().map(async |instance| {
            if self.acts && self.is_over(self.world.heartbeat(self.group, &instance.id).await) == Some(true) {
                self.record(instance, None, Step::AlreadyDone, Vec::new());
                return None;
            }
            Some(instance.clone())
        });
        join_all(beats).await.into_iter().flatten().collect()
    }

    async fn check(&self, held: &[Instance]) {
        let ids = &ids(held);
        let cluster = self.group.ecs_cluster.as_ref().filter(|_| !ids.is_empty());
        let tasks = cluster.map(|cluster| containers::check(self.world, self.group, cluster, ids, self.acts));
        let probing = self.group.host.as_ref().map(async |check| match self.access {
            Access::Live => Probing::ask(self.world, Probe::new(check, self.acts), ids).await,
            Access::ReadOnly => Probing::listen(self.world, Probe::new(check, false), ids),
        });
        let (tasks, probing) = join(OptionFuture::from(tasks), OptionFuture::from(probing)).await;
        let settle = |index: usize, host: Option<Answer<Finding>>| {
            self.settle(
                &held[index],
                tasks.as_ref().map(|tasks| tasks[index].clone()).into_iter().chain(host).collect(),
            )
        };
        let Some(mut probing) = probing else {
            join_all((0..held.len()).map(|index| settle(index, None))).await;
            return;
        };
        while let Some(answers) = probing.next(self.now, |id| self.starts.get(id).copied()).await {
            let answers =
                answers.into_iter().filter_map(|(id, answer)| Some((ids.iter().position(|&held| held == id)?, answer)));
            join_all(answers.map(|(index, answer)| settle(index, Some(answer)))).await;
        }
    }

    async fn settle(&self, instance: &Instance, answers: Vec<Answer<Finding>>) {
        let unknown_if_failed = |answer: Answer<Finding>| {
            let why = answer.as_ref().err().map(ToString::to_string).unwrap_or_default();
            self.noted(answer).unwrap_or(Finding::Unknown(why))
        };
        let findings: Vec<Finding> = answers.into_iter().map(unknown_if_failed).collect();
        let judged = verdict(self.group, self.hook, &findings, self.waited(instance), instance.healthy);
        let result = match judged.0 {
            Verdict::Idle => Some(OnDeadline::Continue),
            Verdict::Deadline => Some(self.group.on_deadline),
            Verdict::Busy | Verdict::Unknown | Verdict::Grace => None,
        };
        let step = match result {
            _ if !self.acts => Step::Watched,
            None => Step::Held,
            Some(result) => match self.is_over(self.world.complete(self.group, &instance.id, result).await) {
                Some(true) => Step::AlreadyDone,
                Some(false) if result == OnDeadline::Abandon => Step::Abandoned,
                Some(false) => Step::Continued,
                None => Step::Held,
            },
        };
        self.record(instance, Some(judged), step, findings);
    }

    fn waited(&self, instance: &Instance) -> Option<f64> {
        self.starts.get(&instance.id).map(|start| (self.now - start).max(0) as f64)
    }

    /// Whether the lifecycle action had already ended; `None` if the call failed in another way.
    fn is_over(&self, answer: Answer<()>) -> Option<bool> {
        match answer {
            Err(failure) if failure.kind == FailureKind::NoActiveAction => Some(true),
            answer => self.noted(answer).map(|()| false),
        }
    }

    fn noted<T>(&self, answer: Answer<T>) -> Option<T> {
        crate::failure::noted(&mut self.report.borrow_mut().errors, answer)
    }

    fn record(&self, instance: &Instance, judged: Option<(Verdict, Option<f64>)>, step: Step, findings: Vec<Finding>) {
        self.report.borrow_mut().instances.push(InstanceRecord {
            group: self.group.group.clone(),
            hook: self.group.hook.clone(),
            instance: instance.id.clone(),
            dry_run: self.group.dry_run,
            verdict: judged.map(|(verdict, _)| verdict),
            step,
            findings,
            waited: self.waited(instance),
            left: judged.and_then(|(_, left)| left),
        });
    }
}

fn ids(instances: &[Instance]) -> Vec<&str> {
    instances.iter().map(|instance| instance.id.as_str()).collect()
}
