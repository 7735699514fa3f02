//! Which tasks leave. Every task works this out alike, from what ECS tells them all.
//!
//! The oldest tasks stay, taken from each zone in turn, and the unhealthy come last. As the others go, that choice
//! does not change. A task makes way only for tasks that work, so a release that fails takes no old ones away.

use std::collections::HashMap;
use std::fmt;

use super::scheduler::{Deployment, Health, Member, Service};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Departure {
    Surplus,
    Outgoing,
    Draining,
    Expiring,
    Stopping,
    WorkerEnded,
}

impl Departure {
    /// It was the agent's own decision.
    pub fn is_a_choice(self) -> bool {
        !matches!(self, Self::Stopping | Self::WorkerEnded)
    }
}

impl fmt::Display for Departure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Surplus => "the service has more tasks than it wants",
            Self::Outgoing => "its deployment is being replaced",
            Self::Draining => "its host is draining",
            Self::Expiring => "ECS does not renew its protection",
            Self::Stopping => "it is being stopped",
            Self::WorkerEnded => "the worker has ended, and left other processes behind",
        })
    }
}

fn deployment<'a>(task: &Member, service: &'a Service) -> Option<&'a Deployment> {
    service
        .deployments
        .iter()
        .find(|deployment| deployment.id == task.deployment)
}

fn replacement(task: &Member, service: &Service) -> Option<Departure> {
    // A deployment that has succeeded early may be the only one listed, while the tasks that it replaces still run.
    let is_forgotten = task.deployment.starts_with("ecs-svc/") && !service.deployments.is_empty();
    let outgoing = deployment(task, service).map_or(is_forgotten, |deployment| deployment.outgoing);
    outgoing
        .then_some(Departure::Outgoing)
        .or(task.draining.then_some(Departure::Draining))
}

fn desired(task: &Member, service: &Service) -> u32 {
    deployment(task, service)
        .and_then(|deployment| deployment.desired)
        .unwrap_or(service.desired)
}

/// Whether the task leaves, where the service's counts alone settle that.
pub fn by_counts(own: &Member, service: &Service) -> Option<Option<Departure>> {
    let alike =
        deployment(own, service).filter(|own| service.deployments.len() > 1 || own.running > 0);
    match replacement(own, service) {
        Some(reason) if service.least_healthy == 0 => Some(Some(reason)),
        Some(_) => (service.running <= service.least_healthy).then_some(None),
        None if desired(own, service) == 0 => Some(Some(Departure::Surplus)),
        None => (alike.map_or(service.running, |own| own.running) <= desired(own, service))
            .then_some(None),
    }
}

/// A task that a stale list lacks stays.
pub fn by_rank(own: &Member, members: &[Member], service: &Service) -> Option<Departure> {
    let reason = replacement(own, service);
    // A task that stays competes only within its deployment.
    let competes = |other: &&Member| {
        reason.is_some()
            || (other.deployment == own.deployment && replacement(other, service).is_none())
    };
    let mut tasks: Vec<&Member> = members.iter().filter(competes).collect();
    tasks.sort_by_key(|task| (task.started_at, &task.arn));
    let mut counted = HashMap::new();
    let mut ranked: Vec<_> = (tasks.into_iter().enumerate())
        .map(|(age, task)| {
            let class = (
                replacement(task, service).is_some(),
                task.health == Health::Unhealthy,
            );
            let place_in_zone = *counted
                .entry((class, &task.zone))
                .and_modify(|place| *place += 1)
                .or_insert(0);
            (class, place_in_zone, age, task)
        })
        .collect();
    ranked.sort_by_key(|&(class, place_in_zone, age, _)| (class, place_in_zone, age));
    let place = ranked.iter().position(|(.., task)| task.arn == own.arn)?;
    let health = ranked[place].3.health;
    let is_as_good = |task: &Member| {
        task.health == Health::Working
            || (task.health == health && replacement(task, service) == reason)
    };
    let staying = ranked[..place]
        .iter()
        .filter(|(.., task)| is_as_good(task))
        .count();
    let wanted = if reason.is_some() {
        service.least_healthy
    } else {
        desired(own, service)
    };
    (staying >= wanted as usize).then_some(reason.unwrap_or(Departure::Surplus))
}

#[cfg(test)]
mod tests {
    use super::Health::{Unhealthy, Unproven, Working};
    use super::*;

    #[test]
    fn a_task_whose_deployment_is_no_longer_listed_makes_way_and_its_successors_stay() {
        let member = |deployment: &str, age| Member {
            arn: format!("{age}"),
            deployment: deployment.into(),
            started_at: age,
            health: Working,
            ..Member::default()
        };
        let members = [member("ecs-svc/1", 0), member("ecs-svc/2", 1)];
        let deployments = vec![Deployment {
            id: "ecs-svc/2".into(),
            outgoing: false,
            running: 1,
            desired: None,
        }];
        let service = Service {
            desired: 1,
            running: 2,
            least_healthy: 1,
            deployments,
            ..Service::default()
        };
        assert_eq!(
            members
                .each_ref()
                .map(|own| by_rank(own, &members, &service)),
            [Some(Departure::Outgoing), None]
        );
    }

    /// Tasks are (deployment, zone, health), the oldest first. Returns the places of those that leave.
    fn leavers(desired: u32, primary: &str, tasks: &[(&str, &str, Health)]) -> Vec<usize> {
        let member = |(age, &(deployment, zone, health)): (usize, &(&str, &str, Health))| Member {
            arn: (99 - age).to_string(),
            deployment: deployment.into(),
            zone: zone.into(),
            started_at: age as i64,
            health,
            ..Member::default()
        };
        let members: Vec<Member> = tasks.iter().enumerate().map(member).collect();
        let deployments = ["old", "new"].map(|id| Deployment {
            id: id.into(),
            outgoing: id != primary,
            running: tasks.iter().filter(|task| task.0 == id).count() as u32,
            desired: None,
        });
        let running = tasks.len() as u32;
        let service = Service {
            desired,
            running,
            least_healthy: desired,
            deployments: deployments.into(),
            ..Service::default()
        };
        let leaves = |own: &Member| {
            by_counts(own, &service).unwrap_or_else(|| by_rank(own, &members, &service))
        };
        (0..tasks.len())
            .filter(|&place| leaves(&members[place]).is_some())
            .collect()
    }

    #[test]
    fn old_tasks_make_way_only_for_new_ones_that_work() {
        let with = |healths: [Health; 3]| {
            leavers(
                3,
                "new",
                &[
                    [("old", "a", Working); 3],
                    healths.map(|health| ("new", "a", health)),
                ]
                .concat(),
            )
        };
        assert_eq!(with([Unproven; 3]), [0; 0]);
        assert_eq!(with([Unhealthy; 3]), [0; 0]);
        assert_eq!(with([Unproven, Working, Unhealthy]), [2]);
        assert_eq!(with([Working; 3]), [0, 1, 2]);
    }

    #[test]
    fn an_unhealthy_task_goes_once_its_replacement_works_and_no_healthy_one_goes_for_it() {
        let with = |third| {
            leavers(
                2,
                "old",
                &[
                    ("old", "a", Unhealthy),
                    ("old", "a", Working),
                    ("old", "a", third),
                ],
            )
        };
        assert_eq!((with(Unproven), with(Working)), (vec![], vec![0]));
    }

    #[test]
    fn the_task_that_rebalancing_starts_stays_and_one_of_the_fullest_zone_goes() {
        let with = |extra| {
            leavers(
                3,
                "old",
                &[&[("old", "a", Working); 3][..], &[("old", "b", extra)]].concat(),
            )
        };
        assert_eq!((with(Unproven), with(Working)), (vec![], vec![2]));
    }
}
