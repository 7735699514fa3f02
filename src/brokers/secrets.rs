//! The secrets that a process has read for one broker.

use std::cell::RefCell;
use std::collections::HashMap;

use async_trait::async_trait;
use secrecy::{ExposeSecret, SecretString};

use super::access::Secrets;
use super::login::password_in;
use crate::config::Server;
use crate::failure::Answer;

/// The seconds for which a secret is kept. After a failure it is read again at once.
const LIFETIME: i64 = 900;

/// The secrets by their names.
#[derive(Default)]
pub struct SecretCache(RefCell<HashMap<String, Cached>>);

struct Cached {
    read_at: i64,
    text: SecretString,
}

/// Secrets that come from the cache where it has them, and are otherwise read and put there.
pub struct CachedSecrets<'a> {
    pub origin: &'a dyn Secrets,
    pub cache: &'a SecretCache,
    pub now: i64,
}

impl SecretCache {
    pub fn forget_old(&self, now: i64) {
        let is_fresh = |cached: &Cached| (0..LIFETIME).contains(&(now - cached.read_at));
        self.0.borrow_mut().retain(|_, cached| is_fresh(cached));
    }

    pub fn forget_all(&self) {
        self.0.borrow_mut().clear();
    }

    pub fn is_empty(&self) -> bool {
        self.0.borrow().is_empty()
    }

    /// Returns the password that is sent to a server, if its secret has been read.
    pub fn password_for(&self, server: &Server) -> Option<String> {
        let cache = self.0.borrow();
        let cached = cache.get(&server.secret.as_ref()?.name)?;
        password_in(cached.text.expose_secret(), server)
    }
}

#[async_trait(?Send)]
impl Secrets for CachedSecrets<'_> {
    async fn secret(&self, name: &str) -> Answer<SecretString> {
        if let Some(cached) = self.cache.0.borrow().get(name) {
            return Ok(cached.text.clone());
        }
        let text = self.origin.secret(name).await?;
        let cached = Cached {
            read_at: self.now,
            text: text.clone(),
        };
        self.cache.0.borrow_mut().insert(name.into(), cached);
        Ok(text)
    }
}
