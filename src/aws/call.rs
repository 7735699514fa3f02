//! One SDK call: paced, tried again, cut off in time, and with its error put into one sentence.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::error::Error;
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use aws_sdk_sqs::config::http::HttpResponse;
use aws_sdk_sqs::error::{ProvideErrorMetadata, SdkError};
use tokio::time::{sleep, timeout_at};

use super::Aws;
use super::pacing::{Draw, Stage};
use crate::failure::{Answer, Failure, FailureKind};

const MISSING: [&str; 6] = [
    "QueueDoesNotExist",
    "AWS.SimpleQueueService.NonExistentQueue",
    "ClusterNotFoundException",
    "ServiceNotFoundException",
    "ResourceNotFoundException",
    "InvalidDocument",
];
const REFUSED: [&str; 3] = [
    "AccessDenied",
    "AccessDeniedException",
    "InvalidParameterException",
];
const UNREACHABLE: [&str; 2] = ["InvalidInstanceId", "UnsupportedPlatformType"];

/// Tries of a call that fails or hangs. One that is throttled has more than fit into a function's minute.
const TRIES: u32 = 3;
const THROTTLED_TRIES: u32 = 60;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// Why one try failed.
pub(super) struct Cause {
    failure: Failure,
    /// The same request may well succeed.
    passing: bool,
}

impl From<Failure> for Cause {
    fn from(failure: Failure) -> Self {
        Self {
            failure,
            passing: false,
        }
    }
}

impl<E: Error + ProvideErrorMetadata + 'static> From<SdkError<E, HttpResponse>> for Cause {
    fn from(error: SdkError<E, HttpResponse>) -> Self {
        let status = error
            .raw_response()
            .map(|response| response.status().as_u16());
        let (code, message) = (
            error.code().unwrap_or_default(),
            error.message().unwrap_or_default(),
        );
        let kind = match code {
            "ValidationError" if message.starts_with("No active Lifecycle Action") => {
                FailureKind::NoActiveAction
            }
            "RequestLimitExceeded" | "TooManyRequestsException" => FailureKind::Deferred,
            _ if code.contains("Throttl") || status == Some(429) => FailureKind::Deferred,
            _ if MISSING.contains(&code) => FailureKind::Missing,
            _ if REFUSED.contains(&code) => FailureKind::Refused,
            _ if UNREACHABLE.contains(&code) => FailureKind::Unreachable,
            _ => FailureKind::Other,
        };
        let root =
            std::iter::successors(Some(&error as &dyn Error), |&error| error.source()).last();
        let text = match status {
            _ if !code.is_empty() => format!("{code}: {message}"),
            Some(status) => format!("{error} (HTTP {status})"),
            None => format!(
                "{error} ({})",
                root.map(ToString::to_string).unwrap_or_default()
            ),
        };
        Self {
            failure: Failure::new(kind, text),
            passing: code.is_empty() || status >= Some(500),
        }
    }
}

impl Aws {
    /// `what` completes "cannot ...". The SDK's futures are large, so one is made only when its call may start.
    pub(super) async fn call<T, E, F>(
        &self,
        draw: impl Into<Draw>,
        stage: Stage,
        what: &str,
        send: impl FnOnce() -> F + Clone,
    ) -> Answer<T>
    where
        E: Into<Cause>,
        F: Future<Output = Result<T, E>>,
    {
        let draw = draw.into();
        let (gate, so_far) = (self.pacing.gate(draw.limit), RefCell::new(no_room()));
        let tries = async {
            let (mut failures, mut throttles) = (0, 0);
            while let Some(permit) = self.pacing.admit(draw, stage).await {
                so_far.replace(Failure::other("no answer in time"));
                let Cause { failure, passing } = match Box::pin(send.clone()()).await {
                    Ok(output) => {
                        gate.succeeded();
                        return Some(output);
                    }
                    Err(error) => error.into(),
                };
                let throttled = failure.kind == FailureKind::Deferred;
                so_far.replace(failure);
                drop(permit);
                // One resource that is always throttled must not slow all calls of its kind to a crawl.
                if throttled && throttles == 0 {
                    gate.throttled();
                }
                *(if throttled {
                    &mut throttles
                } else {
                    &mut failures
                }) += 1;
                if !self.tries_again
                    || !(throttled || passing)
                    || failures == TRIES
                    || throttles == THROTTLED_TRIES
                {
                    break;
                }
                let pause =
                    LONGEST_PAUSE.min(FIRST_PAUSE * 2_u32.pow(10.min(failures + throttles)));
                // Calls that failed together must not come back together. Each hasher is seeded at random.
                sleep(
                    pause.mul_f64(0.5 + (RandomState::new().hash_one(()) % 1000) as f64 / 1000.0),
                )
                .await;
            }
            None
        };
        let output = timeout_at(self.pacing.deadline(stage), tries)
            .await
            .ok()
            .flatten();
        let Failure { kind, message } = so_far.into_inner();
        output.ok_or_else(|| Failure::new(kind, format!("cannot {what}: {message}")))
    }
}

fn no_room() -> Failure {
    Failure::new(
        FailureKind::Deferred,
        "the rate limit left no room for it in this run",
    )
}

/// Fetches pages until there is no token. `page` returns a page's items and the next token.
pub(super) async fn all_pages<T>(
    page: impl AsyncFn(Option<String>) -> Answer<(Vec<T>, Option<String>)>,
) -> Answer<Vec<T>> {
    let (mut items, mut token) = page(None).await?;
    while let Some(next) = token.filter(|token| !token.is_empty()) {
        let more;
        (more, token) = page(Some(next)).await?;
        items.extend(more);
    }
    Ok(items)
}

/// Answers each item from a batch of at most `size` items that share its key. `batch` answers in order.
/// Batches start in the order of their first items.
pub(super) async fn in_batches<'a, I, K: Ord, T>(
    items: &'a [I],
    size: usize,
    key: impl Fn(&'a I) -> K,
    batch: impl AsyncFn(Vec<&'a I>) -> Answer<Vec<Answer<T>>>,
) -> Vec<Answer<T>> {
    let mut by_key: BTreeMap<K, Vec<usize>> = BTreeMap::new();
    items
        .iter()
        .enumerate()
        .for_each(|(index, item)| by_key.entry(key(item)).or_default().push(index));
    let mut batches: Vec<&[usize]> = by_key.values().flat_map(|same| same.chunks(size)).collect();
    batches.sort_unstable();
    let batch = &batch;
    let answers = batches.into_iter().map(|indices| async move {
        let answers = batch(indices.iter().map(|&index| &items[index]).collect()).await;
        indices.iter().copied().zip(
            answers
                .unwrap_or_else(|failure| indices.iter().map(|_| Err(failure.clone())).collect()),
        )
    });
    let mut answers: Vec<_> = futures::future::join_all(answers)
        .await
        .into_iter()
        .flatten()
        .collect();
    answers.sort_by_key(|&(index, _)| index);
    answers.into_iter().map(|(_, answer)| answer).collect()
}
