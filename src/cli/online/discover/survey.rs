//! Reading an account for its services, its queues and the evidence that pairs them.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{bail, ensure};
use futures::future::{join_all, try_join};
use futures::{StreamExt, stream};
use serde::Serialize;

use super::command::{self, Worker};
use super::evidence::{mentions, receivable};
use super::on_redis;
use super::pairing::{Evidence, Pairing, pair, settle_rivals};
use crate::aws::Aws;
use crate::aws::inventory::{Definition, Listed};
use crate::cli::access::is_named;
use crate::cli::output::progress;
use crate::config::EcsService;
use crate::control::Bounds;

const AT_ONCE: usize = 8;

#[derive(Default)]
pub struct Survey {
    pub paired: Vec<(EcsService, Pairing)>,
    pub left: Vec<Left>,
    pub other_workers: Vec<OtherWorker>,
    pub unclaimed: Vec<String>,
    /// By `CLUSTER/SERVICE`.
    pub bounds: BTreeMap<String, Bounds>,
    /// What could not be read, and so is no evidence.
    pub notes: Vec<String>,
    /// The services with a Redis that was not asked, because that takes a password.
    pub needs_log_in: Vec<String>,
}

#[derive(Serialize)]
pub struct Left {
    pub service: String,
    pub reason: String,
}

/// One whose command or Redis shows a framework, and whose queue is not in SQS.
#[derive(Serialize)]
pub struct OtherWorker {
    pub cluster: String,
    pub service: String,
    pub kind: &'static str,
    /// These are given only as far as they were seen.
    pub queues: Vec<String>,
    pub concurrency: Option<u32>,
    pub url: Option<String>,
}

pub async fn read(
    aws: &Aws,
    clusters: &[String],
    pairs: &[(String, String)],
    may_log_in: bool,
) -> anyhow::Result<Survey> {
    let bar = progress("Reading services", None);
    let clusters = if clusters.is_empty() {
        aws.cluster_names().await?
    } else {
        clusters.to_vec()
    };
    let (queues, policies) = &try_join(aws.queue_list(), aws.queues_in_policies()).await?;
    let (mut survey, mut listed) = (Survey::default(), Vec::new());
    survey.bounds = aws
        .scalable_targets()
        .await
        .map_err(|failure| survey.notes.push(failure.message))
        .unwrap_or_default();
    for (cluster, services) in clusters
        .iter()
        .zip(join_all(clusters.iter().map(|cluster| aws.listed_services(cluster))).await)
    {
        match services {
            Ok(services) => listed.extend(services),
            Err(failure) if clusters.len() == 1 => return Err(failure.into()),
            Err(failure) => survey.left.push(Left {
                service: format!("{cluster}/*"),
                reason: failure.message,
            }),
        }
    }
    for (service, queue) in pairs {
        ensure!(
            queues.iter().any(|own| own.name == *queue),
            "--pair: there is no queue {queue} in this region"
        );
        match listed
            .iter()
            .filter(|own| is_named(&own.id.cluster, &own.id.service, service))
            .count()
        {
            0 => bail!("--pair: there is no service {service}"),
            1 => {}
            _ => bail!("--pair: several clusters have a service {service}; write CLUSTER/SERVICE"),
        }
    }

    let gather = async |Listed {
                            id,
                            task_definition,
                            load_balanced,
                        }: &Listed| {
        let by_user = pairs
            .iter()
            .filter(|(service, _)| is_named(&id.cluster, &id.service, service))
            .map(|(_, queue)| queue.clone());
        let by_policy = policies
            .iter()
            .filter(|(service, _)| *service == id.to_string())
            .map(|(_, queue)| queue.clone());
        let mut evidence = Evidence {
            by_user: by_user.collect(),
            by_policy: by_policy.collect(),
            load_balanced: *load_balanced,
            ..Evidence::default()
        };
        let is_settled =
            *load_balanced || !evidence.by_user.is_empty() || !evidence.by_policy.is_empty();
        let definition = match task_definition.as_ref().filter(|_| !is_settled) {
            Some(name) => aws.definition(name).await,
            None => Ok(Definition::default()),
        };
        let definition = match definition {
            Ok(definition) => definition,
            Err(failure) => return (Err(failure.message), None, None, false),
        };
        evidence.mentions = mentions(&definition, queues);
        let role = match &definition.role {
            Some(role) => Some(aws.role_policies(role).await),
            None => None,
        };
        evidence.receivable = role
            .as_ref()
            .and_then(|policies| Some(receivable(policies.as_ref().ok()?, queues)));
        let values = definition.variables.iter().map(|(_, value)| value.as_str());
        let (allowed, withheld): (BTreeSet<_>, BTreeSet<_>) = on_redis::urls(values)
            .into_iter()
            .partition(|url| may_log_in || !on_redis::has_login(url));
        let (seen, url) = on_redis::worker(aws, id, &allowed).await.unzip();
        let needs_log_in = seen.is_none() && !withheld.is_empty();
        let other = seen.or_else(|| command::worker(&definition.words)).map(
            |Worker {
                 kind,
                 queues,
                 concurrency,
             }| {
                OtherWorker {
                    cluster: id.cluster.clone(),
                    service: id.service.clone(),
                    kind,
                    queues,
                    concurrency,
                    url,
                }
            },
        );
        // Only Celery can work off SQS, whatever the queues are called.
        let pairing = if other.as_ref().is_some_and(|other| other.kind != "celery") {
            Err(String::new())
        } else {
            pair(evidence)
        };
        (pairing, other, role.and_then(Result::err), needs_log_in)
    };
    let gathered: Vec<_> = stream::iter(listed.iter().map(gather))
        .buffered(AT_ONCE)
        .collect()
        .await;
    drop(bar);

    let mut pairings = Vec::new();
    for (listed, (mut pairing, other, unread_role, needs_log_in)) in listed.iter().zip(gathered) {
        if needs_log_in {
            survey.needs_log_in.push(listed.id.to_string());
        }
        if let (Some(other), Err(reason)) = (other, &mut pairing) {
            *reason = format!(
                "it runs {}, so it needs a broker; --write gives an entry to complete",
                other.kind
            );
            survey.other_workers.push(other);
        }
        if let Some(failure) = unread_role.filter(|_| survey.notes.len() < 3) {
            survey.notes.push(failure.message);
        }
        pairings.push((listed.id.to_string(), pairing));
    }
    settle_rivals(&mut pairings);
    for (listed, (service, pairing)) in listed.into_iter().zip(pairings) {
        match pairing {
            Ok(pairing) => survey.paired.push((listed.id, pairing)),
            Err(reason) => survey.left.push(Left { service, reason }),
        }
    }
    let is_claimed = |name: &String| {
        survey
            .paired
            .iter()
            .any(|(_, pairing)| pairing.queues.contains(name))
    };
    survey.unclaimed = queues
        .iter()
        .map(|queue| queue.name.clone())
        .filter(|name| !is_claimed(name))
        .collect();
    Ok(survey)
}
