//! Implements the drainer's [`Fleet`] with Auto Scaling and ECS.

use std::collections::HashSet;

use aws_sdk_autoscaling::types as autoscaling_types;
use aws_sdk_ecs::types::{self as ecs_types, ContainerInstanceStatus, DesiredStatus};
use futures::future::try_join_all;

use super::Aws;
use super::call::{all_pages, in_batches};
use super::groups::{TERMINATING, timing};
use super::pacing::{Limit, Stage};
use super::tasks::TasksOf;
use crate::config::{GroupConfig, OnDeadline, last_part};
use crate::drainer::{
    ContainerInstance, Fleet, GroupInstances, Hook, Instance, LeavingTimes, LiveTask,
};
use crate::failure::{Answer, Failure};

/// This many instance ids fit into one of ECS's filters, which may be 2,000 characters long.
const IDS_A_FILTER: usize = 50;
/// ECS sets at most this many container instances to DRAINING in one call.
const DRAINS_A_CALL: usize = 10;
/// An activity that began more than this many seconds ago is over, since no hook holds an instance for so long.
const OLDEST_OPEN_ACTIVITY: i64 = Hook::LONGEST_HOLD.0 as i64 + 3600;

impl Aws {
    /// Lists the instances in the group's warm pool.
    async fn warm_pool(&self, group: &str) -> Answer<Vec<autoscaling_types::Instance>> {
        let what = &format!("describe the warm pool of group {group}");
        all_pages(async |token| {
            let send = || {
                self.autoscaling
                    .describe_warm_pool()
                    .auto_scaling_group_name(group)
                    .set_next_token(token)
                    .send()
            };
            let page = self.call(Limit::Groups, Stage::Observe, what, send).await?;
            Ok((page.instances.unwrap_or_default(), page.next_token))
        })
        .await
    }

    /// Returns the cluster's registrations of as many instances as fit into one filter.
    async fn registrations(&self, cluster: &str, ids: &[&str]) -> Answer<Vec<ContainerInstance>> {
        let what = &format!("look up container instances in cluster {cluster}");
        let filter = &format!("ec2InstanceId in ['{}']", ids.join("','"));
        let descriptions = all_pages(async |token| {
            let list = || {
                self.ecs
                    .list_container_instances()
                    .cluster(cluster)
                    .filter(filter)
                    .set_next_token(token)
                    .send()
            };
            let page = self.call(Limit::Tasks, Stage::LookUp, what, list).await?;
            let arns = page.container_instance_arns.unwrap_or_default();
            if arns.is_empty() {
                return Ok((Vec::new(), page.next_token));
            }
            let describe = || {
                self.ecs
                    .describe_container_instances()
                    .cluster(cluster)
                    .set_container_instances(Some(arns))
                    .send()
            };
            let described = self
                .call(Limit::Tasks, Stage::LookUp, what, describe)
                .await?;
            if let Some(failure) = described.failures().first() {
                return Err(item_failure(what, failure));
            }
            let descriptions = described.container_instances.unwrap_or_default();
            Ok((descriptions, page.next_token))
        })
        .await?;
        Ok(descriptions
            .into_iter()
            .filter_map(to_container_instance)
            .filter(|registration| ids.contains(&registration.instance.as_str()))
            .collect())
    }
}

impl Fleet for Aws {
    async fn hook(&self, group: &GroupConfig) -> Answer<Hook> {
        let GroupConfig { group, hook, .. } = group;
        let what = &format!("describe the hooks of group {group}");
        let send = || {
            self.autoscaling
                .describe_lifecycle_hooks()
                .auto_scaling_group_name(group)
                .send()
        };
        let described = self.call(Limit::Groups, Stage::Observe, what, send).await?;
        let found = described.lifecycle_hooks().iter().find(|candidate| {
            candidate.lifecycle_hook_name() == Some(hook)
                && candidate.lifecycle_transition() == Some(TERMINATING)
        });
        let found = found.ok_or_else(|| {
            Failure::missing(format!(
                "group {group} has no terminate hook named {hook}; add it with `aws autoscaling put-lifecycle-hook`"
            ))
        })?;
        Ok(timing(found))
    }

    async fn group_instances(&self, group: &str) -> Answer<GroupInstances> {
        let described = self.group(group, Stage::Observe).await?;
        let has_warm_pool =
            described.warm_pool_configuration.is_some() || described.warm_pool_size.is_some();
        let mut instances = described.instances.unwrap_or_default();
        let mut warm_pool_failure = None;
        if has_warm_pool {
            match self.warm_pool(group).await {
                Ok(pooled) => instances.extend(pooled),
                Err(failure) => warm_pool_failure = Some(failure),
            }
        }
        Ok(GroupInstances {
            instances: instances.iter().filter_map(to_instance).collect(),
            warm_pool_failure,
        })
    }

    /// Reads the group's activities, the newest first. Auto Scaling keeps six weeks of them, so the search ends once
    /// every instance is found or the activities are too old to be unfinished.
    async fn leaving_times(&self, group: &str, instances: &[&str]) -> LeavingTimes {
        let what = &format!("describe the activities of group {group}");
        let wanted: HashSet<&str> = instances.iter().copied().collect();
        let too_old = jiff::Timestamp::now().as_second() - OLDEST_OPEN_ACTIVITY;
        let mut times = LeavingTimes::default();
        let mut token = None;
        loop {
            let send = || {
                self.autoscaling
                    .describe_scaling_activities()
                    .auto_scaling_group_name(group)
                    .set_next_token(token)
                    .send()
            };
            let page = match self.call(Limit::Groups, Stage::Prepare, what, send).await {
                Ok(page) => page,
                Err(failure) => {
                    times.failure = Some(failure);
                    return times;
                }
            };
            for activity in page.activities() {
                if let Some(id) = instance_being_removed(activity, &wanted)
                    && let Some(start) = activity.start_time
                {
                    times.by_instance.entry(id.into()).or_insert(start.secs());
                }
            }
            let oldest_start = page.activities().last().and_then(|last| last.start_time);
            let rest_is_too_old = oldest_start.is_some_and(|start| start.secs() < too_old);
            token = page.next_token;
            if token.is_none() || rest_is_too_old || times.by_instance.len() == instances.len() {
                return times;
            }
        }
    }

    async fn heartbeat(&self, group: &GroupConfig, instance: &str) -> Answer<()> {
        let what = &format!("record a heartbeat for {instance}");
        let send = || {
            self.autoscaling
                .record_lifecycle_action_heartbeat()
                .auto_scaling_group_name(&group.group)
                .lifecycle_hook_name(&group.hook)
                .instance_id(instance)
                .send()
        };
        self.call(Limit::Groups, Stage::LookUp, what, send).await?;
        Ok(())
    }

    async fn complete(
        &self,
        group: &GroupConfig,
        instance: &str,
        result: OnDeadline,
    ) -> Answer<()> {
        let what = &format!("complete the lifecycle action of {instance}");
        let result = match result {
            OnDeadline::Continue => "CONTINUE",
            OnDeadline::Abandon => "ABANDON",
        };
        let send = || {
            self.autoscaling
                .complete_lifecycle_action()
                .auto_scaling_group_name(&group.group)
                .lifecycle_hook_name(&group.hook)
                .instance_id(instance)
                .lifecycle_action_result(result)
                .send()
        };
        self.call(Limit::Groups, Stage::Finish, what, send).await?;
        Ok(())
    }

    async fn container_instances(
        &self,
        cluster: &str,
        instances: &[&str],
    ) -> Answer<Vec<ContainerInstance>> {
        let batches = instances
            .chunks(IDS_A_FILTER)
            .map(|ids| self.registrations(cluster, ids));
        Ok(try_join_all(batches).await?.into_iter().flatten().collect())
    }

    async fn set_draining(&self, cluster: &str, container_instances: &[&str]) -> Vec<Answer<()>> {
        let what = &format!("set container instances DRAINING in cluster {cluster}");
        let drain_batch = async |arns: Vec<&&str>| {
            let send = || {
                self.ecs
                    .update_container_instances_state()
                    .cluster(cluster)
                    .status(ContainerInstanceStatus::Draining)
                    .set_container_instances(Some(arns.iter().map(ToString::to_string).collect()))
                    .send()
            };
            let output = self
                .call(Limit::Draining, Stage::LookUp, what, send)
                .await?;
            let answers = arns.iter().map(|&&arn| {
                let mut failures = output.failures().iter();
                match failures.find(|failure| failure.arn() == Some(arn)) {
                    Some(failure) => Err(item_failure(what, failure)),
                    None => Ok(()),
                }
            });
            Ok(answers.collect())
        };
        in_batches(container_instances, DRAINS_A_CALL, |_| (), drain_batch).await
    }

    async fn live_tasks(&self, cluster: &str, container_instance: &str) -> Answer<Vec<LiveTask>> {
        // ECS lists tasks by their desired status. In this order, a task that is told to stop between the two calls
        // is listed twice rather than missed.
        let mut arns = Vec::new();
        for status in [DesiredStatus::Running, DesiredStatus::Stopped] {
            let selection = TasksOf::ContainerInstance(container_instance, &status);
            let listed = all_pages(async |token| self.task_page(cluster, selection, token).await);
            arns.extend(listed.await?);
        }
        arns.sort();
        arns.dedup();
        let tasks = self.tasks(cluster, &arns).await?;
        if tasks.len() < arns.len() {
            return Err(Failure::other(format!(
                "ECS listed {} tasks, but described only {}",
                arns.len(),
                tasks.len()
            )));
        }
        Ok(tasks
            .iter()
            .filter(|task| !matches!(task.last_status(), Some("STOPPED" | "DELETED")))
            .map(to_live_task)
            .collect())
    }
}

/// Returns the wanted instance that the activity is still taking out of service. Only an activity's description
/// names its instance, as in "Terminating EC2 instance: i-0abc".
fn instance_being_removed<'a>(
    activity: &'a autoscaling_types::Activity,
    wanted: &HashSet<&str>,
) -> Option<&'a str> {
    let description = activity.description()?;
    if activity.end_time.is_some() || description.starts_with("Launching") {
        return None;
    }
    description
        .split(|letter: char| !(letter.is_ascii_alphanumeric() || letter == '-'))
        .find(|word| wanted.contains(word))
}

fn to_instance(instance: &autoscaling_types::Instance) -> Option<Instance> {
    let health = instance.health_status().unwrap_or_default();
    Some(Instance {
        id: instance.instance_id()?.into(),
        state: instance.lifecycle_state()?.as_str().into(),
        healthy: !health.eq_ignore_ascii_case("unhealthy"),
    })
}

fn to_container_instance(described: ecs_types::ContainerInstance) -> Option<ContainerInstance> {
    Some(ContainerInstance {
        accepts_tasks: described.status() == Some("ACTIVE"),
        connected: described.agent_connected,
        instance: described.ec2_instance_id?,
        arn: described.container_instance_arn?,
    })
}

fn to_live_task(task: &ecs_types::Task) -> LiveTask {
    let definition = last_part(task.task_definition_arn().unwrap_or_default());
    let group = task.group().unwrap_or_default();
    LiveTask {
        id: last_part(task.task_arn().unwrap_or_default()).into(),
        family: definition.split(':').next().unwrap_or_default().into(),
        service: group.strip_prefix("service:").map(str::to_owned),
        status: task.last_status().unwrap_or_default().into(),
    }
}

/// Converts the failure that ECS reports for one item of a call that otherwise succeeded.
fn item_failure(what: &str, failure: &ecs_types::Failure) -> Failure {
    let reason = failure.reason().unwrap_or_default();
    Failure::other(format!("cannot {what}: {reason}"))
}
