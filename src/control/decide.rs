//! The safety rules: what stands between any policy's proposal and the desired count.

use serde::{Deserialize, Serialize};

use super::estimate::Stall;
use super::policy::{self, Proposal};
use super::{Depth, Reason, SAME_TICK, Situation, guard};

/// A deployment that has not finished by now is stuck, and must not pin the bill.
const LONGEST_ROLLOUT: f64 = 3600.0;
/// Seconds between trials of whether a stall has passed, and the share of tasks that a trial adds.
const STALL_RETRY: f64 = 600.0;
const STALL_STEP: f64 = 0.1;
/// Ticks come a few seconds early or late; a cooldown of one tick should not last two.
const TICK_JITTER: f64 = 3.0;
/// Seconds for which a service is watched before any scale-in, whatever the policy.
const SHORTEST_WATCH: f64 = 60.0;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Decision {
    pub desired: u32,
    /// The count below which the policy does not want to go; later ticks wait on its maximum.
    pub needed: u32,
    /// In the order in which they applied: the last one settled the count.
    pub reasons: Vec<Reason>,
}

pub fn decide(situation: &Situation) -> Decision {
    let current = situation.tasks.desired;
    let hold = |reason| Decision { desired: current, needed: current, reasons: vec![reason] };
    if situation.rules.paused || situation.tasks.paused_by_tag {
        return hold(Reason::Paused { by_tag: !situation.rules.paused });
    }
    let mut decision = match &situation.depth {
        Some(depth) => follow_policy(situation, depth),
        None => hold(Reason::NoDepth),
    };
    let bounds = situation.bounds;
    if decision.desired > bounds.max {
        decision.settle(bounds.max, Reason::Maximum { tasks: bounds.max });
    } else if decision.desired < bounds.min {
        decision.settle(bounds.min, Reason::Minimum { tasks: bounds.min });
    }
    decision.needed = decision.needed.min(bounds.max);
    decision
}

impl Decision {
    fn settle(&mut self, desired: u32, reason: Reason) {
        self.desired = desired;
        self.reasons.push(reason);
    }

    fn at_least(&mut self, floor: u32, reason: Reason) {
        if self.desired < floor {
            self.settle(floor, reason);
        }
    }

    fn at_most(&mut self, ceiling: u32, reason: Reason) {
        if self.desired > ceiling {
            self.settle(ceiling, reason);
        }
    }
}

fn follow_policy(situation: &Situation, depth: &Depth) -> Decision {
    let current = situation.tasks.desired;
    let mut proposal = policy::propose(situation, depth);
    if let Some(Stall::FewGroups { workers }) = situation.estimate.stall {
        // One spare task shows when more groups have turned up.
        let useful = situation.rules.tasks(workers).saturating_add(1);
        proposal.at_least = proposal.at_least.min(useful);
        proposal.keep = proposal.keep.min(useful);
        proposal.reasons.push(Reason::FewGroups { tasks: useful });
    }
    let mut decision = Decision {
        desired: proposal.at_least.max(current),
        needed: proposal.keep.max(proposal.at_least).max(u32::from(!depth.is_empty())),
        reasons: std::mem::take(&mut proposal.reasons),
    };
    if decision.desired > current {
        scale_out(situation, &mut decision);
    } else if decision.needed < current {
        scale_in(situation, depth, &proposal, &mut decision);
    }
    if current == 0 && !depth.is_empty() {
        decision.at_least(1, Reason::Wake);
    }
    decision
}

fn scale_out(situation: &Situation, decision: &mut Decision) {
    let current = situation.tasks.desired;
    let since = situation.recent.since_scale_out;
    if let Some(left) = remaining(situation.rules.scale_out_cooldown, since).filter(|_| current > 0) {
        decision.at_most(current, Reason::ScaleOutCooldown { left });
    }
    match situation.estimate.stall {
        None | Some(Stall::FewGroups { .. }) => {}
        Some(stall) => {
            let retry_in = remaining(STALL_RETRY, since);
            let step = if retry_in.is_some() { 0 } else { (f64::from(current) * STALL_STEP).ceil() as u32 };
            decision.at_most(current.saturating_add(step), Reason::Stalled { stall, retry_in });
        }
    }
}

fn scale_in(situation: &Situation, depth: &Depth, proposal: &Proposal, decision: &mut Decision) {
    let Situation { rules, tasks, recent, estimate, bounds, .. } = situation;
    let current = tasks.desired;
    decision.desired = decision.needed;
    decision.at_least(bounds.min.min(current), Reason::Minimum { tasks: bounds.min });

    let peak = recent.peak_need(proposal.patience + TICK_JITTER).min(current);
    decision.at_least(peak, Reason::Patience { tasks: peak, span: proposal.patience });
    // SQS's counts are approximate, so it always takes a second empty reading.
    let linger = proposal.linger.max(estimate.tick.min(2.0 * SAME_TICK));
    // An earlier need also stands for messages that were only delayed or failed.
    if remaining(linger, Some(estimate.quiet_for)).is_some() || recent.peak_need(estimate.tick + TICK_JITTER) > 0 {
        decision.at_least(1, Reason::LastTask { quiet_for: estimate.quiet_for, linger });
    }

    if let Some(left) = remaining(proposal.settling, recent.since_scale_out) {
        decision.at_least(current, Reason::Settling { left });
    }
    if !situation.metrics_read {
        decision.at_least(current, Reason::NoMetrics);
    }
    if remaining(proposal.patience.max(SHORTEST_WATCH), Some(recent.watched_for)).is_some() {
        decision.at_least(current, Reason::NoHistory { watched_for: recent.watched_for });
    }
    if let Some(age) = tasks.rollout_age.filter(|&age| age < LONGEST_ROLLOUT) {
        decision.at_least(current, Reason::Rollout { age });
    }
    let cooldown = rules.scale_in_cooldown.max(SAME_TICK + TICK_JITTER);
    if let Some(left) = remaining(cooldown, recent.since_change()) {
        decision.at_least(current, Reason::ScaleInCooldown { left });
    }
    let (floor, reason) = guard::floor(situation, depth);
    decision.at_least(floor.min(current), reason);
}

/// What is left of `period`, if anything.
fn remaining(period: f64, elapsed: Option<f64>) -> Option<f64> {
    elapsed.map(|elapsed| period - elapsed).filter(|&left| left > TICK_JITTER)
}
