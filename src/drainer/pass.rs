//! One pass over one group.
//!
//! 1. Find the waiting instances.
//! 2. Send their heartbeats, and at the same time check them for work.
//! 3. Judge each instance, and let it go if it is idle or its time is up.
//!
//! A failed call never ends the pass. It goes into the report, and an instance that could not be checked is held.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use futures::future::join;
use futures::{StreamExt, stream};

use super::check::{Access, Finding, HostChecker, HostToCheck};
use super::containers;
use super::fleet::{Fleet, Hook, Instance};
use super::report::{GroupReport, InstanceRecord, Step};
use super::verdict::{self, InstanceFacts, Judgement, Verdict};
use super::waiting::{self, Waiting};
use super::warnings::never_idle_warning;
use crate::config::{GroupConfig, OnDeadline};
use crate::failure::{Answer, Failure, FailureKind};
use crate::rotation;
use crate::units::{MINUTE, Seconds};

/// A pass has this many heartbeats, or this many results, under way at once. The number is small so that no group
/// or kind of call crowds out another.
const CALLS_AT_ONCE: usize = 4;

/// Runs passes, and remembers between them when each instance was last busy.
#[derive(Default)]
pub struct Drainer {
    /// When this process last found each instance busy. A host's `unknown_deadline` counts from then.
    last_busy: RefCell<HashMap<String, i64>>,
}

impl Drainer {
    /// Makes one pass over the group's waiting instances, or over `only_instance` if that is given and waiting.
    pub async fn pass(
        &self,
        fleet: &impl Fleet,
        host_checker: &impl HostChecker,
        group: &GroupConfig,
        only_instance: Option<&str>,
        access: Access,
        now: i64,
    ) -> GroupReport {
        self.forget_departed_instances(now);
        let mut report = GroupReport {
            group: group.group.clone(),
            ..GroupReport::default()
        };
        let Waiting {
            hook,
            mut instances,
        } = waiting::find(fleet, group, &mut report).await;
        if let Some(id) = only_instance {
            instances.retain(|instance| instance.id == id);
        }
        if instances.is_empty() {
            return report;
        }
        rotation::rotate(&mut instances, now);
        report.warnings.extend(never_idle_warning(group));

        let pass = Pass {
            fleet,
            host_checker,
            group,
            hook,
            access: match access {
                Access::Live if group.dry_run => Access::DryRun,
                access => access,
            },
            now,
            last_busy: &self.last_busy,
            report: RefCell::new(report),
        };
        let records = pass.drain(&instances).await;
        GroupReport {
            instances: records,
            ..pass.report.into_inner()
        }
    }

    /// Forgets the instances that were last busy so long ago that no hook can still hold them.
    fn forget_departed_instances(&self, now: i64) {
        self.last_busy
            .borrow_mut()
            .retain(|_, busy_at| Seconds::between(*busy_at, now) < Hook::LONGEST_HOLD);
    }
}

/// What the steps of one pass share.
struct Pass<'a, F, C> {
    fleet: &'a F,
    host_checker: &'a C,
    group: &'a GroupConfig,
    hook: Hook,
    access: Access,
    now: i64,
    last_busy: &'a RefCell<HashMap<String, i64>>,
    /// The steps run concurrently, and each adds its errors and warnings here.
    report: RefCell<GroupReport>,
}

/// A waiting instance that is on its way out of service.
#[derive(Clone, Copy)]
struct LeavingInstance<'a> {
    instance: &'a Instance,
    /// When the instance began to leave, if a scaling activity says so.
    since: Option<i64>,
}

/// A leaving instance with the finding of each of its checks.
struct CheckedInstance<'a> {
    leaving: LeavingInstance<'a>,
    findings: Vec<Finding>,
}

impl<F: Fleet, C: HostChecker> Pass<'_, F, C> {
    /// Sends the heartbeats, makes the checks and acts on the verdicts. Returns a record of each leaving instance.
    async fn drain(&self, waiting: &[Instance]) -> Vec<InstanceRecord> {
        // These heartbeats wait for no other call, so that a slow look-up or check cannot let a hook time out.
        let terminating = waiting.iter().filter(|instance| instance.is_terminating());
        let heartbeats = self.send_heartbeats(terminating);
        let checks = async {
            let leaving = self.find_leaving(waiting).await;
            // Only now is it known which of the instances that enter the warm pool are returning from service.
            let returning = leaving
                .iter()
                .map(|leaving| leaving.instance)
                .filter(|instance| instance.is_entering_pool());
            join(self.send_heartbeats(returning), self.check(&leaving)).await
        };
        let (mut released, (released_to_pool, checked)) = join(heartbeats, checks).await;
        released.extend(released_to_pool);

        let records = checked.into_iter().map(async |checked| {
            if released.contains(checked.leaving.instance.id.as_str()) {
                self.record_without_verdict(checked.leaving, Step::AlreadyDone)
            } else {
                self.hold_or_let_go(checked).await
            }
        });
        stream::iter(records)
            .buffered(CALLS_AT_ONCE)
            .collect()
            .await
    }

    /// Returns the waiting instances that are leaving service. An instance that enters the warm pool counts only if
    /// a scaling activity takes it out of service, since it may otherwise have just been launched.
    async fn find_leaving<'i>(&self, waiting: &'i [Instance]) -> Vec<LeavingInstance<'i>> {
        let ids: Vec<&str> = waiting
            .iter()
            .map(|instance| instance.id.as_str())
            .collect();
        let times = self.fleet.leaving_times(&self.group.group, &ids).await;
        if let Some(failure) = times.failure {
            self.report.borrow_mut().add_error(failure);
        }
        waiting
            .iter()
            .map(|instance| LeavingInstance {
                instance,
                since: times.by_instance.get(&instance.id).copied(),
            })
            .filter(|leaving| leaving.instance.is_terminating() || leaving.since.is_some())
            .collect()
    }

    /// Sends a heartbeat for each instance, and returns the ids of those that the entry's hook has released already.
    async fn send_heartbeats<'i>(
        &self,
        instances: impl Iterator<Item = &'i Instance>,
    ) -> HashSet<&'i str> {
        let mut released = HashSet::new();
        if self.access != Access::Live {
            return released;
        }
        let heartbeats = instances.map(async |instance| {
            let answer = self.fleet.heartbeat(self.group, &instance.id).await;
            (instance.id.as_str(), answer)
        });
        let answers: Vec<(&str, Answer<()>)> = stream::iter(heartbeats)
            .buffer_unordered(CALLS_AT_ONCE)
            .collect()
            .await;
        let total = answers.len();
        let mut deferred = 0;
        for (id, answer) in answers {
            let Err(failure) = answer else { continue };
            match failure.kind {
                FailureKind::NoActiveAction => {
                    released.insert(id);
                }
                FailureKind::Deferred => deferred += 1,
                _ => self.report.borrow_mut().add_error(failure),
            }
        }
        if deferred > 0 {
            self.report_deferred_heartbeats(deferred, total);
        }
        released
    }

    /// Reports that a rate limit put off some heartbeats. That is a warning if the rotation still reaches every
    /// instance within the hook's timeout, and otherwise an error.
    fn report_deferred_heartbeats(&self, deferred: usize, total: usize) {
        // Where a sweep serves one instance in k, the rotation serves every instance within 2k sweeps.
        let longest_gap = MINUTE * (2.0 * total as f64 / (total - deferred) as f64);
        let problem = format!(
            "Auto Scaling's rate limit left no heartbeat for {deferred} of {total} instances"
        );
        let mut report = self.report.borrow_mut();
        if longest_gap < self.hook.heartbeat_timeout {
            let warning = format!("{problem}; each gets one in time, in rotation");
            report.warnings.push(warning);
        } else {
            let error = format!("{problem}; some may time out; raise the hook's heartbeat timeout");
            report.errors.push(error);
        }
    }

    /// Runs the entry's ECS check and its host check side by side, and gives each instance its findings.
    async fn check<'i>(&self, instances: &[LeavingInstance<'i>]) -> Vec<CheckedInstance<'i>> {
        if instances.is_empty() {
            return Vec::new();
        }
        let (ecs_answers, host_answers) =
            join(self.check_tasks(instances), self.check_hosts(instances)).await;
        let mut checked = Vec::new();
        for (index, &leaving) in instances.iter().enumerate() {
            let mut findings = Vec::new();
            for answers in [&ecs_answers, &host_answers].into_iter().flatten() {
                findings.push(match answers[index].clone() {
                    Ok(finding) => finding,
                    Err(failure) => self.report_failed_check(leaving.instance, failure),
                });
            }
            // An invalid entry has no checks, and without this finding its instances would count as idle.
            if let Some(fault) = &self.group.fault {
                let why = format!("its entry is at fault: {fault}");
                findings.push(Finding::Unchecked(why));
            }
            checked.push(CheckedInstance { leaving, findings });
        }
        checked
    }

    /// Returns the ECS check's answer for each instance, or `None` if the entry has no such check.
    async fn check_tasks(&self, instances: &[LeavingInstance<'_>]) -> Option<Vec<Answer<Finding>>> {
        let cluster = self.group.ecs_cluster.as_ref()?;
        let ids: Vec<&str> = instances
            .iter()
            .map(|leaving| leaving.instance.id.as_str())
            .collect();
        let may_drain = self.access == Access::Live;
        Some(containers::check(self.fleet, self.group, cluster, &ids, may_drain).await)
    }

    /// Returns the host check's answer for each instance, or `None` if the entry has no such check.
    async fn check_hosts(&self, instances: &[LeavingInstance<'_>]) -> Option<Vec<Answer<Finding>>> {
        let check = self.group.host.as_ref()?;
        let hosts: Vec<HostToCheck> = instances
            .iter()
            .map(|leaving| HostToCheck {
                id: &leaving.instance.id,
                since: leaving.since,
            })
            .collect();
        let answers = self
            .host_checker
            .check_hosts(check, &hosts, self.access, self.now);
        Some(answers.await)
    }

    /// Adds a check's failure to the report, and returns the finding that stands in for the check's answer.
    fn report_failed_check(&self, instance: &Instance, failure: Failure) -> Finding {
        let is_unreachable = failure.kind == FailureKind::Unreachable;
        let why = failure.message.clone();
        let is_expected = is_unreachable && instance.may_be_off();
        if !is_expected {
            self.report.borrow_mut().add_error_unless_deferred(failure);
        }
        if is_unreachable {
            Finding::Unknown(why)
        } else {
            Finding::Unchecked(why)
        }
    }

    /// Judges the instance, lets it go if the verdict says so, and returns its record.
    async fn hold_or_let_go(&self, checked: CheckedInstance<'_>) -> InstanceRecord {
        let id = &checked.leaving.instance.id;
        if checked.findings.iter().any(Finding::is_busy) {
            self.last_busy.borrow_mut().insert(id.clone(), self.now);
        }
        let judgement = self.judge(&checked).await;
        let step = match judgement.verdict {
            _ if self.access != Access::Live => Step::Watched,
            Verdict::Idle => self.let_go(id, OnDeadline::Continue).await,
            Verdict::Deadline => self.let_go(id, self.group.on_deadline).await,
            Verdict::Busy | Verdict::Unknown | Verdict::Grace => Step::Held,
        };
        InstanceRecord {
            verdict: Some(judgement.verdict),
            left: judgement.time_left,
            findings: checked.findings,
            ..self.record_without_verdict(checked.leaving, step)
        }
    }

    /// Returns the verdict on the instance. Before a host is given up for its silence alone, its earlier replies
    /// are looked up, since another process may have found it busy more recently than this one did.
    async fn judge(&self, checked: &CheckedInstance<'_>) -> Judgement {
        let id = &checked.leaving.instance.id;
        let remembered = self.last_busy.borrow().get(id).copied();
        let judgement = self.judge_if_last_busy_at(checked, remembered);
        let if_busy_just_now = self.judge_if_last_busy_at(checked, Some(self.now));
        let goes_for_silence =
            judgement.verdict == Verdict::Deadline && if_busy_just_now.verdict != Verdict::Deadline;
        if !goes_for_silence || self.group.host.is_none() {
            return judgement;
        }
        let since = checked.leaving.since.unwrap_or(self.now);
        let looked_up = match self.host_checker.last_busy(id, since).await {
            Ok(busy_at) => busy_at,
            Err(failure) => {
                self.report.borrow_mut().add_error_unless_deferred(failure);
                // The host is held, as if it had been busy just now.
                Some(self.now)
            }
        };
        self.judge_if_last_busy_at(checked, looked_up.max(remembered))
    }

    /// Returns the verdict that the instance gets if it was last busy at this time.
    fn judge_if_last_busy_at(&self, checked: &CheckedInstance, busy_at: Option<i64>) -> Judgement {
        let facts = InstanceFacts {
            waited: self.time_since(checked.leaving.since),
            since_busy: self.time_since(busy_at),
            may_be_off: checked.leaving.instance.may_be_off(),
        };
        verdict::judge(self.group, self.hook, &checked.findings, facts)
    }

    /// Completes the instance's lifecycle action with this result, and returns what came of that.
    async fn let_go(&self, id: &str, result: OnDeadline) -> Step {
        match self.fleet.complete(self.group, id, result).await {
            Ok(()) if result == OnDeadline::Abandon => Step::Abandoned,
            Ok(()) => Step::Continued,
            Err(failure) if failure.kind == FailureKind::NoActiveAction => Step::AlreadyDone,
            Err(failure) => {
                self.report.borrow_mut().add_error_unless_deferred(failure);
                Step::Held
            }
        }
    }

    fn record_without_verdict(&self, leaving: LeavingInstance, step: Step) -> InstanceRecord {
        InstanceRecord {
            group: self.group.group.clone(),
            hook: self.group.hook.clone(),
            instance: leaving.instance.id.clone(),
            dry_run: self.group.dry_run,
            verdict: None,
            step,
            findings: Vec::new(),
            waited: self.time_since(leaving.since),
            left: None,
        }
    }

    /// Returns the time from `moment` until the pass began, which is zero for a later moment.
    fn time_since(&self, moment: Option<i64>) -> Option<Seconds> {
        moment.map(|moment| Seconds::between(moment.min(self.now), self.now))
    }
}
