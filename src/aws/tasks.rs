//! ECS tasks, which both functions read.

use aws_sdk_ecs::types::{DesiredStatus, Task};
use futures::future::try_join_all;

use super::Aws;
use super::pacing::{Limit, Stage};
use crate::failure::Answer;

const TASKS_A_CALL: usize = 100;

#[derive(Clone, Copy)]
pub(super) enum TasksOf<'a> {
    Service(&'a str),
    ContainerInstance(&'a str, &'a DesiredStatus),
}

/// What its containers may call their host, up to the first dot. With `awsvpc` that comes from the task's address, and
/// with `bridge` it is Docker's short id.
pub(super) fn host_names(task: &Task) -> Vec<String> {
    const SHORT_ID: usize = 12;
    let details = task
        .attachments()
        .iter()
        .flat_map(|attachment| attachment.details());
    let of_network = details.filter_map(|detail| match (detail.name()?, detail.value()?) {
        ("privateDnsName", name) => name.split('.').next().map(String::from),
        ("privateIPv4Address", address) => Some(format!("ip-{}", address.replace('.', "-"))),
        _ => None,
    });
    let of_docker = task
        .containers()
        .iter()
        .filter_map(|container| Some(container.runtime_id()?.get(..SHORT_ID)?.into()));
    of_network.chain(of_docker).collect()
}

impl Aws {
    pub(super) async fn task_page(
        &self,
        cluster: &str,
        of: TasksOf<'_>,
        token: Option<String>,
    ) -> Answer<(Vec<String>, Option<String>)> {
        let request = self.ecs.list_tasks().cluster(cluster).set_next_token(token);
        let request = match of {
            TasksOf::Service(name) => request.service_name(name),
            TasksOf::ContainerInstance(arn, status) => request
                .container_instance(arn)
                .desired_status(status.clone()),
        };
        let page = self
            .call(
                Limit::Tasks,
                Stage::LookUp,
                &format!("list tasks in cluster {cluster}"),
                || request.send(),
            )
            .await?;
        Ok((page.task_arns.unwrap_or_default(), page.next_token))
    }

    /// Leaves out the tasks that ECS does not find.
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
