//! The third step of a tick: the new counts, and then the state.

use std::collections::HashSet;

use futures::future::join_all;

use super::cache::Last;
use super::cloud::{Store, Targets};
use super::read::Live;
use crate::control::{Plan, Reason, Snapshot};
use crate::failure::FailureKind;
use crate::formats::{Action, state};
use crate::metrics::Datum;

/// What came of one service's plan.
pub struct Outcome {
    pub action: Action,
    /// What each target's desired count is now.
    pub counts: Vec<u32>,
    /// This is the minute's first tick, which writes the state.
    pub opens_minute: bool,
}

/// Of a plan that is only shown.
pub fn rehearsed(live: &Live, plan: &Plan, now: i64) -> Outcome {
    let counts = Vec::from_iter(live.targets.iter().map(|target| target.tasks.desired));
    let action = if counts == plan.decision.counts {
        Action::Held
    } else {
        Action::Proposed
    };
    Outcome {
        action,
        counts,
        opens_minute: live.cache.borrow().wrote_state.due(state::MINUTE, now),
    }
}

/// Where ECS's rate allows too few changes, every second one is the most urgent that is left, and the others
/// go in rotation, so that nobody starves.
pub async fn counts(
    cloud: &impl Targets,
    fleet: &[Live<'_>],
    plans: &[Plan],
    now: i64,
) -> Vec<Outcome> {
    let mut outcomes = Vec::from_iter(
        fleet
            .iter()
            .zip(plans)
            .map(|(live, plan)| rehearsed(live, plan, now)),
    );
    let changes =
        |&index: &usize| outcomes[index].action == Action::Proposed && !fleet[index].config.dry_run;
    let in_rotation = Vec::from_iter((0..fleet.len()).filter(changes));
    let mut by_urgency = in_rotation.clone();
    by_urgency.sort_by(|&a, &b| urgency(&plans[b]).total_cmp(&urgency(&plans[a])));
    let mut listed = HashSet::new();
    let order = by_urgency
        .into_iter()
        .zip(in_rotation)
        .flat_map(<[_; 2]>::from)
        .filter(|&index| listed.insert(index));
    let changed = join_all(
        order.map(async |index| (index, change(cloud, &fleet[index], &plans[index]).await)),
    )
    .await;
    for (index, (action, counts)) in changed {
        (outcomes[index].action, outcomes[index].counts) = (action, counts);
    }
    outcomes
}

/// A scale-out ranks from 0 to 1, by the share of its tasks that is missing, and a scale-in below 0.
fn urgency(plan: &Plan) -> f64 {
    let (from, to) = (plan.tasks.desired, plan.decision.desired);
    (f64::from(to) - f64::from(from)) / f64::from(to.max(from).max(1))
}

/// Of a pair, the one that falls goes first, since the other may be rising into its room.
async fn change(cloud: &impl Targets, live: &Live<'_>, plan: &Plan) -> (Action, Vec<u32>) {
    let (mut counts, wanted) = (
        Vec::from_iter(live.targets.iter().map(|target| target.tasks.desired)),
        &plan.decision.counts,
    );
    let mut changes = Vec::from_iter(
        live.config
            .targets()
            .enumerate()
            .filter(|&(index, _)| counts[index] != wanted[index]),
    );
    changes.sort_by_key(|&(index, _)| wanted[index] > counts[index]);
    let (mut action, mut room_was_made) = (Action::Changed, true);
    for (index, target) in changes {
        let rises = wanted[index] > counts[index];
        if rises && !room_was_made {
            break;
        }
        let Err(failure) = cloud
            .set_desired(target, counts[index], wanted[index])
            .await
        else {
            counts[index] = wanted[index];
            continue;
        };
        room_was_made &= rises;
        action = if matches!(
            failure.kind,
            FailureKind::Deferred | FailureKind::Superseded
        ) {
            Action::Deferred
        } else {
            Action::Failed
        };
        if failure.kind == FailureKind::Superseded {
            &live.log.warnings
        } else {
            &live.log.errors
        }
        .borrow_mut()
        .push(failure.message);
    }
    (action, counts)
}

/// Leaves each service's memory in its cache, and once a minute in the store.
pub async fn state(
    store: &impl Store,
    namespace: &str,
    fleet: &[Live<'_>],
    planned: (&[Snapshot], &[Plan]),
    outcomes: &[Outcome],
) {
    let each = fleet.iter().zip(planned.0).zip(planned.1).zip(outcomes);
    let lists = Vec::from_iter(
        each.map(|(((live, snapshot), plan), outcome)| remember(live, snapshot, plan, outcome)),
    );
    let mut answers = store
        .write_metrics(namespace, &lists.concat())
        .await
        .into_iter();
    for (live, list) in fleet.iter().zip(lists) {
        for answer in answers.by_ref().take(list.len()) {
            live.log.noted(answer);
        }
    }
}

/// Returns what is due in the store.
fn remember(live: &Live, snapshot: &Snapshot, plan: &Plan, outcome: &Outcome) -> Vec<Datum> {
    let (now, before, cache) = (
        snapshot.now,
        plan.tasks.desired,
        &mut *live.cache.borrow_mut(),
    );
    let desired = if outcome.action == Action::Changed {
        plan.decision.desired
    } else {
        before
    };
    let mut data = Vec::new();
    for (index, memory) in plan
        .next_memories(snapshot, desired)
        .into_iter()
        .enumerate()
    {
        let (tier, planned) = (&live.tiers[index], &plan.tiers[index]);
        if outcome.opens_minute {
            if desired != before && planned.memory.unbroken(now).is_empty() {
                // A cooldown is read back as a step in the series, so the step needs its lower end.
                data.extend(state::data(tier, now - 60, before, None));
            }
            data.extend(state::data(
                tier,
                now,
                desired,
                planned.work.as_ref().map(|work| (work, &memory)),
            ));
            data.extend(
                (tier.is_last() && snapshot.dry_run)
                    .then(|| state::proposal(tier, now, plan.proposed(snapshot.rules()))),
            );
            data.extend(state::counters(tier, &memory.minutes, now));
        }
        cache.tiers[index].memory = memory;
    }
    let asked: u32 = outcome.counts.iter().sum();
    cache.left = Some((
        outcome.counts.clone(),
        plan.tasks.running.max(asked + plan.tasks.surplus),
    ));
    cache.was_held |= plan
        .decision
        .reasons
        .iter()
        .any(|reason| matches!(reason, Reason::GuardCuts { .. }));
    cache.ticked = Last(Some(now));
    if outcome.opens_minute {
        cache.wrote_state = cache.ticked;
    }
    data
}
