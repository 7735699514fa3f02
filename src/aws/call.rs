//! One SDK call: paced, cut off in time, and with its error put into one sentence.

use std::error::Error;

use aws_sdk_sqs::error::{ProvideErrorMetadata, SdkError};
use tokio::time::timeout_at;

use super::Aws;
use super::pacing::{Lane, Stage};
use crate::failure::{Answer, Failure, FailureKind};

const MISSING: [&str; 6] = [
    "QueueDoesNotExist",
    "AWS.SimpleQueueService.NonExistentQueue",
    "ClusterNotFoundException",
    "ServiceNotFoundException",
    "ResourceNotFoundException",
    "InvalidDocument",
];
const REFUSED: [&str; 5] = [
    "AccessDenied",
    "AccessDeniedException",
    "InvalidParameterException",
    "InvalidInstanceId",
    "UnsupportedPlatformType",
];

impl Aws {
    /// `what` completes "cannot ...". The SDK's futures are large, so one is made only on its turn.
    pub(super) async fn call<T, E, F>(
        &self,
        lane: Lane,
        stage: Stage,
        what: &str,
        send: impl FnOnce() -> F,
    ) -> Answer<T>
    where
        E: Error + ProvideErrorMetadata + 'static,
        F: Future<Output = Result<T, SdkError<E>>>,
    {
        let paced = async {
            let Some(_turn) = self.pacing.turn(lane, stage).await else {
                return Err((FailureKind::Deferred, "AWS's rate limit leaves no turn in this run".to_owned()));
            };
            Box::pin(send()).await.map_err(|error| cause(&error))
        };
        let answer = timeout_at(self.pacing.deadline(stage), paced).await;
        let answer = answer.unwrap_or_else(|_| Err((FailureKind::Other, "no answer in time".to_owned())));
        answer.map_err(|(kind, cause)| Failure::new(kind, format!("cannot {what}: {cause}")))
    }
}

fn cause<E: Error + ProvideErrorMetadata + 'static>(error: &SdkError<E>) -> (FailureKind, String) {
    let Some(code) = error.code() else {
        let chain = std::iter::successors(Some(error as &dyn Error), |&error| error.source());
        let cause = match error.raw_response() {
            Some(response) => format!("HTTP {}", response.status()),
            None => chain.last().map(ToString::to_string).unwrap_or_default(),
        };
        return (FailureKind::Other, format!("{error} ({cause})"));
    };
    let message = error.message().unwrap_or_default();
    let kind = match code {
        "ValidationError" if message.starts_with("No active Lifecycle Action") => FailureKind::NoActiveAction,
        _ if MISSING.contains(&code) => FailureKind::Missing,
        _ if REFUSED.contains(&code) => FailureKind::Refused,
        _ => FailureKind::Other,
    };
    (kind, format!("{code}: {message}"))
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
pub(super) async fn in_batches<'a, I, K: Ord, T>(
    items: &'a [I],
    size: usize,
    key: impl Fn(&'a I) -> K,
    batch: impl AsyncFn(Vec<&'a I>) -> Answer<Vec<Answer<T>>>,
) -> Vec<Answer<T>> {
    let mut order: Vec<usize> = (0..items.len()).collect();
    order.sort_by_key(|&index| key(&items[index]));
    let batches = order.chunk_by(|&a, &b| key(&items[a]) == key(&items[b])).flat_map(|same| same.chunks(size));
    let batch = &batch;
    let answers = batches.map(|indices| async move {
        let answers = batch(indices.iter().map(|&index| &items[index]).collect()).await;
        indices
            .iter()
            .copied()
            .zip(answers.unwrap_or_else(|failure| indices.iter().map(|_| Err(failure.clone())).collect()))
    });
    let mut answers: Vec<_> = futures::future::join_all(answers).await.into_iter().flatten().collect();
    answers.sort_by_key(|&(index, _)| index);
    answers.into_iter().map(|(_, answer)| answer).collect()
}
