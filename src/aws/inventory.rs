//! What an account holds, for `headroom discover`.

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_applicationautoscaling::types::ServiceNamespace;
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

/// Of all a task's containers. A variable's value may be a password, so none may be shown or kept.
#[derive(Default)]
pub struct Definition {
    pub variables: Vec<(String, String)>,
    /// Those of the entry points and commands.
    pub words: Vec<String>,
    pub role: Option<String>,
}

/// In a shell's script, the end of a line ends a command, as a semicolon does.
fn words(argument: &str) -> Vec<String> {
    argument
        .replace("\\\n", " ")
        .replace('\n', " ; ")
        .split_whitespace()
        .map(String::from)
        .collect()
}

pub struct Listed {
    pub id: EcsService,
    pub task_definition: Option<String>,
    pub load_balanced: bool,
}

impl Aws {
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

    /// Those that have a desired count.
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
                let (load_balanced, id) = (
                    !service.load_balancers().is_empty(),
                    EcsService {
                        cluster: last_part(cluster).into(),
                        service: service.service_name?,
                    },
                );
                Some(Listed {
                    id,
                    task_definition: service.task_definition,
                    load_balanced,
                })
            });
        Ok(listed.collect())
    }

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

    /// Secrets are references in a task definition, and are never followed.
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

    /// The documents of a role's inline and attached policies.
    pub async fn role_policies(&self, role: &str) -> Answer<Vec<serde_json::Value>> {
        let (iam, role) = (&aws_sdk_iam::Client::new(&self.config), last_part(role));
        let (what, limit, stage) = (
            &format!("read the policies of role {role}"),
            Limit::Roles,
            Stage::LookUp,
        );
        let mut documents = Vec::new();
        // IAM's limits on a role keep both lists within one page.
        for name in self
            .call(limit, stage, what, || {
                iam.list_role_policies()
                    .role_name(role)
                    .max_items(1000)
                    .send()
            })
            .await?
            .policy_names
        {
            documents.push(
                self.call(limit, stage, what, || {
                    iam.get_role_policy()
                        .role_name(role)
                        .policy_name(name)
                        .send()
                })
                .await?
                .policy_document,
            );
        }
        let attached = self
            .call(limit, stage, what, || {
                iam.list_attached_role_policies().role_name(role).send()
            })
            .await?;
        for arn in attached
            .attached_policies()
            .iter()
            .filter_map(|policy| policy.policy_arn())
        {
            let policy = self
                .call(limit, stage, what, || {
                    iam.get_policy().policy_arn(arn).send()
                })
                .await?
                .policy;
            let version = policy.and_then(|policy| policy.default_version_id);
            let version = self
                .call(limit, stage, what, || {
                    iam.get_policy_version()
                        .policy_arn(arn)
                        .set_version_id(version)
                        .send()
                })
                .await?;
            documents.extend(version.policy_version.and_then(|version| version.document));
        }
        let parse = |text: &String| {
            percent_encoding::percent_decode_str(text)
                .decode_utf8_lossy()
                .parse()
                .unwrap_or_default()
        };
        Ok(documents.iter().map(parse).collect())
    }

    /// The bounds of each scalable target, by `CLUSTER/SERVICE`.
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

    /// `CLUSTER/SERVICE`, and a queue that an alarm of one of its scaling policies watches.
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
        let owners: Vec<(&str, &str)> = (policies.iter())
            .flat_map(|policy| {
                policy.alarms().iter().map(|alarm| {
                    (
                        alarm.alarm_name(),
                        policy.resource_id().trim_start_matches("service/"),
                    )
                })
            })
            .collect();
        let mut pairs = BTreeSet::new();
        for batch in owners.chunks(ALARMS_A_CALL) {
            let names = Some(batch.iter().map(|(alarm, _)| alarm.to_string()).collect());
            let send = || {
                self.cloudwatch
                    .describe_alarms()
                    .set_alarm_names(names)
                    .max_records(ALARMS_A_CALL as i32)
                    .send()
            };
            for alarm in self
                .call(
                    Limit::Metrics,
                    Stage::LookUp,
                    "describe the policies' alarms",
                    send,
                )
                .await?
                .metric_alarms()
            {
                let in_math = alarm
                    .metrics()
                    .iter()
                    .filter_map(|query| query.metric_stat()?.metric())
                    .flat_map(|metric| metric.dimensions());
                let queues = alarm
                    .dimensions()
                    .iter()
                    .chain(in_math)
                    .filter(|dimension| dimension.name() == Some("QueueName"));
                for queue in queues.filter_map(|dimension| dimension.value()) {
                    let services = batch
                        .iter()
                        .filter(|(name, _)| Some(*name) == alarm.alarm_name());
                    pairs.extend(
                        services.map(|(_, service)| (service.to_string(), queue.to_owned())),
                    );
                }
            }
        }
        Ok(pairs)
    }
}
