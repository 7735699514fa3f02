//! What a broker may need from outside its own server.

use async_trait::async_trait;
use secrecy::SecretString;

use crate::failure::Answer;
use crate::metrics::Metrics;

/// Somewhere that keeps secrets, such as an AWS account or a process's environment.
#[async_trait(?Send)]
pub trait Secrets {
    /// Returns the whole text of the secret that an entry names.
    async fn secret(&self, name: &str) -> Answer<SecretString>;
}

#[derive(Clone, Copy)]
pub struct Access<'a> {
    pub secrets: &'a dyn Secrets,
    /// CloudWatch, where there is an account. Only the kind `cloudwatch` needs it.
    pub metrics: Option<&'a dyn Metrics>,
}
