//! One tick for one service: the stages in their order, and last the bounds.

use super::evidence::Evidence;
use super::memory::{Memory, Point};
use super::observation::{Allotment, Depth, Observation};
use super::queue::{self, Queue};
use super::reason::{Decision, Reason};
use super::rules::{Guard, Rules};
use super::scale_in::{self, Exposure};
use super::size;
use super::tuning::Tuning;
use super::workload::{self, Workload};
use crate::units::Seconds;

/// A decision, and what the stages found on the way to it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outcome {
    pub decision: Decision,
    pub queue: Queue,
    pub smoothed_waiting: f64,
    pub workload: Workload,
    pub exposure: Exposure,
}

/// The memory that comes back holds the count that was observed. Once ECS has accepted another, the
/// caller says so with [`Memory::saw_desired`].
pub fn step(rules: &Rules, tuning: &Tuning, mut memory: Memory, seen: &Observation, now: i64) -> (Outcome, Memory) {
    let current = seen.tasks.desired;
    memory.align(now);
    memory.saw_desired(now, current);
    let hold = |reason| Decision { desired: current, needed: current, reasons: vec![reason] };
    let mut outcome = Outcome { decision: hold(Reason::NoDepth), ..Outcome::default() };
    let mut learnt = memory.learnt;
    if let Some(depth) = &seen.depth {
        let evidence = &Evidence::new(rules, tuning, &memory, seen, now);
        outcome.queue = queue::observe(evidence, depth);
        (outcome.workload, learnt) = workload::model(evidence, depth, &outcome.queue);
        outcome.smoothed_waiting = size::smoothed_waiting(evidence, &outcome.queue);
        if rules.guard == Guard::Auto {
            outcome.exposure = Exposure::measure(evidence, outcome.workload.service_time);
        }
        outcome.decision = follow_policy(evidence, depth, &outcome);
    }
    if rules.paused || seen.tasks.paused_by_tag {
        outcome.decision = hold(Reason::Paused { by_tag: !rules.paused });
    } else {
        outcome.decision.bound(seen.bounds, &seen.claims, current);
    }
    if seen.depth.is_some() {
        let (Queue { waiting, busy, .. }, needed) = (outcome.queue, outcome.decision.needed);
        // Rounded, since every point goes into every record.
        let busy = (busy * 100.0).round() / 100.0;
        memory.remember(Point { at: now, waiting, busy, running: seen.tasks.running, desired: current, needed });
        memory.learnt = learnt;
    }
    (outcome, memory)
}

fn follow_policy(evidence: &Evidence, depth: &Depth, Outcome { queue, workload, exposure, .. }: &Outcome) -> Decision {
    let current = evidence.seen.tasks.desired;
    let mut proposal = size::propose(evidence, queue, workload);
    if let Some(Allotment { share, .. }) = evidence.seen.claims.pool.filter(|pool| pool.share < proposal.keep) {
        (proposal.at_least, proposal.keep, proposal.patience) = (proposal.at_least.min(share), share, Seconds::ZERO);
        proposal.reasons.push(Reason::PoolShare { tasks: share });
    }
    let reasons = std::mem::take(&mut proposal.reasons);
    let mut decision = Decision { desired: proposal.at_least.max(current), needed: proposal.keep, reasons };
    if current == 0 {
        decision.at_least(u32::from(!depth.is_empty()), Reason::Wake);
    } else if evidence.is_repeat() {
        decision.desired = current;
        decision.reasons.push(Reason::Repeated);
    } else if proposal.keep < current {
        let jobs = if workload.ceiling.is_some_and(|ceiling| ceiling.all_fail) { 0.0 } else { queue.jobs };
        scale_in::judge(evidence, depth, &Queue { jobs, ..*queue }, &proposal, *exposure, &mut decision);
    } else if let Some(left) = evidence.remaining(evidence.rules.scale_out_cooldown, evidence.memory.scaled_out_at) {
        decision.at_most(current, Reason::ScaleOutCooldown { left });
    }
    decision
}
