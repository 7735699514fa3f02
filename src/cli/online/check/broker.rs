//! What can be wrong with a service's broker.

use super::findings::{Findings, Level};
use super::survey::{Survey, Ticked};
use crate::cli::online::records::last_record;
use crate::config::{Author, Queue, ServiceConfig, SourceConfig};
use crate::control::Presence;
use crate::failure::{Failure, FailureKind};
use crate::formats::Record;

/// At most this many names are suggested in place of one that matches no queue.
const SUGGESTIONS: usize = 8;

/// Checks the broker, and returns the record to go by: that of the tick from here, or else the scaler's last.
pub async fn check(
    survey: &Survey<'_>,
    service: &Ticked<'_>,
    findings: &mut Findings,
) -> Option<Record> {
    let config = service.config;
    let broker = config.source();
    if !check_secrets(survey, broker, findings) {
        return None;
    }
    let samples = match &service.samples {
        Ok(samples) => samples,
        Err(failure) if failure.kind == FailureKind::Missing => {
            let suggestions = suggest(survey, broker, &config.queues[0]).await;
            findings.add(Level::Error, format!("{failure}{suggestions}"));
            return None;
        }
        Err(failure) => return logged_record(survey, config, failure, findings).await,
    };
    for (queue, sample) in config.queues.iter().zip(&samples.queues) {
        if sample.is_empty() && sample.presence != Presence::Found {
            let suggestions = suggest(survey, broker, queue).await;
            let message = format!(
                "broker {} has no sign of queue {queue}; correct its name, the prefix or the database{suggestions}",
                broker.name
            );
            findings.add(Level::Error, message);
        }
    }
    Some(service.record.clone())
}

/// Grants the broker's secrets, and returns false if the scaler would refuse to use them.
fn check_secrets(survey: &Survey, broker: &SourceConfig, findings: &mut Findings) -> bool {
    let Some(server) = broker.server() else {
        return true;
    };
    for secret in server.secret.iter().chain(&server.ca) {
        let arn = if secret.name.starts_with("arn:") {
            secret.name.clone()
        } else {
            format!("arn:*:ssm:*:*:parameter{}", secret.name)
        };
        findings.grant("SecretArns", arn);
    }
    let Some(fault) = survey.binding_faults.get(broker) else {
        return true;
    };
    let name = &broker.name;
    if server.paired_by == Author::Team {
        findings.add(Level::Error, format!("cannot read broker {name}: {fault}"));
        return false;
    }
    let message = format!(
        "broker {name} works only in the deployer's own documents, such as a parameter under \
         /headroom/brokers/, because its secret does not confirm its url and ca"
    );
    findings.add(Level::Note, message);
    true
}

/// Returns the scaler's last record of a service whose broker cannot be read from here.
async fn logged_record(
    survey: &Survey<'_>,
    config: &ServiceConfig,
    failure: &Failure,
    findings: &mut Findings,
) -> Option<Record> {
    let Some(record) = last_record(survey.aws, survey.log_group, &config.address, survey.now).await
    else {
        // A dry run is how a broker that only the scaler can reach gets its first record.
        let problem = format!(
            "{failure}; the scaler has no recent record of this service either; if only the scaler can reach the broker"
        );
        if config.dry_run {
            findings.add(
                Level::Warning,
                format!("{problem}, deploy this dry run and check again"),
            );
        } else {
            findings.add(
                Level::Error,
                format!("{problem}, deploy it with dry_run first"),
            );
        }
        return None;
    };
    let message = format!(
        "from here the command {failure}, so it goes by the scaler's record of {}",
        record.time
    );
    findings.add(Level::Note, message);
    findings.add_all(Level::Error, &record.errors);
    Some(record)
}

/// Returns a clause that names the broker's queues which are most like the wanted one, or nothing if it has none.
async fn suggest(survey: &Survey<'_>, broker: &SourceConfig, wanted: &Queue) -> String {
    let mut names = survey.known_queues(broker).await;
    let likeness = |name: &str| strsim::jaro_winkler(name, &wanted.name);
    names.sort_by(|a, b| likeness(b).total_cmp(&likeness(a)).then(a.cmp(b)));
    names.dedup();
    names.truncate(SUGGESTIONS);
    if names.is_empty() {
        String::new()
    } else {
        format!("; it has {}", names.join(", "))
    }
}
