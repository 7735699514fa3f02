//! The first step of a tick: everything that the counts depend on.

mod counters;
mod describe;
mod pools;
mod snapshot;

use futures::future::join;

use super::facts::Facts;
use super::lookups::{self, Budget, Candidate};
use super::problems::Problems;
use super::seams::{LoadRequest, Seams, Store};
use super::service::{FleetProblems, Service, Undescribed};
use crate::config::ServiceConfig;
use crate::control::{Memory, Snapshot};
use crate::rotation;
pub use snapshot::with_stop_facts;

/// What one tick has read. It does not change afterwards.
pub struct Read<'a> {
    pub now: i64,
    /// In the order in which they are served where calls are scarce.
    pub services: Vec<Service<'a>>,
    /// A snapshot for each of `services`.
    pub snapshots: Vec<Snapshot>,
    /// For each of `services`, the count that the previous tick left, if somebody else has changed it since.
    pub changed_from: Vec<Option<u32>>,
    pub undescribed: Vec<Undescribed<'a>>,
    pub problems: FleetProblems,
}

/// What the earlier ticks left of one service.
struct Past {
    memories: Vec<Memory>,
    changed_from: Option<u32>,
    /// The counters and the memories were read without a failure.
    is_whole: bool,
}

/// Reads the services. With `look_up_first`, it also makes the look-ups that would otherwise follow the changes.
pub async fn read<'a>(
    seams: &mut Seams<'_>,
    configs: &'a [ServiceConfig],
    facts: &mut [Facts],
    look_up_first: Option<Budget>,
    now: i64,
) -> Read<'a> {
    let mut problems = vec![Problems::default(); configs.len()];
    let mut entries = Vec::from_iter(configs.iter().enumerate());
    rotation::rotate(&mut entries, now);
    if look_up_first.is_some() {
        lookups::first_task_lists(seams.target, &entries, facts, now).await;
    }

    let (services, undescribed) = describe::read(seams, &entries, facts, &mut problems, now).await;
    let (counters_read, unknown_tasks) = join(
        counters::update(seams.source, &services, facts, &mut problems, now),
        pools::unknown_tasks(seams.store, &services, &undescribed, now),
    )
    .await;
    let mut pasts = load(seams.store, &services, facts, &mut problems, now).await;
    for (past, counters_read) in pasts.iter_mut().zip(counters_read) {
        past.is_whole &= counters_read;
    }

    if let Some(budget) = look_up_first {
        let candidates = services
            .iter()
            .zip(&pasts)
            .map(|(service, past)| Candidate {
                service,
                memories: &past.memories,
                is_past_readable: past.is_whole,
            });
        let candidates = Vec::from_iter(candidates);
        lookups::for_estimates(seams, &candidates, facts, &mut problems, budget, now).await;
    }

    let changed_from = pasts.iter().map(|past| past.changed_from).collect();
    let mut snapshots = Vec::new();
    for (service, past) in services.iter().zip(pasts) {
        let facts = &mut facts[service.place];
        extend_history(service, &past.memories, facts, now);
        let pool = pools::membership(service.config, &unknown_tasks);
        snapshots.push(snapshot::new(
            service,
            past.memories,
            past.is_whole,
            facts,
            pool,
            now,
        ));
    }
    Read {
        now,
        services,
        snapshots,
        changed_from,
        undescribed,
        problems,
    }
}

/// Loads each service's memories, and gives them the source's counters where it keeps some.
async fn load(
    store: &mut dyn Store,
    services: &[Service<'_>],
    facts: &[Facts],
    problems: &mut FleetProblems,
    now: i64,
) -> Vec<Past> {
    let requests = Vec::from_iter(services.iter().map(|service| {
        let tiers = facts[service.place].tiers.iter();
        LoadRequest {
            config: service.config,
            tiers: &service.tiers,
            targets: &service.targets,
            samples: service.samples.as_ref(),
            counters: tiers.map(|tier| tier.counters.as_ref()).collect(),
        }
    }));
    let answers = store.load(&requests, now).await;

    let mut pasts = Vec::new();
    for ((service, request), loaded) in services.iter().zip(&requests).zip(answers) {
        let mut memories = loaded.memories;
        memories.resize_with(service.tiers.len(), Memory::default);
        for (memory, counters) in memories.iter_mut().zip(&request.counters) {
            if let Some(counters) = counters {
                memory.minutes.clone_from(&counters.minutes);
            }
            memory.align(now);
        }
        let changed = loaded
            .previous_counts
            .filter(|counts| *counts != service.counts());
        pasts.push(Past {
            memories,
            changed_from: changed.map(|counts| counts.iter().sum()),
            is_whole: loaded.failures.is_empty(),
        });
        for failure in loaded.failures {
            problems[service.place].note::<()>(Err(failure));
        }
    }
    pasts
}

/// Adds the newest minutes to each tier's history, so that the weeks need be read only once in a process.
fn extend_history(service: &Service, memories: &[Memory], facts: &mut Facts, now: i64) {
    for ((tier, memory), facts) in service.tiers.iter().zip(memories).zip(&mut facts.tiers) {
        if let Some(history) = &mut facts.history
            && tier.rules.promise().is_some()
        {
            history.learn(now, &memory.minutes, tier.rules.tuning);
        }
    }
}
