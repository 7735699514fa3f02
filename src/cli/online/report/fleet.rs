//! Reads the accounts of many services side by side.

use futures::future::join_all;

use super::account::{Account, Request};
use crate::cli::output::progress;
use crate::config::{Queue, ServiceConfig};
use crate::failure::Answer;
use crate::scaler::{SampleRequest, Source, Target};

/// The services that are read at once have at most this many minutes in all, which bounds the memory.
const MOST_MINUTES: i64 = 200_000;
const MOST_SERVICES: i64 = 250;

#[derive(Default)]
pub struct Fleet<'a> {
    pub accounts: Vec<Account>,
    /// The live services with a promise whose history could not be read. Whether they kept it is unknown.
    pub unread: Vec<&'a ServiceConfig>,
    /// A sentence for each service that has no account.
    pub left_out: Vec<String>,
}

pub async fn read<'a>(request: &Request<'_>, services: &'a [ServiceConfig]) -> Fleet<'a> {
    let minutes = (request.range.end - request.range.start) / 60;
    let at_once = (MOST_MINUTES / minutes.max(1)).clamp(1, MOST_SERVICES);
    let bar = progress("Reading history", Some(services.len() as u64));
    let mut fleet = Fleet::default();
    for batch in services.chunks(at_once as usize) {
        for (config, answer) in batch.iter().zip(read_batch(request, batch).await) {
            let cause = match answer {
                Ok(Some(account)) => {
                    fleet.accounts.push(account);
                    continue;
                }
                Ok(None) => "headroom has not scaled it in this period".into(),
                Err(error) => {
                    if !config.dry_run && config.rules.promise().is_some() {
                        fleet.unread.push(config);
                    }
                    format!("{error:#}")
                }
            };
            fleet
                .left_out
                .push(format!("{} is left out: {cause}", config.address));
        }
        bar.inc(batch.len() as u64);
    }
    fleet
}

async fn read_batch(
    request: &Request<'_>,
    services: &[ServiceConfig],
) -> Vec<anyhow::Result<Option<Account>>> {
    let addresses = Vec::from_iter(services.iter().map(|config| &config.address));
    let states = request.aws.describe(&addresses, request.now).await;
    let queues = join_all(
        services
            .iter()
            .map(|config| dead_letter_queues(request, config)),
    )
    .await;
    let reads = services.iter().zip(states).zip(queues);
    join_all(
        reads.map(async |((config, state), queues)| {
            request.account(config, &state?, &queues?).await
        }),
    )
    .await
}

/// Returns the dead-letter queues that have metrics to read. A broker is not asked, since it may be out of reach.
async fn dead_letter_queues(request: &Request<'_>, config: &ServiceConfig) -> Answer<Vec<Queue>> {
    if !config.source().keeps_history() {
        return Ok(Vec::new());
    }
    let queues = [SampleRequest::of(&config.queues)];
    let samples = request.aws.sample(&queues, request.now).await.remove(0)?;
    Ok(samples.dead_letters(config))
}
