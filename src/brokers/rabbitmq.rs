//! Reads RabbitMQ through its management API.

use async_trait::async_trait;
use futures::future::try_join_all;
use futures::{StreamExt, stream};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Client, StatusCode, redirect};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::login::Login;
use super::reader::{Answers, Poll, Reader, with_causes};
use super::tls::{self, Roots};
use crate::config::Server;
use crate::control::{Delivery, Figure, Prefetch, Sample};
use crate::failure::{Answer, Failure, FailureKind};
use crate::scaler::{SampleRequest, Samples};

const SERVICES_AT_ONCE: usize = 8;
/// The most that is read of an answer. An answer lists each consumer, and this holds tens of thousands.
const MAX_ANSWER_BYTES: usize = 16 << 20;

const EARLY_ACKNOWLEDGEMENT_GAP: &str = "The consumers may acknowledge a message before its job has run, as Celery does by default. \
    So the running jobs are inferred, and one that is cut off counts as lost. Run the worker under headroom-agent, or set \
    max_interrupted if jobs are acknowledged late.";

pub struct RabbitMq(pub Server);

/// A client of the management API.
struct Api {
    login: Login,
    client: Client,
}

#[derive(Deserialize)]
struct Queue {
    messages_ready: u64,
    /// The messages in flight, including those that consumers have prefetched.
    messages_unacknowledged: u64,
    #[serde(default)]
    message_stats: MessageStats,
    #[serde(default)]
    consumer_details: Vec<Consumer>,
}

#[derive(Deserialize)]
struct Consumer {
    consumer_tag: String,
}

impl Consumer {
    /// Returns true if the tag is like Celery's: `None` and a number. By default Celery acknowledges a job as it
    /// begins, which the server cannot tell.
    fn is_celery(&self) -> bool {
        self.consumer_tag
            .strip_prefix("None")
            .is_some_and(|number| number.parse::<u32>().is_ok())
    }
}

/// A queue's running totals. The server leaves each out until it is above zero.
#[derive(Default, Deserialize)]
#[serde(default)]
struct MessageStats {
    ack: f64,
    deliver_no_ack: f64,
}

/// One page of the list of queues.
#[derive(Deserialize)]
struct Page {
    items: Vec<ListedQueue>,
}

#[derive(Deserialize)]
struct ListedQueue {
    name: String,
    vhost: String,
}

impl Api {
    async fn new(server: &Server, poll: &Poll<'_>) -> Answer<Self> {
        let login = Login::to(server, poll.secrets).await?;
        if (login.ca.is_some() || login.has_scheme(&["amqps", "https"])) && login.scheme() == "http"
        {
            return Err(Failure::other(
                "it has TLS, but http:// would send the password in the clear; write https://",
            ));
        }
        let builder = Client::builder()
            .tls_backend_preconfigured(tls::config(login.ca.as_deref(), Roots::Public)?);
        let client = builder
            .redirect(redirect::Policy::none())
            .no_proxy()
            .build();
        Ok(Self {
            login,
            client: client.map_err(|error| with_causes(&error))?,
        })
    }

    fn vhost(&self) -> &str {
        if self.login.path.is_empty() {
            "/"
        } else {
            &self.login.path
        }
    }

    /// Turns the error of a request into a failure with a remedy.
    fn explain(&self, error: reqwest::Error) -> Failure {
        let remedy = match (error.is_connect(), self.login.scheme()) {
            (true, _) => "check the host and the port",
            (false, "http") => {
                "url must be that of the management API, not of AMQP, and begin with https:// if it has TLS"
            }
            (false, _) => "url must be that of the management API, not of AMQP",
        };
        tls::explain(&error).unwrap_or_else(|| {
            Failure::other(format!("{}; {remedy}", with_causes(&error.without_url())))
        })
    }

    /// Fetches and parses the JSON at `path` under `/api/queues`.
    async fn get<T: DeserializeOwned>(&self, path: &[&str], query: &str) -> Answer<T> {
        let segments = path
            .iter()
            .map(|segment| format!("/{}", utf8_percent_encode(segment, NON_ALPHANUMERIC)));
        let url = format!(
            "{}/api/queues{}{query}",
            self.login.origin(),
            String::from_iter(segments)
        );
        let request = self
            .client
            .get(url)
            .basic_auth(&self.login.user, self.login.password());
        let mut response = request.send().await.map_err(|error| self.explain(error))?;
        match response.status() {
            StatusCode::OK => {}
            StatusCode::NOT_FOUND => {
                return Err(Failure::missing(format!(
                    "it has no queue {}",
                    path.join(" / ")
                )));
            }
            StatusCode::UNAUTHORIZED => {
                return Err(Failure::new(
                    FailureKind::Refused,
                    "it refuses the user or the password, or the user lacks the tag monitoring",
                ));
            }
            status => {
                return Err(Failure::other(format!(
                    "it answers HTTP {status}; the url must be that of the management API"
                )));
            }
        }
        let mut body = Vec::new();
        while body.len() <= MAX_ANSWER_BYTES
            && let Some(chunk) = response
                .chunk()
                .await
                .map_err(|error| self.explain(error))?
        {
            body.extend_from_slice(&chunk);
        }
        let unreadable = "its answer has no counts; a new queue has none for some seconds, and metrics collection must be on";
        serde_json::from_slice(&body).map_err(|_| Failure::other(unreadable))
    }

    async fn sample_service(&self, request: &SampleRequest<'_>, now: i64) -> Answer<Samples> {
        let queues = request.names().into_iter();
        let samples = try_join_all(queues.map(|queue| self.sample_queue(queue, now))).await?;
        let mut gaps = Vec::new();
        if samples.iter().any(|sample| sample.delivery.loses_cut_jobs) {
            gaps.push(EARLY_ACKNOWLEDGEMENT_GAP.into());
        }
        Ok(Samples {
            gaps,
            ..Samples::of(samples)
        })
    }

    async fn sample_queue(&self, name: &str, now: i64) -> Answer<Sample> {
        let queue: Queue = self.get(&[self.vhost(), name], "").await?;
        let MessageStats {
            ack,
            deliver_no_ack,
        } = queue.message_stats;
        let in_flight = queue.messages_unacknowledged as f64;
        let acknowledges_early =
            deliver_no_ack > ack || queue.consumer_details.iter().any(Consumer::is_celery);
        Ok(Sample {
            at: now,
            waiting: Figure::count(queue.messages_ready),
            running: if acknowledges_early {
                Figure::AtLeast(in_flight)
            } else {
                Figure::AtMost(in_flight)
            },
            done: Figure::Exact(ack + deliver_no_ack),
            delivery: Delivery {
                prefetch: Prefetch::Pushed,
                loses_cut_jobs: acknowledges_early,
                ..Delivery::default()
            },
            ..Sample::default()
        })
    }
}

#[async_trait(?Send)]
impl Reader for RabbitMq {
    async fn read(&mut self, poll: &Poll<'_>, requests: &[&SampleRequest<'_>]) -> Answers {
        let api = Api::new(&self.0, poll).await?;
        let reads = requests
            .iter()
            .map(|request| api.sample_service(request, poll.now));
        let answers: Vec<Answer<Samples>> = stream::iter(reads)
            .buffered(SERVICES_AT_ONCE)
            .collect()
            .await;
        // A refused password must fail the whole poll, so that the secret is read again.
        let mut failures = answers.iter().filter_map(|answer| answer.as_ref().err());
        match failures.find(|failure| failure.is_refusal()) {
            Some(refusal) => Err(refusal.clone()),
            None => Ok(answers),
        }
    }

    async fn known_queues(&mut self, poll: &Poll<'_>) -> Answer<Vec<String>> {
        let api = Api::new(&self.0, poll).await?;
        let page: Page = api
            .get(&[], "?page=1&page_size=100&columns=name,vhost")
            .await?;
        let named = |queue: ListedQueue| {
            if queue.vhost == api.vhost() {
                queue.name
            } else {
                format!("{} (in vhost {})", queue.name, queue.vhost)
            }
        };
        Ok(page.items.into_iter().map(named).collect())
    }

    /// Amazon MQ asks that its management API be polled at most once a minute.
    fn is_polled_by_the_minute(&self) -> bool {
        true
    }
}
