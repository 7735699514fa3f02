//! The writes of a tick: desired counts, then state.

use std::collections::HashSet;

use futures::future::join_all;

use super::managed::Managed;
use super::{Action, Cloud, Datum, state};
use crate::failure::FailureKind;

/// Where ECS's rate allows too few changes, every second one is the most urgent that is left, and the others
/// go in rotation, so that nobody starves.
pub async fn counts(cloud: &impl Cloud, fleet: &mut [Managed<'_>]) {
    let changes =
        fleet.iter().enumerate().flat_map(|(index, managed)| managed.changes().map(move |change| (index, change)));
    let in_rotation: Vec<_> = changes.collect();
    let mut by_urgency = in_rotation.clone();
    by_urgency.sort_by(|(_, a), (_, b)| urgency(b.1, b.2).total_cmp(&urgency(a.1, a.2)));
    let mut listed = HashSet::new();
    let order = by_urgency
        .into_iter()
        .zip(in_rotation)
        .flat_map(<[_; 2]>::from)
        .filter(|(_, change)| listed.insert(&change.0.id));
    let updates = order.map(async |(index, (target, from, to))| (index, cloud.set_desired(target, from, to).await));
    let mut answers = join_all(updates).await;
    // Of a pair's two changes, a failure has the last word.
    answers.sort_by_key(|(_, answer)| answer.is_err());
    for (index, answer) in answers {
        let managed = &mut fleet[index];
        managed.action = match answer.as_ref().map_err(|failure| failure.kind) {
            Ok(()) => Action::Changed,
            Err(FailureKind::Deferred | FailureKind::Superseded) => Action::Deferred,
            Err(_) => Action::Failed,
        };
        match answer {
            Err(failure) if failure.kind == FailureKind::Superseded => managed.warnings.push(failure.message),
            answer => drop(managed.noted(answer)),
        }
    }
}

/// A scale-out ranks from 0 to 1, by the share of its tasks that is missing, and a scale-in below 0.
fn urgency(from: u32, to: u32) -> f64 {
    (f64::from(to) - f64::from(from)) / f64::from(to.max(from))
}

pub async fn state(cloud: &impl Cloud, namespace: &str, fleet: &mut [Managed<'_>]) {
    let lists: Vec<Vec<Datum>> = fleet.iter_mut().map(remember).collect();
    let lengths: Vec<usize> = lists.iter().map(Vec::len).collect();
    let data: Vec<Datum> = lists.into_iter().flatten().collect();
    let mut answers = cloud.write_metrics(namespace, &data).await.into_iter();
    for (managed, length) in fleet.iter_mut().zip(lengths) {
        for answer in answers.by_ref().take(length) {
            managed.noted(answer);
        }
    }
}

/// Adds the tick to each tier's memory, and returns what of it is due in CloudWatch.
fn remember(managed: &mut Managed) -> Vec<Datum> {
    let Some(decision) = &managed.decision else { return Vec::new() };
    let (now, tasks) = (managed.now, managed.request().tasks());
    let desired = if managed.action == Action::Changed { decision.desired } else { tasks.desired };
    // A dry run never gets to take its steps down, so it reports where they would end.
    let lowest = (decision.needed + decision.held).max(managed.limits.bounds.min);
    let proposed = if decision.desired > tasks.desired { decision.desired } else { decision.desired.min(lowest) };
    let mut data = Vec::new();
    for (index, (tier, cache)) in managed.tiers.iter().zip(&mut managed.cache.tiers).enumerate() {
        if desired != tasks.desired && managed.opens_minute && cache.memory.unbroken(now).is_empty() {
            // A cooldown is read back as a step in the series, so the step needs its lower end.
            data.extend(state::data(tier, now - 60, tasks.desired, None));
        }
        cache.memory.saw_desired(now, desired);
        let assessed = managed.assessed.get(index);
        if let Some(assessed) = assessed {
            let needed = if tier.is_last() { decision.needed } else { assessed.demand.needed };
            assessed.workload.remember(&mut cache.memory, now, tasks.running, needed);
        }
        if managed.opens_minute {
            data.extend(state::data(tier, now, desired, assessed.map(|assessed| (&assessed.workload, &cache.memory))));
            data.extend((tier.is_last() && managed.config.dry_run).then(|| state::proposal(tier, now, proposed)));
            data.extend(state::counters(tier, &cache.reader.minutes, now));
        }
    }
    data
}
