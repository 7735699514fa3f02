//! Reads one entry of `brokers`.

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use super::document::Author;
use super::entry::{Entry, Parsed, required};
use super::key_types::{Name, Text, choice, key_type, string_schema};
use super::values;
use crate::redact;

/// Where queues are kept: SQS, or the broker of an entry.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SourceConfig {
    pub name: String,
    pub kind: SourceKind,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum SourceKind {
    Sqs,
    Sidekiq(Server),
    BullMq(Server),
    Celery(Server),
    RabbitMq(Server),
    /// The string is the name of a preset, or SQL.
    Postgres(Server, String),
    CloudWatch(Published),
}

/// How to reach a broker's server and log in to it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Server {
    pub protocol: Protocol,
    /// The server's URL, which never holds a password. If this is `None`, the secret holds the whole URL.
    pub url: Option<Url>,
    pub secret: Option<Secret>,
    /// Where the certificate of a private authority is stored.
    pub ca: Option<Secret>,
    /// The prefix of the keys in Redis, or the schema in Postgres.
    pub prefix: Option<String>,
    /// Who chose to send the secret to this `url` under this `ca`. A team's choice is not trusted by itself.
    pub paired_by: Author,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Protocol {
    Redis,
    /// RabbitMQ's management API.
    Http,
    Postgres,
}

impl Protocol {
    fn schemes(self) -> [&'static str; 2] {
        match self {
            Self::Redis => ["redis", "rediss"],
            Self::Http => ["http", "https"],
            Self::Postgres => ["postgres", "postgresql"],
        }
    }

    /// Returns a sample URL for error messages.
    pub fn example(self) -> &'static str {
        match self {
            Self::Redis => "rediss://HOST:6379/0",
            Self::Http => "https://USER@HOST/VHOST, which is its management API",
            Self::Postgres => "postgres://USER@HOST/DATABASE",
        }
    }
}

/// Names an SSM parameter or a secret's ARN, and perhaps a field of the JSON in it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Secret {
    pub name: String,
    pub key: Option<String>,
}

/// Names the CloudWatch metrics that another program publishes about a queue.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Published {
    pub namespace: String,
    pub waiting: String,
    pub busy: Option<String>,
    pub oldest_age: Option<String>,
    pub sent: Option<String>,
    pub done: Option<String>,
    /// `{queue}` in a value stands for the queue's name.
    pub dimensions: BTreeMap<String, String>,
}

/// The job libraries for which headroom has a Postgres query built in.
pub const PRESETS: [&str; 5] = ["pg-boss", "solid_queue", "good_job", "oban", "river"];
/// CloudWatch allows a metric this many dimensions.
const MAX_DIMENSIONS: usize = 30;
const KINDS: [&str; 6] = [
    "sidekiq",
    "bullmq",
    "celery",
    "rabbitmq",
    "postgres",
    "cloudwatch",
];

impl SourceConfig {
    /// Returns the source of an entry that names no broker.
    pub fn sqs() -> Arc<Self> {
        Arc::new(Self {
            name: "SQS".into(),
            kind: SourceKind::Sqs,
        })
    }

    /// Returns true if the source has its queues' counters and history. Otherwise the scaler stores them.
    pub fn keeps_history(&self) -> bool {
        self.kind == SourceKind::Sqs
    }

    /// Returns true if a service's workers can be told from those of other services only by their hosts.
    pub fn knows_workers_by_host(&self) -> bool {
        matches!(self.kind, SourceKind::Celery(_))
    }

    /// Returns true if the workers' heartbeats show how many jobs each host runs.
    pub fn shows_jobs_by_host(&self) -> bool {
        matches!(self.kind, SourceKind::Sidekiq(_) | SourceKind::Celery(_))
    }

    pub fn server(&self) -> Option<&Server> {
        match &self.kind {
            SourceKind::Sidekiq(server)
            | SourceKind::BullMq(server)
            | SourceKind::Celery(server) => Some(server),
            SourceKind::RabbitMq(server) | SourceKind::Postgres(server, _) => Some(server),
            SourceKind::Sqs | SourceKind::CloudWatch(_) => None,
        }
    }

    pub fn server_mut(&mut self) -> Option<&mut Server> {
        match &mut self.kind {
            SourceKind::Sidekiq(server)
            | SourceKind::BullMq(server)
            | SourceKind::Celery(server) => Some(server),
            SourceKind::RabbitMq(server) | SourceKind::Postgres(server, _) => Some(server),
            SourceKind::Sqs | SourceKind::CloudWatch(_) => None,
        }
    }

    /// Marks the server as paired by a team, unless it has no secret, or one of `deployer_servers` has the same secret,
    /// URL and authority.
    pub(super) fn attribute_to_team(&mut self, deployer_servers: &[Server]) {
        let Some(server) = self.server_mut() else {
            return;
        };
        let is_repeated = deployer_servers.iter().any(|other| {
            other.secret == server.secret && other.url == server.url && other.ca == server.ca
        });
        if server.secret.is_some() && !is_repeated {
            server.paired_by = Author::Team;
        }
    }
}

choice!(KindName(&'static str), KINDS.map(|kind| (kind, kind)));
key_type!(ServerUrl(Url), server_url, string_schema());
key_type!(SecretName(Secret), secret, string_schema());
key_type!(
    Dimensions(BTreeMap<String, String>),
    dimensions,
    json!({ "type": "object", "additionalProperties": string_schema() })
);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "broker", extend("required" = ["broker", "kind"]))]
pub struct Keys {
    /// The name by which services use it.
    broker: Option<Name>,
    /// The library or the server that keeps the queues.
    kind: Option<KindName>,
    /// The server, with the user and the database or virtual host, and without a password.
    url: Option<ServerUrl>,
    /// The password, or the application's whole URL: an SSM parameter or a Secrets Manager ARN. #key picks a field of its JSON.
    secret: Option<SecretName>,
    /// An SSM parameter or a Secrets Manager ARN with the PEM certificate of a private authority.
    ca: Option<SecretName>,
    /// The prefix of the keys in Redis, or the schema in Postgres, where the application has changed it.
    prefix: Option<Name>,
    /// For Postgres: pg-boss, solid_queue, good_job, oban, river, or SQL with $1 for the queue.
    query: Option<Text>,
    /// For CloudWatch: the metrics' namespace.
    namespace: Option<Name>,
    /// The metric of the waiting messages.
    waiting: Option<Name>,
    /// The metric of the running jobs.
    busy: Option<Name>,
    /// The metric of the longest wait, in seconds.
    oldest_age: Option<Name>,
    /// The metric whose sum is the messages that arrived.
    sent: Option<Name>,
    /// The metric whose sum is the jobs that ended.
    done: Option<Name>,
    /// The metrics' dimensions. {queue} in a value stands for the queue's name.
    dimensions: Option<Dimensions>,
}

pub fn read(value: &Value) -> Result<SourceConfig, String> {
    let (keys, entry) = Entry::read::<Keys>(value, &Value::Null)?;
    let name = required(
        keys.broker.clone(),
        "broker",
        "the name by which services use it",
    )?
    .0;
    let kind = required(
        keys.kind.clone(),
        "kind",
        &format!("one of {}", KINDS.join(", ")),
    )?
    .0;
    refuse_keys_of_other_kinds(kind, &entry)?;
    let kind = match kind {
        "sidekiq" => SourceKind::Sidekiq(server(Protocol::Redis, keys, &entry)?),
        "bullmq" => SourceKind::BullMq(server(Protocol::Redis, keys, &entry)?),
        "celery" => SourceKind::Celery(server(Protocol::Redis, keys, &entry)?),
        "rabbitmq" => SourceKind::RabbitMq(server(Protocol::Http, keys, &entry)?),
        "postgres" => {
            let query = postgres_query(&keys, &entry)?;
            SourceKind::Postgres(server(Protocol::Postgres, keys, &entry)?, query)
        }
        _ => SourceKind::CloudWatch(published_metrics(keys)?),
    };
    Ok(SourceConfig { name, kind })
}

fn refuse_keys_of_other_kinds(kind: &str, entry: &Entry) -> Result<(), String> {
    const SERVER_KEYS: [&str; 5] = ["url", "secret", "ca", "prefix", "query"];
    const METRIC_KEYS: [&str; 7] = [
        "namespace",
        "waiting",
        "busy",
        "oldest_age",
        "sent",
        "done",
        "dimensions",
    ];
    for key in SERVER_KEYS.into_iter().chain(METRIC_KEYS) {
        let applies = match key {
            "query" => kind == "postgres",
            "prefix" => kind != "rabbitmq" && kind != "cloudwatch",
            _ if METRIC_KEYS.contains(&key) => kind == "cloudwatch",
            _ => kind != "cloudwatch",
        };
        if entry.sets(key) && !applies {
            return Err(entry.error(key, &format!("the kind {kind} has no such key; remove it")));
        }
    }
    Ok(())
}

/// Reads the keys that describe a server, and checks that the URL suits the protocol.
fn server(protocol: Protocol, keys: Keys, entry: &Entry) -> Result<Server, String> {
    let url = keys.url.map(|url| url.0);
    let example = protocol.example();
    match url.as_ref().map(Url::scheme) {
        // An application's URL for RabbitMQ is not that of the management API.
        None if keys.secret.is_none() || protocol == Protocol::Http => Err(format!(
            "url is missing; add it with the server, such as {example}"
        )),
        Some(scheme) if scheme.contains("sentinel") => Err(entry.error(
            "url",
            "Sentinel is not supported; write an address that always leads to the primary",
        )),
        Some(scheme) if !protocol.schemes().contains(&scheme) => {
            Err(entry.error("url", &format!("write one such as {example}")))
        }
        _ => Ok(Server {
            protocol,
            url,
            secret: keys.secret.map(|secret| secret.0),
            ca: keys.ca.map(|ca| ca.0),
            prefix: keys.prefix.map(|prefix| prefix.0),
            paired_by: Author::Deployer,
        }),
    }
}

/// Returns the name of a preset, or SQL. A single word that is no preset is taken for a mistyped name.
fn postgres_query(keys: &Keys, entry: &Entry) -> Result<String, String> {
    let expected = format!(
        "one of {}, or SQL with $1 for the queue",
        PRESETS.join(", ")
    );
    let query = required(keys.query.clone(), "query", &expected)?.0;
    if !PRESETS.contains(&query.as_str()) && !query.contains(char::is_whitespace) {
        return Err(entry.error("query", &format!("write {expected}")));
    }
    Ok(query)
}

fn published_metrics(keys: Keys) -> Result<Published, String> {
    let namespace = required(keys.namespace, "namespace", "that of the metrics")?;
    let waiting = required(
        keys.waiting,
        "waiting",
        "the metric of the waiting messages",
    )?;
    Ok(Published {
        namespace: namespace.0,
        waiting: waiting.0,
        busy: keys.busy.map(|name| name.0),
        oldest_age: keys.oldest_age.map(|name| name.0),
        sent: keys.sent.map(|name| name.0),
        done: keys.done.map(|name| name.0),
        dimensions: keys.dimensions.map(|map| map.0).unwrap_or_default(),
    })
}

/// Parses a server's URL, and refuses one that holds a password.
fn server_url(value: &Value) -> Parsed<Url> {
    let url = Url::parse(&values::text(value)?)
        .ok()
        .filter(|url| url.has_host() && url.fragment().is_none());
    let url = url.ok_or("write SCHEME://USER@HOST:PORT/NAME, and put the password in a secret")?;
    // A slash or a question mark in a password moves the rest of the login behind the host.
    let has_login_later =
        url.path().contains('@') || url.query().is_some_and(|query| query.contains('@'));
    if url.password().is_some()
        || has_login_later
        || url.query_pairs().any(|(key, _)| key.contains("pass"))
    {
        return Err(
            "it holds a password, which would show in logs and plans; remove that, and name it with secret".into()
        );
    }
    Ok(url)
}

/// Parses the name of a parameter or a secret, with an optional `#key`.
fn secret(value: &Value) -> Parsed<Secret> {
    let text = values::text(value)?;
    let (name, key) = match text.split_once('#') {
        Some((name, key)) => (name, Some(key.to_owned())),
        None => (text.as_str(), None),
    };
    let is_path = |path: &str| path.split('/').all(redact::is_word);
    let is_valid = match name.split(':').collect::<Vec<_>>()[..] {
        [path] => path.strip_prefix('/').is_some_and(is_path),
        // The selector is a parameter's version or label.
        [path, selector] => {
            path.strip_prefix('/').is_some_and(is_path) && redact::is_word(selector)
        }
        ["arn", _, "ssm", _, _, path] => is_path(path),
        ["arn", _, "secretsmanager", region, _, "secret", _] => is_region(region),
        ["arn", _, "secretsmanager", _, _, "secret", _, ..] => {
            return Err(
                "end the ARN with the secret's name, and write #key in place of ECS's :key::"
                    .into(),
            );
        }
        _ => false,
    };
    if !is_valid || !key.as_deref().is_none_or(redact::is_name) {
        return Err(
            "write the name of an SSM parameter, such as /prod/jobs/redis, or a secret's ARN"
                .into(),
        );
    }
    Ok(Secret {
        name: name.into(),
        key,
    })
}

/// Returns true if the text has the form of an AWS region. A secret's region must be checked, because it becomes part
/// of the host name to which a request signed by the scaler's role goes.
fn is_region(text: &str) -> bool {
    let Some((area, number)) = text.rsplit_once('-') else {
        return false;
    };
    let is_word =
        |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_lowercase());
    area.contains('-') && area.split('-').all(is_word) && number.parse::<u8>().is_ok()
}

fn dimensions(value: &Value) -> Parsed<BTreeMap<String, String>> {
    let pairs = value
        .as_object()
        .filter(|pairs| pairs.len() <= MAX_DIMENSIONS)
        .ok_or_else(|| format!("write a map of up to {MAX_DIMENSIONS} names and values"))?;
    pairs
        .iter()
        .map(|(key, value)| Ok((key.clone(), values::text(value)?)))
        .collect()
}
