//! A [`Store`] in the process's own memory. What it holds ends with the process.

use std::collections::HashMap;

use async_trait::async_trait;

use crate::config::{ServiceConfig, ServiceKey};
use crate::control::Memory;
use crate::failure::Answer;
use crate::scaler::{HistoryRequest, LoadRequest, Loaded, SaveRequest, Store};
use crate::series::Series;

#[derive(Default)]
pub struct InMemoryStore {
    services: HashMap<ServiceKey, Saved>,
}

struct Saved {
    memories: Vec<Memory>,
    counts: Vec<u32>,
    tasks: u32,
}

impl InMemoryStore {
    /// Returns the memory of each of a service's tiers, as the last tick left it.
    pub fn memories(&self, service: &ServiceConfig) -> &[Memory] {
        self.services
            .get(&service.key())
            .map_or(&[], |saved| &saved.memories)
    }
}

#[async_trait(?Send)]
impl Store for InMemoryStore {
    async fn load(&mut self, requests: &[LoadRequest<'_>], _now: i64) -> Vec<Loaded> {
        let load = |request: &LoadRequest| match self.services.get(&request.config.key()) {
            Some(saved) => Loaded {
                memories: saved.memories.clone(),
                previous_counts: Some(saved.counts.clone()),
                failures: Vec::new(),
            },
            None => Loaded::default(),
        };
        requests.iter().map(load).collect()
    }

    async fn save(&mut self, requests: &[SaveRequest<'_>], _now: i64) -> Vec<Answer<()>> {
        for request in requests {
            let saved = Saved {
                memories: request.memories.to_vec(),
                counts: request.counts.to_vec(),
                tasks: request.tasks(),
            };
            self.services.insert(request.config.key(), saved);
        }
        vec![Ok(()); requests.len()]
    }

    /// Returns empty series. Nothing is known from before the process began, and the tick itself adds what it sees.
    async fn history(
        &self,
        requests: &[HistoryRequest<'_>],
        _now: i64,
    ) -> Vec<Answer<Vec<Series>>> {
        let empty = |request: &HistoryRequest| Ok(vec![Series::new(); request.ranges.len()]);
        requests.iter().map(empty).collect()
    }

    async fn last_counts(&self, services: &[&ServiceConfig], _now: i64) -> Vec<Option<u32>> {
        let last_count = |service: &&ServiceConfig| Some(self.services.get(&service.key())?.tasks);
        services.iter().map(last_count).collect()
    }
}
