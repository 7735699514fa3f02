//! Queues outside SQS. Each kind is one file behind [`Source`], and only reads.
//!
//! Every reading opens its own connection, so none can have died while the process was frozen.

mod bullmq;
mod celery;
mod cloudwatch;
mod postgres;
mod rabbitmq;
mod redis;
mod sidekiq;
mod tls;

use std::cell::RefCell;
use std::collections::HashMap;
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};

use crate::config::{Broker, Kind, Secret, Server};
use crate::failure::{Answer, Failure};
use crate::scaler::{Query, Series};
use crate::source::Sample;

/// For one broker's whole reading. The other services' tick waits no longer than this for it.
const TIME_LIMIT: Duration = Duration::from_secs(4);
/// Seconds for which a secret is kept. After a failure it is read again at once.
const SECRETS_KEPT: i64 = 900;

/// One for the queues of each service. It fails as a whole only if the server cannot be used at all.
type Samples = Answer<Vec<Answer<Sample>>>;

/// One kind of queue.
trait Source {
    async fn read(&self, services: &[Vec<&str>], notes: &mut Notes, now: i64) -> Samples;

    /// Some of the queues that it has, in words, for when a name matches none.
    async fn known_queues(&self, notes: &mut Notes) -> Answer<Vec<String>>;
}

/// What a broker needs of AWS.
pub trait Account {
    async fn secret(&self, name: &str) -> Answer<SecretString>;
    async fn metrics(&self, queries: &[Query]) -> Vec<Answer<Series>>;
}

/// A server with what it takes to connect.
struct Login<'a> {
    server: &'a Server,
    password: Option<SecretString>,
    /// PEM.
    ca: Option<SecretString>,
}

impl Login<'_> {
    fn user(&self) -> String {
        decoded(self.server.url.username())
    }

    fn password(&self) -> Option<&str> {
        self.password.as_ref().map(ExposeSecret::expose_secret)
    }

    fn ca(&self) -> Option<&[u8]> {
        self.ca.as_ref().map(|pem| pem.expose_secret().as_bytes())
    }
}

fn decoded(text: &str) -> String {
    percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// What a process remembers of one broker.
#[derive(Default)]
struct Notes {
    secrets: HashMap<String, (i64, SecretString)>,
    redis: redis::Notes,
    sidekiq: sidekiq::Notes,
    celery: celery::Notes,
    /// Of a kind that is asked only once a minute: when, for which queues, and its answer.
    last: Option<(i64, Vec<Vec<String>>, Samples)>,
}

#[derive(Default)]
pub struct Brokers {
    notes: RefCell<HashMap<Broker, Notes>>,
}

/// Calls a method of the source of a broker's kind.
macro_rules! on_source {
    ($broker:expr, $account:expr, $notes:expr, $now:expr, $($call:tt)*) => {
        match &$broker.kind {
            Kind::Sidekiq(server) => sidekiq::Sidekiq(login($account, server, $notes, $now).await?).$($call)*.await,
            Kind::BullMq(server) => bullmq::BullMq(login($account, server, $notes, $now).await?).$($call)*.await,
            Kind::Celery(server) => celery::Celery(login($account, server, $notes, $now).await?).$($call)*.await,
            Kind::RabbitMq(server) => rabbitmq::RabbitMq(login($account, server, $notes, $now).await?).$($call)*.await,
            Kind::Postgres(server, query) => postgres::Postgres(login($account, server, $notes, $now).await?, query).$($call)*.await,
            Kind::CloudWatch(published) => cloudwatch::CloudWatch($account, published).$($call)*.await,
        }
    };
}

impl Brokers {
    /// A sample for the queues of each service.
    pub async fn read(
        &self,
        account: &impl Account,
        broker: &Broker,
        services: &[Vec<&str>],
        now: i64,
    ) -> Vec<Answer<Sample>> {
        let mut notes = self.notes.borrow_mut().remove(broker).unwrap_or_default();
        // Amazon MQ asks for no more than a poll a minute, and CloudWatch bills each read of a metric that changes no faster.
        let is_slow = matches!(broker.kind, Kind::RabbitMq(_) | Kind::CloudWatch(_));
        let answer = match notes.last.take().filter(|(at, asked, _)| (0..58).contains(&(now - at)) && asked == services)
        {
            Some(last) => notes.last.insert(last).2.clone(),
            None => {
                let answer = in_time(read_with_newest_secret(account, broker, services, &mut notes, now)).await;
                let asked = || services.iter().map(|queues| queues.iter().map(ToString::to_string).collect()).collect();
                notes.last = is_slow.then(|| (now, asked(), answer.clone()));
                answer
            }
        };
        let answers = answer.unwrap_or_else(|failure| vec![Err(failure); services.len()]);
        let answers =
            answers.into_iter().map(|answer| answer.map_err(|failure| named(broker, &notes, failure))).collect();
        self.notes.borrow_mut().insert(broker.clone(), notes);
        answers
    }

    pub async fn known_queues(&self, account: &impl Account, broker: &Broker, now: i64) -> Answer<Vec<String>> {
        let notes = &mut Notes::default();
        let answer = in_time(async { on_source!(broker, account, notes, now, known_queues(notes)) }).await;
        answer.map_err(|failure| named(broker, notes, failure))
    }
}

async fn in_time<T>(work: impl Future<Output = Answer<T>>) -> Answer<T> {
    let late = || {
        Err(Failure::other(format!(
            "no answer within {} seconds; check the route and the security groups",
            TIME_LIMIT.as_secs()
        )))
    };
    tokio::time::timeout(TIME_LIMIT, Box::pin(work)).await.unwrap_or_else(|_| late())
}

/// The password may have been rotated since it was read.
async fn read_with_newest_secret(
    account: &impl Account,
    broker: &Broker,
    services: &[Vec<&str>],
    notes: &mut Notes,
    now: i64,
) -> Samples {
    notes.secrets.retain(|_, (at, _)| (0..SECRETS_KEPT).contains(&(now - *at)));
    loop {
        let was_kept = !notes.secrets.is_empty();
        let answer: Answer<_> = async { on_source!(broker, account, notes, now, read(services, notes, now)) }.await;
        if answer.is_ok() || !was_kept {
            return answer;
        }
        notes.secrets.clear();
    }
}

async fn login<'a>(account: &impl Account, server: &'a Server, notes: &mut Notes, now: i64) -> Answer<Login<'a>> {
    let mut fetch = async |secret: &Option<Secret>| {
        let Some(Secret { name, key }) = secret else { return Ok(None) };
        if !notes.secrets.contains_key(name) {
            notes.secrets.insert(name.clone(), (now, account.secret(name).await?));
        }
        let whole = &notes.secrets[name].1;
        let Some(key) = key else { return Ok(Some(whole.clone())) };
        let fields: serde_json::Value = serde_json::from_str(whole.expose_secret()).unwrap_or_default();
        let field = fields[key].as_str().map(SecretString::from);
        field.map(Some).ok_or_else(|| Failure::other(format!("the secret {name} is not JSON with a text field {key}")))
    };
    Ok(Login { server, password: fetch(&server.secret).await?, ca: fetch(&server.ca).await? })
}

/// A server may echo what it was sent, and so a password.
fn named(broker: &Broker, notes: &Notes, Failure { kind, mut message }: Failure) -> Failure {
    for (_, secret) in notes.secrets.values() {
        let fields: HashMap<String, serde_json::Value> =
            serde_json::from_str(secret.expose_secret()).unwrap_or_default();
        let key = broker.server().and_then(|server| server.secret.as_ref()?.key.as_ref());
        let field = key.and_then(|key| fields.get(key)?.as_str());
        for text in [secret.expose_secret()].into_iter().chain(field).filter(|text| !text.is_empty()) {
            message = message.replace(text, "(secret)");
        }
    }
    Failure::new(kind, format!("cannot read broker {}: {message}", broker.name))
}

/// An error with its causes, which is where these libraries say what went wrong.
fn with_causes(error: &dyn std::error::Error) -> Failure {
    let causes = std::iter::successors(Some(error), |error| error.source());
    Failure::other(causes.map(ToString::to_string).collect::<Vec<_>>().join(": "))
}
