//! Keeps one task protected, and finds out when it should leave.
//!
//! The agent of every task does this for itself, and all agents draw on the account's rate limits. So an agent
//! mostly just polls the service's counts, and less often the larger the service is. Only an agent whose task may
//! have to leave makes a survey, which lists the other tasks.

mod backoff;
mod ranking;
mod scheduler;

use crate::failure::{Answer, Failure, FailureKind};
use crate::units::Seconds;
use backoff::{Backoff, LONGEST_BACKOFF};
pub use ranking::LeaveReason;
use ranking::Outlook;
pub use scheduler::{Deployment, Health, Scheduler, Service, Task};

/// The calls a second that all agents of a service spend on polls, and on surveys. ECS allows 20 of each kind, and
/// on EC2 a poll counts against the surveys' limit too.
const POLL_RATE: f64 = 4.0;
const SURVEY_RATE: f64 = 5.0;
/// ECS lists or describes at most this many tasks or hosts in one call.
const ITEMS_A_CALL: u32 = 100;
/// Protection is taken for the longest time that ECS grants, because ECS may refuse every renewal while the service
/// has surplus tasks, which can be for hours.
const LEASE: Seconds = Seconds(48.0 * 3600.0);
const RENEWAL_INTERVAL: Seconds = Seconds(1800.0);
/// The pause after the first failed call for protection.
const FIRST_RENEWAL_BACKOFF: Seconds = Seconds(1.0);
/// Each task shifts its intervals by its own part of this share, so that the agents' calls stay spread out.
const SPREAD: f64 = 0.2;
/// A task whose protection is not renewed leaves this long before it ends, or earlier for a longer `--deadline`.
const TIME_FOR_LAST_JOB: Seconds = Seconds(6.0 * 3600.0);
/// The worker's start waits this long for protection that may yet be granted.
const WAIT_FOR_PROTECTION: Seconds = Seconds(6.0);
/// A task gives up its protection once ECS has been unreachable for this long. It could not learn that it should
/// leave, and would block every deployment.
const LONGEST_OUTAGE: Seconds = Seconds(300.0);

/// The state of one agent's dealings with ECS. All its times count from its creation.
pub struct Watch {
    /// The least time between two polls, from `--poll`.
    least_poll_interval: Seconds,
    /// The task leaves once its protection has less than this left.
    time_for_last_job: Seconds,
    /// A number from 0 to 1 that differs for each task, and spreads the agents' calls out.
    phase: f64,
    /// The agent's task, once ECS has described it.
    task: Option<Task>,
    /// The tasks that the service had or wanted at the last poll.
    service_size: u32,
    protected_until: Seconds,
    renewals: Backoff,
    polls: Backoff,
    /// When the next survey is due. There is none while the service's counts settle whether the task leaves.
    next_survey_at: Option<Seconds>,
    /// When the current run of failed polls began.
    outage_since: Option<Seconds>,
    /// The task stays unprotected until a poll succeeds again.
    has_given_up_protection: bool,
    /// When the task was first found to be replaced. The service's bake time counts from then.
    replaced_since: Option<Seconds>,
    /// The worker may start, because the task is protected or waiting for protection is of no more use.
    pub worker_may_start: bool,
    /// Why the task should leave, if it should. A later poll may find that the task is wanted again.
    pub leave_reason: Option<LeaveReason>,
}

impl Watch {
    /// Starts a watch. `deadline` is the longest that the agent waits for a job once the task is leaving.
    pub fn new(least_poll_interval: Seconds, deadline: Option<Seconds>, phase: f64) -> Self {
        // Even with the longest deadline, a few renewals in a row may fail before the task has to leave.
        let longest_last_job = LEASE - RENEWAL_INTERVAL * 4.0;
        Self {
            least_poll_interval,
            time_for_last_job: deadline
                .unwrap_or_default()
                .max(TIME_FOR_LAST_JOB)
                .min(longest_last_job),
            phase,
            task: None,
            service_size: 0,
            protected_until: Seconds::ZERO,
            renewals: Backoff::due_at(Seconds::ZERO),
            polls: Backoff::due_at(least_poll_interval * phase),
            next_survey_at: None,
            outage_since: None,
            has_given_up_protection: false,
            replaced_since: None,
            worker_may_start: false,
            leave_reason: None,
        }
    }

    /// Returns when [`Self::step`] should next be called.
    pub fn next_step_at(&self) -> Seconds {
        if self.has_given_up_protection {
            self.polls.due_at
        } else {
            self.renewals.due_at.min(self.polls.due_at)
        }
    }

    pub fn is_protected(&self, now: Seconds) -> bool {
        now < self.protected_until
    }

    /// Renews the protection if that is due, and otherwise polls. The next step is scheduled even after a failure,
    /// so the caller only has to warn of it.
    pub async fn step(&mut self, ecs: &impl Scheduler, now: Seconds) -> Answer<()> {
        if now >= self.renewals.due_at && !self.has_given_up_protection {
            return self.renew_protection(ecs, now).await;
        }
        if let Err(failure) = self.poll(ecs, now).await {
            return Err(self.handle_failed_poll(ecs, failure, now).await);
        }
        let shift = 1.0 - SPREAD / 2.0 + SPREAD * self.phase;
        self.polls = Backoff::due_at(now + self.poll_interval() * shift);
        self.outage_since = None;
        self.has_given_up_protection = false;
        Ok(())
    }

    /// Returns the time between polls at which the service's agents together keep to [`POLL_RATE`].
    fn poll_interval(&self) -> Seconds {
        let fair_interval = Seconds(f64::from(self.service_size) / POLL_RATE);
        self.least_poll_interval.max(fair_interval)
    }

    /// Asks for a new lease of protection, and decides from the answer whether the worker may start or must leave.
    async fn renew_protection(&mut self, ecs: &impl Scheduler, now: Seconds) -> Answer<()> {
        let answer = ecs.set_protection(Some(LEASE)).await;
        match answer.as_ref().map_err(|failure| failure.kind) {
            Ok(()) => {
                self.protected_until = now + LEASE;
                self.worker_may_start = true;
                let shift = 1.0 - SPREAD * self.phase;
                self.renewals = Backoff::due_at(now + RENEWAL_INTERVAL * shift);
            }
            Err(FailureKind::Stopping) => {
                self.leave_reason = Some(LeaveReason::Stopping);
                self.renewals = Backoff::due_at(now + RENEWAL_INTERVAL);
            }
            // The tasks that this task replaces hold all the protection there is, and leave only once it works.
            Err(FailureKind::Blocked) => {
                self.worker_may_start = true;
                self.renewals = Backoff::due_at(now + self.poll_interval().min(LONGEST_BACKOFF));
            }
            Err(kind) => {
                self.worker_may_start |= kind == FailureKind::Refused || now >= WAIT_FOR_PROTECTION;
                self.renewals.failed(now, FIRST_RENEWAL_BACKOFF, self.phase);
                if !self.worker_may_start {
                    self.renewals.due_at = self.renewals.due_at.min(WAIT_FOR_PROTECTION);
                }
            }
        }
        if self.is_protected(now) && !self.is_protected(now + self.time_for_last_job) {
            self.leave_reason.get_or_insert(LeaveReason::Expiring);
        }
        answer
    }

    /// Reads the service, and decides whether the task should leave. Makes a survey if that takes one and one is due.
    async fn poll(&mut self, ecs: &impl Scheduler, now: Seconds) -> Answer<()> {
        let mut task = match &self.task {
            Some(task) => task.clone(),
            None => self.task.insert(ecs.this_task().await?).clone(),
        };
        let service = ecs.service(&task.service).await?;
        self.service_size = service.desired.max(service.running + service.pending);
        let leaves_for_good = matches!(
            self.leave_reason,
            Some(LeaveReason::Stopping | LeaveReason::Expiring)
        );
        // ECS itself picks among the unprotected tasks, so one that also left by choice would be one too many.
        if leaves_for_good || !self.is_protected(now) {
            return Ok(());
        }
        task.on_draining_host = !ecs.draining_hosts(task.host.as_slice()).await?.is_empty();
        match ranking::by_counts(&task, &service) {
            Outlook::Settled(reason) => {
                self.next_survey_at = None;
                self.set_leave_reason(reason, &service, now);
            }
            Outlook::DependsOnRank => {
                if self.take_survey_turn(&task, now) {
                    let tasks = survey(ecs, &task.service).await?;
                    let reason = ranking::by_rank(&task, &tasks, &service);
                    self.set_leave_reason(reason, &service, now);
                }
            }
        }
        Ok(())
    }

    /// Stores what a poll has decided. A task that has been replaced first stays for the service's bake time.
    fn set_leave_reason(&mut self, reason: Option<LeaveReason>, service: &Service, now: Seconds) {
        self.leave_reason = reason;
        if reason != Some(LeaveReason::Outgoing) {
            self.replaced_since = None;
        } else if now < *self.replaced_since.get_or_insert(now) + service.bake_time {
            self.leave_reason = None;
        }
    }

    /// Returns true if it is this agent's turn to make a survey, and then books its next turn. In one round every
    /// agent of the service has a turn, and a round is so long that together they keep to [`SURVEY_RATE`].
    fn take_survey_turn(&mut self, task: &Task, now: Seconds) -> bool {
        // A survey lists the tasks and describes them. On EC2 it describes their hosts too.
        let calls_a_page = if task.host.is_some() { 3 } else { 2 };
        let calls = self.service_size.div_ceil(ITEMS_A_CALL) * calls_a_page;
        let round = Seconds(f64::from(self.service_size) * f64::from(calls) / SURVEY_RATE);
        let first_turn = now + (round - self.poll_interval()).max(Seconds::ZERO) * self.phase;
        let is_due = now >= *self.next_survey_at.get_or_insert(first_turn);
        if is_due {
            self.next_survey_at = Some(now + round);
        }
        is_due
    }

    /// Schedules the next poll after a failed one, and gives up the protection if ECS refuses the polls or has long
    /// been unreachable. Returns the failure to warn of.
    async fn handle_failed_poll(
        &mut self,
        ecs: &impl Scheduler,
        failure: Failure,
        now: Seconds,
    ) -> Failure {
        self.polls
            .failed(now, self.poll_interval() * 2.0, self.phase);
        // A throttle shows that ECS can be reached.
        if failure.kind == FailureKind::Deferred {
            self.outage_since = None;
            return failure;
        }
        let give_up_at = *self.outage_since.get_or_insert(now) + LONGEST_OUTAGE;
        // A task that is leaving already blocks no deployment, and its last job needs the protection.
        if self.leave_reason.is_some() {
            return failure;
        }
        if !failure.is_refusal() && now < give_up_at {
            self.polls.due_at = self.polls.due_at.min(give_up_at);
            return failure;
        }
        match self.give_up_protection(ecs, now).await {
            Ok(()) => Failure {
                message: format!("{failure}; so the task is left unprotected until that works"),
                ..failure
            },
            Err(failure) => failure,
        }
    }

    /// Removes the task's protection. It is taken again right after the next poll that succeeds.
    async fn give_up_protection(&mut self, ecs: &impl Scheduler, now: Seconds) -> Answer<()> {
        self.has_given_up_protection = true;
        self.worker_may_start = true;
        self.renewals.due_at = now;
        if self.is_protected(now) {
            ecs.set_protection(None).await?;
            self.protected_until = now;
        }
        Ok(())
    }
}

/// Lists the service's running tasks, and marks those whose hosts are draining.
async fn survey(ecs: &impl Scheduler, service: &str) -> Answer<Vec<Task>> {
    let mut tasks = ecs.running_tasks(service).await?;
    let mut hosts: Vec<String> = tasks.iter().filter_map(|task| task.host.clone()).collect();
    hosts.sort();
    hosts.dedup();
    let draining_hosts = ecs.draining_hosts(&hosts).await?;
    for task in &mut tasks {
        task.on_draining_host = task
            .host
            .as_ref()
            .is_some_and(|host| draining_hosts.contains(host));
    }
    Ok(tasks)
}

#[cfg(test)]
mod tests;
