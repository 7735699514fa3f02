//! Single calls to the API server, each with a time limit.

use std::rc::Rc;
use std::time::Duration;

use anyhow::Context;
use hyper::Request;
use kube::{Client, Config};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use crate::failure::{Answer, Failure, FailureKind, root_cause};

const TIME_LIMIT: Duration = Duration::from_secs(4);
/// The seconds after which the API server ends a watch, which then begins anew.
pub const WATCH_SECONDS: u32 = 60;
/// The calls that are under way at once. Each holds a connection, with its memory.
const AT_ONCE: usize = 12;

/// The ways in which a call can change an object.
#[derive(Clone, Copy)]
pub enum Write {
    Create,
    Replace,
    Merge,
    JsonPatch,
    /// Server-side apply, which also creates the object.
    Apply,
}

#[derive(Clone)]
pub struct Api {
    pub client: Client,
    permits: Rc<Semaphore>,
}

impl Api {
    pub async fn connect() -> anyhow::Result<Self> {
        let config = Config::infer().await;
        let mut config =
            config.context("there is no cluster to work in; set KUBECONFIG, or run in a pod")?;
        // Without this, a watch whose connection has silently died would wait for ever.
        config.read_timeout = Some(Duration::from_secs(u64::from(WATCH_SECONDS) + 15));
        Ok(Self {
            client: Client::try_from(config)?,
            permits: Rc::new(Semaphore::new(AT_ONCE)),
        })
    }

    /// Returns the same API with a queue of its own, for calls that must not wait behind others.
    pub fn with_own_queue(&self) -> Self {
        Self {
            client: self.client.clone(),
            permits: Rc::new(Semaphore::new(AT_ONCE)),
        }
    }

    /// Reads what is at `path`. `what` completes "cannot ...".
    pub async fn get<T: DeserializeOwned>(&self, path: &str, what: &str) -> Answer<T> {
        self.send(Request::get(path).body(Vec::new()), what).await
    }

    pub async fn write(&self, write: Write, path: &str, body: &Value, what: &str) -> Answer<()> {
        let (method, content_type, more) = match write {
            Write::Create => ("POST", "application/json", ""),
            Write::Replace => ("PUT", "application/json", ""),
            Write::Merge => ("PATCH", "application/merge-patch+json", ""),
            Write::JsonPatch => ("PATCH", "application/json-patch+json", ""),
            Write::Apply => ("PATCH", "application/apply-patch+yaml", "&force=true"),
        };
        let request = Request::builder()
            .method(method)
            .uri(format!("{path}?fieldManager=headroom{more}"))
            .header("Content-Type", content_type)
            .body(body.to_string().into_bytes());
        self.send::<serde::de::IgnoredAny>(request, what)
            .await
            .map(drop)
    }

    async fn send<T: DeserializeOwned>(
        &self,
        request: hyper::http::Result<Request<Vec<u8>>>,
        what: &str,
    ) -> Answer<T> {
        let cannot = |kind, cause: String| Failure::new(kind, format!("cannot {what}: {cause}"));
        let request = request.map_err(|error| cannot(FailureKind::Other, error.to_string()))?;
        let _permit = self.permits.acquire().await;
        match timeout(TIME_LIMIT, self.client.request(request)).await {
            Ok(Ok(answer)) => Ok(answer),
            Ok(Err(kube::Error::Api(status))) => {
                let kind = match status.code {
                    404 => FailureKind::Missing,
                    403 => FailureKind::Refused,
                    // A JSON Patch whose test fails gets 422, with no cause.
                    409 => FailureKind::Superseded,
                    422 if status
                        .details
                        .as_ref()
                        .is_none_or(|details| details.causes.is_empty()) =>
                    {
                        FailureKind::Superseded
                    }
                    _ => FailureKind::Other,
                };
                Err(cannot(kind, status.message))
            }
            Ok(Err(error)) => Err(cannot(FailureKind::Other, root_cause(&error).to_string())),
            Err(_) => Err(cannot(
                FailureKind::Other,
                "the API server did not answer in time".into(),
            )),
        }
    }
}

/// Returns the path of an API version, such as `/api/v1` or `/apis/apps/v1`.
pub fn version_path(api_version: &str) -> String {
    let root = if api_version.contains('/') {
        "apis"
    } else {
        "api"
    };
    format!("/{root}/{api_version}")
}

/// Returns a value as it must be written in a query string.
pub fn escaped(value: &str) -> String {
    url::form_urlencoded::byte_serialize(value.as_bytes()).collect()
}
