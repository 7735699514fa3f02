//! What is read once for all services: a read-only tick, and the lists that AWS gives for many services at a time.

use std::collections::HashMap;

use futures::future::{join, join_all};
use tokio::sync::OnceCell;

use crate::aws::Aws;
use crate::aws::account::NamesByService;
use crate::brokers::binding_fault;
use crate::cloudwatch::Process;
use crate::config::{Address, ServiceConfig, SourceConfig};
use crate::control::pace::Launches;
use crate::failure::Answer;
use crate::formats::Record;
use crate::scaler::{Mode, SampleRequest, Samples, Source, Target, TargetState};

/// A cluster's tasks are listed all together if it has at least this many entries. Fewer may be a small part of it.
const MANY_ENTRIES: usize = 20;

/// What the tick found of one service.
pub struct Ticked<'a> {
    pub config: &'a ServiceConfig,
    pub record: Record,
    /// The state of each of the service's targets.
    pub targets: Answer<Vec<TargetState>>,
    pub samples: Answer<Samples>,
}

/// Runs one read-only tick, and returns what it found of each service, in the configuration's order.
pub async fn tick<'a>(
    aws: &Aws,
    services: &'a [ServiceConfig],
    namespace: &str,
    now: i64,
) -> Vec<Ticked<'a>> {
    let mut process = Process::new(namespace, Mode::ReadOnly);
    let read = process.read(aws, services, now).await;
    let records = process.act(aws, &read).await;

    let mut targets = vec![Ok(Vec::new()); services.len()];
    let mut samples = vec![None; services.len()];
    for service in read.services {
        targets[service.place] = Ok(service.targets);
        samples[service.place] = service.samples.map(Ok);
    }
    for service in read.undescribed {
        targets[service.place] = Err(service.failure);
    }
    // The tick keeps neither the kind of a sample's failure nor the samples of a service that it could not describe.
    let unsampled = Vec::from_iter((0..services.len()).filter(|&place| samples[place].is_none()));
    let requests = Vec::from_iter(
        unsampled
            .iter()
            .map(|&place| SampleRequest::of(&services[place].queues)),
    );
    for (place, answer) in unsampled.into_iter().zip(aws.sample(&requests, now).await) {
        samples[place] = Some(answer);
    }

    let answers = targets.into_iter().zip(samples.into_iter().flatten());
    let ticked = services.iter().zip(records).zip(answers);
    ticked
        .map(|((config, record), (targets, samples))| Ticked {
            config,
            record,
            targets,
            samples,
        })
        .collect()
}

/// What the checks of all services share.
pub struct Survey<'a> {
    pub aws: &'a Aws,
    pub namespace: &'a str,
    pub log_group: &'a str,
    pub now: i64,
    pub scaling_policies: Answer<NamesByService>,
    pub scheduled_actions: Answer<NamesByService>,
    /// The reason why a broker's secret does not confirm its server, for each broker that has such a fault.
    pub binding_faults: HashMap<&'a SourceConfig, String>,
    /// The queues that each broker has, which are listed only once a name is found to be wrong.
    known_queues: HashMap<&'a SourceConfig, OnceCell<Vec<String>>>,
    /// The launches by service, for each cluster that has many entries.
    cluster_launches: HashMap<&'a str, OnceCell<Answer<HashMap<String, Launches>>>>,
}

impl<'a> Survey<'a> {
    pub async fn read(
        aws: &'a Aws,
        services: &'a [ServiceConfig],
        namespace: &'a str,
        log_group: &'a str,
        now: i64,
    ) -> Self {
        let mut entries_by_cluster: HashMap<&str, usize> = HashMap::new();
        for target in services.iter().flat_map(ServiceConfig::targets) {
            if let Address::EcsService(service) = &target.address {
                *entries_by_cluster.entry(&service.cluster).or_default() += 1;
            }
        }
        let (scaling_policies, scheduled_actions) = if entries_by_cluster.is_empty() {
            (Ok(NamesByService::default()), Ok(NamesByService::default()))
        } else {
            join(aws.scaling_policies(), aws.scheduled_actions()).await
        };
        entries_by_cluster.retain(|_, entries| *entries >= MANY_ENTRIES);
        let known_queues = HashMap::from_iter(
            services
                .iter()
                .map(|service| (service.source(), OnceCell::new())),
        );
        let faults = known_queues.keys().map(async |&broker| {
            let fault = binding_fault(broker.server()?, aws).await?;
            Some((broker, fault.to_string()))
        });
        let binding_faults = join_all(faults).await.into_iter().flatten().collect();
        Self {
            aws,
            namespace,
            log_group,
            now,
            scaling_policies,
            scheduled_actions,
            binding_faults,
            known_queues,
            cluster_launches: entries_by_cluster
                .into_keys()
                .map(|cluster| (cluster, OnceCell::new()))
                .collect(),
        }
    }

    /// Returns the names of a broker's queues, or none if they cannot be listed.
    pub async fn known_queues(&self, broker: &SourceConfig) -> Vec<String> {
        let list = async || {
            let source = self.aws.brokers.source(broker, self.aws.access());
            source.known_queues(self.now).await.unwrap_or_default()
        };
        self.known_queues[broker].get_or_init(list).await.clone()
    }

    /// Returns the launches of a service's tasks.
    pub async fn launches(&self, config: &ServiceConfig) -> Answer<Launches> {
        if let Address::EcsService(service) = &config.address
            && let Some(cell) = self.cluster_launches.get(service.cluster.as_str())
            && let Ok(launches) = cell
                .get_or_init(|| self.aws.cluster_launches(&service.cluster))
                .await
        {
            return Ok(launches.get(service.name()).cloned().unwrap_or_default());
        }
        self.aws.launches(config).await
    }
}
