//! Calls that only the command line makes.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, anyhow};
use aws_config::Region;
use aws_config::default_provider::region::DefaultRegionChain;
use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_sdk_applicationautoscaling::types::ServiceNamespace;
use aws_sdk_ecs::types::CpuArchitecture;
use aws_sdk_sqs::config::ProvideCredentials;
use aws_sdk_sqs::types::QueueAttributeName;
use aws_sdk_ssm::types::{InstanceInformationStringFilter, PingStatus, PlatformType};

use super::Aws;
use super::call::all_pages;
use super::definitions::runs_agent;
use super::pacing::{Limit, Stage};
use super::services::ecs_service;
use super::tags::NewTag;
use crate::config::{Address, Queue, ServiceConfig};
use crate::failure::{Answer, Failure};
use crate::metrics::{Metric, Query, Statistic};
use crate::series::Range;

/// A person's network is slower than Lambda's, and there is no next tick to hurry for.
const ATTEMPT: Duration = Duration::from_secs(15);
const IDS_A_FILTER: usize = 50;

pub struct TaskSize {
    pub vcpu: f64,
    pub gigabytes: f64,
    pub arm: bool,
}

/// What `check` asks of a service beyond what a tick reads.
pub struct Setup {
    pub load_balanced: bool,
    pub has_task_sets: bool,
    pub rebalances: bool,
    /// The container that runs the agent, if ECS restarts it when it exits.
    pub restarted_agent: Option<String>,
}

pub struct ManagedHost {
    pub online: bool,
    pub linux: bool,
}

impl Aws {
    pub async fn connect(profile: Option<&str>, region: Option<&str>) -> anyhow::Result<Self> {
        let mut regions = DefaultRegionChain::builder();
        if let Some(profile) = profile {
            regions = regions.profile_name(profile);
        }
        let region = match region {
            Some(region) => Region::new(region.to_owned()),
            None => regions.build().region().await.context(
                "no AWS region is set; pass --region, or set AWS_REGION or a profile's region",
            )?,
        };
        let mut loader = aws_config::from_env().region(region.clone());
        if let Some(profile) = profile {
            // Otherwise keys in the environment would win over the profile that was asked for.
            // The provider needs the region to renew the credentials of `aws login`, or to assume a role.
            let credentials = ProfileFileCredentialsProvider::builder()
                .configure(&ProviderConfig::default().with_region(Some(region)))
                .profile_name(profile);
            loader = loader
                .profile_name(profile)
                .credentials_provider(credentials.build());
        }
        let aws = Self::new(loader, ATTEMPT).await;
        let provider = aws
            .config
            .credentials_provider()
            .context("the AWS SDK has no source of credentials")?;
        provider.provide_credentials().await.map_err(|error| {
            let of_profile = profile.map_or(String::new(), |profile| format!(" for profile {profile}"));
            anyhow!("no AWS credentials{of_profile} ({error}); pass --profile, run `aws login` or `aws sso login`, or set AWS_ACCESS_KEY_ID")
        })?;
        Ok(aws)
    }

    /// Returns the region that `connect` found.
    pub fn region(&self) -> &str {
        self.config.region().map_or("", Region::as_ref)
    }

    pub async fn queue_arn(&self, queue: &Queue) -> Answer<String> {
        let arn = self
            .queue_attributes(queue, &[QueueAttributeName::QueueArn])
            .await?
            .remove(&QueueAttributeName::QueueArn);
        arn.ok_or_else(|| Failure::other(format!("SQS gave no ARN for queue {queue}")))
    }

    /// Of the cluster and of the service.
    pub async fn service_arns(&self, service: &ServiceConfig) -> Answer<(String, String)> {
        let described = self
            .ecs_services(&[ecs_service(&service.address)?])
            .await
            .remove(0)?;
        Ok((
            described.cluster_arn.unwrap_or_default(),
            described.service_arn.unwrap_or_default(),
        ))
    }

    /// The ARN that a cluster has in the group's account and region.
    pub async fn cluster_arn_beside(&self, group: &str, cluster: &str) -> Answer<String> {
        let group = self.group(group, Stage::LookUp).await?;
        Ok(
            match group
                .auto_scaling_group_arn()
                .unwrap_or_default()
                .split(':')
                .collect::<Vec<_>>()[..]
            {
                ["arn", partition, _, region, account, ..] if !cluster.starts_with("arn:") => {
                    format!("arn:{partition}:ecs:{region}:{account}:cluster/{cluster}")
                }
                _ => cluster.to_owned(),
            },
        )
    }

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

    pub async fn scaling_policies(&self, service: &Address) -> Answer<Vec<String>> {
        let scaling = aws_sdk_applicationautoscaling::Client::new(&self.config);
        all_pages(async |token| {
            let request = scaling
                .describe_scaling_policies()
                .service_namespace(ServiceNamespace::Ecs);
            let send = || {
                request
                    .resource_id(format!("service/{service}"))
                    .set_next_token(token)
                    .send()
            };
            let page = self
                .call(
                    Limit::Other,
                    Stage::LookUp,
                    &format!("list the scaling policies of service {service}"),
                    send,
                )
                .await?;
            Ok((
                page.scaling_policies()
                    .iter()
                    .map(|policy| policy.policy_name.clone())
                    .collect(),
                page.next_token,
            ))
        })
        .await
    }

    pub async fn scheduled_actions(&self, service: &Address) -> Answer<Vec<String>> {
        let scaling = aws_sdk_applicationautoscaling::Client::new(&self.config);
        all_pages(async |token| {
            let request = scaling
                .describe_scheduled_actions()
                .service_namespace(ServiceNamespace::Ecs);
            let send = || {
                request
                    .resource_id(format!("service/{service}"))
                    .set_next_token(token)
                    .send()
            };
            let page = self
                .call(
                    Limit::Other,
                    Stage::LookUp,
                    &format!("list the scheduled actions of service {service}"),
                    send,
                )
                .await?;
            let actions = page.scheduled_actions().iter().map(|action| {
                let limits = action
                    .scalable_target_action()
                    .map_or([None; 2], |to| [to.min_capacity, to.max_capacity]);
                let [min, max] =
                    limits.map(|limit| limit.map_or("unchanged".into(), |limit| limit.to_string()));
                let (name, zone) = (
                    action.scheduled_action_name(),
                    action.timezone().unwrap_or("UTC"),
                );
                format!(
                    "{name} at {} {zone}, minimum {min}, maximum {max}",
                    action.schedule()
                )
            });
            Ok((actions.collect(), page.next_token))
        })
        .await
    }

    /// What else sets a group's capacity: its policies and its scheduled actions; and its suspended processes.
    pub async fn group_rivals(&self, name: &str) -> Answer<[Vec<String>; 3]> {
        let policies = all_pages(async |token| {
            let send = || {
                self.autoscaling
                    .describe_policies()
                    .auto_scaling_group_name(name)
                    .set_next_token(token)
                    .send()
            };
            let page = self
                .call(
                    Limit::Groups,
                    Stage::LookUp,
                    &format!("list the policies of group {name}"),
                    send,
                )
                .await?;
            let enabled = page
                .scaling_policies()
                .iter()
                .filter(|policy| policy.enabled != Some(false));
            Ok((
                enabled
                    .filter_map(|policy| policy.policy_name.clone())
                    .collect(),
                page.next_token,
            ))
        });
        let actions = all_pages(async |token| {
            let send = || {
                self.autoscaling
                    .describe_scheduled_actions()
                    .auto_scaling_group_name(name)
                    .set_next_token(token)
                    .send()
            };
            let page = self
                .call(
                    Limit::Groups,
                    Stage::LookUp,
                    &format!("list the scheduled actions of group {name}"),
                    send,
                )
                .await?;
            Ok((
                page.scheduled_update_group_actions()
                    .iter()
                    .filter_map(|action| action.scheduled_action_name.clone())
                    .collect(),
                page.next_token,
            ))
        });
        let suspended = self
            .group(name, Stage::LookUp)
            .await?
            .suspended_processes
            .into_iter()
            .flatten();
        Ok([
            policies.await?,
            actions.await?,
            suspended
                .filter_map(|process| process.process_name)
                .collect(),
        ])
    }

    /// Sets one of our tags on a service or group, or with `None` removes it.
    pub async fn tag(&self, config: &ServiceConfig, key: &str, value: Option<&str>) -> Answer<()> {
        match config.address {
            Address::Group(_) => self.tag_group(config, key, value).await?,
            _ => self.tag_service(config, key, value).await?,
        }
        self.new_tags.0.borrow_mut().push(NewTag {
            address: config.address.clone(),
            key: key.into(),
            value: value.map(String::from),
        });
        Ok(())
    }

    async fn tag_group(
        &self,
        config: &ServiceConfig,
        key: &str,
        value: Option<&str>,
    ) -> Answer<()> {
        let (what, limit, stage) = (
            &format!("change the tag {key} of {}", config.address),
            Limit::Other,
            Stage::Apply,
        );
        let tag = aws_sdk_autoscaling::types::Tag::builder()
            .resource_id(config.address.name())
            .resource_type("auto-scaling-group")
            .key(key);
        match value {
            Some(value) => {
                let tag = tag.value(value).propagate_at_launch(false).build();
                self.call(limit, stage, what, || {
                    self.autoscaling.create_or_update_tags().tags(tag).send()
                })
                .await
                .map(drop)
            }
            None => self
                .call(limit, stage, what, || {
                    self.autoscaling.delete_tags().tags(tag.build()).send()
                })
                .await
                .map(drop),
        }
    }

    async fn tag_service(
        &self,
        config: &ServiceConfig,
        key: &str,
        value: Option<&str>,
    ) -> Answer<()> {
        let (what, limit, stage) = (
            &format!("change the tag {key} of {}", config.address),
            Limit::Other,
            Stage::Apply,
        );
        let (_, arn) = self.service_arns(config).await?;
        if arn.matches('/').count() == 1 {
            let remedy =
                "migrate it to the long ARN format, or edit its entry in the configuration";
            return Err(Failure::other(format!(
                "{} has the old ARN format, which ECS cannot tag; {remedy}",
                config.address
            )));
        }
        match value.map(|value| {
            aws_sdk_ecs::types::Tag::builder()
                .key(key)
                .value(value)
                .build()
        }) {
            Some(tag) => self
                .call(limit, stage, what, || {
                    self.ecs.tag_resource().resource_arn(arn).tags(tag).send()
                })
                .await
                .map(drop),
            None => self
                .call(limit, stage, what, || {
                    self.ecs
                        .untag_resource()
                        .resource_arn(arn)
                        .tag_keys(key)
                        .send()
                })
                .await
                .map(drop),
        }
    }

    /// Leaves out the instances that SSM does not know.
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
                let (online, linux) = (
                    host.ping_status == Some(PingStatus::Online),
                    host.platform_type == Some(PlatformType::Linux),
                );
                Some((host.instance_id?, ManagedHost { online, linux }))
            }));
        }
        Ok(hosts)
    }

    /// Hands on each message between two times that contains `term`, until `each` has had enough.
    pub async fn log_messages(
        &self,
        log_group: &str,
        term: &str,
        (from, to): (i64, i64),
        mut each: impl FnMut(&str) -> bool,
    ) -> Answer<()> {
        let (logs, mut token) = (aws_sdk_cloudwatchlogs::Client::new(&self.config), None);
        loop {
            let request = logs
                .filter_log_events()
                .log_group_name(log_group)
                .filter_pattern(phrase(term));
            let send = || {
                request
                    .start_time(from * 1000)
                    .end_time(to * 1000)
                    .set_next_token(token)
                    .send()
            };
            let page = self
                .call(
                    Limit::Other,
                    Stage::LookUp,
                    &format!("read log group {log_group}"),
                    send,
                )
                .await?;
            let wants_more = page
                .events()
                .iter()
                .filter_map(|event| event.message())
                .all(&mut each);
            token = page
                .next_token
                .filter(|token| wants_more && !token.is_empty());
            if token.is_none() {
                return Ok(());
            }
        }
    }

    /// The user or the role's session, as the last part of its ARN.
    pub async fn caller(&self) -> Answer<String> {
        let sts = aws_sdk_sts::Client::new(&self.config);
        let identity = self
            .call(Limit::Other, Stage::LookUp, "ask who is calling", || {
                sts.get_caller_identity().send()
            })
            .await?;
        Ok(identity
            .arn()
            .unwrap_or_default()
            .rsplit(['/', ':'])
            .next()
            .unwrap_or_default()
            .into())
    }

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
        let restarts = |container: &&aws_sdk_ecs::types::ContainerDefinition| {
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
                .filter(restarts)
                .find(|container| runs_agent(container))
                .and_then(|own| own.name.clone()),
        })
    }
}

/// Returns the metrics in which AWS itself counts a target's tasks, each with its name in words.
pub fn task_counts(address: &Address, range: Range) -> Vec<(&'static str, Query)> {
    let name = address.name().to_owned();
    let dimensions = match address {
        Address::Group(_) => vec![("AutoScalingGroupName", name)],
        _ => vec![
            ("ClusterName", address.scope().to_owned()),
            ("ServiceName", name),
        ],
    };
    let query = |namespace: &str, metric, statistic| Query {
        namespace: namespace.into(),
        metric: Metric::new(metric, dimensions.clone()),
        statistic,
        range,
        account: None,
    };
    if let Address::Group(_) = address {
        let instances = query("AWS/AutoScaling", "GroupTotalInstances", Statistic::Average);
        return vec![("the group's metrics", instances)];
    }
    // Each running task reports one sample a minute.
    let samples = query("AWS/ECS", "CPUUtilization", Statistic::SampleCount);
    let insights = query(
        "ECS/ContainerInsights",
        "RunningTaskCount",
        Statistic::Average,
    );
    vec![
        ("the samples of ECS's CPUUtilization", samples),
        ("Container Insights", insights),
    ]
}

/// A filter pattern of one phrase. Its grammar has no sure way to escape a quotation mark, so the phrase is the longest
/// stretch without one, and the caller sorts out what else that matches.
fn phrase(term: &str) -> String {
    format!(
        "\"{}\"",
        term.split(['"', '\\'])
            .max_by_key(|part| part.len())
            .unwrap_or_default()
    )
}

#[test]
fn a_name_stays_one_quoted_phrase_in_a_filter_pattern() {
    assert_eq!(
        ["team/render: ", "a\" ?\"b\\ long-name"].map(phrase),
        ["\"team/render: \"", "\" long-name\""]
    );
}
