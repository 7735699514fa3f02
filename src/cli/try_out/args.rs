//! The flags of `headroom try`, and the service that they describe.

use std::ffi::OsString;
use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use serde_json::json;
use url::Url;

use super::secret::GivenSecret;
use crate::cli::access::Access;
use crate::cli::values;
use crate::cli::workload::service_from_flags;
use crate::config::{self, Author, Secret, ServiceConfig};
use crate::control::{Guard, Policy, StopFacts};
use crate::local::Settings;
use crate::units::Seconds;

pub const HELP: &str = "Examples:
  headroom try --broker celery --queue celery --max-wait 10s -- celery -A shop worker
  headroom try --config headroom.yaml -- bundle exec sidekiq";

/// The most processes unless `--max-tasks` says otherwise. An entry's maximum is meant for a cluster.
const USUAL_MOST: u32 = 20;
const MOST: u32 = 200;
const LOCAL_REDIS: &str = "redis://127.0.0.1:6379";

#[derive(clap::Args)]
pub struct Args {
    /// The service in the configuration [default: the only one]
    #[arg(long, value_name = "NAME", conflicts_with = "queue")]
    service: Option<String>,
    /// Without a configuration: the kind of broker [default: none, so the queue is in SQS]
    #[arg(long, value_name = "KIND", requires = "queue", value_parser = ["sidekiq", "bullmq", "celery", "rabbitmq", "postgres"])]
    broker: Option<String>,
    /// Without a configuration: the queue. Repeat it for several
    #[arg(long, value_name = "NAME", conflicts_with_all = ["config", "config_path"])]
    queue: Vec<String>,
    /// For postgres: the library, such as pg-boss, or SQL
    #[arg(long, requires = "broker")]
    query: Option<String>,
    /// The prefix of the keys in Redis, or the schema in Postgres
    #[arg(long, requires = "broker")]
    prefix: Option<String>,
    /// The broker's URL, in place of the entry's url, secret and ca [default: redis://127.0.0.1:6379]
    #[arg(long)]
    url: Option<String>,
    /// A variable that holds the broker's password or its whole URL, in place of the entry's secret
    #[arg(long, value_name = "VARIABLE")]
    secret_env: Option<String>,
    /// How long a message may wait [default: the entry's, or 60s]
    #[arg(long, value_name = "DURATION", value_parser = values::max_wait)]
    max_wait: Option<Seconds>,
    /// The jobs that one process runs at once [default: the entry's, or it is measured]
    #[arg(long, value_parser = values::concurrency)]
    concurrency: Option<u32>,
    /// The fewest processes [default: the entry's, or 1]
    #[arg(long, value_name = "TASKS", value_parser = process_count)]
    min_tasks: Option<u32>,
    /// The most processes, up to 200 [default: the entry's, up to 20]
    #[arg(long, value_name = "TASKS", value_parser = process_count)]
    max_tasks: Option<u32>,
    /// Wait this long before each process starts, as ECS would [default: the entry's, or 0s]
    #[arg(long, value_name = "DURATION", value_parser = values::startup_time)]
    startup_time: Option<Seconds>,
    /// The time from TERM until a stopped process is killed [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = values::stop_timeout)]
    stop_timeout: Option<Seconds>,
    /// How long the worker itself lets jobs run after TERM, if a file of its own sets that
    #[arg(long, value_name = "DURATION", value_parser = values::stop_timeout)]
    shutdown_timeout: Option<Seconds>,
    /// Stop after this long [default: at Ctrl-C]
    #[arg(long = "for", value_name = "DURATION", value_parser = run_length)]
    pub length: Option<Seconds>,
    /// Append the workers' output to this file [default: it is shown only if one fails]
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    #[command(flatten)]
    pub access: Access,
    /// The worker, and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

fn process_count(text: &str) -> Result<u32, String> {
    config::count(0..=MOST)(&text.into())
}

fn run_length(text: &str) -> Result<Seconds, String> {
    config::duration(1.0..=7.0 * 86_400.0)(&text.into())
}

impl Args {
    /// Returns the service as it is run here, and its broker's secret if the user has given one.
    pub async fn service(&self) -> anyhow::Result<(ServiceConfig, Option<GivenSecret>)> {
        let url = self.url.as_deref().map(Url::parse).transpose();
        let url = url.context("--url: write SCHEME://HOST:PORT, such as redis://127.0.0.1:6379")?;
        let mut service = if !self.queue.is_empty() {
            self.service_of_flags(url.as_ref())?
        } else if self.access.has_config() {
            self.access.service(self.service.as_deref()).await?
        } else {
            bail!("there is no queue; pass --broker and --queue, or --config FILE");
        };
        let secret = self.secret(url.as_ref())?;
        if url.is_some() || secret.is_some() {
            replace_login(&mut service, url.as_ref(), secret.is_some())?;
        }
        self.adapt(&mut service)?;
        Ok((service, secret))
    }

    fn service_of_flags(&self, url: Option<&Url>) -> anyhow::Result<ServiceConfig> {
        let mut entry = json!({ "cluster": "local", "service": "worker", "queue": self.queue, "max_tasks": USUAL_MOST });
        let mut brokers = Vec::new();
        if let Some(kind) = &self.broker {
            let mut broker =
                json!({ "broker": kind, "kind": kind, "query": self.query, "prefix": self.prefix });
            let is_in_redis = !["rabbitmq", "postgres"].contains(&kind.as_str());
            match url {
                Some(url) => broker["url"] = without_password(url).as_str().into(),
                None if self.secret_holds_url()? => broker["secret"] = "/given".into(),
                None if is_in_redis => broker["url"] = LOCAL_REDIS.into(),
                None => bail!("--broker {kind} needs --url"),
            }
            entry["broker"] = kind.as_str().into();
            brokers.push(broker);
        }
        service_from_flags(json!({ "brokers": brokers, "services": [entry] }))
    }

    fn secret_holds_url(&self) -> anyhow::Result<bool> {
        Ok(self
            .secret_variable()?
            .is_some_and(|text| text.contains("://")))
    }

    fn secret_variable(&self) -> anyhow::Result<Option<String>> {
        let Some(name) = &self.secret_env else {
            return Ok(None);
        };
        // What was passed may be the secret itself, so it is not repeated.
        let value = std::env::var(name).ok().filter(|value| !value.is_empty());
        value
            .map(Some)
            .context("--secret-env: no variable of that name is set; pass its name, without a $")
    }

    /// Returns the variable's value, or else the URL if it holds a password.
    fn secret(&self, url: Option<&Url>) -> anyhow::Result<Option<GivenSecret>> {
        let with_password = url
            .filter(|url| url.password().is_some())
            .map(Url::to_string);
        Ok(self
            .secret_variable()?
            .or(with_password)
            .map(|text| GivenSecret(text.into())))
    }

    /// Applies the flags, and leaves out what has no meaning on one machine.
    fn adapt(&self, service: &mut ServiceConfig) -> anyhow::Result<()> {
        let bounds = service.whole_bounds();
        service.bounds.max = self
            .max_tasks
            .unwrap_or(bounds.max.min(USUAL_MOST).max(self.min_tasks.unwrap_or(0)));
        service.bounds.min = self.min_tasks.unwrap_or(bounds.min.min(service.bounds.max));
        ensure!(
            service.bounds.min <= service.bounds.max,
            "--min-tasks is above --max-tasks; change one of them"
        );
        service.overflow = None;
        service.pool = None;
        service.dry_run = false;
        service.shutdown_timeout = self.shutdown_timeout.or(service.shutdown_timeout);

        let rules = &mut service.rules;
        rules.paused = false;
        // Nothing here protects a task.
        if matches!(rules.guard, Guard::Agent | Guard::Protected) {
            rules.guard = Guard::Auto;
        }
        if let Some(concurrency) = self.concurrency {
            rules.concurrency = concurrency;
            rules.finds_concurrency = false;
        }
        match &mut rules.policy {
            Policy::Wait(promise) => {
                promise.max_wait = self.max_wait.unwrap_or(promise.max_wait);
                promise.startup_time = self.startup_time.or(promise.startup_time);
            }
            _ => ensure!(
                self.max_wait.is_none(),
                "--max-wait needs the wait policy, and the entry has another"
            ),
        }
        Ok(())
    }

    pub fn process_settings(&self, service: &ServiceConfig) -> anyhow::Result<Settings> {
        self.access.guard_inputs(self.log.as_deref(), &[])?;
        let open = |path: &PathBuf| {
            let file = File::options().create(true).append(true).open(path);
            file.map(Arc::new)
                .with_context(|| format!("cannot write to {}", path.display()))
        };
        let stated = service
            .rules
            .promise()
            .and_then(|promise| promise.startup_time);
        Ok(Settings {
            command: self.command.clone(),
            launch_delay: self.startup_time.or(stated).unwrap_or_default(),
            stop_timeout: self.stop_timeout.unwrap_or(StopFacts::DEFAULT_TIMEOUT),
            most: service.bounds.max,
            log: self.log.as_ref().map(open).transpose()?,
        })
    }
}

/// Points the service's broker at another server, or at the secret that the user has given.
fn replace_login(
    service: &mut ServiceConfig,
    url: Option<&Url>,
    has_secret: bool,
) -> anyhow::Result<()> {
    let mut source = service.source().clone();
    let server = source
        .server_mut()
        .context("--url and --secret-env need a broker with a server; pass --broker")?;
    if let Some(url) = url {
        // The entry's secret is for the entry's server, and goes to no other.
        server.url = Some(without_password(url));
        server.secret = None;
        server.ca = None;
    }
    if has_secret {
        let key = server.secret.take().and_then(|secret| secret.key);
        server.secret = Some(Secret {
            name: "that was given".into(),
            key,
        });
    }
    server.paired_by = Author::Deployer;
    let source = Arc::new(source);
    for queue in &mut service.queues {
        queue.source = source.clone();
    }
    Ok(())
}

fn without_password(url: &Url) -> Url {
    let mut url = url.clone();
    // It fails only for a URL that can have no password.
    let _ = url.set_password(None);
    url
}
