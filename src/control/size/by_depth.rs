//! The `backlog` and `threshold` policies, which go by smoothed depth and are paced by their cooldowns.

use super::proposal::{LONGEST_LINGER, Proposal};
use crate::control::evidence::Evidence;
use crate::control::memory::SAME_TICK;
use crate::control::queue::Queue;
use crate::control::reason::Reason;
use crate::units::{MINUTE, Seconds};

/// A task goes only if the others would be this far below the target. At 100 a task, 401 messages
/// ask for a fifth task, and it stays until there are 360.
const CLEARLY_BELOW: f64 = 0.9;

/// A lasting change shows by two thirds after a minute.
pub fn smoothed_waiting(evidence: &Evidence, queue: &Queue) -> f64 {
    let earlier = evidence.points.iter().map(|point| (point.at, point.waiting));
    let smoothed = earlier.chain([(evidence.now, queue.waiting)]).reduce(|(before, level), (at, reading)| {
        (at, reading + (level - reading) * Seconds::between(before, at).fading(MINUTE))
    });
    smoothed.map_or(queue.waiting, |(_, level)| level)
}

pub fn backlog(evidence: &Evidence, queue: &Queue, per_task: f64) -> Proposal {
    let messages = smoothed_waiting(evidence, queue).round();
    let tasks = (messages / per_task).ceil() as u32;
    let keep = (messages / (per_task * CLEARLY_BELOW)).ceil() as u32;
    paced_by_cooldown(evidence, queue, tasks, keep, Reason::Backlog { messages, per_task, tasks })
}

pub fn threshold(evidence: &Evidence, queue: &Queue, above: f64, below: f64, step: u32) -> Proposal {
    let (tasks, messages) = (evidence.seen.tasks, smoothed_waiting(evidence, queue).round());
    // A step is relative, so unlike a count it would add up if a tick came twice. With nothing
    // remembered, tasks that are still starting are the only trace of the first delivery.
    let just_stepped = match evidence.memory.scaled_out_at {
        Some(at) => evidence.age(at) < SAME_TICK,
        None => evidence.points.is_empty() && tasks.running < tasks.desired,
    };
    let (at_least, keep) = if messages > above && !just_stepped {
        let more = tasks.desired.saturating_add(step);
        (more, more)
    } else if messages < below || (messages == 0.0 && queue.quiet_for.is_some()) {
        (0, tasks.desired.saturating_sub(step))
    } else {
        (0, tasks.desired)
    };
    paced_by_cooldown(evidence, queue, at_least, keep, Reason::Threshold { messages, above, below, tasks: keep })
}

fn paced_by_cooldown(evidence: &Evidence, queue: &Queue, at_least: u32, keep: u32, reason: Reason) -> Proposal {
    Proposal {
        // More than a worker for each message cannot help.
        at_least: at_least.min(evidence.rules.tasks(queue.jobs + queue.waiting)),
        keep,
        patience: Seconds::ZERO,
        linger: evidence.rules.scale_in_cooldown.min(LONGEST_LINGER),
        reasons: vec![reason],
    }
}
