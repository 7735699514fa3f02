//! Lists and describes ECS tasks, for both the scaler and the drainer.

use aws_sdk_ecs::types::{DesiredStatus, Task};
use futures::future::try_join_all;

use super::Aws;
use super::pacing::{Limit, Stage};
use crate::control::pace::Launches;
use crate::failure::Answer;

const TASKS_A_CALL: usize = 100;

/// Whose tasks are listed.
#[derive(Clone, Copy, Debug)]
pub(super) enum TasksOf<'a> {
    #[cfg(feature = "cli")]
    Cluster,
    Service(&'a str),
    ContainerInstance(&'a str, &'a DesiredStatus),
}

/// Returns the names by which a task's containers may know their host, in the form that `brokers` gives a worker's.
///
/// With `awsvpc` the name comes from the task's address. In a VPC without DNS host names it is instead a runtime id,
/// which on Fargate is the task's id, a dash and a number. With `bridge` it is Docker's short id.
pub(super) fn host_names(task: &Task) -> Vec<String> {
    const SHORT_ID: usize = 12;
    let details = task
        .attachments()
        .iter()
        .flat_map(|attachment| attachment.details());
    let network_names = details.filter_map(|detail| match (detail.name()?, detail.value()?) {
        ("privateDnsName", name) => name.split('.').next().map(String::from),
        ("privateIPv4Address", address) => Some(format!("ip-{}", address.replace('.', "-"))),
        _ => None,
    });
    let runtime_ids = task
        .containers()
        .iter()
        .filter_map(|container| container.runtime_id());
    let short_ids = runtime_ids.flat_map(|id| [id.split('-').next(), id.get(..SHORT_ID)]);
    let task_id = task.task_arn().and_then(|arn| arn.rsplit('/').next());
    let ids = short_ids.chain([task_id]).flatten().map(String::from);
    network_names.chain(ids).collect()
}

/// Returns when the tasks were launched, and when they began to run.
pub(super) fn launches(tasks: &[Task]) -> Launches {
    // A task that was stopped before it ran is not pending.
    let launched = tasks
        .iter()
        .filter(|task| task.started_at.is_some() || task.stopping_at.is_none());
    let times = launched.filter_map(|task| {
        let started = task.started_at.map(|time| time.as_secs_f64());
        Some((task.created_at?.as_secs_f64(), started))
    });
    times.collect()
}

impl Aws {
    /// Returns one page of task ARNs, and the token of the next page.
    pub(super) async fn task_page(
        &self,
        cluster: &str,
        owner: TasksOf<'_>,
        token: Option<String>,
    ) -> Answer<(Vec<String>, Option<String>)> {
        let key = format!("page {token:?} of {owner:?} in {cluster}");
        let request = self.ecs.list_tasks().cluster(cluster).set_next_token(token);
        let request = match owner {
            #[cfg(feature = "cli")]
            TasksOf::Cluster => request,
            TasksOf::Service(name) => request.service_name(name),
            TasksOf::ContainerInstance(arn, status) => request
                .container_instance(arn)
                .desired_status(status.clone()),
        };
        let what = &format!("list tasks in cluster {cluster}");
        let read = self.call(Limit::Tasks, Stage::LookUp, what, || request.send());
        let page = self.memo.once(&key, read).await?;
        Ok((page.task_arns.unwrap_or_default(), page.next_token))
    }

    /// Describes tasks, and leaves out those that ECS does not find.
    pub(super) async fn tasks(&self, cluster: &str, arns: &[String]) -> Answer<Vec<Task>> {
        let what = &format!("describe tasks in cluster {cluster}");
        let batches = arns.chunks(TASKS_A_CALL).map(|arns| {
            self.call(Limit::Tasks, Stage::LookUp, what, || {
                self.ecs
                    .describe_tasks()
                    .cluster(cluster)
                    .set_tasks(Some(arns.to_vec()))
                    .send()
            })
        });
        Ok(try_join_all(batches)
            .await?
            .into_iter()
            .flat_map(|batch| batch.tasks.unwrap_or_default())
            .collect())
    }
}
