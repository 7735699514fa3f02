//! What a Redis that a task definition names says about the workers on a service's tasks.

use std::collections::BTreeSet;

use async_trait::async_trait;
use jiff::Timestamp;
use secrecy::SecretString;
use url::Url;

use super::command::Worker;
use crate::aws::Aws;
use crate::brokers::{Access, Brokers, Secrets};
use crate::cli::workload::plain_service;
use crate::config::{Author, EcsService, Protocol, Secret, Server, SourceConfig, SourceKind};
use crate::failure::Answer;
use crate::redact;
use crate::scaler::Target;

/// The URLs of one task definition that are tried.
const MOST_SERVERS: usize = 3;

/// The application's own URL, which may hold its password, in the place of a secret.
struct Given<'a>(&'a Url);

#[async_trait(?Send)]
impl Secrets for Given<'_> {
    async fn secret(&self, _: &str) -> Answer<SecretString> {
        Ok(self.0.as_str().into())
    }
}

/// Returns those of the values that are URLs of a Redis.
pub fn urls<'a>(values: impl Iterator<Item = &'a str>) -> BTreeSet<Url> {
    values
        .filter_map(|value| Url::parse(value).ok())
        .filter(|url| ["redis", "rediss"].contains(&url.scheme()))
        .collect()
}

/// Returns true if connecting with this URL would log in. A lone word before the @ may be a password too.
pub fn has_login(url: &Url) -> bool {
    url.as_str().contains('@')
        || url
            .query_pairs()
            .any(|(key, _)| key == "user" || key == "password")
}

/// With the server's URL, without its login. A server that cannot be reached from here says nothing.
pub async fn worker(aws: &Aws, id: &EcsService, urls: &BTreeSet<Url>) -> Option<(Worker, String)> {
    urls.first()?;
    let task_list = aws
        .task_list(&plain_service(&id.cluster, &id.service, &["any".into()]).ok()?)
        .await
        .ok()?;
    let secret = Some(Secret {
        name: "url".into(),
        key: None,
    });
    let server = Server {
        protocol: Protocol::Redis,
        url: None,
        secret,
        ca: None,
        prefix: None,
        paired_by: Author::Team,
    };

    for url in urls.iter().take(MOST_SERVERS) {
        for (name, kind) in [
            ("sidekiq", SourceKind::Sidekiq(server.clone())),
            ("bullmq", SourceKind::BullMq(server.clone())),
        ] {
            let broker = SourceConfig {
                name: name.into(),
                kind,
            };
            let access = Access {
                secrets: &Given(url),
                metrics: None,
            };
            let now = Timestamp::now().as_second();
            let Ok(all) = Brokers::default()
                .source(&broker, access)
                .workers(now)
                .await
            else {
                break;
            };
            let own = Vec::from_iter(
                all.iter()
                    .filter(|worker| task_list.hosts.contains(&worker.host)),
            );
            let Some(first) = own.first() else { continue };

            let of_one_task = own.iter().filter(|worker| worker.host == first.host);
            let mut listed = BTreeSet::new();
            let queues = own
                .iter()
                .flat_map(|worker| &worker.queues)
                .filter(|queue| redact::is_name(queue) && listed.insert(*queue));
            let worker = Worker {
                kind: name,
                queues: queues.cloned().collect(),
                concurrency: of_one_task.map(|worker| worker.concurrency).sum(),
            };
            let database = url.path().trim_matches('/').parse().unwrap_or(0);
            return Some((
                worker,
                format!(
                    "{}://{}:{}/{database}",
                    url.scheme(),
                    url.host_str()?,
                    url.port().unwrap_or(6379)
                ),
            ));
        }
    }
    None
}
