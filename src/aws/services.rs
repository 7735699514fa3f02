//! ECS services as a [`Target`].

use std::collections::BTreeSet;

use async_trait::async_trait;
use aws_sdk_ecs::types::{
    self, DeploymentRolloutState, LaunchType, SchedulingStrategy, ServiceField,
};
use futures::future::try_join_all;

use super::call::{Cause, all_pages, in_batches};
use super::pacing::{Limit, Stage};
use super::tags::headroom_tags;
use super::tasks::{TasksOf, host_names, launches};
use super::{Aws, account_of, definitions};
use crate::config::{Address, EcsService, ServiceConfig};
use crate::control::Tasks;
use crate::control::pace::Launches;
use crate::failure::{Answer, Failure};
use crate::scaler::{Stopping, Target, TargetState, TaskList};
use crate::shutdown::{self, WorkerCommand};
use crate::units::Seconds;

const SERVICES_A_CALL: usize = 10;
const PROTECTIONS_A_CALL: usize = 10;

/// An account's ECS services.
pub(super) struct EcsServices<'a>(pub &'a Aws);

impl Aws {
    /// Describes services. The answer for a service is a failure unless it is active and has a desired count.
    pub(super) async fn ecs_services(
        &self,
        services: &[&EcsService],
    ) -> Vec<Answer<types::Service>> {
        let key = |service: &EcsService| format!("service {service}");
        let remembered = services.iter().map(|service| self.memo.get(&key(service)));
        if let Some(answers) = remembered.collect() {
            return answers;
        }
        let describe = async |batch: Vec<&&EcsService>| {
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
        let answers = in_batches(
            services,
            SERVICES_A_CALL,
            |address| &address.cluster,
            describe,
        )
        .await;
        for (service, answer) in services.iter().zip(&answers) {
            self.memo.keep(&key(service), answer);
        }
        answers
    }

    /// Describes services of one cluster in a single call.
    async fn describe_batch(
        &self,
        batch: &[&&EcsService],
        stage: Stage,
    ) -> Answer<Vec<Answer<types::Service>>> {
        let cluster = &batch[0].cluster;
        let names: BTreeSet<String> = batch
            .iter()
            .map(|address| address.service.clone())
            .collect();
        let what = format!("describe services in cluster {cluster}");
        let request = self
            .ecs
            .describe_services()
            .cluster(cluster)
            .set_services(Some(names.into_iter().collect()))
            .include(ServiceField::Tags);
        let answer = self
            .call(Limit::Services, stage, &what, || request.send())
            .await?;
        Ok(batch
            .iter()
            .map(|address| find_scalable(answer.services(), address))
            .collect())
    }
}

/// Finds a service among those described, and fails if it is not active or has no desired count.
fn find_scalable(described: &[types::Service], address: &EcsService) -> Answer<types::Service> {
    let found = described.iter().find(|service| {
        service.service_name() == Some(address.name()) && service.status() == Some("ACTIVE")
    });
    let Some(service) = found else {
        return Err(Failure::missing(format!(
            "service {address} does not exist or is not active; correct its name or cluster"
        )));
    };
    if service.scheduling_strategy() == Some(&SchedulingStrategy::Daemon) {
        return Err(Failure::other(format!(
            "service {address} is a daemon service, which has no desired count; make it a replica service, or remove the entry"
        )));
    }
    Ok(service.clone())
}

/// Returns the ECS service at an address, or fails for any other kind of target.
pub(super) fn ecs_service(address: &Address) -> Answer<&EcsService> {
    match address {
        Address::EcsService(service) => Ok(service),
        _ => Err(Failure::other(format!("{address} is not an ECS service"))),
    }
}

fn worker_command(container: &types::ContainerDefinition) -> WorkerCommand {
    let variables = container.environment().iter();
    WorkerCommand {
        line: [container.entry_point(), container.command()]
            .concat()
            .join(" "),
        variables: variables
            .filter_map(|variable| Some((variable.name.clone()?, variable.value.clone()?)))
            .collect(),
    }
}

/// The first page of a service's tasks, which stands for all since their workers are alike.
struct SomeTasks {
    tasks: Vec<types::Task>,
    is_complete: bool,
}

impl EcsServices<'_> {
    async fn some_tasks(&self, config: &ServiceConfig) -> Answer<SomeTasks> {
        let service = ecs_service(&config.address)?;
        let owner = TasksOf::Service(service.name());
        let (arns, next_page) = self.0.task_page(&service.cluster, owner, None).await?;
        let key = format!("tasks of {service}");
        let tasks = self.0.tasks(&service.cluster, &arns);
        Ok(SomeTasks {
            tasks: self.0.memo.once(&key, tasks).await?,
            is_complete: next_page.is_none(),
        })
    }

    async fn live_count(&self, service: &EcsService) -> Answer<u32> {
        let mut answers = self.0.describe_batch(&[&service], Stage::Apply).await?;
        Ok(answers.remove(0)?.desired_count as u32)
    }
}

#[async_trait(?Send)]
impl Target for EcsServices<'_> {
    async fn describe(&self, addresses: &[&Address], now: i64) -> Vec<Answer<TargetState>> {
        let services: Answer<Vec<_>> = addresses.iter().copied().map(ecs_service).collect();
        let answers = match services {
            Ok(services) => self.0.ecs_services(&services).await,
            Err(failure) => return vec![Err(failure); addresses.len()],
        };
        answers
            .into_iter()
            .map(|service| Ok(target_state(&service?, now)))
            .collect()
    }

    async fn launches(&self, config: &ServiceConfig) -> Answer<Launches> {
        Ok(launches(&self.some_tasks(config).await?.tasks))
    }

    async fn task_list(&self, config: &ServiceConfig) -> Answer<TaskList> {
        let SomeTasks { tasks, is_complete } = self.some_tasks(config).await?;
        let created = tasks.iter().map(|task| Some(task.created_at?.secs()));
        Ok(TaskList {
            tasks: tasks.len() as u32,
            hosts: tasks.iter().flat_map(host_names).collect(),
            share_hosts: false,
            oldest: if is_complete {
                created.min().flatten()
            } else {
                None
            },
        })
    }

    async fn stopping(&self, config: &ServiceConfig, state: &TargetState) -> Answer<Stopping> {
        // A service under an external deployment controller may have no task definition.
        let containers = match &state.revision {
            Some(name) => self
                .0
                .task_definition(name)
                .await?
                .container_definitions
                .unwrap_or_default(),
            None => Vec::new(),
        };
        let mut stopping = definitions::stop_facts(&containers, config.container.as_deref())?;
        let workers = definitions::workers(&containers, config.container.as_deref());
        let commands = Vec::from_iter(workers.into_iter().map(worker_command));
        stopping.facts = shutdown::limit(stopping.facts, config, &commands);
        stopping.facts.fargate = state.fargate;
        Ok(stopping)
    }

    async fn protected_tasks(&self, config: &ServiceConfig) -> Answer<u32> {
        let service = ecs_service(&config.address)?;
        let cluster = &service.cluster;
        let owner = TasksOf::Service(service.name());
        let arns = all_pages(async |token| self.0.task_page(cluster, owner, token).await).await?;
        let what = &format!("read the task protection of service {service}");
        let batches = arns.chunks(PROTECTIONS_A_CALL).map(|arns| {
            let request = self.0.ecs.get_task_protection().cluster(cluster);
            let send = || request.set_tasks(Some(arns.to_vec())).send();
            self.0.call(Limit::Protection, Stage::LookUp, what, send)
        });
        let batches = self.0.memo.once(what, try_join_all(batches)).await?;
        let tasks = batches.iter().flat_map(|batch| batch.protected_tasks());
        Ok(tasks.filter(|task| task.protection_enabled).count() as u32)
    }

    async fn set_desired(&self, config: &ServiceConfig, from: u32, to: u32) -> Answer<()> {
        let service = ecs_service(&config.address)?;
        let send = || async {
            // The count is read under another rate limit, or the read would wait behind the very changes that wait for it.
            self.0
                .confirm_count(from, to, self.live_count(service))
                .await?;
            let request = self
                .0
                .ecs
                .update_service()
                .cluster(&service.cluster)
                .service(&service.service);
            request.desired_count(to as i32).send().await?;
            Ok::<(), Cause>(())
        };
        let what = format!("set the desired count of service {service}");
        self.0.call(Limit::Updates, Stage::Apply, &what, send).await
    }
}

/// Returns ECS's newest event that tells of trouble, unless the service has reached a steady state since.
fn complaint(service: &types::Service, now: i64) -> Option<String> {
    /// An event that is this many seconds old is ignored.
    const STALE_AFTER: i64 = 6 * 3600;
    const TROUBLE_WORDS: [&str; 4] = ["unable", "failed", "Error", "unhealthy"];
    // ECS lists the newest event first.
    service
        .events()
        .iter()
        .filter(|event| {
            event
                .created_at
                .is_none_or(|at| now - at.secs() < STALE_AFTER)
        })
        .filter_map(|event| event.message())
        .take_while(|text| !text.contains("steady state"))
        .find(|text| TROUBLE_WORDS.iter().any(|word| text.contains(word)))
        .map(str::to_owned)
}

/// Returns a service's state as a target.
fn target_state(service: &types::Service, now: i64) -> TargetState {
    let primary_set = service
        .task_sets()
        .iter()
        .find(|set| set.status() == Some("PRIMARY"));
    TargetState {
        tasks: Tasks {
            desired: service.desired_count.max(0) as u32,
            running: service.running_count.max(0) as u32,
            surplus: (service.running_count + service.pending_count - service.desired_count).max(0)
                as u32,
            rollout_age: rollout_start(service).map(|start| Seconds::between(start.min(now), now)),
            oldest: None,
            paused_by_tag: false,
        },
        revision: service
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
        complaint: complaint(service, now).map(|event| format!("ECS says: {event}")),
        tags: headroom_tags(service.tags().iter().map(|tag| (tag.key(), tag.value()))),
        account: service
            .service_arn()
            .and_then(account_of)
            .map(str::to_owned),
    }
}

/// Returns the start of the rollout that is under way, if any.
///
/// Only ECS's own controller reports a rollout state, and it may report success while old tasks still run. So a second set of
/// tasks is a sign too, whether ECS still lists its deployment or not.
fn rollout_start(service: &types::Service) -> Option<i64> {
    let deployments: Vec<_> = service
        .deployments()
        .iter()
        .filter(|deployment| {
            deployment.status() != Some("INACTIVE") || deployment.running_count > 0
        })
        .collect();
    let in_progress = deployments
        .iter()
        .any(|deployment| deployment.rollout_state() == Some(&DeploymentRolloutState::InProgress));
    let listed_tasks: i32 = deployments
        .iter()
        .map(|deployment| deployment.running_count)
        .sum();
    let has_unlisted_tasks = (1..service.running_count).contains(&listed_tasks);
    let has_second_set =
        has_unlisted_tasks || deployments.len() > 1 || service.task_sets().len() > 1;
    if !in_progress && !has_second_set {
        return None;
    }
    let deployment_starts = deployments
        .iter()
        .filter_map(|deployment| deployment.created_at);
    let set_starts = service.task_sets().iter().filter_map(|set| set.created_at);
    deployment_starts
        .chain(set_starts)
        .map(|start| start.secs())
        .max()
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
