//! What all parts of the operator share.

use tokio::sync::{OnceCell, watch};

use super::api::Api;
use super::cluster::Cluster;
use super::metrics::Metrics;
use super::permissions::Permissions;
use crate::aws::Aws;

pub struct Context {
    /// For what a tick waits for: counts, deletion costs and Secrets.
    pub api: Api,
    /// For what can wait: memories, statuses and Events.
    pub background_api: Api,
    pub cluster: Cluster,
    pub permissions: Permissions,
    pub metrics: Metrics,
    aws: OnceCell<Aws>,
    is_stopping: watch::Sender<bool>,
}

impl Context {
    pub fn new(api: Api, cluster: Cluster, permissions: Permissions) -> Self {
        Self {
            background_api: api.with_own_queue(),
            api,
            cluster,
            permissions,
            metrics: Metrics::new(),
            aws: OnceCell::new(),
            is_stopping: watch::Sender::new(false),
        }
    }

    /// Returns the AWS account of the pod's role. Nothing is asked of AWS until a resource needs it.
    pub async fn aws(&self) -> &Aws {
        self.aws.get_or_init(Aws::from_env).await
    }

    /// Tells every part that the process is to end.
    pub fn stop(&self) {
        self.is_stopping.send_replace(true);
    }

    /// Waits until the process is to end.
    pub async fn stopped(&self) {
        // The sender lives as long as this context does.
        let _ = self
            .is_stopping
            .subscribe()
            .wait_for(|&is_stopping| is_stopping)
            .await;
    }
}
