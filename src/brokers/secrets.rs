//! The secrets that a process has read for one broker.

use std::cell::RefCell;
use std::collections::HashMap;

use async_trait::async_trait;
use secrecy::{ExposeSecret, SecretString};

use super::login::password_in;
use super::source::Account;
use crate::config::Server;
use crate::failure::Answer;
use crate::metrics::{Query, Series};

/// Seconds for which a secret is kept. After a failure it is read again at once.
const KEPT: i64 = 900;

/// Each with the time at which it was read.
#[derive(Default)]
pub struct Secrets(RefCell<HashMap<String, (i64, SecretString)>>);

/// The account, asked only for the secrets that are not at hand.
pub struct Remembering<'a> {
    pub account: &'a dyn Account,
    pub secrets: &'a Secrets,
    pub now: i64,
}

impl Secrets {
    /// Returns whether any is left.
    pub fn forget_old(&self, now: i64) -> bool {
        self.0
            .borrow_mut()
            .retain(|_, (at, _)| (0..KEPT).contains(&(now - *at)));
        !self.0.borrow().is_empty()
    }

    pub fn forget(&self) {
        self.0.borrow_mut().clear();
    }

    pub fn password_for(&self, server: &Server) -> Option<String> {
        password_in(
            self.0
                .borrow()
                .get(&server.secret.as_ref()?.name)?
                .1
                .expose_secret(),
            server,
        )
    }
}

#[async_trait(?Send)]
impl Account for Remembering<'_> {
    async fn secret(&self, name: &str) -> Answer<SecretString> {
        if let Some((_, secret)) = self.secrets.0.borrow().get(name) {
            return Ok(secret.clone());
        }
        let secret = self.account.secret(name).await?;
        self.secrets
            .0
            .borrow_mut()
            .insert(name.into(), (self.now, secret.clone()));
        Ok(secret)
    }

    async fn metrics(&self, queries: &[Query]) -> Vec<Answer<Series>> {
        self.account.metrics(queries).await
    }
}
