//! AWS as the scaler's cloud. What is scaled is a [`Target`], of which there are two kinds.

use std::collections::HashSet;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::join_all;
use secrecy::SecretString;

use super::Aws;
use super::call::in_batches;
use super::groups::Groups;
use super::pacing::Stage;
use super::services::Services;
use super::target::Target;
use crate::brokers::Account;
use crate::config::{Address, ServiceConfig, TargetKind};
use crate::control::StopFacts;
use crate::control::pace::Launches;
use crate::failure::{Answer, Failure, FailureKind};
use crate::metrics::{Datum, Query, Range, Series};
use crate::scaler::{Look, Roster, Service, Sources, Store, Subject, Targets};

/// AWS cannot make a change depend on the count before it. So this long into a tick, in which another tick or
/// a person may have acted on newer readings, the count is read once more.
const STALE: Duration = Duration::from_secs(2);

impl Aws {
    fn target(&self, address: &Address) -> Box<dyn Target + '_> {
        match address.kind {
            TargetKind::EcsService => Box::new(Services(self)),
            TargetKind::AutoScalingGroup => Box::new(Groups(self)),
        }
    }

    pub fn task_counts(&self, address: &Address, range: Range) -> Vec<(&'static str, Query)> {
        self.target(address).task_counts(address, range)
    }
}

impl Sources for Aws {
    async fn look(&self, subjects: &[Subject<'_>], now: i64) -> Vec<Answer<Look>> {
        let read = async |alike: Vec<&Subject>| {
            Ok(match &alike[0].queues[0].broker {
                None => {
                    join_all(
                        alike
                            .iter()
                            .map(|subject| self.look_at_sqs(subject.queues, now)),
                    )
                    .await
                }
                Some(broker) => self.brokers.read(self, broker, &alike, now).await,
            })
        };
        // Two teams' brokers may have one name.
        let brokers = Vec::from_iter(HashSet::<_>::from_iter(
            subjects.iter().map(|subject| &subject.queues[0].broker),
        ));
        let place = |subject: &Subject| {
            brokers
                .iter()
                .position(|&broker| *broker == subject.queues[0].broker)
        };
        in_batches(subjects, usize::MAX, place, read).await
    }
}

impl Targets for Aws {
    async fn services(&self, addresses: &[&Address], now: i64) -> Vec<Answer<Service>> {
        let describe = async |alike: Vec<&&Address>| {
            Ok(self
                .target(alike[0])
                .describe(&Vec::from_iter(alike.iter().map(|&&address| address)), now)
                .await)
        };
        in_batches(addresses, usize::MAX, |address| address.kind, describe).await
    }

    async fn startup_times(&self, config: &ServiceConfig) -> Answer<Launches> {
        self.target(&config.address).startup_times(config).await
    }

    async fn roster(&self, config: &ServiceConfig) -> Answer<Roster> {
        self.target(&config.address).roster(config).await
    }

    async fn stop_facts(
        &self,
        config: &ServiceConfig,
        service: &Service,
    ) -> Answer<(StopFacts, Option<String>)> {
        self.target(&config.address)
            .stop_facts(config, service)
            .await
    }

    async fn protected_tasks(&self, config: &ServiceConfig) -> Answer<u32> {
        self.target(&config.address).protected_tasks(config).await
    }

    async fn set_desired(&self, config: &ServiceConfig, from: u32, to: u32) -> Answer<()> {
        let (address, target) = (&config.address, &self.target(&config.address));
        let send = || async {
            // The look is under another limit, since it would otherwise wait behind the very changes that wait for it.
            let live = if self.pacing.elapsed() > STALE {
                target.live_count(address).await?
            } else {
                from
            };
            if live != from && live != to {
                return Err(Failure::new(
                    FailureKind::Superseded,
                    format!("it was changed from {from} to {live} meanwhile"),
                )
                .into());
            }
            target.set_desired(address, to).await
        };
        let (limit, what) = target.update(address);
        self.call(limit, Stage::Apply, &what, send).await
    }
}

impl Store for Aws {
    async fn read_metrics(&self, queries: &[Query]) -> Vec<Answer<Series>> {
        self.get_metrics(queries).await
    }

    async fn write_metrics(&self, namespace: &str, data: &[Datum]) -> Vec<Answer<()>> {
        self.put_metrics(namespace, data).await
    }
}

#[async_trait(?Send)]
impl Account for Aws {
    async fn secret(&self, name: &str) -> Answer<SecretString> {
        self.secret_value(name).await
    }

    async fn metrics(&self, queries: &[Query]) -> Vec<Answer<Series>> {
        self.get_metrics(queries).await
    }
}
