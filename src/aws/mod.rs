//! The only place that names SDK types. Time-outs, paging, batching and pacing live here too.

#[cfg(feature = "cli")]
pub mod account;
mod call;
mod cloud;
mod counts;
mod definitions;
mod fleet;
mod groups;
mod hosts;
#[cfg(feature = "cli")]
pub mod inventory;
mod memo;
mod metrics;
#[cfg(all(feature = "agent", target_os = "linux"))]
mod own_client;
#[cfg(all(feature = "agent", target_os = "linux"))]
pub mod own_host;
#[cfg(all(feature = "agent", target_os = "linux"))]
pub mod own_task;
mod pacing;
mod parameters;
pub mod queues;
mod services;
mod tags;
mod tasks;

use std::cell::RefCell;
use std::collections::HashMap;
use std::time::Duration;

use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{ConfigLoader, SdkConfig};

use crate::brokers::Brokers;
use crate::config::Queue;
use pacing::Pacing;

/// Most calls answer in tens of milliseconds, so one that is slow is better tried again.
const ATTEMPT: Duration = Duration::from_secs(3);
/// Weeks of history for many queues take longer.
const METRICS_ATTEMPT: Duration = Duration::from_secs(10);

pub const DEFAULT_PROBE_DOCUMENT: &str = "headroom-probe";

pub struct Aws {
    config: SdkConfig,
    sqs: aws_sdk_sqs::Client,
    ecs: aws_sdk_ecs::Client,
    cloudwatch: aws_sdk_cloudwatch::Client,
    autoscaling: aws_sdk_autoscaling::Client,
    ssm: aws_sdk_ssm::Client,
    pacing: Pacing,
    /// An agent does not, since all of a service's agents draw on one limit. It asks again at its own pace.
    tries_again: bool,
    queue_urls: RefCell<HashMap<Queue, String>>,
    new_tags: tags::NewTags,
    memo: memo::Memo,
    pub brokers: Brokers,
    /// The name of our SSM document.
    pub probe_document: String,
}

impl Aws {
    pub async fn from_env() -> Self {
        Self::new(aws_config::from_env(), ATTEMPT).await
    }

    async fn new(loader: ConfigLoader, attempt: Duration) -> Self {
        let timeouts = |attempt: Duration| {
            TimeoutConfig::builder()
                .operation_attempt_timeout(attempt)
                .build()
        };
        // The SDK's own retries would not be paced, so `call` makes them.
        let config = loader
            .timeout_config(timeouts(attempt))
            .retry_config(RetryConfig::disabled())
            .load()
            .await;
        let patient = aws_sdk_cloudwatch::config::Builder::from(&config)
            .timeout_config(timeouts(attempt.max(METRICS_ATTEMPT)));
        Self {
            sqs: aws_sdk_sqs::Client::new(&config),
            ecs: aws_sdk_ecs::Client::new(&config),
            cloudwatch: aws_sdk_cloudwatch::Client::from_conf(patient.build()),
            autoscaling: aws_sdk_autoscaling::Client::new(&config),
            ssm: aws_sdk_ssm::Client::new(&config),
            config,
            pacing: Pacing::default(),
            tries_again: true,
            queue_urls: RefCell::default(),
            new_tags: tags::NewTags::default(),
            memo: memo::Memo::default(),
            brokers: Brokers::default(),
            probe_document: DEFAULT_PROBE_DOCUMENT.into(),
        }
    }

    /// Gives the calls from here on this much time in all, shared out by [`pacing::Stage`].
    pub fn allow(&self, budget: Duration) {
        self.pacing.begin(budget);
    }
}

/// The account in an ARN.
fn account_of(arn: &str) -> Option<&str> {
    arn.split(':').nth(4).filter(|account| !account.is_empty())
}
