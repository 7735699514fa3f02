//! What can be wrong with a service's broker.

use super::findings::{Findings, Level};
use crate::aws::Aws;
use crate::brokers::binding_fault;
use crate::cli::online::records::last_record;
use crate::config::{Author, ServiceConfig, SourceConfig};
use crate::control::Presence;
use crate::failure::FailureKind;
use crate::formats::Record;
use crate::scaler::{SampleRequest, Source};

/// Names that are offered in place of one that matches nothing.
const OFFERED: usize = 8;

/// Returns the record to go by: the one that was `rehearsed` from here, or else the scaler's last.
pub async fn check(
    aws: &Aws,
    config: &ServiceConfig,
    broker: &SourceConfig,
    rehearsed: Record,
    (log_group, now): (&str, i64),
    findings: &mut Findings,
) -> Option<Record> {
    let secrets = broker
        .server()
        .into_iter()
        .flat_map(|server| server.secret.iter().chain(&server.ca));
    let arn = |name: &str| {
        if name.starts_with("arn:") {
            name.into()
        } else {
            format!("arn:*:ssm:*:*:parameter{name}")
        }
    };
    findings
        .lists
        .extend(secrets.map(|secret| ("SecretArns", arn(&secret.name))));
    if let Some(server) = broker.server()
        && let Some(fault) = binding_fault(server, aws).await
    {
        let name = &broker.name;
        if server.paired_by == Author::Team {
            findings.add(Level::Error, format!("cannot read broker {name}: {fault}"));
            return None;
        }
        findings.add(
            Level::Note,
            format!(
                "broker {name} works only in the deployer's own documents, such as a parameter under \
                 /headroom/brokers/, because its secret does not confirm its url and ca"
            ),
        );
    }
    let samples = match aws
        .sample(&[SampleRequest::of(&config.queues)], now)
        .await
        .remove(0)
    {
        Ok(look) => look.queues,
        Err(failure) if failure.kind == FailureKind::Missing => {
            findings.add(
                Level::Error,
                format!(
                    "{failure}{}",
                    offer(aws, broker, &config.queues[0].name, now).await
                ),
            );
            return None;
        }
        Err(failure) => {
            let Some(last) = last_record(aws, log_group, &config.address, now).await else {
                // A dry run is how a broker that only the scaler can reach gets its first record.
                let (level, next) = match config.dry_run {
                    true => (
                        Level::Warning,
                        "if only the scaler can reach it, deploy this dry run and check again",
                    ),
                    false => (
                        Level::Error,
                        "if only the scaler can reach it, deploy it with dry_run first",
                    ),
                };
                findings.add(
                    level,
                    format!("{failure}; nor has the scaler a recent record of it; {next}"),
                );
                return None;
            };
            findings.add(
                Level::Note,
                format!(
                    "from here the command {failure}, so it goes by the scaler's record of {}",
                    last.time
                ),
            );
            last.errors
                .iter()
                .for_each(|error| findings.add(Level::Error, error.clone()));
            return Some(last);
        }
    };
    for (queue, sample) in config.queues.iter().zip(&samples) {
        if sample.is_empty() && sample.presence != Presence::Found {
            let message = format!(
                "broker {} has no sign of queue {queue}; correct its name, the prefix or the database",
                broker.name
            );
            findings.add(
                Level::Error,
                message + &offer(aws, broker, &queue.name, now).await,
            );
        }
    }
    Some(rehearsed)
}

async fn offer(aws: &Aws, broker: &SourceConfig, wanted: &str, now: i64) -> String {
    let mut known = aws
        .brokers
        .source(broker, aws.access())
        .known_queues(now)
        .await
        .unwrap_or_default();
    known.sort_by_key(|name| {
        (
            ((1.0 - strsim::jaro_winkler(name, wanted)) * 1000.0) as u32,
            name.clone(),
        )
    });
    known.dedup();
    known.truncate(OFFERED);
    if known.is_empty() {
        String::new()
    } else {
        format!("; it has {}", known.join(", "))
    }
}
