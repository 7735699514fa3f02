//! Auto Scaling groups and container instances: the drainer's [`Fleet`].

use std::collections::HashSet;

use aws_sdk_autoscaling::types;
use aws_sdk_ecs::types::{ContainerInstanceStatus, DesiredStatus};
use futures::future::try_join_all;

use super::Aws;
use super::call::{all_pages, in_batches};
use super::groups::{TERMINATING, timing};
use super::pacing::{Limit, Stage};
use super::tasks::TasksOf;
use crate::config::{GroupConfig, OnDeadline, last_part};
use crate::drainer::{ContainerInstance, Fleet, Hook, Instance, LiveTask, Members, Starts};
use crate::failure::{Answer, Failure};

/// Instance ids in one filter, which may be 2,000 characters long.
const IDS_A_FILTER: usize = 50;
const DRAINS_A_CALL: usize = 10;

impl Aws {
    async fn warm_pool(&self, name: &str) -> Answer<Vec<types::Instance>> {
        all_pages(async |token| {
            let send = || {
                self.autoscaling
                    .describe_warm_pool()
                    .auto_scaling_group_name(name)
                    .set_next_token(token)
                    .send()
            };
            let page = self
                .call(
                    Limit::Groups,
                    Stage::Observe,
                    &format!("describe the warm pool of group {name}"),
                    send,
                )
                .await?;
            Ok((page.instances.unwrap_or_default(), page.next_token))
        })
        .await
    }
}

impl Fleet for Aws {
    async fn hook(&self, group: &GroupConfig) -> Answer<Hook> {
        let GroupConfig { group, hook, .. } = group;
        let send = || {
            self.autoscaling
                .describe_lifecycle_hooks()
                .auto_scaling_group_name(group)
                .send()
        };
        let hooks = self
            .call(
                Limit::Groups,
                Stage::Observe,
                &format!("describe the hooks of group {group}"),
                send,
            )
            .await?;
        let found = hooks.lifecycle_hooks().iter().find(|found| {
            found.lifecycle_hook_name() == Some(hook)
                && found.lifecycle_transition() == Some(TERMINATING)
        });
        let found = found.ok_or_else(|| {
            Failure::missing(format!(
                "group {group} has no terminate hook named {hook}; add it with `aws autoscaling put-lifecycle-hook`"
            ))
        })?;
        Ok(timing(found))
    }

    async fn members(&self, group: &str) -> Answer<Members> {
        let described = self.group(group, Stage::Observe).await?;
        let has_pool =
            described.warm_pool_configuration.is_some() || described.warm_pool_size.is_some();
        let pool = if has_pool {
            self.warm_pool(group).await
        } else {
            Ok(Vec::new())
        };
        let instances = described
            .instances()
            .iter()
            .chain(pool.iter().flatten())
            .filter_map(|instance| {
                Some(Instance {
                    id: instance.instance_id()?.into(),
                    state: instance.lifecycle_state()?.as_str().into(),
                    healthy: !instance
                        .health_status()
                        .is_some_and(|status| status.eq_ignore_ascii_case("unhealthy")),
                })
            });
        Ok(Members {
            instances: instances.collect(),
            warm_pool_failure: pool.err(),
        })
    }

    /// Six weeks of activities are kept, newest first, but none lasts longer than a hook can.
    async fn leaving_since(&self, group: &str, instances: &[&str]) -> Starts {
        let (mut starts, mut token) = (Starts::default(), None);
        let (what, wanted) = (
            &format!("describe the activities of group {group}"),
            &HashSet::<_>::from_iter(instances.iter().copied()),
        );
        let too_old = jiff::Timestamp::now().as_second() - Hook::LONGEST.0 as i64 - 3600;
        loop {
            let request = self
                .autoscaling
                .describe_scaling_activities()
                .auto_scaling_group_name(group);
            let page = match self
                .call(Limit::Groups, Stage::Prepare, what, || {
                    request.set_next_token(token).send()
                })
                .await
            {
                Ok(page) => page,
                Err(failure) => {
                    return Starts {
                        failure: Some(failure),
                        ..starts
                    };
                }
            };
            for activity in page
                .activities()
                .iter()
                .filter(|activity| activity.end_time.is_none())
            {
                let description = activity
                    .description()
                    .filter(|text| !text.starts_with("Launching"))
                    .unwrap_or_default();
                let mut words = description
                    .split(|letter: char| !(letter.is_ascii_alphanumeric() || letter == '-'));
                if let (Some(id), Some(start)) = (
                    words.find(|word| wanted.contains(word)),
                    activity.start_time,
                ) {
                    starts.found.entry(id.to_owned()).or_insert(start.secs());
                }
            }
            let past_them = page
                .activities()
                .last()
                .and_then(|last| last.start_time)
                .is_some_and(|start| start.secs() < too_old);
            token = page.next_token;
            if token.is_none() || past_them || starts.found.len() == instances.len() {
                return starts;
            }
        }
    }

    async fn heartbeat(&self, group: &GroupConfig, instance: &str) -> Answer<()> {
        let request = self
            .autoscaling
            .record_lifecycle_action_heartbeat()
            .auto_scaling_group_name(&group.group);
        let send = || {
            request
                .lifecycle_hook_name(&group.hook)
                .instance_id(instance)
                .send()
        };
        self.call(
            Limit::Groups,
            Stage::LookUp,
            &format!("record a heartbeat for {instance}"),
            send,
        )
        .await
        .map(drop)
    }

    async fn complete(
        &self,
        group: &GroupConfig,
        instance: &str,
        result: OnDeadline,
    ) -> Answer<()> {
        let result = if result == OnDeadline::Abandon {
            "ABANDON"
        } else {
            "CONTINUE"
        };
        let request = self
            .autoscaling
            .complete_lifecycle_action()
            .auto_scaling_group_name(&group.group);
        let send = || {
            request
                .lifecycle_hook_name(&group.hook)
                .instance_id(instance)
                .lifecycle_action_result(result)
                .send()
        };
        self.call(
            Limit::Groups,
            Stage::Finish,
            &format!("complete the lifecycle action of {instance}"),
            send,
        )
        .await
        .map(drop)
    }

    async fn container_instances(
        &self,
        cluster: &str,
        instances: &[&str],
    ) -> Answer<Vec<ContainerInstance>> {
        let what = &format!("look up container instances in cluster {cluster}");
        let batch = async |ids: &[&str]| {
            let filter = &format!("ec2InstanceId in ['{}']", ids.join("','"));
            let pages = all_pages(async |token| {
                let send = || {
                    self.ecs
                        .list_container_instances()
                        .cluster(cluster)
                        .filter(filter)
                        .set_next_token(token)
                        .send()
                };
                let page = self.call(Limit::Tasks, Stage::LookUp, what, send).await?;
                let Some(arns) = page.container_instance_arns.filter(|arns| !arns.is_empty())
                else {
                    return Ok((Vec::new(), page.next_token));
                };
                let send = || {
                    self.ecs
                        .describe_container_instances()
                        .cluster(cluster)
                        .set_container_instances(Some(arns))
                        .send()
                };
                let described = self.call(Limit::Tasks, Stage::LookUp, what, send).await?;
                no_failures(what, described.failures())?;
                Ok((
                    described.container_instances.unwrap_or_default(),
                    page.next_token,
                ))
            });
            let found = pages.await?.into_iter().filter_map(|described| {
                Some(ContainerInstance {
                    draining: described.status() != Some("ACTIVE"),
                    connected: described.agent_connected,
                    instance: described
                        .ec2_instance_id
                        .filter(|id| ids.contains(&id.as_str()))?,
                    arn: described.container_instance_arn?,
                })
            });
            Answer::Ok(found.collect::<Vec<_>>())
        };
        Ok(try_join_all(instances.chunks(IDS_A_FILTER).map(batch))
            .await?
            .into_iter()
            .flatten()
            .collect())
    }

    async fn drain(&self, cluster: &str, container_instances: &[&str]) -> Vec<Answer<()>> {
        let what = &format!("set container instances DRAINING in cluster {cluster}");
        let drain = async |batch: Vec<&&str>| {
            let request = self
                .ecs
                .update_container_instances_state()
                .cluster(cluster)
                .status(ContainerInstanceStatus::Draining);
            let send = || {
                request
                    .set_container_instances(Some(batch.iter().map(ToString::to_string).collect()))
                    .send()
            };
            let answer = self
                .call(Limit::Draining, Stage::LookUp, what, send)
                .await?;
            let own = |arn: &str| {
                answer
                    .failures()
                    .iter()
                    .filter(|failure| failure.arn() == Some(arn))
                    .cloned()
                    .collect::<Vec<_>>()
            };
            Ok(batch
                .iter()
                .map(|arn| no_failures(what, &own(arn)))
                .collect())
        };
        in_batches(container_instances, DRAINS_A_CALL, |_| (), drain).await
    }

    async fn live_tasks(&self, cluster: &str, container_instance: &str) -> Answer<Vec<LiveTask>> {
        // Tasks are listed by the status that they should have. In this order, one that is told to stop
        // between the two calls is seen twice and not missed.
        let mut arns = Vec::new();
        for status in [DesiredStatus::Running, DesiredStatus::Stopped] {
            let of = TasksOf::ContainerInstance(container_instance, &status);
            arns.extend(all_pages(async |token| self.task_page(cluster, of, token).await).await?);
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
        let live = tasks
            .iter()
            .filter(|task| !matches!(task.last_status(), Some("STOPPED" | "DELETED")))
            .map(|task| {
                let definition = last_part(task.task_definition_arn().unwrap_or_default());
                LiveTask {
                    id: last_part(task.task_arn().unwrap_or_default()).into(),
                    family: definition.split(':').next().unwrap_or_default().into(),
                    service: task
                        .group()
                        .and_then(|group| group.strip_prefix("service:"))
                        .map(str::to_owned),
                    status: task.last_status().unwrap_or_default().into(),
                }
            });
        Ok(live.collect())
    }
}

fn no_failures(what: &str, failures: &[aws_sdk_ecs::types::Failure]) -> Answer<()> {
    failures.first().map_or(Ok(()), |failure| {
        Err(Failure::other(format!(
            "cannot {what}: {}",
            failure.reason().unwrap_or_default()
        )))
    })
}
