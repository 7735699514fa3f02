//! A kind of thing whose count can be set. The methods mean what those of the scaler's `Cloud` do.

use super::call::Cause;
use super::pacing::Limit;
use crate::config::ServiceConfig;
use crate::control::StopFacts;
use crate::failure::Answer;
use crate::scaler::Service;
use crate::scaler::overrides::PREFIX;
use crate::units::Seconds;

pub(super) trait Target {
    /// The rate limit that changes of its count draw on.
    const UPDATES: Limit;

    async fn describe(&self, configs: &[&ServiceConfig], now: i64) -> Vec<Answer<Service>>;
    async fn live_count(&self, config: &ServiceConfig) -> Answer<u32>;
    async fn startup_times(&self, config: &ServiceConfig) -> Answer<Vec<Seconds>>;
    async fn stop_facts(&self, config: &ServiceConfig, service: &Service) -> Answer<(StopFacts, Option<String>)>;
    async fn protected_tasks(&self, config: &ServiceConfig) -> Answer<u32>;
    /// One try, which the caller paces and repeats.
    async fn set_desired(&self, config: &ServiceConfig, count: u32) -> Result<(), Cause>;
}

pub(super) fn own_tags<'a>(tags: impl Iterator<Item = (Option<&'a str>, Option<&'a str>)>) -> Vec<(String, String)> {
    let is_own = |key: &&str| key.get(..PREFIX.len()).is_some_and(|start| start.eq_ignore_ascii_case(PREFIX));
    tags.filter_map(|(key, value)| Some((key.filter(is_own)?.into(), value.unwrap_or_default().into()))).collect()
}
