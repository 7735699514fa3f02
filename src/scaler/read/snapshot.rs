//! Putting together what was read, remembered and looked up, for the core.

use crate::control::{Membership, Memory, Outlook, Pace, Snapshot, TargetSnapshot, TierSnapshot};
use crate::scaler::facts::{Facts, StopSettings};
use crate::scaler::service::Service;
use crate::units::Seconds;

/// Returns a service's snapshot. `metrics_read` says that its counters and its memories were read without a failure.
pub fn new(
    service: &Service,
    memories: Vec<Memory>,
    metrics_read: bool,
    facts: &Facts,
    pool: Option<Membership>,
    now: i64,
) -> Snapshot {
    let config = service.config;
    let whole_memory = &memories[memories.len() - 1];
    let pace = Pace::new(&config.rules, facts.launch_time, whole_memory, now);
    let mut tiers = Vec::new();
    for (index, (tier, memory)) in service.tiers.iter().zip(memories).enumerate() {
        let outlook = match (tier.rules.promise(), &facts.tiers[index].history) {
            (Some(promise), Some(history)) => {
                history.outlook(promise, pace, tier.rules.tuning, now)
            }
            _ => Outlook::default(),
        };
        tiers.push(TierSnapshot {
            queue: tier.promised_queue().map(ToString::to_string),
            rules: tier.rules.clone(),
            sample: service.sample(index),
            outlook,
            memory,
        });
    }
    Snapshot {
        name: config.address.to_string(),
        now,
        targets: targets(service, facts, now),
        tiers,
        bounds: config.whole_bounds(),
        schedules: config.schedules.clone(),
        sizes: service.targets[0].sizes,
        pin: service.overrides[0].pin,
        cap: service.overrides[0].cap,
        pool,
        pace,
        cutoff: config
            .start_by
            .as_ref()
            .map(|start_by| start_by.around(now)),
        dry_run: config.dry_run,
        metrics_read,
    }
}

/// Returns the snapshot with the stop facts that have been looked up since it was made.
pub fn with_stop_facts(snapshot: &Snapshot, service: &Service, facts: &Facts) -> Snapshot {
    Snapshot {
        targets: targets(service, facts, snapshot.now),
        ..snapshot.clone()
    }
}

fn targets(service: &Service, facts: &Facts, now: i64) -> Vec<TargetSnapshot> {
    let mut targets = Vec::new();
    for (index, config) in service.config.targets().enumerate() {
        let state = &service.targets[index];
        let mut tasks = state.tasks;
        tasks.paused_by_tag |= service.overrides[index].paused;
        tasks.oldest = facts.task_list.oldest.map(|at| Seconds::between(at, now));
        targets.push(TargetSnapshot {
            tasks,
            bounds: config.bounds,
            stop: facts.stops[index].facts(&StopSettings::new(config, state)),
        });
    }
    targets
}
