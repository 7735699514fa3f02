//! Reading weeks of the messages that were sent.

use super::counters::{Origin, SENT};
use crate::failure::Answer;
use crate::metrics::{Metrics, Query, read_together};
use crate::scaler::HistoryRequest;
use crate::series::{Range, Series};

/// Returns a series for each range of each request. `namespace` is where the scaler keeps a broker's counters.
pub async fn read(
    metrics: &dyn Metrics,
    namespace: &str,
    requests: &[HistoryRequest<'_>],
    now: i64,
) -> Vec<Answer<Vec<Series>>> {
    let lists = requests.iter().map(|request| queries(namespace, request));
    let answers = read_together(metrics, lists.collect()).await;
    let combined = requests.iter().zip(answers);
    combined
        .map(|(request, answers)| combine(request, answers, now))
        .collect()
}

fn queries(namespace: &str, request: &HistoryRequest) -> Vec<Query> {
    let origin = Origin {
        tier: request.tier,
        account: request.account,
        namespace,
    };
    request
        .ranges
        .iter()
        .flat_map(|&range| SENT.queries(origin, range))
        .collect()
}

/// Adds up the queues' series for each range.
fn combine(
    request: &HistoryRequest,
    answers: Vec<Answer<Series>>,
    now: i64,
) -> Answer<Vec<Series>> {
    let series = answers.into_iter().collect::<Answer<Vec<Series>>>()?;
    let by_range = series.chunks(series.len() / request.ranges.len());
    let sum = |(range, queues): (&Range, &[Series])| {
        if range.end > now {
            SENT.combine(request.tier, queues)
        } else {
            SENT.combine_settled(queues, i64::MAX)
        }
    };
    Ok(request.ranges.iter().zip(by_range).map(sum).collect())
}
