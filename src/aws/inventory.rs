//! What an account holds, for `headroom discover`.

use std::collections::BTreeSet;

use aws_sdk_applicationautoscaling::types::ServiceNamespace;
use aws_sdk_ecs::types::SchedulingStrategy;
use futures::future::try_join_all;

use super::Aws;
use super::call::all_pages;
use super::pacing::{Limit, Stage};
use crate::config::{Queue, ServiceId, last_part};
use crate::failure::Answer;

const SERVICES_A_CALL: usize = 10;
const ALARMS_A_CALL: usize = 100;

pub struct Listed {
    pub id: ServiceId,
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
            Ok((page.cluster_arns().iter().map(|arn| last_part(arn).to_owned()).collect(), page.next_token))
        })
        .await
    }

    /// Those that have a desired count.
    pub async fn listed_services(&self, cluster: &str) -> Answer<Vec<Listed>> {
        let what = &format!("list the services of cluster {cluster}");
        let arns = all_pages(async |token| {
            let send = || self.ecs.list_services().cluster(cluster).max_results(100).set_next_token(token).send();
            let page = self.call(Limit::Services, Stage::LookUp, what, send).await?;
            Ok((page.service_arns.unwrap_or_default(), page.next_token))
        });
        let arns = arns.await?;
        let batches = arns.chunks(SERVICES_A_CALL).map(|arns| {
            self.call(Limit::Services, Stage::LookUp, what, || {
                self.ecs.describe_services().cluster(cluster).set_services(Some(arns.to_vec())).send()
            })
        });
        let services = try_join_all(batches).await?.into_iter().flat_map(|batch| batch.services.unwrap_or_default());
        let listed = services
            .filter(|service| service.scheduling_strategy != Some(SchedulingStrategy::Daemon))
            .filter_map(|service| {
                let (load_balanced, id) = (
                    !service.load_balancers().is_empty(),
                    ServiceId { cluster: last_part(cluster).into(), name: service.service_name? },
                );
                Some(Listed { id, task_definition: service.task_definition, load_balanced })
            });
        Ok(listed.collect())
    }

    pub async fn queue_list(&self) -> Answer<Vec<Queue>> {
        all_pages(async |token| {
            let send = || self.sqs.list_queues().max_results(1000).set_next_token(token).send();
            let page = self.call(Limit::Queues, Stage::LookUp, "list the queues", send).await?;
            Ok((page.queue_urls().iter().filter_map(|url| url.parse().ok()).collect(), page.next_token))
        })
        .await
    }

    /// The queues that its containers' variables name, each with the variable, and whether by more than a bare
    /// name. No other value leaves this function.
    pub async fn queues_in_variables(
        &self,
        task_definition: &str,
        queues: &[Queue],
    ) -> Answer<Vec<(String, String, bool)>> {
        let definition = self.task_definition(task_definition).await?;
        let variables = definition.container_definitions().iter().flat_map(|container| container.environment());
        let items = variables.flat_map(|variable| {
            variable.value().unwrap_or_default().split(',').map(move |item| (variable, item.trim()))
        });
        let found = items.filter_map(|(variable, item)| {
            let named: Queue = item.parse().ok()?;
            let queue = queues.iter().find(|queue| {
                queue.name == named.name && (named.account.is_none() || named.account == queue.account)
            })?;
            Some((queue.name.clone(), variable.name()?.to_owned(), named.account.is_some()))
        });
        Ok(found.collect())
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
            let page = self.call(Limit::Other, Stage::LookUp, "list the scaling policies", send).await?;
            Ok((page.scaling_policies.unwrap_or_default(), page.next_token))
        });
        let policies = policies.await?;
        let owners: Vec<(&str, &str)> = (policies.iter())
            .flat_map(|policy| {
                policy
                    .alarms()
                    .iter()
                    .map(|alarm| (alarm.alarm_name(), policy.resource_id().trim_start_matches("service/")))
            })
            .collect();
        let mut pairs = BTreeSet::new();
        for batch in owners.chunks(ALARMS_A_CALL) {
            let names = Some(batch.iter().map(|(alarm, _)| alarm.to_string()).collect());
            let send =
                || self.cloudwatch.describe_alarms().set_alarm_names(names).max_records(ALARMS_A_CALL as i32).send();
            for alarm in
                self.call(Limit::Metrics, Stage::LookUp, "describe the policies' alarms", send).await?.metric_alarms()
            {
                let in_math = alarm
                    .metrics()
                    .iter()
                    .filter_map(|query| query.metric_stat()?.metric())
                    .flat_map(|metric| metric.dimensions());
                let queues =
                    alarm.dimensions().iter().chain(in_math).filter(|dimension| dimension.name() == Some("QueueName"));
                for queue in queues.filter_map(|dimension| dimension.value()) {
                    let services = batch.iter().filter(|(name, _)| Some(*name) == alarm.alarm_name());
                    pairs.extend(services.map(|(_, service)| (service.to_string(), queue.to_owned())));
                }
            }
        }
        Ok(pairs)
    }
}
