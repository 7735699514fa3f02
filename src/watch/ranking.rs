//! Which tasks leave. Every task works this out alike, from what ECS tells them all.
//!
//! Of the tasks that may stay, those with the lowest ARNs do, as many as are desired. As the others go, that
//! choice does not change. A task that is being replaced goes as soon as the service can do without it, so
//! a deployment whose new tasks do not start takes no old ones away.

use std::fmt;

use super::scheduler::{Member, Service};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Departure {
    Surplus,
    Outgoing,
    Draining,
    Signalled,
}

impl fmt::Display for Departure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Surplus => "the service has more tasks than it wants",
            Self::Outgoing => "its deployment is being replaced",
            Self::Draining => "its host is draining",
            Self::Signalled => "it got SIGTERM",
        })
    }
}

fn replacement(task: &Member, service: &Service) -> Option<Departure> {
    let outgoing = service.deployments.iter().any(|deployment| deployment.id == task.deployment && deployment.outgoing);
    outgoing.then_some(Departure::Outgoing).or(task.draining.then_some(Departure::Draining))
}

/// Whether the task leaves, where the service's counts alone settle that.
pub fn by_counts(own: &Member, service: &Service) -> Option<Option<Departure>> {
    let running_in = |own_one: bool| {
        let current = service.deployments.iter().filter(|deployment| !deployment.outgoing);
        current
            .filter(|deployment| (deployment.id == own.deployment) == own_one)
            .map(|deployment| deployment.running)
            .max()
    };
    match replacement(own, service) {
        Some(reason) if running_in(false).unwrap_or(0) >= service.least_healthy => Some(Some(reason)),
        Some(_) => (service.running <= service.least_healthy).then_some(None),
        None if service.desired == 0 => Some(Some(Departure::Surplus)),
        None if service.deployments.len() > 1 => (running_in(true).unwrap_or(0) <= service.desired).then_some(None),
        None => (service.running <= service.desired).then_some(None),
    }
}

/// A task that a stale list lacks stays.
pub fn by_rank(own: &Member, members: &[Member], service: &Service) -> Option<Departure> {
    members.iter().find(|member| member.arn == own.arn)?;
    let reason = replacement(own, service);
    let stays_before_own = |other: &&Member| match (reason, replacement(other, service)) {
        (None, None) => other.deployment == own.deployment && other.arn < own.arn,
        (None, Some(_)) => false,
        (Some(_), None) => true,
        (Some(_), Some(_)) => other.arn < own.arn,
    };
    let wanted = if reason.is_some() { service.least_healthy } else { service.desired };
    (members.iter().filter(stays_before_own).count() >= wanted as usize).then_some(reason.unwrap_or(Departure::Surplus))
}
