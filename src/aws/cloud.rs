//! AWS as the scaler's [`Cloud`]. What is scaled is a [`Target`], of which there are two kinds.

use std::collections::HashSet;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::{join, join_all};
use secrecy::SecretString;

use super::Aws;
use super::call::in_batches;
use super::groups::Groups;
use super::pacing::Stage;
use super::services::Services;
use super::target::Target;
use crate::brokers::Account;
use crate::config::{Queue, ServiceConfig};
use crate::control::StopFacts;
use crate::failure::{Answer, Failure, FailureKind};
use crate::scaler::{Cloud, Datum, Query, Series, Service};
use crate::source::Sample;
use crate::units::Seconds;

/// AWS cannot make a change depend on the count before it. So this long into a tick, in which another tick or
/// a person may have acted on newer readings, the count is read once more.
const STALE: Duration = Duration::from_secs(2);

/// Calls a method of the target that the service's configuration names.
macro_rules! on_target {
    ($aws:expr, $config:expr, $($call:tt)*) => {
        if $config.id.is_group() { Groups($aws).$($call)*.await } else { Services($aws).$($call)*.await }
    };
}

impl Cloud for Aws {
    async fn samples(&self, services: &[&[Queue]], now: i64) -> Vec<Answer<Sample>> {
        let read = async |alike: Vec<&&[Queue]>| {
            Ok(match &alike[0][0].broker {
                None => join_all(alike.iter().map(|queues| self.sample(queues))).await,
                Some(broker) => {
                    let names: Vec<Vec<&str>> =
                        alike.iter().map(|queues| queues.iter().map(|queue| &queue.name[..]).collect()).collect();
                    self.brokers.read(self, broker, &names, now).await
                }
            })
        };
        // Two teams' brokers may have one name.
        let brokers = Vec::from_iter(HashSet::<_>::from_iter(services.iter().map(|queues| &queues[0].broker)));
        in_batches(services, usize::MAX, |queues| brokers.iter().position(|&broker| *broker == queues[0].broker), read)
            .await
    }

    async fn services(&self, configs: &[&ServiceConfig], now: i64) -> Vec<Answer<Service>> {
        let (groups, services): (Vec<_>, Vec<_>) = configs.iter().partition(|config| config.id.is_group());
        let (groups, services) =
            join(Groups(self).describe(&groups, now), Services(self).describe(&services, now)).await;
        let (mut groups, mut services) = (groups.into_iter(), services.into_iter());
        configs.iter().filter_map(|config| if config.id.is_group() { groups.next() } else { services.next() }).collect()
    }

    async fn read_metrics(&self, queries: &[Query]) -> Vec<Answer<Series>> {
        self.get_metrics(queries).await
    }

    async fn startup_times(&self, config: &ServiceConfig) -> Answer<Vec<Seconds>> {
        on_target!(self, config, startup_times(config))
    }

    async fn stop_facts(&self, config: &ServiceConfig, service: &Service) -> Answer<(StopFacts, Option<String>)> {
        on_target!(self, config, stop_facts(config, service))
    }

    async fn protected_tasks(&self, config: &ServiceConfig) -> Answer<u32> {
        on_target!(self, config, protected_tasks(config))
    }

    async fn set_desired(&self, config: &ServiceConfig, from: u32, to: u32) -> Answer<()> {
        let send = || async {
            // The look is under another limit, since it would otherwise wait behind the very changes that wait for it.
            let live = if self.pacing.elapsed() > STALE { on_target!(self, config, live_count(config))? } else { from };
            if live != from && live != to {
                return Err(Failure::new(
                    FailureKind::Superseded,
                    format!("it was changed from {from} to {live} meanwhile"),
                )
                .into());
            }
            on_target!(self, config, set_desired(config, to))
        };
        let (limit, what) = match config.id.is_group() {
            true => (Groups::UPDATES, format!("set the desired capacity of group {}", config.id.name)),
            false => (Services::UPDATES, format!("set the desired count of service {}", config.id)),
        };
        self.call(limit, Stage::Apply, &what, send).await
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
