//! The third step of a tick: setting the new counts.

use std::collections::HashSet;

use futures::future::join_all;

use super::seams::Target;
use super::service::Service;
use crate::control::Plan;
use crate::failure::{Failure, FailureKind};
use crate::formats::Action;

/// What came of one service's plan.
pub struct Outcome {
    pub action: Action,
    /// Each target's desired count now.
    pub counts: Vec<u32>,
    /// The changes that did not go through.
    pub failures: Vec<Failure>,
}

impl Outcome {
    /// Returns the outcome of a plan that is not carried out.
    pub fn unapplied(service: &Service, plan: &Plan) -> Self {
        let counts = service.counts();
        let action = if counts == plan.decision.counts {
            Action::Held
        } else {
            Action::Proposed
        };
        Self {
            action,
            counts,
            failures: Vec::new(),
        }
    }

    /// Returns the desired count of all targets as one. A change that went through only in part counts as none.
    pub fn desired(&self, plan: &Plan) -> u32 {
        if self.action == Action::Changed {
            plan.decision.desired
        } else {
            plan.tasks.desired
        }
    }
}

/// Sets the counts that the plans change, except those of dry runs.
pub async fn apply(target: &dyn Target, services: &[Service<'_>], plans: &[Plan]) -> Vec<Outcome> {
    let pairs = services.iter().zip(plans);
    let mut outcomes =
        Vec::from_iter(pairs.map(|(service, plan)| Outcome::unapplied(service, plan)));
    let must_change = |&index: &usize| {
        outcomes[index].action == Action::Proposed && !services[index].config.dry_run
    };
    let order = fair_order((0..services.len()).filter(must_change).collect(), plans);
    let changes = order
        .iter()
        .map(|&index| change(target, &services[index], &plans[index]));
    for (&index, outcome) in order.iter().zip(join_all(changes).await) {
        outcomes[index] = outcome;
    }
    outcomes
}

/// Orders the changes for a target whose rate limit may not allow them all.
///
/// Every second one is the most urgent that is left. The others keep their turn in the rotation, so that none starves.
fn fair_order(in_rotation: Vec<usize>, plans: &[Plan]) -> Vec<usize> {
    let mut by_urgency = in_rotation.clone();
    by_urgency.sort_by(|&a, &b| urgency(&plans[b]).total_cmp(&urgency(&plans[a])));
    let alternating = by_urgency
        .into_iter()
        .zip(in_rotation)
        .flat_map(<[_; 2]>::from);
    let mut listed = HashSet::new();
    alternating.filter(|&index| listed.insert(index)).collect()
}

/// Ranks a scale-out from 0 to 1, by the share of its tasks that is missing, and a scale-in below 0.
fn urgency(plan: &Plan) -> f64 {
    let from = f64::from(plan.tasks.desired);
    let to = f64::from(plan.decision.desired);
    (to - from) / to.max(from).max(1.0)
}

/// Sets the counts of one service's targets. Of a pair, the one that falls goes first, since the other may need its room.
async fn change(target: &dyn Target, service: &Service<'_>, plan: &Plan) -> Outcome {
    let before = service.counts();
    let wanted = &plan.decision.counts;
    let mut changes = Vec::from_iter(service.config.targets().enumerate());
    changes.retain(|&(index, _)| wanted[index] != before[index]);
    changes.sort_by_key(|&(index, _)| wanted[index] > before[index]);

    let mut outcome = Outcome {
        action: Action::Changed,
        counts: before.clone(),
        failures: Vec::new(),
    };
    let mut has_room = true;
    for (index, config) in changes {
        let rises = wanted[index] > before[index];
        if rises && !has_room {
            break;
        }
        let changed = if plan.decision.idle_stop().is_some() {
            target.stop_idle_task(config, before[index]).await
        } else {
            let answer = target
                .set_desired(config, before[index], wanted[index])
                .await;
            answer.map(|()| true)
        };
        match changed {
            Ok(true) => outcome.counts[index] = wanted[index],
            // No task was idle in time.
            Ok(false) => outcome.action = Action::Held,
            Err(failure) => {
                has_room &= rises;
                outcome.action = match failure.kind {
                    FailureKind::Deferred | FailureKind::Superseded => Action::Deferred,
                    _ => Action::Failed,
                };
                outcome.failures.push(failure);
            }
        }
    }
    outcome
}
