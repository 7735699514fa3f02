//! Makes one SDK call: paces it, tries it again, ends it in time, and puts its error into one sentence. Paging and
//! batching are here too.

use std::collections::BTreeMap;
use std::error::Error;
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use aws_sdk_sqs::config::http::HttpResponse;
use aws_sdk_sqs::error::{ProvideErrorMetadata, SdkError};
use futures::future::join_all;
use tokio::time::{sleep, timeout_at};

use super::Aws;
use super::pacing::{Draw, Stage};
use crate::failure::{Answer, Failure, FailureKind, root_cause};

const MISSING_CODES: [&str; 6] = [
    "QueueDoesNotExist",
    "AWS.SimpleQueueService.NonExistentQueue",
    "ClusterNotFoundException",
    "ServiceNotFoundException",
    "ResourceNotFoundException",
    "InvalidDocument",
];
const REFUSED_CODES: [&str; 3] = [
    "AccessDenied",
    "AccessDeniedException",
    "InvalidParameterException",
];
const UNREACHABLE_CODES: [&str; 2] = ["InvalidInstanceId", "UnsupportedPlatformType"];

/// A call is given up after this many tries that fail or hang.
const MOST_FAILURES: u32 = 3;
/// A call is given up after this many throttled tries, which is more than fit into a function's minute.
const MOST_THROTTLES: u32 = 60;
/// The pause between tries doubles from this with each try, up to [`LONGEST_PAUSE`].
const BASE_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// Why one try of a call failed.
pub(super) struct Cause {
    failure: Failure,
    /// The fault lay with the network or the server, so the same request may well succeed.
    is_transient: bool,
}

impl From<Failure> for Cause {
    fn from(failure: Failure) -> Self {
        Self {
            failure,
            is_transient: false,
        }
    }
}

impl<E: Error + ProvideErrorMetadata + 'static> From<SdkError<E, HttpResponse>> for Cause {
    fn from(error: SdkError<E, HttpResponse>) -> Self {
        let status = error
            .raw_response()
            .map(|response| response.status().as_u16());
        let code = error.code().unwrap_or_default();
        let message = error.message().unwrap_or_default();
        let text = match status {
            _ if !code.is_empty() => format!("{code}: {message}"),
            Some(status) => format!("{error} (HTTP {status})"),
            None => format!("{error} ({})", root_cause(&error)),
        };
        Self {
            failure: Failure::new(failure_kind(code, message, status), text),
            is_transient: code.is_empty() || status >= Some(500),
        }
    }
}

/// Classifies an error by AWS's code and message, and by its HTTP status.
fn failure_kind(code: &str, message: &str, status: Option<u16>) -> FailureKind {
    match code {
        "ValidationError" if message.starts_with("No active Lifecycle Action") => {
            FailureKind::NoActiveAction
        }
        "RequestLimitExceeded" | "TooManyRequestsException" => FailureKind::Deferred,
        _ if code.contains("Throttl") || status == Some(429) => FailureKind::Deferred,
        _ if MISSING_CODES.contains(&code) => FailureKind::Missing,
        _ if REFUSED_CODES.contains(&code) => FailureKind::Refused,
        _ if UNREACHABLE_CODES.contains(&code) => FailureKind::Unreachable,
        _ => FailureKind::Other,
    }
}

impl Aws {
    /// Makes a call within its rate limit and before its stage's deadline, and tries again where that may help.
    ///
    /// `what` completes the failure's message, "cannot ...". `send` makes the request for one try. It is called only
    /// once the try may start, because the SDK's futures are large.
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
        let mut failure = Failure::new(
            FailureKind::Deferred,
            "the rate limit left no room for it in this run",
        );
        let tries = self.try_until_done(draw.into(), stage, &send, &mut failure);
        if let Ok(Some(output)) = timeout_at(self.pacing.deadline(stage), tries).await {
            return Ok(output);
        }
        Err(Failure::new(
            failure.kind,
            format!("cannot {what}: {failure}"),
        ))
    }

    /// Tries a call until it succeeds or is not worth another try. The deadline may cancel this at any moment, so
    /// `last_failure` always holds what the caller should then report.
    async fn try_until_done<T, E, F>(
        &self,
        draw: Draw,
        stage: Stage,
        send: &(impl FnOnce() -> F + Clone),
        last_failure: &mut Failure,
    ) -> Option<T>
    where
        E: Into<Cause>,
        F: Future<Output = Result<T, E>>,
    {
        let bucket = self.pacing.bucket(draw.limit);
        let mut failures = 0;
        let mut throttles = 0;
        loop {
            let permit = self.pacing.admit(draw, stage).await?;
            *last_failure = Failure::other("no answer in time");
            let cause: Cause = match Box::pin(send.clone()()).await {
                Ok(output) => {
                    bucket.speed_up();
                    return Some(output);
                }
                Err(error) => error.into(),
            };
            drop(permit);
            *last_failure = cause.failure;
            let may_succeed = if last_failure.kind == FailureKind::Deferred {
                // Only a call's first throttle counts, so that one resource which is always throttled cannot slow
                // all calls of its kind to a crawl.
                if throttles == 0 {
                    bucket.slow_down();
                }
                throttles += 1;
                throttles < MOST_THROTTLES
            } else {
                failures += 1;
                cause.is_transient && failures < MOST_FAILURES
            };
            if !self.tries_again || !may_succeed {
                return None;
            }
            sleep(pause_after(failures + throttles)).await;
        }
    }
}

/// Returns the pause after this many tries. It is scaled by a random factor from 0.5 to 1.5, so that calls which
/// failed together do not come back together.
fn pause_after(tries: u32) -> Duration {
    let doubled = BASE_PAUSE.saturating_mul(2_u32.saturating_pow(tries));
    // The standard library seeds each hasher at random.
    let random_share = (RandomState::new().hash_one(()) % 1000) as f64 / 1000.0;
    doubled.min(LONGEST_PAUSE).mul_f64(0.5 + random_share)
}

/// Returns the items of all pages. `fetch_page` takes a page's token, and returns its items and the next token.
pub(super) async fn all_pages<T>(
    fetch_page: impl AsyncFn(Option<String>) -> Answer<(Vec<T>, Option<String>)>,
) -> Answer<Vec<T>> {
    let mut items = Vec::new();
    let mut token = None;
    loop {
        let (page, next_token) = fetch_page(token).await?;
        items.extend(page);
        token = next_token.filter(|token| !token.is_empty());
        if token.is_none() {
            return Ok(items);
        }
    }
}

/// Returns an answer for each item, in order, by asking for the items in concurrent batches.
///
/// A batch has at most `size` items, all with the same `key`, and batches start in the order of their first items.
/// `ask` answers one batch's items in order. If it fails as a whole, each of those items gets that failure.
pub(super) async fn in_batches<'a, I, K: Ord, T>(
    items: &'a [I],
    size: usize,
    key: impl Fn(&'a I) -> K,
    ask: impl AsyncFn(Vec<&'a I>) -> Answer<Vec<Answer<T>>>,
) -> Vec<Answer<T>> {
    let mut indices_by_key: BTreeMap<K, Vec<usize>> = BTreeMap::new();
    for (index, item) in items.iter().enumerate() {
        indices_by_key.entry(key(item)).or_default().push(index);
    }
    let mut batches: Vec<&[usize]> = indices_by_key
        .values()
        .flat_map(|indices| indices.chunks(size))
        .collect();
    batches.sort_unstable();
    let calls = batches
        .iter()
        .map(|indices| ask(indices.iter().map(|&index| &items[index]).collect()));
    let results = join_all(calls).await;

    let mut answers_by_index = BTreeMap::new();
    for (indices, result) in batches.into_iter().zip(results) {
        let answers =
            result.unwrap_or_else(|failure| indices.iter().map(|_| Err(failure.clone())).collect());
        answers_by_index.extend(indices.iter().zip(answers));
    }
    answers_by_index.into_values().collect()
}
