//! Decides which tasks of a service leave.
//!
//! The agents never talk to each other. Each ranks the tasks by the same rule, from what ECS tells them all, so
//! exactly the surplus leaves. The oldest tasks stay, taken from each zone in turn, and the unhealthy rank last. The
//! tasks that stay keep their ranks as the others go. A task makes way only for tasks that work, so a release that
//! fails takes no old task away.

use std::collections::HashMap;
use std::fmt;

use super::scheduler::{Deployment, Health, Service, Task};

/// Why a task leaves. Its `Display` completes "the task leaves because ...".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LeaveReason {
    Surplus,
    Outgoing,
    Draining,
    Expiring,
    Stopping,
    WorkerEnded,
}

impl LeaveReason {
    /// Returns true if the agent decided to leave, and was not forced to by ECS or by the worker's end.
    pub fn is_agents_choice(self) -> bool {
        !matches!(self, Self::Stopping | Self::WorkerEnded)
    }
}

impl fmt::Display for LeaveReason {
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

/// What the service's counts alone say about whether a task leaves.
pub enum Outlook {
    /// The task leaves for this reason, or stays if there is none.
    Settled(Option<LeaveReason>),
    /// Some tasks may have to leave, and only [`by_rank`] can say whether this task is one of them.
    DependsOnRank,
}

/// Decides whether the task leaves, as far as that is possible without listing the other tasks.
pub fn by_counts(task: &Task, service: &Service) -> Outlook {
    if let Some(reason) = reason_to_replace(task, service) {
        return if service.minimum_healthy == 0 {
            Outlook::Settled(Some(reason))
        } else if service.running <= service.minimum_healthy {
            Outlook::Settled(None)
        } else {
            Outlook::DependsOnRank
        };
    }
    let desired = desired_count(task, service);
    // Where the only deployment counts no running task, not even this one, the service's count stands in for it.
    let running = match deployment_of(task, service) {
        Some(deployment) if service.deployments.len() > 1 || deployment.running > 0 => {
            deployment.running
        }
        _ => service.running,
    };
    if desired == 0 {
        Outlook::Settled(Some(LeaveReason::Surplus))
    } else if running <= desired {
        Outlook::Settled(None)
    } else {
        Outlook::DependsOnRank
    }
}

/// Returns why the task leaves, which it does if enough tasks that can stand in for it rank above it. A task that
/// is missing from `all_tasks` stays, since the list is then stale.
pub fn by_rank(task: &Task, all_tasks: &[Task], service: &Service) -> Option<LeaveReason> {
    let reason = reason_to_replace(task, service);
    // A task that is being replaced competes with every task, and any other only within its deployment.
    let competitors = all_tasks.iter().filter(|other| {
        reason.is_some()
            || (other.deployment == task.deployment && reason_to_replace(other, service).is_none())
    });
    let ranked = rank(competitors.collect(), service);
    let place = ranked.iter().position(|other| other.arn == task.arn)?;
    let health = ranked[place].health;
    // A task that does not work can stand in only for one that is in the same state.
    let stand_ins = ranked[..place].iter().filter(|other| {
        other.health == Health::Working
            || (other.health == health && reason_to_replace(other, service) == reason)
    });
    let needed = match reason {
        Some(_) => service.minimum_healthy,
        None => desired_count(task, service),
    };
    if stand_ins.count() < needed as usize {
        return None;
    }
    Some(reason.unwrap_or(LeaveReason::Surplus))
}

/// The first thing by which tasks are ranked. The derived order puts the tasks with the best claim to stay first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Class {
    is_being_replaced: bool,
    is_unhealthy: bool,
}

/// Sorts the tasks so that those with the best claim to stay come first. Within a class, the oldest task of every
/// zone comes before the second oldest of any zone, and so on, which keeps the zones balanced.
fn rank<'a>(mut tasks: Vec<&'a Task>, service: &Service) -> Vec<&'a Task> {
    tasks.sort_by_key(|task| (task.started_at, &task.arn));
    let mut counts_by_zone: HashMap<(Class, &str), usize> = HashMap::new();
    let mut ranked = Vec::new();
    for task in tasks {
        let class = Class {
            is_being_replaced: reason_to_replace(task, service).is_some(),
            is_unhealthy: task.health == Health::Unhealthy,
        };
        let place_in_zone = counts_by_zone.entry((class, &task.zone)).or_default();
        *place_in_zone += 1;
        ranked.push((class, *place_in_zone, task));
    }
    // The sort is stable, so the older of two tasks with the same key stays ahead.
    ranked.sort_by_key(|&(class, place_in_zone, _)| (class, place_in_zone));
    ranked.into_iter().map(|(_, _, task)| task).collect()
}

/// Returns why ECS wants to replace the task with another, if it does.
fn reason_to_replace(task: &Task, service: &Service) -> Option<LeaveReason> {
    let is_outgoing = match deployment_of(task, service) {
        Some(deployment) => deployment.outgoing,
        // A deployment that has succeeded early may be the only one listed, while the tasks that it replaces still run.
        None => task.deployment.starts_with("ecs-svc/") && !service.deployments.is_empty(),
    };
    if is_outgoing {
        Some(LeaveReason::Outgoing)
    } else if task.on_draining_host {
        Some(LeaveReason::Draining)
    } else {
        None
    }
}

/// Returns the desired count of the task's task set, or else of its service.
fn desired_count(task: &Task, service: &Service) -> u32 {
    deployment_of(task, service)
        .and_then(|deployment| deployment.desired)
        .unwrap_or(service.desired)
}

fn deployment_of<'a>(task: &Task, service: &'a Service) -> Option<&'a Deployment> {
    service
        .deployments
        .iter()
        .find(|deployment| deployment.id == task.deployment)
}

#[cfg(test)]
mod tests {
    use super::Health::{Unhealthy, Unproven, Working};
    use super::*;

    const NOBODY: [usize; 0] = [];

    /// Returns a task for each deployment, zone and health, the oldest first. Their ARNs sort the other way.
    fn tasks(rows: &[(&str, &str, Health)]) -> Vec<Task> {
        rows.iter()
            .enumerate()
            .map(|(index, &(deployment, zone, health))| Task {
                arn: (99 - index).to_string(),
                deployment: deployment.into(),
                zone: zone.into(),
                started_at: index as i64,
                health,
                ..Task::default()
            })
            .collect()
    }

    /// Returns the indices of the tasks that leave a service with the deployments `old` and `new`.
    fn leaving(desired: u32, primary: &str, rows: &[(&str, &str, Health)]) -> Vec<usize> {
        let tasks = tasks(rows);
        let deployments = ["old", "new"].map(|id| Deployment {
            id: id.into(),
            outgoing: id != primary,
            running: tasks.iter().filter(|task| task.deployment == id).count() as u32,
            desired: None,
        });
        let service = Service {
            desired,
            running: tasks.len() as u32,
            minimum_healthy: desired,
            deployments: deployments.into(),
            ..Service::default()
        };
        let leave_reason = |task| match by_counts(task, &service) {
            Outlook::Settled(reason) => reason,
            Outlook::DependsOnRank => by_rank(task, &tasks, &service),
        };
        (0..tasks.len())
            .filter(|&index| leave_reason(&tasks[index]).is_some())
            .collect()
    }

    #[test]
    fn a_task_whose_deployment_is_no_longer_listed_makes_way_and_its_successors_stay() {
        let tasks = tasks(&[("ecs-svc/1", "a", Working), ("ecs-svc/2", "a", Working)]);
        let deployments = vec![Deployment {
            id: "ecs-svc/2".into(),
            outgoing: false,
            running: 1,
            desired: None,
        }];
        let service = Service {
            desired: 1,
            running: 2,
            minimum_healthy: 1,
            deployments,
            ..Service::default()
        };
        let leave_reason = |task| by_rank(task, &tasks, &service);
        assert_eq!(leave_reason(&tasks[0]), Some(LeaveReason::Outgoing));
        assert_eq!(leave_reason(&tasks[1]), None);
    }

    #[test]
    fn old_tasks_make_way_only_for_new_ones_that_work() {
        let with_new_tasks = |healths: [Health; 3]| {
            let old = [("old", "a", Working); 3];
            let new = healths.map(|health| ("new", "a", health));
            leaving(3, "new", &[old, new].concat())
        };
        assert_eq!(with_new_tasks([Unproven; 3]), NOBODY);
        assert_eq!(with_new_tasks([Unhealthy; 3]), NOBODY);
        assert_eq!(with_new_tasks([Unproven, Working, Unhealthy]), [2]);
        assert_eq!(with_new_tasks([Working; 3]), [0, 1, 2]);
    }

    #[test]
    fn an_unhealthy_task_goes_once_its_replacement_works_and_no_healthy_one_goes_for_it() {
        let with_replacement = |health| {
            let rows = [Unhealthy, Working, health].map(|health| ("old", "a", health));
            leaving(2, "old", &rows)
        };
        assert_eq!(with_replacement(Unproven), NOBODY);
        assert_eq!(with_replacement(Working), [0]);
    }

    #[test]
    fn the_task_that_rebalancing_starts_stays_and_one_of_the_fullest_zone_goes() {
        let with_task_in_other_zone = |health| {
            let mut rows = vec![("old", "a", Working); 3];
            rows.push(("old", "b", health));
            leaving(3, "old", &rows)
        };
        assert_eq!(with_task_in_other_zone(Unproven), NOBODY);
        assert_eq!(with_task_in_other_zone(Working), [2]);
    }
}
