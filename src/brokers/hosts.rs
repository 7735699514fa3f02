//! Asking a broker which hosts have jobs. Only the operator can choose the task that goes, so only it is built with this.

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;
use futures::future::LocalBoxFuture;

use super::Broker;
use super::reader::{Poll, Reader};
use crate::failure::{Answer, Failure};

/// A wait for a heartbeat that shows a host with no job. It has its own connection and its own time limit.
pub type IdleWatch = LocalBoxFuture<'static, Answer<Option<String>>>;

/// A reader whose workers show which host has which job.
#[async_trait(?Send)]
pub trait ShowsHosts {
    /// Returns the running jobs of each host whose workers show them.
    async fn jobs_by_host(&mut self, poll: &Poll<'_>) -> Answer<BTreeMap<String, u32>>;

    /// Connects, and returns a watch for the first of `hosts` that a new heartbeat shows with no job.
    async fn watch_for_idle_host(
        &mut self,
        poll: &Poll<'_>,
        hosts: &BTreeSet<String>,
    ) -> Answer<IdleWatch>;
}

fn shown_by(reader: &mut dyn Reader) -> Answer<&mut dyn ShowsHosts> {
    reader
        .hosts()
        .ok_or_else(|| Failure::other("its workers do not show which host has which job"))
}

impl Broker<'_> {
    /// Returns the running jobs of each host, as [`super::host_of`] names it. A host whose jobs are not known is absent.
    ///
    /// Sidekiq is read now. For Celery, the answer comes from the heartbeats that the last poll heard.
    pub async fn jobs_by_host(&self, now: i64) -> Answer<BTreeMap<String, u32>> {
        let client = self.client()?;
        let mut client = client.lock().await;
        let jobs = client
            .poll(self.access, now, async |reader, poll| {
                shown_by(reader)?.jobs_by_host(poll).await
            })
            .await;
        jobs.map_err(|failure| client.explain(failure))
    }

    /// Returns one of `hosts` at the moment at which a new heartbeat shows it with no job, or `None` after a few seconds.
    ///
    /// The client is free during the wait, so several services can wait on one broker at once.
    pub async fn await_idle_host(
        &self,
        hosts: &BTreeSet<String>,
        now: i64,
    ) -> Answer<Option<String>> {
        let client = self.client()?;
        let watch = client
            .lock()
            .await
            .poll(self.access, now, async |reader, poll| {
                shown_by(reader)?.watch_for_idle_host(poll, hosts).await
            })
            .await;
        let host = match watch {
            Ok(watch) => watch.await,
            Err(failure) => Err(failure),
        };
        match host {
            Ok(host) => Ok(host),
            Err(failure) => Err(client.lock().await.explain(failure)),
        }
    }
}
