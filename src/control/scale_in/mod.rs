//! Stage 5: how far a scale-in may go. Three things can hold it back: a need that was there only just
//! now, a reason to change nothing yet, and the jobs that it would cut off.

mod exposure;
mod guard;

use super::evidence::{Evidence, TICK_JITTER};
use super::memory::SAME_TICK;
use super::observation::Depth;
use super::queue::Queue;
use super::reason::{Decision, Reason};
use super::size::Proposal;
use crate::units::{MINUTE, Seconds};
pub use exposure::Exposure;
pub use guard::{NEARLY_ALWAYS, remedies};

/// A deployment that has not finished by now is stuck, and must not pin the bill.
const LONGEST_ROLLOUT: Seconds = Seconds(3600.0);

pub fn judge(
    evidence: &Evidence,
    depth: &Depth,
    queue: &Queue,
    proposal: &Proposal,
    exposure: Exposure,
    decision: &mut Decision,
) {
    let (current, min) = (evidence.seen.tasks.desired, evidence.seen.bounds.min);
    decision.desired = proposal.keep;
    decision.at_least(min.min(current), Reason::Minimum { tasks: min });

    let just_launched = evidence.remaining(evidence.tick + TICK_JITTER * 2.0, evidence.memory.scaled_out_at);
    let peak = peak_need(evidence, proposal.patience).min(current);
    decision.at_least(peak, Reason::Patience { tasks: peak, span: proposal.patience });
    // SQS's counts are approximate, so it always takes a second empty reading.
    let (quiet_for, linger) = (queue.quiet_for.unwrap_or_default(), proposal.linger.max(SAME_TICK * 2.0));
    if quiet_for + TICK_JITTER < linger || peak_need(evidence, evidence.tick) > 0 {
        decision.at_least(1, Reason::LastTask { quiet_for, linger });
    }
    if let Some(reason) = hold(evidence, proposal.patience).or(just_launched.map(|left| Reason::Settling { left })) {
        decision.at_least(current, reason);
    }
    let (floor, reason) = guard::floor(evidence, depth, queue, exposure, decision.desired);
    decision.at_least(floor.min(current), reason);
}

/// The highest need of the earlier ticks within `span`.
fn peak_need(evidence: &Evidence, span: Seconds) -> u32 {
    let earlier = evidence.memory.before(evidence.now).iter().rev();
    earlier
        .take_while(|point| evidence.age(point.at) <= span + TICK_JITTER)
        .map(|point| point.needed)
        .max()
        .unwrap_or(0)
}

/// The first reason to stop no task on this tick.
fn hold(evidence: &Evidence, patience: Seconds) -> Option<Reason> {
    let (memory, seen, watched_for) = (evidence.memory, evidence.seen, evidence.watched_for());
    let cooldown = evidence.rules.scale_in_cooldown.max(SAME_TICK + TICK_JITTER);
    let holds = [
        (!seen.metrics_read).then_some(Reason::NoMetrics),
        (watched_for + TICK_JITTER < patience.max(MINUTE)).then_some(Reason::NoHistory { watched_for }),
        seen.tasks.rollout_age.filter(|&age| age < LONGEST_ROLLOUT).map(|age| Reason::Rollout { age }),
        (evidence.remaining(cooldown, memory.scaled_out_at.max(memory.scaled_in_at)))
            .map(|left| Reason::ScaleInCooldown { left }),
    ];
    holds.into_iter().flatten().next()
}
