//! Keeps one task protected, and finds out when it should leave.
//!
//! Every task of a service does this for itself, and all draw on the account's rate limits. So the larger the
//! service, the less often each asks, and only one that may have to leave looks at the others.

mod ranking;
mod scheduler;

use crate::failure::{Answer, Failure, FailureKind};
use crate::units::Seconds;
pub use ranking::Departure;
pub use scheduler::{Deployment, Health, Member, Scheduler, Service};

/// Calls a second that one service's agents spend on polls and on surveys. ECS allows 20 of each kind, and on
/// EC2 a poll counts against the surveys' limit too.
const POLL_RATE: f64 = 4.0;
const SURVEY_RATE: f64 = 5.0;
/// The longest that ECS grants. It may refuse every renewal while the service has a surplus, which can be for hours.
const LEASE: Seconds = Seconds(48.0 * 3600.0);
const RENEWAL: Seconds = Seconds(1800.0);
/// A task leaves while its protection still has this long to run, or `--deadline` if that is longer.
const LAST_JOB: Seconds = Seconds(6.0 * 3600.0);
/// How long the worker waits for protection that may yet come.
const WAIT_FOR_PROTECTION: Seconds = Seconds(6.0);
/// A task that cannot learn that it should leave would block every deployment, so after this long it lets go.
const UNREACHABLE_FOR: Seconds = Seconds(300.0);
/// The most that the pause after a failure grows to.
const LONGEST_BACKOFF: Seconds = Seconds(300.0);

pub struct Watch {
    poll: Seconds,
    last_job: Seconds,
    /// From 0 to 1, and different for each task, so that their calls are spread out.
    phase: f64,
    own: Option<Member>,
    service_size: u32,
    protected_until: Seconds,
    renewals: Backoff,
    polls: Backoff,
    survey_at: Option<Seconds>,
    unanswered_since: Option<Seconds>,
    /// Protection has been given up until ECS answers again.
    has_let_go: bool,
    replaced_since: Option<Seconds>,
    pub may_start: bool,
    pub departure: Option<Departure>,
}

/// When a call is next due.
struct Backoff {
    due_at: Seconds,
    failures: i32,
}

impl Backoff {
    fn succeeded(&mut self, due_at: Seconds) {
        *self = Self {
            due_at,
            failures: 0,
        };
    }

    /// The pause doubles from `first`, and is stretched by up to a half that differs for each task and each try.
    fn failed(&mut self, now: Seconds, first: Seconds, phase: f64) {
        let pause = (first * 2_f64.powi(self.failures.min(20)))
            .min(LONGEST_BACKOFF)
            .max(first);
        self.failures += 1;
        self.due_at = now + pause * (1.0 + (phase * f64::from(self.failures)).fract() / 2.0);
    }
}

impl Watch {
    /// Times count from now.
    pub fn new(poll: Seconds, deadline: Option<Seconds>, phase: f64) -> Self {
        Self {
            poll,
            last_job: deadline
                .unwrap_or_default()
                .max(LAST_JOB)
                .min(LEASE - RENEWAL * 4.0),
            phase,
            own: None,
            service_size: 0,
            protected_until: Seconds::ZERO,
            renewals: Backoff {
                due_at: Seconds::ZERO,
                failures: 0,
            },
            polls: Backoff {
                due_at: poll * phase,
                failures: 0,
            },
            survey_at: None,
            unanswered_since: None,
            has_let_go: false,
            replaced_since: None,
            may_start: false,
            departure: None,
        }
    }

    pub fn due_at(&self) -> Seconds {
        if self.has_let_go {
            self.polls.due_at
        } else {
            self.renewals.due_at.min(self.polls.due_at)
        }
    }

    pub fn is_protected(&self, now: Seconds) -> bool {
        now < self.protected_until
    }

    /// Does what is due. A failure is only worth a warning: the next step is set either way.
    pub async fn step(&mut self, ecs: &impl Scheduler, now: Seconds) -> Answer<()> {
        if now >= self.renewals.due_at && !self.has_let_go {
            return self.protect(ecs, now).await;
        }
        let Err(failure) = self.look(ecs, now).await else {
            self.polls
                .succeeded(now + self.interval() * (0.9 + 0.2 * self.phase));
            (self.unanswered_since, self.has_let_go) = (None, false);
            return Ok(());
        };
        self.polls.failed(now, self.interval() * 2.0, self.phase);
        // A throttle shows that ECS can be reached.
        self.unanswered_since = self
            .unanswered_since
            .or(Some(now))
            .filter(|_| failure.kind != FailureKind::Deferred);
        let Some(since) = self.unanswered_since.filter(|_| self.departure.is_none()) else {
            return Err(failure);
        };
        if !failure.is_refusal() && now < since + UNREACHABLE_FOR {
            self.polls.due_at = self.polls.due_at.min(since + UNREACHABLE_FOR);
            return Err(failure);
        }
        (self.has_let_go, self.may_start, self.renewals.due_at) = (true, true, now);
        if self.is_protected(now) {
            ecs.protect(None).await?;
            self.protected_until = now;
        }
        Err(Failure {
            message: format!("{failure}; so the task is left unprotected until that works"),
            ..failure
        })
    }

    fn interval(&self) -> Seconds {
        self.poll
            .max(Seconds(f64::from(self.service_size) / POLL_RATE))
    }

    async fn protect(&mut self, ecs: &impl Scheduler, now: Seconds) -> Answer<()> {
        let answer = ecs.protect(Some(LEASE)).await;
        match answer.as_ref().map_err(|failure| failure.kind) {
            Ok(()) => {
                (self.protected_until, self.may_start) = (now + LEASE, true);
                self.renewals
                    .succeeded(now + RENEWAL * (1.0 - 0.2 * self.phase));
            }
            Err(FailureKind::Stopping) => {
                self.departure = Some(Departure::Stopping);
                self.renewals.succeeded(now + RENEWAL);
            }
            // The tasks that this one replaces hold all the protection that there is, and wait for it to work.
            Err(FailureKind::Blocked) => {
                self.may_start = true;
                self.renewals
                    .succeeded(now + self.interval().min(LONGEST_BACKOFF));
            }
            Err(kind) => {
                self.may_start |= kind == FailureKind::Refused || now >= WAIT_FOR_PROTECTION;
                self.renewals.failed(now, Seconds(1.0), self.phase);
                if !self.may_start {
                    self.renewals.due_at = self.renewals.due_at.min(WAIT_FOR_PROTECTION);
                }
            }
        }
        if self.is_protected(now) && !self.is_protected(now + self.last_job) {
            self.departure = self.departure.or(Some(Departure::Expiring));
        }
        answer
    }

    async fn look(&mut self, ecs: &impl Scheduler, now: Seconds) -> Answer<()> {
        let mut own = match self.own.clone() {
            Some(own) => own,
            None => self.own.insert(ecs.own_task().await?).clone(),
        };
        let service = ecs.service(&own.service).await?;
        self.service_size = service.desired.max(service.running + service.pending);
        // ECS stops an unprotected task itself, and one more that left would be one too many.
        if !self.is_protected(now)
            || matches!(
                self.departure,
                Some(Departure::Stopping | Departure::Expiring)
            )
        {
            return Ok(());
        }
        own.draining = !ecs.draining(own.host.as_slice()).await?.is_empty();
        let departure = match ranking::by_counts(&own, &service) {
            Some(plain) => {
                self.survey_at = None;
                plain
            }
            None if self.survey_is_due(&own, now) => {
                ranking::by_rank(&own, &survey(ecs, &own).await?, &service)
            }
            None => return Ok(()),
        };
        self.replaced_since = self
            .replaced_since
            .or(Some(now))
            .filter(|_| departure == Some(Departure::Outgoing));
        self.departure = departure.filter(|_| {
            self.replaced_since
                .is_none_or(|since| now >= since + service.bake_time)
        });
        Ok(())
    }

    fn survey_is_due(&mut self, own: &Member, now: Seconds) -> bool {
        let calls = self.service_size.div_ceil(100) * (2 + u32::from(own.host.is_some()));
        let round = Seconds(f64::from(self.service_size) * f64::from(calls) / SURVEY_RATE);
        let first = now + (round - self.interval()).max(Seconds::ZERO) * self.phase;
        let is_due = now >= *self.survey_at.get_or_insert(first);
        if is_due {
            self.survey_at = Some(now + round);
        }
        is_due
    }
}

async fn survey(ecs: &impl Scheduler, own: &Member) -> Answer<Vec<Member>> {
    let mut members = ecs.members(&own.service).await?;
    let mut hosts: Vec<String> = members
        .iter()
        .filter_map(|member| member.host.clone())
        .collect();
    hosts.sort();
    hosts.dedup();
    let draining = ecs.draining(&hosts).await?;
    for member in &mut members {
        member.draining = member
            .host
            .as_ref()
            .is_some_and(|host| draining.contains(host));
    }
    Ok(members)
}

#[cfg(test)]
mod tests;
