//! A kind of thing whose count can be set. The methods mean what those of the scaler's `Targets` do.

use async_trait::async_trait;

use super::call::Cause;
use super::pacing::Limit;
use crate::config::{Address, ServiceConfig};
use crate::control::StopFacts;
use crate::control::pace::Launches;
use crate::failure::Answer;
use crate::formats::tags::PREFIX;
use crate::metrics::{Query, Range};
use crate::scaler::{Roster, Service};

#[async_trait(?Send)]
pub(super) trait Target {
    async fn describe(&self, addresses: &[&Address], now: i64) -> Vec<Answer<Service>>;
    async fn live_count(&self, address: &Address) -> Answer<u32>;
    async fn startup_times(&self, config: &ServiceConfig) -> Answer<Launches>;
    async fn roster(&self, _: &ServiceConfig) -> Answer<Roster> {
        Ok(Roster::default())
    }
    async fn stop_facts(
        &self,
        config: &ServiceConfig,
        service: &Service,
    ) -> Answer<(StopFacts, Option<String>)>;
    async fn protected_tasks(&self, config: &ServiceConfig) -> Answer<u32>;
    /// One try, which the caller paces and repeats.
    async fn set_desired(&self, address: &Address, count: u32) -> Result<(), Cause>;
    /// The rate limit that a change of the count draws on, and the change in words.
    fn update(&self, address: &Address) -> (Limit, String);
    /// The metrics in which AWS itself counts the tasks, each with its name in words.
    fn task_counts(&self, address: &Address, range: Range) -> Vec<(&'static str, Query)>;
}

pub(super) fn own_tags<'a>(
    tags: impl Iterator<Item = (Option<&'a str>, Option<&'a str>)>,
) -> Vec<(String, String)> {
    let is_own = |key: &&str| {
        key.get(..PREFIX.len())
            .is_some_and(|start| start.eq_ignore_ascii_case(PREFIX))
    };
    tags.filter_map(|(key, value)| {
        Some((key.filter(is_own)?.into(), value.unwrap_or_default().into()))
    })
    .collect()
}
