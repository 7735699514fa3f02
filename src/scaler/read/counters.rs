//! The counters of the queues whose source keeps them.

use crate::scaler::facts::Facts;
use crate::scaler::seams::{CounterRequest, Source};
use crate::scaler::service::{FleetProblems, Service};

/// Brings each tier's counters up to date, and returns for each service whether that succeeded.
pub async fn update(
    source: &dyn Source,
    services: &[Service<'_>],
    facts: &mut [Facts],
    problems: &mut FleetProblems,
    now: i64,
) -> Vec<bool> {
    let mut requests = Vec::new();
    for service in services {
        for (tier, facts) in service.tiers.iter().zip(&facts[service.place].tiers) {
            requests.push(CounterRequest {
                tier,
                account: service.account(),
                samples: service.samples.as_ref(),
                earlier: facts.counters.as_ref(),
                is_piling_up: facts.is_piling_up,
            });
        }
    }
    let mut answers = source.counters(&requests, now).await.into_iter();

    let mut succeeded = Vec::new();
    for service in services {
        let mut is_read = true;
        for (tier, answer) in facts[service.place].tiers.iter_mut().zip(&mut answers) {
            match problems[service.place].note(answer) {
                Some(counters) => tier.counters = counters,
                None => is_read = false,
            }
        }
        succeeded.push(is_read);
    }
    succeeded
}
