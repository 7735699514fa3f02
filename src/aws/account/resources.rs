//! What the commands ask about queues, services and hosts, beyond what a tick reads.

use std::collections::HashMap;

use aws_sdk_ecs::types::{ContainerDefinition, CpuArchitecture};
use aws_sdk_sqs::types::QueueAttributeName;
use aws_sdk_ssm::types::{InstanceInformationStringFilter, PingStatus, PlatformType};

use crate::aws::Aws;
use crate::aws::call::all_pages;
use crate::aws::definitions::runs_agent;
use crate::aws::pacing::{Limit, Stage};
use crate::aws::queues::ATTRIBUTES;
use crate::aws::services::ecs_service;
use crate::config::{Queue, ServiceConfig};
use crate::failure::{Answer, Failure};

const IDS_A_FILTER: usize = 50;

pub struct ServiceArns {
    pub cluster: String,
    pub service: String,
}

/// The resources that a task's price depends on.
pub struct TaskSize {
    pub vcpu: f64,
    pub gigabytes: f64,
    pub arm: bool,
}

/// The settings of an ECS service that `headroom check` looks at.
pub struct Setup {
    pub load_balanced: bool,
    /// True if a controller other than ECS's own deploys the service.
    pub has_task_sets: bool,
    /// True if ECS moves tasks to even out the availability zones.
    pub rebalances: bool,
    /// The container that runs the agent, if ECS restarts it when it exits.
    pub restarted_agent: Option<String>,
}

/// What SSM knows of an instance.
pub struct ManagedHost {
    pub online: bool,
    pub linux: bool,
}

impl Aws {
    pub async fn queue_arn(&self, queue: &Queue) -> Answer<String> {
        let arn = self
            .queue_attributes(queue, &ATTRIBUTES)
            .await?
            .remove(&QueueAttributeName::QueueArn);
        arn.ok_or_else(|| Failure::other(format!("SQS gave no ARN for queue {queue}")))
    }

    pub async fn service_arns(&self, config: &ServiceConfig) -> Answer<ServiceArns> {
        let address = ecs_service(&config.address)?;
        let described = self.ecs_services(&[address]).await.remove(0)?;
        Ok(ServiceArns {
            cluster: described.cluster_arn.unwrap_or_default(),
            service: described.service_arn.unwrap_or_default(),
        })
    }

    /// Returns the ARN that a cluster has in a group's account and region.
    pub async fn cluster_arn_beside(&self, group: &str, cluster: &str) -> Answer<String> {
        let group = self.group(group, Stage::LookUp).await?;
        let group_arn = group.auto_scaling_group_arn().unwrap_or_default();
        match group_arn.split(':').collect::<Vec<_>>()[..] {
            ["arn", partition, _, region, account, ..] if !cluster.starts_with("arn:") => Ok(
                format!("arn:{partition}:ecs:{region}:{account}:cluster/{cluster}"),
            ),
            _ => Ok(cluster.to_owned()),
        }
    }

    /// Returns the size that a task definition states, or else its containers' sum. Returns `None` if neither is known.
    pub async fn task_size(&self, task_definition: &str) -> Answer<Option<TaskSize>> {
        let definition = self.task_definition(task_definition).await?;
        let containers = definition.container_definitions();
        let stated = |text: Option<&str>| text.and_then(|text| text.parse::<i32>().ok());
        let cpu = stated(definition.cpu())
            .unwrap_or(containers.iter().map(|container| container.cpu).sum());
        let memory = stated(definition.memory()).unwrap_or(
            containers
                .iter()
                .filter_map(|container| container.memory.or(container.memory_reservation))
                .sum(),
        );
        let arm = definition
            .runtime_platform()
            .and_then(|platform| platform.cpu_architecture())
            == Some(&CpuArchitecture::Arm64);
        Ok((cpu > 0 && memory > 0).then(|| TaskSize {
            vcpu: f64::from(cpu) / 1024.0,
            gigabytes: f64::from(memory) / 1024.0,
            arm,
        }))
    }

    /// Returns what SSM knows of these instances, by id, and leaves out those that it does not manage.
    pub async fn managed_hosts(&self, instances: &[&str]) -> Answer<HashMap<String, ManagedHost>> {
        let mut hosts = HashMap::new();
        for ids in instances.chunks(IDS_A_FILTER) {
            let ids = Some(ids.iter().map(ToString::to_string).collect());
            let filter = InstanceInformationStringFilter::builder()
                .key("InstanceIds")
                .set_values(ids)
                .build()
                .ok();
            let pages = all_pages(async |token| {
                let filters = Some(filter.iter().cloned().collect());
                let send = || {
                    self.ssm
                        .describe_instance_information()
                        .set_filters(filters)
                        .set_next_token(token)
                        .send()
                };
                let page = self
                    .call(
                        Limit::Commands,
                        Stage::LookUp,
                        "list the hosts that SSM manages",
                        send,
                    )
                    .await?;
                Ok((
                    page.instance_information_list.unwrap_or_default(),
                    page.next_token,
                ))
            });
            hosts.extend(pages.await?.into_iter().filter_map(|host| {
                let online = host.ping_status == Some(PingStatus::Online);
                let linux = host.platform_type == Some(PlatformType::Linux);
                Some((host.instance_id?, ManagedHost { online, linux }))
            }));
        }
        Ok(hosts)
    }

    /// Reads an ECS service's settings and its task definition.
    pub async fn setup(&self, config: &ServiceConfig) -> Answer<Setup> {
        let service = self
            .ecs_services(&[ecs_service(&config.address)?])
            .await
            .remove(0)?;
        let containers = match service.task_definition() {
            Some(name) => self
                .task_definition(name)
                .await?
                .container_definitions
                .unwrap_or_default(),
            None => Vec::new(),
        };
        let restarts_on_success = |container: &&ContainerDefinition| {
            container
                .restart_policy()
                .is_some_and(|policy| policy.enabled() && !policy.ignored_exit_codes().contains(&0))
        };
        Ok(Setup {
            load_balanced: !service.load_balancers().is_empty(),
            has_task_sets: service
                .deployment_controller()
                .is_some_and(|controller| controller.r#type().as_str() != "ECS"),
            rebalances: service
                .availability_zone_rebalancing()
                .is_some_and(|setting| setting.as_str() == "ENABLED"),
            restarted_agent: containers
                .iter()
                .filter(restarts_on_success)
                .find(|container| runs_agent(container))
                .and_then(|container| container.name.clone()),
        })
    }
}
