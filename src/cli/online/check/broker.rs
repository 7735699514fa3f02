//! What can be wrong with a service's broker.

use super::findings::{Findings, Level};
use crate::aws::Aws;
use crate::cli::online::records::last_record;
use crate::config::{Broker, ServiceConfig};
use crate::control::Depth;
use crate::failure::FailureKind;
use crate::scaler::Sources;

/// Names that are offered in place of one that matches nothing.
const OFFERED: usize = 8;

pub async fn check(
    aws: &Aws,
    config: &ServiceConfig,
    broker: &Broker,
    (log_group, now): (&str, i64),
    findings: &mut Findings,
) -> Option<Depth> {
    let secrets = broker.server().into_iter().flat_map(|server| server.secret.iter().chain(&server.ca));
    let arn =
        |name: &str| if name.starts_with("arn:") { name.into() } else { format!("arn:*:ssm:*:*:parameter{name}") };
    findings.lists.extend(secrets.map(|secret| ("SecretArns", arn(&secret.name))));
    let (depths, gaps) = match aws.samples(&[&config.queues], now).await.remove(0) {
        Ok(sample) => (sample.depths, sample.gaps),
        Err(failure) if failure.kind == FailureKind::Missing => {
            findings.add(Level::Error, format!("{failure}{}", offer(aws, broker, &config.queues[0].name, now).await));
            return None;
        }
        Err(failure) => {
            let Some(last) = last_record(aws, log_group, &config.id, now).await else {
                findings.add(Level::Error, format!("{failure}; nor has the scaler a recent record of it"));
                return None;
            };
            findings.add(
                Level::Note,
                format!("from here the command {failure}, so it goes by the scaler's record of {}", last.time),
            );
            last.errors.into_iter().for_each(|error| findings.add(Level::Error, error));
            (Vec::from_iter(last.situation?.depth), last.gaps)
        }
    };
    gaps.into_iter().for_each(|gap| findings.add(Level::Warning, gap));
    for (queue, depth) in config.queues.iter().zip(&depths) {
        if depth.is_empty() && depth.broker.is_some_and(|counts| !counts.found) {
            let message = format!(
                "broker {} has no sign of queue {queue}; correct its name, the prefix or the database",
                broker.name
            );
            findings.add(Level::Error, message + &offer(aws, broker, &queue.name, now).await);
        }
    }
    depths.into_iter().reduce(Depth::plus)
}

async fn offer(aws: &Aws, broker: &Broker, wanted: &str, now: i64) -> String {
    let mut known = aws.brokers.known_queues(aws, broker, now).await.unwrap_or_default();
    known.sort_by_key(|name| (((1.0 - strsim::jaro_winkler(name, wanted)) * 1000.0) as u32, name.clone()));
    known.dedup();
    known.truncate(OFFERED);
    if known.is_empty() { String::new() } else { format!("; it has {}", known.join(", ")) }
}
