//! Reads an account for its services, its groups, its queues and the evidence that pairs them.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{bail, ensure};
use futures::future::{join_all, try_join};
use futures::{StreamExt, stream};
use serde::Serialize;

use super::command;
use super::evidence::{mentions, receivable};
use super::groups::{holds_ecs_hosts, pair_group};
use super::on_redis;
use super::pairing::{Evidence, Pairing, pair, settle_rivals};
use crate::aws::Aws;
use crate::aws::inventory::{Definition, Listed};
use crate::cli::access::is_named;
use crate::cli::output::progress;
use crate::config::{Address, Queue};
use crate::control::Bounds;
use crate::failure::Answer;

const AT_ONCE: usize = 8;
/// Unreadable roles add no notes beyond this many.
const MOST_NOTES: usize = 3;

#[derive(Default)]
pub struct Survey {
    pub paired: Vec<(Address, Pairing)>,
    pub left: Vec<Left>,
    pub other_workers: Vec<OtherWorker>,
    pub unclaimed: Vec<String>,
    /// The bounds of the scalable targets, by `CLUSTER/SERVICE`.
    pub bounds: BTreeMap<String, Bounds>,
    /// What could not be read, and so is no evidence.
    pub notes: Vec<String>,
    /// The services with a Redis that was not asked, because that takes a password.
    pub needs_log_in: Vec<String>,
}

/// A service or a group that has no pair.
#[derive(Serialize)]
pub struct Left {
    pub service: String,
    pub reason: String,
}

/// A service whose command or Redis shows a framework, and whose queue is not in SQS.
#[derive(Serialize)]
pub struct OtherWorker {
    pub cluster: String,
    pub service: String,
    pub kind: &'static str,
    /// The queues, the concurrency and the URL are given only as far as they were seen.
    pub queues: Vec<String>,
    pub concurrency: Option<u32>,
    pub url: Option<String>,
}

/// What one service's definition, role and Redis showed.
struct Inspection {
    /// The pair, or the reason why there is none.
    pairing: Result<Pairing, String>,
    other_worker: Option<OtherWorker>,
    /// The reason why the task's role could not be read.
    unread_role: Option<String>,
    needs_log_in: bool,
}

/// Reads the account. `pairs` are the user's own, each of a service or a group and a queue. With `clusters`, only the
/// groups that `pairs` name are looked at.
pub async fn read(
    aws: &Aws,
    clusters: &[String],
    pairs: &[(String, String)],
    may_log_in: bool,
) -> anyhow::Result<Survey> {
    let _bar = progress("Reading services", None);
    let mut survey = Survey::default();
    let services = survey.list_services(aws, clusters).await?;
    let (queues, watched) = &try_join(aws.queue_list(), aws.queues_in_policies()).await?;
    survey.bounds = survey.or_note(aws.scalable_targets().await);
    let mut groups = survey.or_note(aws.listed_groups().await);
    groups.retain(|group| {
        let is_paired = !paired_by_user(pairs, &Address::Group(group.name.clone())).is_empty();
        is_paired || (clusters.is_empty() && !holds_ecs_hosts(group))
    });
    let service_addresses = services
        .iter()
        .map(|service| Address::EcsService(service.id.clone()));
    let group_addresses = groups
        .iter()
        .map(|group| Address::Group(group.name.clone()));
    let addresses: Vec<Address> = service_addresses.chain(group_addresses).collect();
    check_pairs(pairs, &addresses, queues)?;

    let inspections = services.iter().zip(&addresses).map(|(service, address)| {
        let name = address.to_string();
        let by_policy = watched.iter().filter(|(target, _)| *target == name);
        let evidence = Evidence {
            by_user: paired_by_user(pairs, address),
            by_policy: by_policy.map(|(_, queue)| queue.clone()).collect(),
            load_balanced: service.load_balanced,
            ..Evidence::default()
        };
        inspect(aws, service, evidence, queues, may_log_in)
    });
    let inspections: Vec<_> = stream::iter(inspections).buffered(AT_ONCE).collect().await;
    let mut pairings = Vec::new();
    for (address, inspection) in addresses.iter().zip(inspections) {
        pairings.push((address.to_string(), survey.take_in(address, inspection)));
    }
    if !groups.is_empty() {
        let watched = survey.or_note(aws.queues_in_group_policies().await);
        for (group, address) in groups.iter().zip(&addresses[services.len()..]) {
            let pairing = pair_group(group, paired_by_user(pairs, address), &watched, queues);
            pairings.push((address.to_string(), pairing));
        }
    }

    settle_rivals(&mut pairings);
    survey.unclaimed = queues.iter().map(|queue| queue.name.clone()).collect();
    for (address, (service, pairing)) in addresses.into_iter().zip(pairings) {
        match pairing {
            Ok(pairing) => {
                survey
                    .unclaimed
                    .retain(|queue| !pairing.queues.contains(queue));
                survey.paired.push((address, pairing));
            }
            Err(reason) => survey.left.push(Left { service, reason }),
        }
    }
    Ok(survey)
}

impl Survey {
    /// Returns an answer's value. A failure becomes a note, and the value is then empty.
    fn or_note<T: Default>(&mut self, answer: Answer<T>) -> T {
        answer.unwrap_or_else(|failure| {
            self.notes.push(failure.message);
            T::default()
        })
    }

    /// Returns the services of these clusters, or of all. One unreadable cluster among several is left out.
    async fn list_services(&mut self, aws: &Aws, clusters: &[String]) -> Answer<Vec<Listed>> {
        let clusters = if clusters.is_empty() {
            aws.cluster_names().await?
        } else {
            clusters.to_vec()
        };
        let answers = join_all(clusters.iter().map(|cluster| aws.listed_services(cluster))).await;
        let mut listed = Vec::new();
        for (cluster, answer) in clusters.iter().zip(answers) {
            match answer {
                Ok(services) => listed.extend(services),
                Err(failure) if clusters.len() == 1 => return Err(failure),
                Err(failure) => self.left.push(Left {
                    service: format!("{cluster}/*"),
                    reason: failure.message,
                }),
            }
        }
        Ok(listed)
    }

    /// Keeps what an inspection found besides the pair, and returns the pair.
    fn take_in(&mut self, address: &Address, inspection: Inspection) -> Result<Pairing, String> {
        if inspection.needs_log_in {
            self.needs_log_in.push(address.to_string());
        }
        if self.notes.len() < MOST_NOTES {
            self.notes.extend(inspection.unread_role);
        }
        match inspection.other_worker {
            Some(worker) if inspection.pairing.is_err() => {
                let kind = worker.kind;
                self.other_workers.push(worker);
                Err(format!(
                    "it runs {kind}, so it needs a broker; --write gives an entry to complete"
                ))
            }
            _ => inspection.pairing,
        }
    }
}

/// Returns the queues that `--pair` gives a service or a group.
fn paired_by_user(pairs: &[(String, String)], address: &Address) -> Vec<String> {
    let named = pairs
        .iter()
        .filter(|(name, _)| is_named(address.scope(), address.name(), name));
    named.map(|(_, queue)| queue.clone()).collect()
}

/// Fails unless each `--pair` names a queue that exists, and exactly one service or group.
fn check_pairs(
    pairs: &[(String, String)],
    addresses: &[Address],
    queues: &[Queue],
) -> anyhow::Result<()> {
    for (name, queue) in pairs {
        ensure!(
            queues.iter().any(|listed| listed.name == *queue),
            "--pair: there is no queue {queue} in this region"
        );
        let named = addresses
            .iter()
            .filter(|address| is_named(address.scope(), address.name(), name));
        let named: Vec<String> = named.map(ToString::to_string).collect();
        match named.len() {
            0 => bail!("--pair: there is no service or group {name}"),
            1 => {}
            _ => bail!(
                "--pair: several services are called {name}; write one of {}",
                named.join(", ")
            ),
        }
    }
    Ok(())
}

/// Adds what a service's task definition and role say to the evidence, unless that is settled already, and pairs it.
async fn inspect(
    aws: &Aws,
    service: &Listed,
    mut evidence: Evidence,
    queues: &[Queue],
    may_log_in: bool,
) -> Inspection {
    let is_settled =
        evidence.load_balanced || !evidence.by_user.is_empty() || !evidence.by_policy.is_empty();
    let definition = match &service.task_definition {
        Some(name) if !is_settled => aws.definition(name).await,
        _ => Ok(Definition::default()),
    };
    let definition = match definition {
        Ok(definition) => definition,
        Err(failure) => {
            return Inspection {
                pairing: Err(failure.message),
                other_worker: None,
                unread_role: None,
                needs_log_in: false,
            };
        }
    };
    evidence.mentions = mentions(&definition, queues);
    let mut unread_role = None;
    if let Some(role) = &definition.role {
        match aws.role_policies(role).await {
            Ok(policies) => evidence.receivable = Some(receivable(&policies, queues)),
            Err(failure) => unread_role = Some(failure.message),
        }
    }
    let values = definition.variables.iter().map(|(_, value)| value.as_str());
    let (allowed, withheld): (BTreeSet<_>, BTreeSet<_>) = on_redis::urls(values)
        .into_iter()
        .partition(|url| may_log_in || !on_redis::has_login(url));
    let (on_redis, url) = on_redis::worker(aws, &service.id, &allowed).await.unzip();
    let needs_log_in = on_redis.is_none() && !withheld.is_empty();
    let worker = on_redis.or_else(|| command::worker(&definition.words));
    let other_worker = worker.map(|worker| OtherWorker {
        cluster: service.id.cluster.clone(),
        service: service.id.service.clone(),
        kind: worker.kind,
        queues: worker.queues,
        concurrency: worker.concurrency,
        url,
    });
    // Only Celery can work off SQS, whatever the queues are called.
    let pairing = match &other_worker {
        Some(worker) if worker.kind != "celery" => Err(String::new()),
        _ => pair(evidence),
    };
    Inspection {
        pairing,
        other_worker,
        unread_role,
        needs_log_in,
    }
}
