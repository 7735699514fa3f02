//! What all kinds of broker share: a time limit, cached secrets, and errors that show no password.

use tokio::time::{Instant, timeout_at};

use super::access::Access;
use super::reader::{Answers, Poll, Reader, TIME_LIMIT};
use super::secrets::{CachedSecrets, SecretCache};
use super::{bullmq, celery, cloudwatch, postgres, rabbitmq, sidekiq};
use crate::config::{Protocol, SourceConfig, SourceKind};
use crate::failure::{Answer, Failure};
use crate::scaler::{SampleRequest, Samples};

/// The seconds between polls of a kind that may be asked only once a minute. A tick may come a little early.
const SLOW_POLL_INTERVAL: i64 = 58;

/// What a process remembers of one broker.
pub struct Client {
    config: SourceConfig,
    reader: Box<dyn Reader>,
    secrets: SecretCache,
    /// The last poll, for a kind that may be asked only once a minute.
    last_poll: Option<LastPoll>,
}

struct LastPoll {
    at: i64,
    /// The names of each service's queues.
    queues: Vec<Vec<String>>,
    answers: Answers,
}

impl Client {
    pub fn new(config: &SourceConfig) -> Answer<Self> {
        let reader: Box<dyn Reader> = match config.kind.clone() {
            SourceKind::Sidekiq(server) => Box::new(sidekiq::Sidekiq::new(server)),
            SourceKind::BullMq(server) => Box::new(bullmq::BullMq::new(server)),
            SourceKind::Celery(server) => Box::new(celery::Celery::new(server)),
            SourceKind::RabbitMq(server) => Box::new(rabbitmq::RabbitMq(server)),
            SourceKind::Postgres(server, query) => Box::new(postgres::Postgres::new(server, query)),
            SourceKind::CloudWatch(published) => Box::new(cloudwatch::CloudWatch(published)),
            SourceKind::Sqs => {
                return Err(Failure::other("SQS can be read only with an AWS account"));
            }
        };
        Ok(Self {
            config: config.clone(),
            reader,
            secrets: SecretCache::default(),
            last_poll: None,
        })
    }

    /// Returns the samples of each service's queues.
    pub async fn sample(
        &mut self,
        access: Access<'_>,
        requests: &[SampleRequest<'_>],
        now: i64,
    ) -> Vec<Answer<Samples>> {
        let answers = match self.poll_if_due(access, requests, now).await {
            Ok(answers) => answers,
            Err(failure) => vec![Err(failure); requests.len()],
        };
        let explained = answers
            .into_iter()
            .map(|answer| answer.map_err(|failure| self.explain(failure)));
        explained.collect()
    }

    /// Polls the broker, or repeats the last answers of a kind that may not be asked again yet.
    async fn poll_if_due(
        &mut self,
        access: Access<'_>,
        requests: &[SampleRequest<'_>],
        now: i64,
    ) -> Answers {
        let names =
            |request: &SampleRequest| request.queues.iter().map(ToString::to_string).collect();
        let queues: Vec<Vec<String>> = requests.iter().map(names).collect();
        if let Some(last) = &self.last_poll
            && (0..SLOW_POLL_INTERVAL).contains(&(now - last.at))
            && last.queues == queues
        {
            return last.answers.clone();
        }
        let requests = Vec::from_iter(requests);
        let answers = self
            .poll(access, now, async |reader, poll| {
                reader.read(poll, &requests).await
            })
            .await;
        if self.reader.is_polled_by_the_minute() {
            self.last_poll = Some(LastPoll {
                at: now,
                queues,
                answers: answers.clone(),
            });
        }
        answers
    }

    /// Does `work` within the time limit. After a failure with a cached secret, which may have been rotated, it tries once more.
    pub async fn poll<T>(
        &mut self,
        access: Access<'_>,
        now: i64,
        work: impl AsyncFn(&mut dyn Reader, &Poll<'_>) -> Answer<T>,
    ) -> Answer<T> {
        self.secrets.forget_old(now);
        let has_cached_secret = !self.secrets.is_empty();
        let poll = Poll {
            secrets: &CachedSecrets {
                origin: access.secrets,
                cache: &self.secrets,
                now,
            },
            metrics: access.metrics,
            now,
            deadline: Instant::now() + TIME_LIMIT,
        };
        let tries = async {
            let answer = work(self.reader.as_mut(), &poll).await;
            if answer.is_ok() || !has_cached_secret {
                return answer;
            }
            self.secrets.forget_all();
            work(self.reader.as_mut(), &poll).await
        };
        match timeout_at(poll.deadline, tries).await {
            Ok(answer) => answer,
            Err(_) => Err(no_answer(&self.config)),
        }
    }

    /// Adds the broker's name to a failure, and takes out the password, which a server may echo.
    pub fn explain(&self, failure: Failure) -> Failure {
        let password = self
            .config
            .server()
            .and_then(|server| self.secrets.password_for(server));
        let message = match password {
            Some(password) => failure.message.replace(&password, "(secret)"),
            None => failure.message,
        };
        Failure::new(
            failure.kind,
            format!("cannot read broker {}: {message}", self.config.name),
        )
    }
}

/// Returns the failure of a poll that ran out of time. Redis and ElastiCache stay silent to a client that gets TLS wrong.
fn no_answer(config: &SourceConfig) -> Failure {
    let seconds = TIME_LIMIT.as_secs();
    let mut message =
        format!("no answer within {seconds} seconds; check the route and the security groups");
    if config
        .server()
        .is_some_and(|server| server.protocol == Protocol::Redis)
    {
        message += ", and that url begins with rediss:// if the server has TLS and redis:// if not";
    }
    Failure::other(message)
}
