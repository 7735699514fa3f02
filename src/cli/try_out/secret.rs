//! A broker's secret from the command line or the environment, in place of one in AWS.

use async_trait::async_trait;
use secrecy::SecretString;

use crate::brokers::Secrets;
use crate::config::{ServiceConfig, SourceKind};
use crate::failure::Answer;

/// The one secret that the user has given, whatever name the entry has for it.
#[derive(Default)]
pub struct GivenSecret(pub SecretString);

#[async_trait(?Send)]
impl Secrets for GivenSecret {
    async fn secret(&self, _name: &str) -> Answer<SecretString> {
        Ok(self.0.clone())
    }
}

/// Returns true if the queue is in AWS, or the broker needs a secret that the user has not given.
pub fn needs_account(service: &ServiceConfig, given: Option<&GivenSecret>) -> bool {
    match service.source().server() {
        Some(server) => server.ca.is_some() || (server.secret.is_some() && given.is_none()),
        None => true,
    }
}

/// Returns the start of the error for an account that cannot be reached.
pub fn why_account(service: &ServiceConfig) -> &'static str {
    match service.source().kind {
        SourceKind::Sqs => {
            "without a broker the queue is in SQS; for another, pass --broker and --url"
        }
        SourceKind::CloudWatch(_) => "the queue's figures are in CloudWatch",
        _ => "the broker's secret or ca is in AWS; to do without it, pass --url or --secret-env",
    }
}
