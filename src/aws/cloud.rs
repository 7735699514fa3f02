//! AWS as the scaler's [`Cloud`]. What is scaled is a [`Target`], of which there are two kinds.

use std::time::Duration;

use futures::future::join;

use super::Aws;
use super::groups::Groups;
use super::services::Services;
use super::target::Target;
use crate::config::{Queue, ServiceConfig};
use crate::control::{Depth, StopFacts};
use crate::failure::{Answer, Failure, FailureKind};
use crate::scaler::{Cloud, Datum, Query, Series, Service};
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
    async fn depth(&self, queue: &Queue) -> Answer<Depth> {
        self.queue_depth(queue).await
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

    async fn stop_facts(&self, config: &ServiceConfig, service: &Service) -> Answer<StopFacts> {
        on_target!(self, config, stop_facts(config, service))
    }

    async fn protected_tasks(&self, config: &ServiceConfig) -> Answer<u32> {
        on_target!(self, config, protected_tasks(config))
    }

    async fn set_desired(&self, config: &ServiceConfig, from: u32, to: u32) -> Answer<()> {
        let unchanged = || async {
            match if self.pacing.elapsed() > STALE { on_target!(self, config, live_count(config))? } else { from } {
                live if live == from || live == to => Ok(()),
                live => Err(Failure::new(
                    FailureKind::Superseded,
                    format!("it was changed from {from} to {live} meanwhile"),
                )),
            }
        };
        on_target!(self, config, set_desired(config, to, &unchanged))
    }

    async fn write_metrics(&self, namespace: &str, data: &[Datum]) -> Vec<Answer<()>> {
        self.put_metrics(namespace, data).await
    }
}
