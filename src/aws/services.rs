//! ECS services as a [`Target`].

use std::collections::BTreeSet;

use async_trait::async_trait;
use aws_sdk_ecs::types::{
    self, DeploymentRolloutState, LaunchType, SchedulingStrategy, ServiceField,
};
use futures::future::try_join_all;

use super::call::{Cause, all_pages, in_batches};
use super::pacing::{Limit, Stage};
use super::target::{Target, own_tags};
use super::tasks::{TasksOf, host_names};
use super::{Aws, account_of, definitions};
use crate::config::{Address, ServiceConfig};
use crate::control::pace::Launches;
use crate::control::{StopFacts, Tasks};
use crate::failure::{Answer, Failure};
use crate::metrics::{Metric, Query, Range, Statistic};
use crate::scaler::{Roster, Service};
use crate::units::Seconds;

const SERVICES_A_CALL: usize = 10;
const PROTECTIONS_A_CALL: usize = 10;

pub(super) struct Services<'a>(pub &'a Aws);

impl Aws {
    /// Services that are active and have a desired count to set.
    pub(super) async fn describe(&self, services: &[&Address]) -> Vec<Answer<types::Service>> {
        let describe = async |batch: Vec<&&Address>| {
            let answer = self.describe_batch(&batch, Stage::Observe).await;
            // IAM refuses a whole call for one service that the role lacks, so find out which.
            if batch.len() > 1 && answer.as_ref().is_err_and(Failure::is_refusal) {
                let singly = batch.iter().map(async |address| {
                    self.describe_batch(&[address], Stage::Observe)
                        .await?
                        .remove(0)
                });
                return Ok(futures::future::join_all(singly).await);
            }
            answer
        };
        in_batches(
            services,
            SERVICES_A_CALL,
            |address| &address.cluster,
            describe,
        )
        .await
    }

    async fn describe_batch(
        &self,
        batch: &[&&Address],
        stage: Stage,
    ) -> Answer<Vec<Answer<types::Service>>> {
        let cluster = &batch[0].cluster;
        let names = Vec::from_iter(
            batch
                .iter()
                .map(|address| address.name.clone())
                .collect::<BTreeSet<_>>(),
        );
        let send = || {
            self.ecs
                .describe_services()
                .cluster(cluster)
                .set_services(Some(names))
                .include(ServiceField::Tags)
                .send()
        };
        let answer = self
            .call(
                Limit::Services,
                stage,
                &format!("describe services in cluster {cluster}"),
                send,
            )
            .await?;
        let find = |address: &&&Address| {
            let is_it = |service: &&types::Service| {
                service.service_name() == Some(&address.id().name)
                    && service.status() == Some("ACTIVE")
            };
            match answer.services().iter().find(is_it) {
                None => Err(Failure::missing(format!(
                    "service {} does not exist or is not active; correct its name or cluster",
                    address.id()
                ))),
                Some(service)
                    if service.scheduling_strategy() == Some(&SchedulingStrategy::Daemon) =>
                {
                    Err(Failure::other(format!(
                        "service {} is a daemon service, which has no desired count; make it a replica service, or remove the entry",
                        address.id()
                    )))
                }
                Some(service) => Ok(service.clone()),
            }
        };
        Ok(batch.iter().map(find).collect())
    }
}

#[async_trait(?Send)]
impl Target for Services<'_> {
    async fn describe(&self, addresses: &[&Address], now: i64) -> Vec<Answer<Service>> {
        self.0
            .describe(addresses)
            .await
            .into_iter()
            .map(|service| Ok(summarise(&service?, now)))
            .collect()
    }

    async fn live_count(&self, address: &Address) -> Answer<u32> {
        Ok(self
            .0
            .describe_batch(&[&address], Stage::Apply)
            .await?
            .remove(0)?
            .desired_count as u32)
    }

    /// One page of tasks is sample enough.
    async fn startup_times(&self, service: &ServiceConfig) -> Answer<Launches> {
        let (arns, _) = self
            .0
            .task_page(
                &service.address.cluster,
                TasksOf::Service(&service.id.name),
                None,
            )
            .await?;
        let tasks = self.0.tasks(&service.address.cluster, &arns).await?;
        Ok(tasks
            .iter()
            .filter(|task| task.started_at.is_some() || task.stopping_at.is_none())
            .filter_map(|task| {
                let started = task.started_at.map(|time| time.as_secs_f64());
                Some((task.created_at?.as_secs_f64(), started))
            })
            .collect())
    }

    /// One page of tasks stands for all, whose workers are taken to be alike.
    async fn roster(&self, service: &ServiceConfig) -> Answer<Roster> {
        let (arns, more) = self
            .0
            .task_page(
                &service.address.cluster,
                TasksOf::Service(&service.id.name),
                None,
            )
            .await?;
        let tasks = self.0.tasks(&service.address.cluster, &arns).await?;
        let oldest = tasks
            .iter()
            .map(|task| Some(task.created_at?.secs()))
            .min()
            .flatten();
        let hosts = tasks.iter().flat_map(host_names).collect();
        Ok(Roster {
            tasks: tasks.len() as u32,
            hosts,
            oldest: oldest.filter(|_| more.is_none()),
        })
    }

    async fn stop_facts(
        &self,
        config: &ServiceConfig,
        service: &Service,
    ) -> Answer<(StopFacts, Option<String>)> {
        let containers = match &service.task_definition {
            Some(name) => self
                .0
                .task_definition(name)
                .await?
                .container_definitions
                .unwrap_or_default(),
            None => Vec::new(),
        };
        let (facts, doubt) = definitions::stop_facts(&containers, config.container.as_deref())?;
        let workers = definitions::workers(&containers, config.container.as_deref());
        Ok((
            StopFacts {
                fargate: service.fargate,
                ..super::patience::limit(facts, config, &workers)
            },
            doubt,
        ))
    }

    async fn protected_tasks(&self, service: &ServiceConfig) -> Answer<u32> {
        let cluster = &service.address.cluster;
        let arns = all_pages(async |token| {
            self.0
                .task_page(cluster, TasksOf::Service(&service.id.name), token)
                .await
        })
        .await?;
        let what = &format!("read the task protection of service {}", service.id);
        let batches = arns.chunks(PROTECTIONS_A_CALL).map(|arns| {
            let send = || {
                self.0
                    .ecs
                    .get_task_protection()
                    .cluster(cluster)
                    .set_tasks(Some(arns.to_vec()))
                    .send()
            };
            self.0.call(Limit::Protection, Stage::LookUp, what, send)
        });
        let batches = try_join_all(batches).await?;
        Ok(batches
            .iter()
            .flat_map(|batch| batch.protected_tasks())
            .filter(|task| task.protection_enabled)
            .count() as u32)
    }

    async fn set_desired(&self, address: &Address, count: u32) -> Result<(), Cause> {
        let request = self
            .0
            .ecs
            .update_service()
            .cluster(&address.cluster)
            .service(&address.name);
        Ok(request.desired_count(count as i32).send().await.map(drop)?)
    }

    fn update(&self, address: &Address) -> (Limit, String) {
        (
            Limit::Updates,
            format!("set the desired count of service {}", address.id()),
        )
    }

    fn task_counts(&self, address: &Address, range: Range) -> Vec<(&'static str, Query)> {
        let id = address.id();
        let query = |namespace: &str, name, statistic| {
            let metric = Metric::new(
                name,
                [
                    ("ClusterName", id.cluster.clone()),
                    ("ServiceName", id.name.clone()),
                ],
            );
            Query {
                namespace: namespace.into(),
                metric,
                statistic,
                range,
                account: None,
            }
        };
        vec![
            // Each running task reports one sample a minute.
            (
                "the samples of ECS's CPUUtilization",
                query("AWS/ECS", "CPUUtilization", Statistic::SampleCount),
            ),
            (
                "Container Insights",
                query(
                    "ECS/ContainerInsights",
                    "RunningTaskCount",
                    Statistic::Average,
                ),
            ),
        ]
    }
}

/// Events are newest first. One that says all is well ends the search.
fn complaint(service: &types::Service, now: i64) -> Option<String> {
    let recent = service
        .events()
        .iter()
        .filter(|event| event.created_at.is_none_or(|at| now - at.secs() < 6 * 3600));
    let mut texts = recent
        .filter_map(|event| event.message())
        .take_while(|text| !text.contains("steady state"));
    texts
        .find(|text| {
            ["unable", "failed", "Error", "unhealthy"]
                .iter()
                .any(|word| text.contains(word))
        })
        .map(str::to_owned)
}

fn summarise(service: &types::Service, now: i64) -> Service {
    let primary_set = service
        .task_sets()
        .iter()
        .find(|set| set.status() == Some("PRIMARY"));
    Service {
        tasks: Tasks {
            desired: service.desired_count.max(0) as u32,
            running: service.running_count.max(0) as u32,
            surplus: (service.running_count + service.pending_count - service.desired_count).max(0)
                as u32,
            rollout_age: rollout_start(service).map(|start| Seconds::between(start.min(now), now)),
            oldest: None,
            paused_by_tag: false,
        },
        task_definition: service
            .task_definition()
            .or_else(|| primary_set?.task_definition())
            .map(str::to_owned),
        fargate: service.launch_type() == Some(&LaunchType::Fargate)
            || service
                .capacity_provider_strategy()
                .iter()
                .any(|item| item.capacity_provider().starts_with("FARGATE")),
        sizes: None,
        doubt: None,
        event: complaint(service, now),
        tags: own_tags(service.tags().iter().map(|tag| (tag.key(), tag.value()))),
        account: service
            .service_arn()
            .and_then(account_of)
            .map(str::to_owned),
    }
}

/// Only ECS's own controller reports a rollout state, and it may report success while old tasks still run. So a second set of
/// tasks is a sign too, whether ECS still lists its deployment or not.
fn rollout_start(service: &types::Service) -> Option<i64> {
    let deployments = service.deployments().iter().filter(|deployment| {
        deployment.status() != Some("INACTIVE") || deployment.running_count > 0
    });
    let in_progress = deployments
        .clone()
        .any(|deployment| deployment.rollout_state() == Some(&DeploymentRolloutState::InProgress));
    let listed_tasks: i32 = deployments
        .clone()
        .map(|deployment| deployment.running_count)
        .sum();
    let has_unlisted_tasks = (1..service.running_count).contains(&listed_tasks);
    let rolling = in_progress
        || has_unlisted_tasks
        || deployments.clone().count() > 1
        || service.task_sets().len() > 1;
    let starts = deployments
        .map(|deployment| deployment.created_at)
        .chain(service.task_sets().iter().map(|set| set.created_at));
    starts
        .flatten()
        .map(|start| start.secs())
        .max()
        .filter(|_| rolling)
}

#[test]
fn old_tasks_that_outlive_an_early_success_are_a_rollout_however_ecs_shows_them() {
    let deployment = |status: &str, running: i32| {
        let builder = types::Deployment::builder()
            .status(status)
            .running_count(running);
        builder
            .rollout_state(DeploymentRolloutState::Completed)
            .created_at(aws_sdk_ecs::primitives::DateTime::from_secs(7))
            .build()
    };
    let start = |running: i32, old: Option<(&str, i32)>| {
        let deployments = [deployment("PRIMARY", 10)]
            .into_iter()
            .chain(old.map(|(status, tasks)| deployment(status, tasks)));
        rollout_start(
            &types::Service::builder()
                .running_count(running)
                .set_deployments(Some(deployments.collect()))
                .build(),
        )
    };
    assert_eq!(
        [
            start(14, Some(("ACTIVE", 4))),
            start(14, Some(("INACTIVE", 4))),
            start(14, None)
        ],
        [Some(7); 3]
    );
    assert_eq!(
        [start(10, Some(("INACTIVE", 0))), start(10, None)],
        [None; 2]
    );
}
