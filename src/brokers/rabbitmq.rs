//! RabbitMQ, through its management API.

use futures::{StreamExt, stream};
use reqwest::{Client, StatusCode, redirect};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{Login, Notes, Samples, Source, decoded, tls, with_causes};
use crate::failure::{Answer, Failure, FailureKind};
use crate::source::{Counts, Depth, Sample};

const AT_ONCE: usize = 8;
/// Bytes. An answer lists each consumer, and this holds tens of thousands.
const LARGEST_ANSWER: usize = 16 << 20;

pub struct RabbitMq<'a>(pub Login<'a>);

#[derive(Deserialize)]
struct Queue {
    messages_ready: u64,
    /// With those that consumers have prefetched.
    messages_unacknowledged: u64,
    #[serde(default)]
    message_stats: Counters,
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

impl RabbitMq<'_> {
    fn vhost(&self) -> String {
        Some(decoded(self.0.server.url.path().trim_start_matches('/')))
            .filter(|name| !name.is_empty())
            .unwrap_or("/".into())
    }

    fn client(&self) -> Answer<Client> {
        let builder =
            Client::builder().tls_backend_preconfigured(tls::config(self.0.ca())?).redirect(redirect::Policy::none());
        builder.no_proxy().build().map_err(|error| with_causes(&error))
    }

    async fn get<T: DeserializeOwned>(&self, client: &Client, path: &[&str], query: Option<&str>) -> Answer<T> {
        let mut url = self.0.server.url.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.clear().extend(["api", "queues"]).extend(path);
        }
        url.set_query(query);
        let _ = url.set_username("");
        let request = client.get(url).basic_auth(self.0.user(), self.0.password());
        let mut response = request.send().await.map_err(|error| with_causes(&error.without_url()))?;
        match response.status() {
            StatusCode::OK => {}
            StatusCode::NOT_FOUND => return Err(Failure::missing(format!("it has no queue {}", path.join(" / ")))),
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
            && let Some(chunk) = response.chunk().await.map_err(|error| with_causes(&error.without_url()))?
        {
            body.extend_from_slice(&chunk);
        }
        let unreadable =
            "its answer has no counts; a new queue has none for some seconds, and metrics collection must be on";
        serde_json::from_slice(&body).map_err(|_| Failure::other(unreadable))
    }

    async fn depth(&self, client: &Client, name: &str, now: i64) -> Answer<Depth> {
        let queue: Queue = self.get(client, &[&self.vhost(), name], None).await?;
        let Counters { ack, deliver_no_ack } = queue.message_stats;
        // A consumer that does not acknowledge leaves no trace of its running jobs.
        let running = Some(queue.messages_unacknowledged).filter(|_| deliver_no_ack <= ack);
        let counts = Counts {
            at: now,
            running,
            prefetches: true,
            done: Some(ack + deliver_no_ack),
            found: true,
            ..Counts::default()
        };
        Ok(Depth {
            visible: queue.messages_ready,
            in_flight: queue.messages_unacknowledged,
            broker: Some(counts),
            ..Depth::default()
        })
    }
}

impl Source for RabbitMq<'_> {
    async fn read(&self, services: &[Vec<&str>], _: &mut Notes, now: i64) -> Samples {
        let client = &self.client()?;
        let samples = services.iter().map(async |queues| {
            let depths = futures::future::try_join_all(queues.iter().map(|queue| self.depth(client, queue, now))).await?;
            let is_blind = depths.iter().any(|depth| depth.broker.is_some_and(|counts| counts.running.is_none()));
            let gap = "The consumers do not acknowledge their messages, so the running jobs are unknown. Acknowledge each after its job.";
            Ok(Sample { depths, gaps: Vec::from_iter(is_blind.then(|| gap.into())), ..Sample::default() })
        });
        let samples: Vec<Answer<Sample>> = stream::iter(samples).buffered(AT_ONCE).collect().await;
        // A refused password must fail the whole, so that the secret is read again.
        match samples.iter().find_map(|sample| sample.as_ref().err().filter(|failure| failure.is_refusal())) {
            Some(refusal) => Err(refusal.clone()),
            None => Ok(samples),
        }
    }

    async fn known_queues(&self, _: &mut Notes) -> Answer<Vec<String>> {
        let page: Page = self.get(&self.client()?, &[], Some("page=1&page_size=100&columns=name,vhost")).await?;
        let named = |queue: Listed| {
            if queue.vhost == self.vhost() { queue.name } else { format!("{} (in vhost {})", queue.name, queue.vhost) }
        };
        Ok(page.items.into_iter().map(named).collect())
    }
}
