//! Queues outside SQS. Each kind has a `Reader`, and [`Broker`] makes a [`Source`] of it. Nothing here needs the AWS SDK.

mod access;
mod binding;
#[cfg(test)]
mod binding_tests;
mod bullmq;
mod celery;
mod client;
mod cloudwatch;
#[cfg(feature = "operator")]
mod hosts;
mod lengths;
mod login;
mod postgres;
mod rabbitmq;
mod reader;
mod redis;
mod secrets;
mod sidekiq;
mod tls;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use async_trait::async_trait;
use tokio::sync::Mutex;

use crate::config::SourceConfig;
use crate::failure::Answer;
use crate::scaler::{SampleRequest, Samples, Source};
pub use access::{Access, Secrets};
use client::Client;
pub use login::binding_fault;
pub use reader::{Worker, host_of};

/// What a process remembers of the brokers that it has read.
#[derive(Default)]
pub struct Brokers {
    clients: RefCell<HashMap<SourceConfig, Rc<Mutex<Client>>>>,
}

impl Brokers {
    pub fn source<'a>(&'a self, config: &'a SourceConfig, access: Access<'a>) -> Broker<'a> {
        Broker {
            brokers: self,
            config,
            access,
        }
    }
}

/// One broker, ready to be read.
pub struct Broker<'a> {
    brokers: &'a Brokers,
    config: &'a SourceConfig,
    access: Access<'a>,
}

#[async_trait(?Send)]
impl Source for Broker<'_> {
    async fn sample(&self, requests: &[SampleRequest<'_>], now: i64) -> Vec<Answer<Samples>> {
        match self.client() {
            Ok(client) => client.lock().await.sample(self.access, requests, now).await,
            Err(failure) => vec![Err(failure); requests.len()],
        }
    }
}

impl Broker<'_> {
    /// Returns the client that remembers this broker's earlier polls.
    fn client(&self) -> Answer<Rc<Mutex<Client>>> {
        let mut clients = self.brokers.clients.borrow_mut();
        if let Some(client) = clients.get(self.config) {
            return Ok(client.clone());
        }
        let client = Rc::new(Mutex::new(Client::new(self.config)?));
        clients.insert(self.config.clone(), client.clone());
        Ok(client)
    }

    /// Returns the names of some of the broker's queues, to offer in place of a name that matches none.
    pub async fn known_queues(&self, now: i64) -> Answer<Vec<String>> {
        let mut client = Client::new(self.config)?;
        let names = client
            .poll(self.access, now, async |reader, poll| {
                reader.known_queues(poll).await
            })
            .await;
        names.map_err(|failure| client.explain(failure))
    }

    /// Returns the worker processes that say where they run.
    pub async fn workers(&self, now: i64) -> Answer<Vec<Worker>> {
        let mut client = Client::new(self.config)?;
        client
            .poll(self.access, now, async |reader, poll| {
                reader.workers(poll).await
            })
            .await
    }
}
