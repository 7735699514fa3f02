//! The `backlog` and `threshold` policies, which go by smoothed depth and are paced by their cooldowns.

use super::band::Demand;
use crate::control::estimate::Workload;
use crate::control::memory::SAME_TICK;
use crate::control::observation::Observation;
use crate::control::reason::Reason;
use crate::units::{MINUTE, Seconds};

/// A lasting change shows by two thirds after a minute.
fn smoothed_waiting(seen: &Observation, workload: &Workload) -> f64 {
    let earlier = seen
        .memory
        .unbroken(seen.now)
        .iter()
        .map(|point| (point.at, point.waiting));
    let smoothed =
        earlier
            .chain([(seen.now, workload.waiting)])
            .reduce(|(before, level), (at, reading)| {
                (
                    at,
                    reading + (level - reading) * Seconds::between(before, at).fading(MINUTE),
                )
            });
    smoothed
        .map_or(workload.waiting, |(_, level)| level)
        .round()
}

pub fn backlog(seen: &Observation, workload: &Workload, per_task: f64) -> Demand {
    let messages = smoothed_waiting(seen, workload);
    let tasks = (messages / per_task).ceil() as u32;
    let needed = (messages / (per_task * (1.0 - seen.rules.tuning.tolerance))).ceil() as u32;
    useful(
        workload,
        messages,
        (tasks, needed),
        Reason::Backlog {
            messages,
            per_task,
            tasks,
        },
    )
}

pub fn threshold(
    seen: &Observation,
    workload: &Workload,
    above: f64,
    below: f64,
    step: u32,
) -> Demand {
    let (tasks, messages) = (seen.tasks, smoothed_waiting(seen, workload));
    // A step is relative, so unlike a count it would add up if a tick came twice. With nothing
    // remembered, tasks that are still starting are the only trace of the first delivery.
    let just_stepped = match seen.memory.scaled_out_at {
        Some(at) => seen.age(at) < SAME_TICK,
        None => seen.memory.points.is_empty() && tasks.running < tasks.desired,
    };
    let (wanted, needed) = if messages > above && !just_stepped {
        let more = tasks.desired.saturating_add(step);
        (more, more)
    } else if messages < below || (messages == 0.0 && workload.quiet_for.is_some()) {
        (0, tasks.desired.saturating_sub(step))
    } else {
        (0, tasks.desired)
    };
    useful(
        workload,
        messages,
        (wanted, needed),
        Reason::Threshold {
            messages,
            above,
            below,
            tasks: needed,
        },
    )
}

/// More than a worker for each message cannot help.
fn useful(
    workload: &Workload,
    messages: f64,
    (wanted, needed): (u32, u32),
    reason: Reason,
) -> Demand {
    let wanted = wanted.min(workload.concurrency.tasks(workload.busy + workload.waiting));
    Demand {
        smoothed_waiting: Some(messages),
        ..Demand::new(wanted, needed, Seconds::ZERO, vec![reason])
    }
}
