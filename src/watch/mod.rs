//! Keeps one task protected, and finds out when it should leave.
//!
//! Every task of a service does this for itself, and all draw on the account's rate limits. So the larger the
//! service, the less often each asks, and only one that may have to leave looks at the others.

mod ranking;
mod scheduler;

use crate::control::Seconds;
use crate::failure::{Answer, Failure, FailureKind};
pub use ranking::Departure;
pub use scheduler::{Deployment, Member, Scheduler, Service};

/// Calls a second that one service's agents spend on polls and on surveys. ECS allows 20 of each kind, and on
/// EC2 a poll counts against the surveys' limit too.
const POLL_RATE: f64 = 4.0;
const SURVEY_RATE: f64 = 5.0;
const RENEWAL: Seconds = Seconds(600.0);
/// How long the worker waits for protection: when ECS has too many protected tasks, and when it does not answer.
const WAIT_IF_BLOCKED: Seconds = Seconds(120.0);
const WAIT_IF_DOWN: Seconds = Seconds(6.0);

pub struct Watch {
    poll: Seconds,
    /// How long each protection lasts. ECS may refuse a renewal just when the task is surplus, so this is also
    /// the longest that a leaving task is sure to be held.
    lease: Seconds,
    /// From 0 to 1, and different for each task, so that their calls are spread out.
    phase: f64,
    own: Option<Member>,
    service_size: u32,
    protected_until: Seconds,
    renew_at: Seconds,
    poll_at: Seconds,
    survey_at: Option<Seconds>,
    pub may_start: bool,
    pub departure: Option<Departure>,
}

impl Watch {
    /// Times count from now.
    pub fn new(poll: Seconds, deadline: Option<Seconds>, phase: f64) -> Self {
        const USUAL_LEASE: Seconds = Seconds(7200.0);
        const LONGEST_LEASE: Seconds = Seconds(48.0 * 3600.0);
        Self {
            poll,
            lease: deadline.map_or(USUAL_LEASE, |deadline| deadline + RENEWAL * 2.0).min(LONGEST_LEASE),
            phase,
            own: None,
            service_size: 0,
            protected_until: Seconds::ZERO,
            renew_at: Seconds::ZERO,
            poll_at: poll * phase,
            survey_at: None,
            may_start: false,
            departure: None,
        }
    }

    pub fn due_at(&self) -> Seconds {
        if self.departure.is_some() { self.renew_at } else { self.renew_at.min(self.poll_at) }
    }

    pub fn is_protected(&self, now: Seconds) -> bool {
        now < self.protected_until
    }

    /// Does what is due. A failure is only worth a warning: the next step is set either way.
    pub async fn step(&mut self, ecs: &impl Scheduler, now: Seconds) -> Answer<()> {
        if now >= self.renew_at {
            return self.protect(ecs, now).await;
        }
        let looked = self.look(ecs, now).await;
        self.poll_at = now + self.interval() * (0.9 + 0.2 * self.phase);
        match looked {
            // A task that can never learn that it should leave would block every deployment.
            Err(failure) if failure.is_refusal() => {
                (self.protected_until, self.renew_at, self.poll_at) = (now, now + RENEWAL, now + RENEWAL);
                ecs.protect(None).await?;
                Err(Failure { message: format!("{failure}; so the task is left unprotected"), ..failure })
            }
            looked => looked.map(|departure| self.departure = departure),
        }
    }

    fn interval(&self) -> Seconds {
        self.poll.max(Seconds(f64::from(self.service_size) / POLL_RATE))
    }

    async fn protect(&mut self, ecs: &impl Scheduler, now: Seconds) -> Answer<()> {
        let answer = ecs.protect(Some(self.lease)).await;
        let (patience, pause) = match answer.as_ref().map_err(|failure| failure.kind) {
            Ok(()) => {
                self.protected_until = now + self.lease;
                (Seconds::ZERO, RENEWAL * (1.0 - 0.2 * self.phase))
            }
            Err(FailureKind::Refused) => (Seconds::ZERO, RENEWAL),
            Err(FailureKind::Blocked) => (WAIT_IF_BLOCKED, self.poll),
            Err(_) => (WAIT_IF_DOWN, self.poll.min(WAIT_IF_DOWN * 0.5)),
        };
        self.may_start |= now >= patience;
        self.renew_at =
            if self.may_start { now + pause.max(self.interval().min(RENEWAL)) } else { patience.min(now + pause) };
        answer
    }

    async fn look(&mut self, ecs: &impl Scheduler, now: Seconds) -> Answer<Option<Departure>> {
        let mut own = match self.own.clone() {
            Some(own) => own,
            None => self.own.insert(ecs.own_task().await?).clone(),
        };
        let service = ecs.service(&own.service).await?;
        self.service_size = service.desired.max(service.running + service.pending);
        // ECS stops an unprotected task itself, and one more that left would be one too many.
        if !self.is_protected(now) {
            return Ok(None);
        }
        own.draining = !ecs.draining(own.host.as_slice()).await?.is_empty();
        if let Some(plain) = ranking::by_counts(&own, &service) {
            self.survey_at = None;
            return Ok(plain);
        }
        let in_detail = own.host.is_some() || service.pending > 0 || service.deployments.len() > 1;
        let calls = self.service_size.div_ceil(100) * (1 + u32::from(in_detail) + u32::from(own.host.is_some()));
        let round = Seconds(f64::from(self.service_size) * f64::from(calls) / SURVEY_RATE);
        if now < *self.survey_at.get_or_insert(now + (round - self.interval()).max(Seconds::ZERO) * self.phase) {
            return Ok(None);
        }
        self.survey_at = Some(now + round);
        Ok(ranking::by_rank(&own, &survey(ecs, &own, in_detail).await?, &service))
    }
}

/// Without detail, the others are known to be like `own` in all but their ARNs.
async fn survey(ecs: &impl Scheduler, own: &Member, in_detail: bool) -> Answer<Vec<Member>> {
    let arns = ecs.task_arns(&own.service).await?;
    if !in_detail {
        return Ok(arns.into_iter().map(|arn| Member { arn, ..own.clone() }).collect());
    }
    let mut members = ecs.running_members(&arns).await?;
    let mut hosts: Vec<String> = members.iter().filter_map(|member| member.host.clone()).collect();
    hosts.sort();
    hosts.dedup();
    let draining = ecs.draining(&hosts).await?;
    members
        .iter_mut()
        .for_each(|member| member.draining = member.host.as_ref().is_some_and(|host| draining.contains(host)));
    Ok(members)
}
