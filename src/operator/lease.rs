//! The Lease by which only one of several operators acts.
//!
//! An operator that waits takes the lease once it has seen it unchanged for its whole duration, by its own clock. The
//! holder gives up well before that if it cannot renew it, so the clocks of the two need not agree.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::api::{Api, Write};
use crate::failure::{Answer, FailureKind};

const DURATION: Duration = Duration::from_secs(15);
const RENEW_EVERY: Duration = Duration::from_secs(4);
/// The time after a renewal at which the holder gives up, which is well within the lease's duration.
const HELD_FOR: Duration = Duration::from_secs(12);
const RETRY: Duration = Duration::from_secs(1);

pub struct Lease {
    api: Api,
    name: String,
    /// This process, among all that may ever hold the lease.
    identity: String,
}

impl Lease {
    pub fn new(api: Api, name: String) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_default();
        Self {
            api: api.with_own_queue(),
            name,
            identity: format!("{host}_{:x}", RandomState::new().hash_one(())),
        }
    }

    /// Waits until this process holds the lease.
    pub async fn acquire(&self) {
        let mut last_version = Value::Null;
        let mut unchanged_since = Instant::now();
        let mut last_failure = None;
        loop {
            let taken = match self.read().await {
                Ok(lease) => {
                    if lease["metadata"]["resourceVersion"] != last_version {
                        last_version = lease["metadata"]["resourceVersion"].clone();
                        unchanged_since = Instant::now();
                    }
                    let holder = holder(&lease);
                    if holder.is_empty()
                        || holder == self.identity
                        || unchanged_since.elapsed() >= DURATION
                    {
                        self.write(lease, &self.identity).await.map(|()| true)
                    } else {
                        Ok(false)
                    }
                }
                Err(failure) => Err(failure),
            };
            match taken {
                Ok(true) => return,
                Err(failure) if last_failure.as_ref() != Some(&failure) => {
                    tracing::warn!("{failure}");
                    last_failure = Some(failure);
                }
                _ => {}
            }
            sleep(RETRY).await;
        }
    }

    /// Renews the lease, and returns once it may be another operator's.
    pub async fn hold(&self) {
        let mut renewed = Instant::now();
        loop {
            // The deadline counts from the last renewal, so a process that was frozen gives up as it wakes.
            let renew = async {
                sleep_until(renewed + RENEW_EVERY).await;
                loop {
                    let attempt = Instant::now();
                    match self.hand_to(&self.identity).await {
                        Ok(is_held) => return is_held.then_some(attempt),
                        Err(_) => sleep(RETRY).await,
                    }
                }
            };
            match timeout_at(renewed + HELD_FOR, renew).await {
                Ok(Some(attempt)) => renewed = attempt,
                Ok(None) | Err(_) => return,
            }
        }
    }

    /// Lets the next operator take over at once. If this fails, that one waits for the lease to run out.
    pub async fn release(&self) {
        let _ = self.hand_to("").await;
    }

    /// Writes a holder into the lease. Returns false if another process holds it.
    async fn hand_to(&self, identity: &str) -> Answer<bool> {
        let lease = self.read().await?;
        if !["", &self.identity].contains(&holder(&lease)) {
            return Ok(false);
        }
        self.write(lease, identity).await.map(|()| true)
    }

    fn collection(&self) -> String {
        let namespace = self.api.client.default_namespace();
        format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases")
    }

    /// Returns the lease, or null if there is none yet.
    async fn read(&self) -> Answer<Value> {
        match self
            .api
            .get(
                &format!("{}/{}", self.collection(), self.name),
                "read the lease",
            )
            .await
        {
            Err(failure) if failure.kind == FailureKind::Missing => Ok(Value::Null),
            answer => answer,
        }
    }

    /// Writes the lease that was read. That fails if another process has written it since.
    async fn write(&self, mut lease: Value, identity: &str) -> Answer<()> {
        let (write, path) = if lease.is_null() {
            lease = json!({ "metadata": { "name": self.name } });
            (Write::Create, self.collection())
        } else {
            (
                Write::Replace,
                format!("{}/{}", self.collection(), self.name),
            )
        };
        lease["spec"] = json!({
            "holderIdentity": identity,
            "leaseDurationSeconds": DURATION.as_secs(),
            "renewTime": format!("{:.6}", Timestamp::now()),
        });
        self.api
            .write(write, &path, &lease, "write the lease")
            .await
    }
}

fn holder(lease: &Value) -> &str {
    lease["spec"]["holderIdentity"].as_str().unwrap_or_default()
}
