//! The ECS check: an instance is busy until each of its tasks has stopped.

use std::collections::HashMap;

use futures::{StreamExt, stream};

use super::check::Finding;
use super::fleet::{ContainerInstance, Fleet, LiveTask};
use crate::config::{GroupConfig, last_part};
use crate::failure::Answer;

/// A finding names at most this many tasks, and counts the rest.
const MOST_TASKS_NAMED: usize = 5;
/// An instance takes three calls. When ECS's rate limit allows too few for all, it is better to finish
/// some instances than to begin every one.
const INSTANCES_AT_ONCE: usize = 16;

/// Checks the tasks on each instance, and returns an answer for each, in order. With `may_drain`, the instances are
/// first set to DRAINING, since ECS could otherwise place a task on one that was just found empty.
pub async fn check(
    fleet: &impl Fleet,
    group: &GroupConfig,
    cluster: &str,
    instances: &[&str],
    may_drain: bool,
) -> Vec<Answer<Finding>> {
    let registrations = match fleet.container_instances(cluster, instances).await {
        Ok(registrations) => registrations,
        Err(failure) => return vec![Err(failure); instances.len()],
    };
    let to_drain: Vec<&str> = registrations
        .iter()
        .filter(|registration| may_drain && registration.accepts_tasks)
        .map(|registration| registration.arn.as_str())
        .collect();
    let answers = fleet.set_draining(cluster, &to_drain).await;
    let drain_answers: HashMap<&str, Answer<()>> = to_drain.into_iter().zip(answers).collect();

    let checks = instances.iter().map(|&instance| {
        let registrations = registrations
            .iter()
            .filter(move |registration| registration.instance == instance);
        check_instance(fleet, group, cluster, registrations, &drain_answers)
    });
    stream::iter(checks)
        .buffered(INSTANCES_AT_ONCE)
        .collect()
        .await
}

/// Checks the tasks of one instance, which may be registered with the cluster any number of times. The check fails
/// if the instance could not be set to DRAINING.
async fn check_instance(
    fleet: &impl Fleet,
    group: &GroupConfig,
    cluster: &str,
    registrations: impl Iterator<Item = &ContainerInstance>,
    drain_answers: &HashMap<&str, Answer<()>>,
) -> Answer<Finding> {
    let mut tasks = Vec::new();
    let mut is_connected = true;
    for registration in registrations {
        if let Some(Err(failure)) = drain_answers.get(registration.arn.as_str()) {
            return Err(failure.clone());
        }
        is_connected &= registration.connected;
        tasks.extend(fleet.live_tasks(cluster, &registration.arn).await?);
    }
    tasks.retain(|task| !is_ignored(group, task));
    Ok(if tasks.is_empty() {
        Finding::Idle
    } else if is_connected {
        Finding::Busy(describe(&tasks))
    } else {
        Finding::Unknown(format!(
            "the ECS agent is disconnected; it last reported {}",
            describe(&tasks)
        ))
    })
}

/// Returns true if the entry's `ignore_tasks` names the task's family or service.
fn is_ignored(group: &GroupConfig, task: &LiveTask) -> bool {
    group
        .ignore_tasks
        .iter()
        .any(|name| match name.split_once(':') {
            Some(("family", family)) => task.family == family,
            Some(("service", service)) => task.service.as_deref() == Some(service),
            _ => task.family == *name || task.service.as_deref() == Some(last_part(name)),
        })
}

/// Lists the tasks in words, for a finding.
fn describe(tasks: &[LiveTask]) -> String {
    let mut parts = Vec::new();
    for task in tasks.iter().take(MOST_TASKS_NAMED) {
        let name = task.service.as_ref().unwrap_or(&task.family);
        parts.push(format!("{name} {} ({})", task.id, task.status));
    }
    if tasks.len() > MOST_TASKS_NAMED {
        parts.push(format!("and {} more", tasks.len() - MOST_TASKS_NAMED));
    }
    format!("ECS tasks: {}", parts.join(", "))
}
