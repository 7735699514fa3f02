//! SQS as a [`Source`], and as the carrier of the messages that trigger ticks.

use std::collections::HashMap;

use async_trait::async_trait;
use aws_sdk_sqs::types::QueueAttributeName as Attribute;
use futures::future::{join_all, try_join_all};

use super::Aws;
use super::pacing::{Limit, Stage};
use crate::cloudwatch::sqs;
use crate::config::Queue;
use crate::control::Sample;
use crate::failure::{Answer, Failure};
use crate::scaler::{CounterRequest, Counters, HistoryRequest, SampleRequest, Samples, Source};
use crate::series::Series;

/// SQS's limit on a visibility timeout, in seconds.
const LONGEST_VISIBILITY_TIMEOUT: u64 = 12 * 3600;

/// The attributes that headroom reads of a queue.
pub(super) const ATTRIBUTES: [Attribute; 6] = [
    Attribute::ApproximateNumberOfMessages,
    Attribute::ApproximateNumberOfMessagesNotVisible,
    Attribute::ApproximateNumberOfMessagesDelayed,
    Attribute::VisibilityTimeout,
    Attribute::RedrivePolicy,
    Attribute::QueueArn,
];

/// A message that SQS is to deliver after a delay.
pub struct DelayedMessage {
    pub delay_seconds: i32,
    pub body: String,
}

/// SQS as a source. Its samples come from SQS itself, and its counters and history from CloudWatch.
pub(super) struct Sqs<'a>(pub &'a Aws);

#[async_trait(?Send)]
impl Source for Sqs<'_> {
    async fn sample(&self, requests: &[SampleRequest<'_>], now: i64) -> Vec<Answer<Samples>> {
        join_all(
            requests
                .iter()
                .map(|request| self.0.sample_queues(request.queues, now)),
        )
        .await
    }

    async fn counters(
        &self,
        requests: &[CounterRequest<'_>],
        now: i64,
    ) -> Vec<Answer<Option<Counters>>> {
        sqs::counters(self.0, requests, now).await
    }

    async fn history(&self, requests: &[HistoryRequest<'_>], now: i64) -> Vec<Answer<Vec<Series>>> {
        sqs::history(self.0, requests, now).await
    }
}

impl Aws {
    /// Samples all of a service's queues, and fails if any of them cannot be read.
    async fn sample_queues(&self, queues: &[Queue], now: i64) -> Answer<Samples> {
        let mut samples = Samples::default();
        for answer in join_all(queues.iter().map(|queue| self.sample_queue(queue, now))).await {
            let (sample, dead_letter_queue) = answer?;
            samples.queues.push(sample);
            samples.dead_letter_queues.extend(dead_letter_queue);
        }
        Ok(samples)
    }

    /// Sends the messages that trigger further ticks to the queue at `url`.
    pub async fn send_later(&self, url: &str, messages: &[DelayedMessage]) -> Answer<()> {
        let sends = messages.iter().map(|message| {
            let send = move || {
                self.sqs
                    .send_message()
                    .queue_url(url)
                    .delay_seconds(message.delay_seconds)
                    .message_body(&message.body)
                    .send()
            };
            self.call(
                Limit::Queues,
                Stage::Finish,
                "trigger the ticks within the minute",
                send,
            )
        });
        try_join_all(sends).await.map(drop)
    }

    /// Returns a queue's sample, and the ARN of its dead-letter queue.
    async fn sample_queue(&self, queue: &Queue, now: i64) -> Answer<(Sample, Option<String>)> {
        let attributes = self.queue_attributes(queue, &ATTRIBUTES).await?;
        let number = |name: &Attribute| {
            let number = attributes
                .get(name)
                .and_then(|text| text.parse::<u64>().ok());
            number.ok_or_else(|| {
                Failure::other(format!("SQS gave no count for {name} of queue {queue}"))
            })
        };
        let counts = [
            number(&Attribute::ApproximateNumberOfMessages)?,
            number(&Attribute::ApproximateNumberOfMessagesNotVisible)?,
            number(&Attribute::ApproximateNumberOfMessagesDelayed).unwrap_or(0),
        ];
        let visibility_timeout = number(&Attribute::VisibilityTimeout)
            .unwrap_or(0)
            .min(LONGEST_VISIBILITY_TIMEOUT);
        let sample = Sample::from_sqs(now, counts, visibility_timeout as u32, queue.is_fifo());
        Ok((sample, dead_letter_queue(&attributes)))
    }

    pub(super) async fn queue_attributes(
        &self,
        queue: &Queue,
        wanted: &[Attribute],
    ) -> Answer<HashMap<Attribute, String>> {
        let key = format!("attributes {wanted:?} of {queue:?}");
        self.memo
            .once(&key, self.read_attributes(queue, wanted))
            .await
    }

    async fn read_attributes(
        &self,
        queue: &Queue,
        wanted: &[Attribute],
    ) -> Answer<HashMap<Attribute, String>> {
        let url = self.queue_url(queue).await?;
        let send = || {
            self.sqs
                .get_queue_attributes()
                .queue_url(url)
                .set_attribute_names(Some(wanted.to_vec()))
                .send()
        };
        let answer = self
            .call(
                Limit::Queues,
                Stage::Observe,
                &format!("read queue {queue}"),
                send,
            )
            .await?;
        Ok(answer.attributes.unwrap_or_default())
    }

    /// Returns a queue's URL. SQS is asked for it once, unless the configuration states it.
    async fn queue_url(&self, queue: &Queue) -> Answer<String> {
        // The SDK calls its own region whatever a URL says, and might find another queue of that name.
        if let (Some(region), Some(sdk_region)) = (&queue.region, self.config.region())
            && region != sdk_region.as_ref()
        {
            return Err(Failure::other(format!(
                "queue {queue} is in {region}, but headroom runs in {sdk_region}; they must share a region"
            )));
        }
        if let Some(url) = queue
            .url
            .clone()
            .or_else(|| self.queue_urls.borrow().get(queue).cloned())
        {
            return Ok(url);
        }
        let send = || {
            self.sqs
                .get_queue_url()
                .queue_name(&queue.name)
                .set_queue_owner_aws_account_id(queue.account.clone())
                .send()
        };
        let url = self
            .call(
                Limit::Queues,
                Stage::Observe,
                &format!("find queue {queue}"),
                send,
            )
            .await?
            .queue_url;
        let url =
            url.ok_or_else(|| Failure::missing(format!("SQS gave no URL for queue {queue}")))?;
        self.queue_urls
            .borrow_mut()
            .insert(queue.clone(), url.clone());
        Ok(url)
    }
}

/// Returns the ARN of the dead-letter queue that a queue's attributes name.
fn dead_letter_queue(attributes: &HashMap<Attribute, String>) -> Option<String> {
    let policy: serde_json::Value = attributes.get(&Attribute::RedrivePolicy)?.parse().ok()?;
    policy["deadLetterTargetArn"].as_str().map(str::to_owned)
}
