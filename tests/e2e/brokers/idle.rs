//! The wait for an idle host, with real workers. No command shows it, so these tests call the library.

use std::collections::BTreeSet;
use std::path::Path;

use async_trait::async_trait;
use headroom::brokers::{Access, Brokers, Secrets, host_of};
use headroom::config::{Author, Config, Document};
use headroom::failure::Answer;
use headroom::scaler::{SampleRequest, Source};
use secrecy::SecretString;

use super::PASSWORD;
use super::redis::shop;
use crate::support::servers::{redis, run};
use crate::support::wait_until;
use crate::support::workers::Worker;

struct Password;

#[async_trait(?Send)]
impl Secrets for Password {
    async fn secret(&self, _: &str) -> Answer<SecretString> {
        Ok(PASSWORD.into())
    }
}

fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

/// Asserts that a worker's host is never called idle while its one job runs, and that it is soon afterwards.
async fn assert_idle_only_after_its_job(kind: &str, worker: Worker) {
    let server = redis();
    let config = Config::load(&[Document {
        author: Author::Deployer,
        name: "test.yaml".into(),
        text: shop(kind, &server).config,
    }]);
    let queues = &config.services[0].queues;
    let access = Access {
        secrets: &Password,
        metrics: None,
    };
    let brokers = Brokers::default();
    let broker = brokers.source(&queues[0].source, access);
    let requests = [SampleRequest::of(queues)];
    let host = host_of(run(&["uname", "-n"], Path::new("/")).trim());
    let hosts = BTreeSet::from([host.clone()]);

    let jobs = tempfile::NamedTempFile::new().unwrap();
    let has_noted = |word: &str| std::fs::read_to_string(&jobs).unwrap().contains(word);
    worker.send(&server, 1, 20.0);
    let _running = worker.start(&server, jobs.path());
    wait_until(|| has_noted("begin"));
    let mut has_shown_its_job = false;
    // A watch lasts for seconds, so the job may end within one.
    let mut idle_host = None;
    while idle_host.is_none() && !has_noted("end") {
        broker.sample(&requests, now()).await.remove(0).unwrap();
        let jobs_by_host = broker.jobs_by_host(now()).await.unwrap();
        has_shown_its_job |= jobs_by_host.get(&host) == Some(&1);
        idle_host = broker.await_idle_host(&hosts, now()).await.unwrap();
    }
    assert!(has_shown_its_job && has_noted("end"), "{idle_host:?}");

    // Sidekiq 7 beats every ten seconds, which takes two watches.
    let first = broker.await_idle_host(&hosts, now()).await.unwrap();
    let second = broker.await_idle_host(&hosts, now()).await.unwrap();
    assert_eq!(first.or(second), Some(host));
    let other_hosts = BTreeSet::from(["another-pod".to_owned()]);
    assert_eq!(
        broker.await_idle_host(&other_hosts, now()).await.unwrap(),
        None
    );
}

#[tokio::test]
#[ignore = "needs the real workers"]
async fn sidekiq_is_shown_idle_only_after_its_job() {
    assert_idle_only_after_its_job("sidekiq", Worker::Sidekiq).await;
}

#[tokio::test]
#[ignore = "needs the real workers"]
async fn celery_is_shown_idle_only_after_its_job() {
    assert_idle_only_after_its_job("celery", Worker::Celery).await;
}
