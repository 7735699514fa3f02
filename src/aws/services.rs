//! ECS services as a [`Target`].

use std::collections::BTreeSet;

use aws_sdk_ecs::types::{self, DeploymentRolloutState, LaunchType, SchedulingStrategy, ServiceField};
use futures::future::try_join_all;

use super::call::{Cause, all_pages, in_batches};
use super::pacing::{Limit, Stage};
use super::target::{Target, own_tags};
use super::tasks::TasksOf;
use super::{Aws, account_of, definitions};
use crate::config::ServiceConfig;
use crate::control::{StopFacts, Tasks};
use crate::failure::{Answer, Failure};
use crate::scaler::Service;
use crate::units::Seconds;

const SERVICES_A_CALL: usize = 10;
const PROTECTIONS_A_CALL: usize = 10;

pub(super) struct Services<'a>(pub &'a Aws);

impl Aws {
    /// Services that are active and have a desired count to set.
    pub(super) async fn describe(&self, services: &[&ServiceConfig]) -> Vec<Answer<types::Service>> {
        let describe = async |batch: Vec<&&ServiceConfig>| {
            let answer = self.describe_batch(&batch, Stage::Observe).await;
            // IAM refuses a whole call for one service that the role lacks, so find out which.
            if batch.len() > 1 && answer.as_ref().is_err_and(Failure::is_refusal) {
                let singly =
                    batch.iter().map(async |config| self.describe_batch(&[config], Stage::Observe).await?.remove(0));
                return Ok(futures::future::join_all(singly).await);
            }
            answer
        };
        in_batches(services, SERVICES_A_CALL, |config| &config.cluster, describe).await
    }

    async fn describe_batch(&self, batch: &[&&ServiceConfig], stage: Stage) -> Answer<Vec<Answer<types::Service>>> {
        let cluster = &batch[0].cluster;
        let names = Vec::from_iter(batch.iter().map(|config| config.service.clone()).collect::<BTreeSet<_>>());
        let send = || {
            self.ecs.describe_services().cluster(cluster).set_services(Some(names)).include(ServiceField::Tags).send()
        };
        let answer =
            self.call(Limit::Services, stage, &format!("describe services in cluster {cluster}"), send).await?;
        let find = |config: &&&ServiceConfig| {
            let is_it = |service: &&types::Service| {
                service.service_name() == Some(&config.id.name) && service.status() == Some("ACTIVE")
            };
            match answer.services().iter().find(is_it) {
                None => Err(Failure::missing(format!(
                    "service {} does not exist or is not active; correct its name or cluster",
                    config.id
                ))),
                Some(service) if service.scheduling_strategy() == Some(&SchedulingStrategy::Daemon) => {
                    Err(Failure::other(format!(
                        "service {} is a daemon service, which has no desired count; make it a replica service, or remove the entry",
                        config.id
                    )))
                }
                Some(service) => Ok(service.clone()),
            }
        };
        Ok(batch.iter().map(find).collect())
    }
}

impl Target for Services<'_> {
    const UPDATES: Limit = Limit::Updates;

    async fn describe(&self, configs: &[&ServiceConfig], now: i64) -> Vec<Answer<Service>> {
        self.0.describe(configs).await.into_iter().map(|service| Ok(summarise(&service?, now))).collect()
    }

    async fn live_count(&self, config: &ServiceConfig) -> Answer<u32> {
        Ok(self.0.describe_batch(&[&config], Stage::Apply).await?.remove(0)?.desired_count as u32)
    }

    /// One page of tasks is sample enough.
    async fn startup_times(&self, service: &ServiceConfig) -> Answer<Vec<Seconds>> {
        let (arns, _) = self.0.task_page(&service.cluster, TasksOf::Service(&service.id.name), None).await?;
        let mut tasks = self.0.tasks(&service.cluster, &arns).await?;
        tasks.sort_by_key(|task| std::cmp::Reverse(task.created_at));
        Ok(tasks
            .iter()
            .filter_map(|task| Some(Seconds(task.started_at?.as_secs_f64() - task.created_at?.as_secs_f64())))
            .collect())
    }

    async fn stop_facts(&self, config: &ServiceConfig, service: &Service) -> Answer<(StopFacts, Option<String>)> {
        let containers = match &service.task_definition {
            Some(name) => self.0.task_definition(name).await?.container_definitions.unwrap_or_default(),
            None => Vec::new(),
        };
        let (facts, doubt) = definitions::stop_facts(&containers, config.container.as_deref())?;
        Ok((StopFacts { fargate: service.fargate, ..facts }, doubt))
    }

    async fn protected_tasks(&self, service: &ServiceConfig) -> Answer<u32> {
        let cluster = &service.cluster;
        let arns =
            all_pages(async |token| self.0.task_page(cluster, TasksOf::Service(&service.id.name), token).await).await?;
        let what = &format!("read the task protection of service {}", service.id);
        let batches = arns.chunks(PROTECTIONS_A_CALL).map(|arns| {
            let send = || self.0.ecs.get_task_protection().cluster(cluster).set_tasks(Some(arns.to_vec())).send();
            self.0.call(Limit::Protection, Stage::LookUp, what, send)
        });
        let batches = try_join_all(batches).await?;
        Ok(batches.iter().flat_map(|batch| batch.protected_tasks()).filter(|task| task.protection_enabled).count()
            as u32)
    }

    async fn set_desired(&self, config: &ServiceConfig, count: u32) -> Result<(), Cause> {
        let request = self.0.ecs.update_service().cluster(&config.cluster).service(&config.service);
        Ok(request.desired_count(count as i32).send().await.map(drop)?)
    }
}

/// Events are newest first. One that says all is well ends the search.
fn complaint(service: &types::Service, now: i64) -> Option<String> {
    let recent = service.events().iter().filter(|event| event.created_at.is_none_or(|at| now - at.secs() < 6 * 3600));
    let mut texts = recent.filter_map(|event| event.message()).take_while(|text| !text.contains("steady state"));
    texts
        .find(|text| ["unable", "failed", "Error", "unhealthy"].iter().any(|word| text.contains(word)))
        .map(str::to_owned)
}

fn summarise(service: &types::Service, now: i64) -> Service {
    let primary_set = service.task_sets().iter().find(|set| set.status() == Some("PRIMARY"));
    Service {
        tasks: Tasks {
            desired: service.desired_count.max(0) as u32,
            running: service.running_count.max(0) as u32,
            rollout_age: rollout_start(service).map(|start| Seconds::between(start.min(now), now)),
            paused_by_tag: false,
        },
        task_definition: service.task_definition().or_else(|| primary_set?.task_definition()).map(str::to_owned),
        fargate: service.launch_type() == Some(&LaunchType::Fargate)
            || service.capacity_provider_strategy().iter().any(|item| item.capacity_provider().starts_with("FARGATE")),
        sizes: None,
        doubt: None,
        event: complaint(service, now),
        tags: own_tags(service.tags().iter().map(|tag| (tag.key(), tag.value()))),
        account: service.service_arn().and_then(account_of).map(str::to_owned),
    }
}

/// Only ECS's own controller reports a rollout state. Under the others, a second set of tasks is the sign.
fn rollout_start(service: &types::Service) -> Option<i64> {
    let deployments = service.deployments().iter().filter(|deployment| deployment.status() != Some("INACTIVE"));
    let in_progress =
        deployments.clone().any(|deployment| deployment.rollout_state() == Some(&DeploymentRolloutState::InProgress));
    let rolling = in_progress || deployments.clone().count() > 1 || service.task_sets().len() > 1;
    let starts =
        deployments.map(|deployment| deployment.created_at).chain(service.task_sets().iter().map(|set| set.created_at));
    starts.flatten().map(|start| start.secs()).max().filter(|_| rolling)
}
