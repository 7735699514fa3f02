//! RabbitMQ, through its management API.

use async_trait::async_trait;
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

const AT_ONCE: usize = 8;
/// Bytes. An answer lists each consumer, and this holds tens of thousands.
const LARGEST_ANSWER: usize = 16 << 20;

pub struct RabbitMq(pub Server);

struct Api {
    login: Login,
    client: Client,
}

#[derive(Deserialize)]
struct Queue {
    messages_ready: u64,
    /// With those that consumers have prefetched.
    messages_unacknowledged: u64,
    #[serde(default)]
    message_stats: Counters,
    #[serde(default)]
    consumer_details: Vec<Consumer>,
}

#[derive(Deserialize)]
struct Consumer {
    consumer_tag: String,
}

impl Consumer {
    /// Celery's tags are `None` and a number. By default it acknowledges a job as it begins, and the server cannot tell.
    fn is_celery(&self) -> bool {
        self.consumer_tag
            .strip_prefix("None")
            .is_some_and(|number| number.parse::<u32>().is_ok())
    }
}

/// Each is absent until it is first used.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Counters {
    ack: f64,
    deliver_no_ack: f64,
}

#[derive(Deserialize)]
struct Page {
    items: Vec<Listed>,
}

#[derive(Deserialize)]
struct Listed {
    name: String,
    vhost: String,
}

impl Api {
    async fn of(server: &Server, poll: &Poll<'_>) -> Answer<Self> {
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

    fn explain(&self, error: reqwest::Error) -> Failure {
        let remedy = match (error.is_connect(), self.login.scheme()) {
            (true, _) => "check the host and the port",
            (false, "http") => {
                "url must be that of the management API, not of AMQP, and begin with https:// if it has TLS"
            }
            (false, _) => "url must be that of the management API, not of AMQP",
        };
        tls::fault(&error).unwrap_or_else(|| {
            Failure::other(format!("{}; {remedy}", with_causes(&error.without_url())))
        })
    }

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
        while body.len() <= LARGEST_ANSWER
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

    async fn sample(&self, name: &str, now: i64) -> Answer<Sample> {
        let queue: Queue = self.get(&[self.vhost(), name], "").await?;
        let (
            Counters {
                ack,
                deliver_no_ack,
            },
            held,
        ) = (queue.message_stats, queue.messages_unacknowledged as f64);
        let hides_jobs =
            deliver_no_ack > ack || queue.consumer_details.iter().any(Consumer::is_celery);
        Ok(Sample {
            at: now,
            waiting: Figure::count(queue.messages_ready),
            running: if hides_jobs {
                Figure::AtLeast(held)
            } else {
                Figure::AtMost(held)
            },
            done: Figure::Exact(ack + deliver_no_ack),
            delivery: Delivery {
                prefetch: Prefetch::Pushed,
                loses_cut_jobs: hides_jobs,
                ..Delivery::default()
            },
            ..Sample::default()
        })
    }
}

#[async_trait(?Send)]
impl Reader for RabbitMq {
    async fn read(&mut self, poll: &Poll<'_>, services: &[&SampleRequest<'_>]) -> Answers {
        let services = Vec::from_iter(services.iter().map(|service| service.names()));
        let api = &Api::of(&self.0, poll).await?;
        let looks = services.iter().map(async |queues| {
            let samples = futures::future::try_join_all(queues.iter().map(|queue| api.sample(queue, poll.now))).await?;
            let is_blind = samples.iter().any(|sample| sample.delivery.loses_cut_jobs);
            let gap = "The consumers may acknowledge a message before its job has run, as Celery does by default. So the running jobs \
                       are inferred, and one that is cut off counts as lost. Run the worker under headroom-agent, or set max_interrupted \
                       if jobs are acknowledged late.";
            Ok(Samples { gaps: Vec::from_iter(is_blind.then(|| gap.into())), ..Samples::of(samples) })
        });
        let looks: Vec<Answer<Samples>> = stream::iter(looks).buffered(AT_ONCE).collect().await;
        // A refused password must fail the whole, so that the secret is read again.
        match looks
            .iter()
            .find_map(|look| look.as_ref().err().filter(|failure| failure.is_refusal()))
        {
            Some(refusal) => Err(refusal.clone()),
            None => Ok(looks),
        }
    }

    async fn known_queues(&mut self, poll: &Poll<'_>) -> Answer<Vec<String>> {
        let api = Api::of(&self.0, poll).await?;
        let page: Page = api
            .get(&[], "?page=1&page_size=100&columns=name,vhost")
            .await?;
        let named = |queue: Listed| {
            if queue.vhost == api.vhost() {
                queue.name
            } else {
                format!("{} (in vhost {})", queue.name, queue.vhost)
            }
        };
        Ok(page.items.into_iter().map(named).collect())
    }

    /// Amazon MQ asks for that.
    fn is_polled_by_the_minute(&self) -> bool {
        true
    }
}
