//! From snapshots to counts. A live tick and `explain` both decide through [`plan`].

use std::iter::zip;

use super::allocate::{Decision, Limits, QueueNeed, TierPlan, allocate, lacks_stop_facts};
use super::assess::assess;
use super::rules::Rules;
use super::snapshot::{Snapshot, Tasks};

/// A service's counts, with all that was worked out on the way to them.
#[derive(Clone, Debug)]
pub struct Plan {
    pub decision: Decision,
    pub limits: Limits,
    /// The tasks of all targets together, before the change.
    pub tasks: Tasks,
    pub tiers: Vec<TierPlan>,
    /// The earlier queue that needs most tasks.
    pub neediest: Option<QueueNeed>,
    /// True if the service might scale in, were more known about stopping its tasks.
    pub lacks_stop_facts: bool,
}

/// Returns a plan for each snapshot, in order.
pub fn plan(snapshots: &[Snapshot]) -> Vec<Plan> {
    let requests = Vec::from_iter(snapshots.iter().map(assess));
    let decisions = allocate(&requests);
    let plans = zip(requests, decisions).map(|(request, decision)| Plan {
        decision,
        lacks_stop_facts: lacks_stop_facts(&request),
        limits: request.limits,
        tasks: request.tasks,
        tiers: request.tiers,
        neediest: request.neediest,
    });
    plans.collect()
}

impl Plan {
    /// Returns the plan of the last tier, which holds all queues.
    pub fn whole(&self) -> &TierPlan {
        &self.tiers[self.tiers.len() - 1]
    }

    /// Returns the count that a dry run reports.
    ///
    /// A dry run never gets to take its steps down, so this is the count at which they would end. Nor does it get to fill
    /// the backlog that the policy leaves room for, so the count does not go below the load.
    pub fn proposed(&self, rules: &Rules) -> u32 {
        let decision = &self.decision;
        if decision.desired > self.tasks.desired {
            return decision.desired;
        }
        let earlier_tiers = &self.tiers[..self.tiers.len() - 1];
        let earlier_needs = earlier_tiers
            .iter()
            .filter_map(|tier| Some(tier.work.as_ref()?.demand.needed));
        let needed = earlier_needs.fold(decision.needed, u32::max);
        let lasting = (needed + decision.held).max(self.limits.bounds.min);
        let count = decision.desired.min(lasting);

        if rules.promise().is_some()
            && let Some(work) = &self.whole().work
            && let Some(load) = work.workload.smoothed_load()
        {
            let for_load = work.workload.concurrency.tasks(load);
            return count.max(for_load.min(self.tasks.desired).min(self.limits.most()));
        }
        count
    }
}
