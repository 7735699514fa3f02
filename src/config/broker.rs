//! One entry of `brokers`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use super::entry::{Entry, Parsed, required};
use super::kinds::{Name, choice, kind, text};
use super::values::name;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Broker {
    pub name: String,
    pub kind: Kind,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Sidekiq(Server),
    BullMq(Server),
    Celery(Server),
    RabbitMq(Server),
    /// With the name of a preset, or SQL.
    Postgres(Server, String),
    CloudWatch(Published),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Server {
    /// It holds no password.
    pub url: Url,
    pub secret: Option<Secret>,
    /// Where the certificate of a private authority is.
    pub ca: Option<Secret>,
    pub prefix: Option<String>,
}

/// An SSM parameter or a secret's ARN, and perhaps a field of the JSON in it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Secret {
    pub name: String,
    pub key: Option<String>,
}

/// The metrics of a queue that something else publishes.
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

pub const PRESETS: [&str; 5] = ["pg-boss", "solid_queue", "good_job", "oban", "river"];
const KINDS: [&str; 6] = ["sidekiq", "bullmq", "celery", "rabbitmq", "postgres", "cloudwatch"];

impl Broker {
    pub fn server(&self) -> Option<&Server> {
        match &self.kind {
            Kind::Sidekiq(server) | Kind::BullMq(server) | Kind::Celery(server) => Some(server),
            Kind::RabbitMq(server) | Kind::Postgres(server, _) => Some(server),
            Kind::CloudWatch(_) => None,
        }
    }
}

choice!(KindName(&'static str), KINDS.map(|kind| (kind, kind)));
kind!(Address(Url), address, text());
kind!(Reference(Secret), reference, text());
kind!(Dimensions(BTreeMap<String, String>), dimensions, json!({ "type": "object", "additionalProperties": text() }));

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "broker", extend("required" = ["broker", "kind"]))]
pub struct Keys {
    /// The name by which services of any document use it.
    broker: Option<Name>,
    /// The library or the server that keeps the queues.
    kind: Option<KindName>,
    /// The server, with the user and the database or virtual host, and without a password.
    url: Option<Address>,
    /// The password: an SSM parameter or a Secrets Manager ARN. #key picks a field of its JSON.
    secret: Option<Reference>,
    /// An SSM parameter or a Secrets Manager ARN with the PEM certificate of a private authority.
    ca: Option<Reference>,
    /// The prefix of the keys in Redis, or the schema in Postgres, where the application has changed it.
    prefix: Option<Name>,
    /// For Postgres: pg-boss, solid_queue, good_job, oban, river, or SQL with $1 for the queue.
    query: Option<Name>,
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

pub fn read(value: &Value) -> Result<Broker, String> {
    const OF_SERVERS: [&str; 5] = ["url", "secret", "ca", "prefix", "query"];
    const OF_METRICS: [&str; 7] = ["namespace", "waiting", "busy", "oldest_age", "sent", "done", "dimensions"];
    let (keys, entry) = Entry::read::<Keys>(value, &Value::Null)?;
    let name = required(keys.broker, "broker", "the name by which services use it")?.0;
    let kind = required(keys.kind, "kind", &format!("one of {}", KINDS.join(", ")))?.0;
    let applies = |key: &str| match key {
        "query" => kind == "postgres",
        "prefix" => !["rabbitmq", "cloudwatch"].contains(&kind),
        _ => OF_METRICS.contains(&key) == (kind == "cloudwatch"),
    };
    if let Some(key) = OF_SERVERS.iter().chain(&OF_METRICS).find(|key| entry.sets(key) && !applies(key)) {
        return Err(entry.error(key, &format!("the kind {kind} has no such key; remove it")));
    }
    let text = |name: Option<Name>| name.map(|name| name.0);
    let server = |schemes: [&str; 2], example: &str| {
        let url = required(keys.url, "url", &format!("the server, such as {example}"))?.0;
        if !schemes.contains(&url.scheme()) {
            return Err(entry.error("url", &format!("write one such as {example}")));
        }
        Ok(Server {
            url,
            secret: keys.secret.map(|secret| secret.0),
            ca: keys.ca.map(|ca| ca.0),
            prefix: text(keys.prefix),
        })
    };
    let kind = match kind {
        "cloudwatch" => Kind::CloudWatch(Published {
            namespace: required(keys.namespace, "namespace", "that of the metrics")?.0,
            waiting: required(keys.waiting, "waiting", "the metric of the waiting messages")?.0,
            busy: text(keys.busy),
            oldest_age: text(keys.oldest_age),
            sent: text(keys.sent),
            done: text(keys.done),
            dimensions: keys.dimensions.map(|dimensions| dimensions.0).unwrap_or_default(),
        }),
        "rabbitmq" => {
            Kind::RabbitMq(server(["http", "https"], "https://USER@HOST/VHOST, which is its management API")?)
        }
        "postgres" => {
            let what = format!("one of {}, or SQL with $1 for the queue", PRESETS.join(", "));
            let query = required(keys.query, "query", &what)?.0;
            if !PRESETS.contains(&query.as_str()) && !query.contains(char::is_whitespace) {
                return Err(entry.error("query", &format!("write {what}")));
            }
            Kind::Postgres(server(["postgres", "postgresql"], "postgres://USER@HOST/DATABASE")?, query)
        }
        in_redis => {
            let server = server(["redis", "rediss"], "rediss://HOST:6379/0")?;
            match in_redis {
                "sidekiq" => Kind::Sidekiq(server),
                "bullmq" => Kind::BullMq(server),
                _ => Kind::Celery(server),
            }
        }
    };
    Ok(Broker { name, kind })
}

fn address(value: &Value) -> Parsed<Url> {
    let url = Url::parse(&name(value)?).ok().filter(|url| url.has_host() && url.fragment().is_none());
    let url = url.ok_or("write SCHEME://USER@HOST:PORT/NAME, and put the password in a secret")?;
    if url.password().is_some() || url.query_pairs().any(|(key, _)| key.contains("pass")) {
        return Err(
            "it holds a password, which would show in logs and plans; remove that, and name it with secret".into()
        );
    }
    Ok(url)
}

fn reference(value: &Value) -> Parsed<Secret> {
    let text = name(value)?;
    let (name, key) = text.split_once('#').map_or((&text[..], None), |(name, key)| (name, Some(key.to_owned())));
    if !(name.starts_with('/') || name.starts_with("arn:")) {
        return Err("write the name of an SSM parameter, such as /prod/jobs/redis, or a secret's ARN".into());
    }
    Ok(Secret { name: name.into(), key })
}

fn dimensions(value: &Value) -> Parsed<BTreeMap<String, String>> {
    let pairs =
        value.as_object().filter(|pairs| pairs.len() <= 30).ok_or("write a map of up to 30 names and values")?;
    pairs.iter().map(|(key, value)| Ok((key.clone(), name(value)?))).collect()
}
