//! The ECS check: an instance is busy until each of its tasks has really stopped.

use futures::StreamExt;

use super::check::Finding;
use super::fleet::{Fleet, LiveTask};
use crate::config::{GroupConfig, last_part};
use crate::failure::Answer;

/// Tasks that a finding names; the rest are counted.
const NAMED: usize = 5;
/// An instance takes three calls. When ECS's rate limit allows too few for all, it is better to finish
/// some instances than to begin every one.
const AT_ONCE: usize = 16;

/// One answer for each instance, in order.
pub async fn check(
    fleet: &impl Fleet,
    group: &GroupConfig,
    cluster: &str,
    instances: &[&str],
    may_drain: bool,
) -> Vec<Answer<Finding>> {
    let registered = match fleet.container_instances(cluster, instances).await {
        Ok(registered) => registered,
        Err(failure) => return vec![Err(failure); instances.len()],
    };
    // Until it drains, an empty instance may still be given a task.
    let open: Vec<&str> = registered
        .iter()
        .filter(|found| may_drain && !found.draining)
        .map(|found| found.arn.as_str())
        .collect();
    let drained = fleet.drain(cluster, &open).await;
    let checks = instances.iter().map(async |&instance| {
        let (mut work, mut connected) = (Vec::new(), true);
        for found in registered.iter().filter(|found| found.instance == instance) {
            open.iter()
                .position(|&arn| arn == found.arn)
                .map_or(Ok(()), |index| drained[index].clone())?;
            connected &= found.connected;
            work.extend(
                fleet
                    .live_tasks(cluster, &found.arn)
                    .await?
                    .into_iter()
                    .filter(|task| !is_ignored(group, task)),
            );
        }
        Ok(finding(&work, connected))
    });
    futures::stream::iter(checks)
        .buffered(AT_ONCE)
        .collect()
        .await
}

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

fn finding(work: &[LiveTask], connected: bool) -> Finding {
    if work.is_empty() {
        return Finding::Idle;
    }
    let named = work.iter().take(NAMED).map(|task| {
        format!(
            "{} {} ({})",
            task.service.as_ref().unwrap_or(&task.family),
            task.id,
            task.status
        )
    });
    let others = (work.len() > NAMED).then(|| format!("and {} more", work.len() - NAMED));
    let tasks = format!(
        "ECS tasks: {}",
        named.chain(others).collect::<Vec<_>>().join(", ")
    );
    if connected {
        Finding::Busy(tasks)
    } else {
        Finding::Unknown(format!(
            "the ECS agent is disconnected; it last reported {tasks}"
        ))
    }
}
