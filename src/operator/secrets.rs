//! A broker's secrets, from the Secrets of one namespace and of no other.

use async_trait::async_trait;
use k8s_openapi::api::core::v1::Secret;
use secrecy::SecretString;

use super::api::Api;
use super::spec::as_seen_from;
use crate::brokers::Secrets;
use crate::failure::{Answer, Failure, FailureKind};

pub struct NamespaceSecrets<'a> {
    pub api: &'a Api,
    pub namespace: &'a str,
}

#[async_trait(?Send)]
impl Secrets for NamespaceSecrets<'_> {
    /// Reads `/NAME/KEY`. A Secret that is missing is not reported as missing, since that would mean the queue.
    async fn secret(&self, reference: &str) -> Answer<SecretString> {
        let (name, key) = reference
            .trim_start_matches('/')
            .split_once('/')
            .unwrap_or_default();
        let path = format!("/api/v1/namespaces/{}/secrets/{name}", self.namespace);
        let secret: Answer<Secret> = self
            .api
            .get(&path, &format!("read the Secret {name}"))
            .await;
        let secret = secret.map_err(|failure| match failure.kind {
            FailureKind::Refused => Failure::other(format!(
                "the operator may not read the Secret {name}; have it added to the chart's value secrets"
            )),
            _ => Failure::other(failure.message),
        })?;
        let bytes = secret.data.and_then(|mut data| data.remove(key));
        let bytes =
            bytes.ok_or_else(|| Failure::other(format!("the Secret {name} has no key {key}")))?;
        let text = String::from_utf8(bytes.0);
        let text = text.map_err(|_| {
            Failure::other(format!("the key {key} of the Secret {name} is not text"))
        })?;
        Ok(as_seen_from(self.namespace, &text).into())
    }
}
