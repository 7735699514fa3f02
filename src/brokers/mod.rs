//! Queues outside SQS. Each kind is a [`Source`], and only reads.

mod binding;
#[cfg(test)]
mod binding_tests;
mod bullmq;
mod celery;
mod cloudwatch;
mod lengths;
mod login;
mod postgres;
mod rabbitmq;
mod redis;
mod secrets;
mod sidekiq;
mod source;
mod tls;

use std::cell::RefCell;
use std::collections::HashMap;

use tokio::time::{Instant, timeout_at};

use crate::config::{Broker, Kind, Protocol};
use crate::failure::{Answer, Failure};
use crate::scaler::{Look, Subject};
pub use login::binding_fault;
use secrets::{Remembering, Secrets};
pub use source::{Account, Worker};
use source::{Looks, Source, TIME_LIMIT, Visit};

/// A minute, less the seconds by which a tick may come early.
const MINUTE: i64 = 58;

#[derive(Default)]
pub struct Brokers {
    known: RefCell<HashMap<Broker, Known>>,
}

/// What a process remembers of one broker.
struct Known {
    source: Box<dyn Source>,
    secrets: Secrets,
    /// Of a kind that is asked only once a minute.
    last: Option<Poll>,
}

struct Poll {
    at: i64,
    services: Vec<Vec<String>>,
    looks: Looks,
}

impl Brokers {
    /// A look at the queues of each service.
    pub async fn read(
        &self,
        account: &dyn Account,
        broker: &Broker,
        services: &[&Subject<'_>],
        now: i64,
    ) -> Vec<Answer<Look>> {
        let mut known = self
            .known
            .borrow_mut()
            .remove(broker)
            .unwrap_or_else(|| Known::new(broker));
        let names = Vec::from_iter(services.iter().map(|service| service.names()));
        let looks = match &known.last {
            Some(last) if (0..MINUTE).contains(&(now - last.at)) && last.services == names => {
                last.looks.clone()
            }
            _ => {
                let looks = known
                    .visit(account, broker, now, async |source, visit| {
                        source.read(visit, services).await
                    })
                    .await;
                let services = names
                    .iter()
                    .map(|queues| queues.iter().map(ToString::to_string).collect())
                    .collect();
                known.last = known.source.is_polled_by_the_minute().then(|| Poll {
                    at: now,
                    services,
                    looks: looks.clone(),
                });
                looks
            }
        };
        let looks = looks.unwrap_or_else(|failure| vec![Err(failure); services.len()]);
        let looks = looks
            .into_iter()
            .map(|look| look.map_err(|failure| known.named(broker, failure)))
            .collect();
        self.known.borrow_mut().insert(broker.clone(), known);
        looks
    }

    pub async fn known_queues(
        &self,
        account: &dyn Account,
        broker: &Broker,
        now: i64,
    ) -> Answer<Vec<String>> {
        let mut known = Known::new(broker);
        let names = known
            .visit(account, broker, now, async |source, visit| {
                source.known_queues(visit).await
            })
            .await;
        names.map_err(|failure| known.named(broker, failure))
    }
}

/// For `discover`.
pub async fn workers(account: &dyn Account, broker: &Broker, now: i64) -> Answer<Vec<Worker>> {
    Known::new(broker)
        .visit(account, broker, now, async |source, visit| {
            source.workers(visit).await
        })
        .await
}

impl Known {
    fn new(broker: &Broker) -> Self {
        let source: Box<dyn Source> = match broker.kind.clone() {
            Kind::Sidekiq(server) => Box::new(sidekiq::Sidekiq::new(server)),
            Kind::BullMq(server) => Box::new(bullmq::BullMq::new(server)),
            Kind::Celery(server) => Box::new(celery::Celery::new(server)),
            Kind::RabbitMq(server) => Box::new(rabbitmq::RabbitMq(server)),
            Kind::Postgres(server, query) => Box::new(postgres::Postgres::new(server, query)),
            Kind::CloudWatch(published) => Box::new(cloudwatch::CloudWatch(published)),
        };
        Self {
            source,
            secrets: Secrets::default(),
            last: None,
        }
    }

    /// Within the time limit. After a failure it tries once more, if the password may have been rotated since it was read.
    async fn visit<T>(
        &mut self,
        account: &dyn Account,
        broker: &Broker,
        now: i64,
        work: impl AsyncFn(&mut dyn Source, &Visit<'_>) -> Answer<T>,
    ) -> Answer<T> {
        let Self {
            source, secrets, ..
        } = self;
        let had_secrets = secrets.forget_old(now);
        let visit = Visit {
            account: &Remembering {
                account,
                secrets,
                now,
            },
            now,
            deadline: Instant::now() + TIME_LIMIT,
        };
        let tries = async {
            match work(source.as_mut(), &visit).await {
                Err(_) if had_secrets => secrets.forget(),
                answer => return answer,
            }
            work(source.as_mut(), &visit).await
        };
        timeout_at(visit.deadline, tries)
            .await
            .unwrap_or_else(|_| Err(no_answer(broker)))
    }

    fn named(&self, broker: &Broker, Failure { kind, message }: Failure) -> Failure {
        // A server may echo what it was sent.
        let password = broker
            .server()
            .and_then(|server| self.secrets.password_for(server));
        let message = password.map_or(message.clone(), |password| {
            message.replace(&password, "(secret)")
        });
        Failure::new(
            kind,
            format!("cannot read broker {}: {message}", broker.name),
        )
    }
}

/// Redis and ElastiCache stay silent to a client that gets TLS wrong.
fn no_answer(broker: &Broker) -> Failure {
    let is_redis = broker
        .server()
        .is_some_and(|server| server.protocol == Protocol::Redis);
    let of_tls = if is_redis {
        ", and that url begins with rediss:// if the server has TLS and redis:// if not"
    } else {
        ""
    };
    let seconds = TIME_LIMIT.as_secs();
    Failure::other(format!(
        "no answer within {seconds} seconds; check the route and the security groups{of_tls}"
    ))
}
