//! AWS behind the scaler's seams. Each request goes to the kind of source or target that it names.

use std::collections::HashSet;

use async_trait::async_trait;

use super::Aws;
use super::call::in_batches;
use super::groups::Groups;
use super::queues::Sqs;
use super::services::EcsServices;
use crate::brokers::Access;
use crate::config::{Address, ServiceConfig, SourceConfig, SourceKind};
use crate::control::pace::Launches;
use crate::failure::Answer;
use crate::scaler::{
    CounterRequest, Counters, HistoryRequest, SampleRequest, Samples, Source, Stopping, Target,
    TargetState, TaskList,
};
use crate::series::Series;

impl Aws {
    /// Returns what brokers may use of the account.
    pub fn access(&self) -> Access<'_> {
        Access {
            secrets: self,
            metrics: Some(self),
        }
    }

    fn source<'a>(&'a self, config: &'a SourceConfig) -> Box<dyn Source + 'a> {
        match config.kind {
            SourceKind::Sqs => Box::new(Sqs(self)),
            _ => Box::new(self.brokers.source(config, self.access())),
        }
    }

    fn target(&self, address: &Address) -> Box<dyn Target + '_> {
        match address {
            Address::Group(_) => Box::new(Groups(self)),
            _ => Box::new(EcsServices(self)),
        }
    }

    /// Hands each source the requests that are for it, and returns the answers in the order of the requests.
    async fn by_source<R: Clone, T>(
        &self,
        requests: &[R],
        source_of: impl Fn(&R) -> &SourceConfig,
        ask: impl AsyncFn(&dyn Source, &[R]) -> Vec<Answer<T>>,
    ) -> Vec<Answer<T>> {
        // Sources are compared whole, since two teams' brokers may have one name.
        let sources = Vec::from_iter(HashSet::<_>::from_iter(requests.iter().map(&source_of)));
        let index = |request: &R| {
            sources
                .iter()
                .position(|&source| source == source_of(request))
        };
        let batch = async |batch: Vec<&R>| {
            let source = self.source(source_of(batch[0]));
            Ok(ask(
                source.as_ref(),
                &Vec::from_iter(batch.iter().copied().cloned()),
            )
            .await)
        };
        in_batches(requests, usize::MAX, index, batch).await
    }
}

#[async_trait(?Send)]
impl Source for Aws {
    async fn sample(&self, requests: &[SampleRequest<'_>], now: i64) -> Vec<Answer<Samples>> {
        self.by_source(
            requests,
            |request| &request.queues[0].source,
            async |source, requests| source.sample(requests, now).await,
        )
        .await
    }

    async fn counters(
        &self,
        requests: &[CounterRequest<'_>],
        now: i64,
    ) -> Vec<Answer<Option<Counters>>> {
        self.by_source(
            requests,
            |request| request.tier.config.source(),
            async |source, requests| source.counters(requests, now).await,
        )
        .await
    }

    async fn history(&self, requests: &[HistoryRequest<'_>], now: i64) -> Vec<Answer<Vec<Series>>> {
        self.by_source(
            requests,
            |request| request.tier.config.source(),
            async |source, requests| source.history(requests, now).await,
        )
        .await
    }
}

#[async_trait(?Send)]
impl Target for Aws {
    async fn describe(&self, addresses: &[&Address], now: i64) -> Vec<Answer<TargetState>> {
        let is_group = |address: &&Address| matches!(address, Address::Group(_));
        let batch = async |batch: Vec<&&Address>| {
            let addresses = Vec::from_iter(batch.into_iter().copied());
            Ok(self.target(addresses[0]).describe(&addresses, now).await)
        };
        let mut states = in_batches(addresses, usize::MAX, is_group, batch).await;
        for (address, state) in addresses.iter().zip(&mut states) {
            if let Ok(state) = state {
                self.new_tags.apply(address, &mut state.tags);
            }
        }
        states
    }

    async fn launches(&self, config: &ServiceConfig) -> Answer<Launches> {
        self.target(&config.address).launches(config).await
    }

    async fn task_list(&self, config: &ServiceConfig) -> Answer<TaskList> {
        self.target(&config.address).task_list(config).await
    }

    async fn stopping(&self, config: &ServiceConfig, state: &TargetState) -> Answer<Stopping> {
        self.target(&config.address).stopping(config, state).await
    }

    async fn protected_tasks(&self, config: &ServiceConfig) -> Answer<u32> {
        self.target(&config.address).protected_tasks(config).await
    }

    async fn set_desired(&self, config: &ServiceConfig, from: u32, to: u32) -> Answer<()> {
        self.target(&config.address)
            .set_desired(config, from, to)
            .await
    }
}
