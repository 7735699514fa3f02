//! What an account holds, for `headroom discover`.

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_applicationautoscaling::types::ServiceNamespace;
use aws_sdk_cloudwatch::types::MetricAlarm;
use aws_sdk_ecs::types::SchedulingStrategy;
use futures::future::try_join_all;

use super::Aws;
use super::call::all_pages;
use super::pacing::{Limit, Stage};
use crate::config::{EcsService, Queue, last_part};
use crate::control::{Bounds, MAX_TASKS};
use crate::failure::Answer;

const SERVICES_A_CALL: usize = 10;
const ALARMS_A_CALL: usize = 100;

/// What a task definition says of all its containers together.
#[derive(Default)]
pub struct Definition {
    /// The names and values of the environment. A value may be a password, so none may be shown or kept.
    pub variables: Vec<(String, String)>,
    /// The words of the entry points and commands.
    pub words: Vec<String>,
    /// The ARN of the task's role.
    pub role: Option<String>,
}

/// Splits a command's argument into words. In a shell's script a line's end ends a command, so it becomes a semicolon.
fn words(argument: &str) -> Vec<String> {
    argument
        .replace("\\\n", " ")
        .replace('\n', " ; ")
        .split_whitespace()
        .map(String::from)
        .collect()
}

/// An ECS service that was found in a cluster.
pub struct Listed {
    pub id: EcsService,
    pub task_definition: Option<String>,
    pub load_balanced: bool,
}

/// An EC2 Auto Scaling group that was found in the account.
pub struct ListedGroup {
    pub name: String,
    /// The keys and values of its tags.
    pub tags: Vec<(String, String)>,
    pub load_balanced: bool,
}

impl Aws {
    /// Returns the account's EC2 Auto Scaling groups in this region.
    pub async fn listed_groups(&self) -> Answer<Vec<ListedGroup>> {
        let groups = all_pages(async |token| {
            let request = self
                .autoscaling
                .describe_auto_scaling_groups()
                .set_next_token(token);
            let page = self
                .call(Limit::Groups, Stage::LookUp, "list the groups", || {
                    request.send()
                })
                .await?;
            Ok((
                page.auto_scaling_groups.unwrap_or_default(),
                page.next_token,
            ))
        });
        let listed = groups.await?.into_iter().filter_map(|group| {
            let tags = group.tags().iter().filter_map(|tag| {
                Some((tag.key()?.into(), tag.value().unwrap_or_default().into()))
            });
            Some(ListedGroup {
                name: group.auto_scaling_group_name()?.into(),
                tags: tags.collect(),
                load_balanced: !group.load_balancer_names().is_empty()
                    || !group.target_group_arns().is_empty(),
            })
        });
        Ok(listed.collect())
    }

    /// Returns pairs of a group and a queue that an alarm of that group's scaling policies watches.
    pub async fn queues_in_group_policies(&self) -> Answer<BTreeSet<(String, String)>> {
        let policies = all_pages(async |token| {
            let request = self.autoscaling.describe_policies().set_next_token(token);
            let what = "list the groups' scaling policies";
            let page = self
                .call(Limit::Groups, Stage::LookUp, what, || request.send())
                .await?;
            Ok((page.scaling_policies.unwrap_or_default(), page.next_token))
        });
        let policies = policies.await?;
        let mut alarms = Vec::new();
        for policy in &policies {
            let target = policy.auto_scaling_group_name().unwrap_or_default();
            let names = policy
                .alarms()
                .iter()
                .filter_map(|alarm| alarm.alarm_name());
            alarms.extend(names.map(|name| PolicyAlarm { name, target }));
        }
        self.queues_in_alarms(&alarms).await
    }

    pub async fn cluster_names(&self) -> Answer<Vec<String>> {
        all_pages(async |token| {
            let page = self
                .call(Limit::Other, Stage::LookUp, "list the clusters", || {
                    self.ecs.list_clusters().set_next_token(token).send()
                })
                .await?;
            Ok((
                page.cluster_arns()
                    .iter()
                    .map(|arn| last_part(arn).to_owned())
                    .collect(),
                page.next_token,
            ))
        })
        .await
    }

    /// Returns a cluster's services, apart from daemon services, which have no desired count.
    pub async fn listed_services(&self, cluster: &str) -> Answer<Vec<Listed>> {
        let what = &format!("list the services of cluster {cluster}");
        let arns = all_pages(async |token| {
            let send = || {
                self.ecs
                    .list_services()
                    .cluster(cluster)
                    .max_results(100)
                    .set_next_token(token)
                    .send()
            };
            let page = self
                .call(Limit::Services, Stage::LookUp, what, send)
                .await?;
            Ok((page.service_arns.unwrap_or_default(), page.next_token))
        });
        let arns = arns.await?;
        let batches = arns.chunks(SERVICES_A_CALL).map(|arns| {
            self.call(Limit::Services, Stage::LookUp, what, || {
                self.ecs
                    .describe_services()
                    .cluster(cluster)
                    .set_services(Some(arns.to_vec()))
                    .send()
            })
        });
        let services = try_join_all(batches)
            .await?
            .into_iter()
            .flat_map(|batch| batch.services.unwrap_or_default());
        let listed = services
            .filter(|service| service.scheduling_strategy != Some(SchedulingStrategy::Daemon))
            .filter_map(|service| {
                let load_balanced = !service.load_balancers().is_empty();
                let id = EcsService {
                    cluster: last_part(cluster).into(),
                    service: service.service_name?,
                };
                Some(Listed {
                    id,
                    task_definition: service.task_definition,
                    load_balanced,
                })
            });
        Ok(listed.collect())
    }

    /// Returns the account's SQS queues in this region.
    pub async fn queue_list(&self) -> Answer<Vec<Queue>> {
        all_pages(async |token| {
            let send = || {
                self.sqs
                    .list_queues()
                    .max_results(1000)
                    .set_next_token(token)
                    .send()
            };
            let page = self
                .call(Limit::Queues, Stage::LookUp, "list the queues", send)
                .await?;
            Ok((
                page.queue_urls()
                    .iter()
                    .filter_map(|url| url.parse().ok())
                    .collect(),
                page.next_token,
            ))
        })
        .await
    }

    /// Reads a task definition. Its secrets are references, which are never followed.
    pub async fn definition(&self, name: &str) -> Answer<Definition> {
        let definition = self.task_definition(name).await?;
        let containers = definition.container_definitions();
        let variables = containers
            .iter()
            .flat_map(|container| container.environment());
        let arguments = containers
            .iter()
            .flat_map(|container| container.entry_point().iter().chain(container.command()));
        Ok(Definition {
            variables: variables
                .filter_map(|variable| Some((variable.name()?.into(), variable.value()?.into())))
                .collect(),
            words: arguments.flat_map(|argument| words(argument)).collect(),
            role: definition.task_role_arn.clone(),
        })
    }

    /// Returns the documents of a role's inline and attached policies.
    pub async fn role_policies(&self, role: &str) -> Answer<Vec<serde_json::Value>> {
        let iam = &aws_sdk_iam::Client::new(&self.config);
        let role = last_part(role);
        let what = &format!("read the policies of role {role}");
        let mut documents = Vec::new();

        // IAM's limits on a role keep both lists within one page.
        let list = || {
            iam.list_role_policies()
                .role_name(role)
                .max_items(1000)
                .send()
        };
        let inline = self.call(Limit::Roles, Stage::LookUp, what, list).await?;
        for name in inline.policy_names {
            let request = iam.get_role_policy().role_name(role).policy_name(name);
            let policy = self
                .call(Limit::Roles, Stage::LookUp, what, || request.send())
                .await?;
            documents.push(policy.policy_document);
        }

        let list = || iam.list_attached_role_policies().role_name(role).send();
        let attached = self.call(Limit::Roles, Stage::LookUp, what, list).await?;
        for arn in attached
            .attached_policies()
            .iter()
            .filter_map(|policy| policy.policy_arn())
        {
            documents.extend(self.managed_policy(iam, arn, what).await?);
        }
        Ok(documents.iter().map(|text| parse_policy(text)).collect())
    }

    /// Returns the document of a managed policy's default version.
    async fn managed_policy(
        &self,
        iam: &aws_sdk_iam::Client,
        arn: &str,
        what: &str,
    ) -> Answer<Option<String>> {
        let send = || iam.get_policy().policy_arn(arn).send();
        let answer = self.call(Limit::Roles, Stage::LookUp, what, send).await?;
        let version = answer.policy.and_then(|policy| policy.default_version_id);
        let request = iam
            .get_policy_version()
            .policy_arn(arn)
            .set_version_id(version);
        let answer = self
            .call(Limit::Roles, Stage::LookUp, what, || request.send())
            .await?;
        Ok(answer.policy_version.and_then(|version| version.document))
    }

    /// Returns the bounds of each service that Application Auto Scaling scales, by `CLUSTER/SERVICE`.
    pub async fn scalable_targets(&self) -> Answer<BTreeMap<String, Bounds>> {
        let scaling = aws_sdk_applicationautoscaling::Client::new(&self.config);
        let targets = all_pages(async |token| {
            let send = || {
                scaling
                    .describe_scalable_targets()
                    .service_namespace(ServiceNamespace::Ecs)
                    .set_next_token(token)
                    .send()
            };
            let page = self
                .call(
                    Limit::Other,
                    Stage::LookUp,
                    "list the scalable targets",
                    send,
                )
                .await?;
            Ok((page.scalable_targets.unwrap_or_default(), page.next_token))
        });
        let bounds = targets.await?.into_iter().map(|target| {
            let bounds = Bounds {
                min: target.min_capacity as u32,
                max: (target.max_capacity as u32).min(MAX_TASKS),
            };
            (
                target.resource_id.trim_start_matches("service/").to_owned(),
                bounds,
            )
        });
        Ok(bounds.collect())
    }

    /// Returns pairs of a `CLUSTER/SERVICE` and a queue that an alarm of that service's scaling policies watches.
    pub async fn queues_in_policies(&self) -> Answer<BTreeSet<(String, String)>> {
        let scaling = aws_sdk_applicationautoscaling::Client::new(&self.config);
        let policies = all_pages(async |token| {
            let send = || {
                scaling
                    .describe_scaling_policies()
                    .service_namespace(ServiceNamespace::Ecs)
                    .set_next_token(token)
                    .send()
            };
            let page = self
                .call(
                    Limit::Other,
                    Stage::LookUp,
                    "list the scaling policies",
                    send,
                )
                .await?;
            Ok((page.scaling_policies.unwrap_or_default(), page.next_token))
        });
        let policies = policies.await?;
        let mut alarms = Vec::new();
        for policy in &policies {
            let target = policy.resource_id().trim_start_matches("service/");
            alarms.extend(policy.alarms().iter().map(|alarm| PolicyAlarm {
                name: alarm.alarm_name(),
                target,
            }));
        }
        self.queues_in_alarms(&alarms).await
    }

    /// Returns pairs of an alarm's target and a queue that the alarm watches.
    async fn queues_in_alarms(
        &self,
        alarms: &[PolicyAlarm<'_>],
    ) -> Answer<BTreeSet<(String, String)>> {
        let mut pairs = BTreeSet::new();
        for batch in alarms.chunks(ALARMS_A_CALL) {
            let names = batch.iter().map(|alarm| alarm.name.to_owned()).collect();
            let request = self
                .cloudwatch
                .describe_alarms()
                .set_alarm_names(Some(names))
                .max_records(ALARMS_A_CALL as i32);
            let what = "describe the policies' alarms";
            let answer = self
                .call(Limit::Metrics, Stage::LookUp, what, || request.send())
                .await?;
            for alarm in batch {
                let described = answer
                    .metric_alarms()
                    .iter()
                    .filter(|described| described.alarm_name() == Some(alarm.name));
                for queue in described.flat_map(watched_queues) {
                    pairs.insert((alarm.target.to_owned(), queue.to_owned()));
                }
            }
        }
        Ok(pairs)
    }
}

/// An alarm that triggers one of a service's or a group's scaling policies.
struct PolicyAlarm<'a> {
    name: &'a str,
    target: &'a str,
}

/// Returns the names of the queues whose metrics an alarm watches, directly or in metric math.
fn watched_queues(alarm: &MetricAlarm) -> impl Iterator<Item = &str> {
    let in_math = alarm
        .metrics()
        .iter()
        .filter_map(|query| query.metric_stat()?.metric())
        .flat_map(|metric| metric.dimensions());
    alarm
        .dimensions()
        .iter()
        .chain(in_math)
        .filter(|dimension| dimension.name() == Some("QueueName"))
        .filter_map(|dimension| dimension.value())
}

/// Parses a policy's document, which IAM gives as percent-encoded JSON. A malformed document becomes null.
fn parse_policy(encoded: &str) -> serde_json::Value {
    let text = percent_encoding::percent_decode_str(encoded).decode_utf8_lossy();
    text.parse().unwrap_or_default()
}
