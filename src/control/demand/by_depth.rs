//! The `backlog` and `threshold` policies, which go by smoothed depth and are paced by their cooldowns.

use super::band::Demand;
use crate::control::estimate::Workload;
use crate::control::memory::SAME_TICK;
use crate::control::observation::Observation;
use crate::control::reason::Reason;
use crate::units::{MINUTE, Seconds, follow};

/// Returns the waiting messages, smoothed so that a lasting change shows by two thirds after a minute.
fn smoothed_waiting(observation: &Observation, workload: &Workload) -> f64 {
    let [first, later @ ..] = observation.unbroken() else {
        return workload.waiting.round();
    };
    let mut level = first.waiting;
    let mut at = first.at;
    for point in later {
        level = follow(level, point.waiting, Seconds::between(at, point.at), MINUTE);
        at = point.at;
    }
    follow(level, workload.waiting, observation.age(at), MINUTE).round()
}

/// Returns the demand for a task for every `per_task` messages.
pub fn backlog(observation: &Observation, workload: &Workload, per_task: f64) -> Demand {
    let messages = smoothed_waiting(observation, workload);
    let tasks = (messages / per_task).ceil() as u32;
    let per_kept_task = per_task * (1.0 - observation.tuning.tolerance);
    Demand {
        wanted: tasks.min(workload.tasks_for_all_messages()),
        needed: (messages / per_kept_task).ceil() as u32,
        smoothed_waiting: Some(messages),
        reasons: vec![Reason::Backlog {
            messages,
            per_task,
            tasks,
        }],
        ..Demand::default()
    }
}

/// Returns the demand for `step` more tasks above one count of messages, and for as many fewer below another.
pub fn threshold(
    observation: &Observation,
    workload: &Workload,
    above: f64,
    below: f64,
    step: u32,
) -> Demand {
    let Observation { memory, tasks, .. } = *observation;
    let messages = smoothed_waiting(observation, workload);
    // A step is relative, so unlike a count it would add up if a tick came twice. With nothing
    // remembered, tasks that are still starting are the only trace of the first delivery.
    let just_stepped = match memory.scaled_out_at {
        Some(at) => observation.age(at) < SAME_TICK,
        None => memory.points.is_empty() && tasks.running < tasks.desired,
    };
    let steps_up = messages > above && !just_stepped;
    let needed = if steps_up {
        tasks.desired.saturating_add(step)
    } else if messages < below || (messages == 0.0 && workload.quiet_for.is_some()) {
        tasks.desired.saturating_sub(step)
    } else {
        tasks.desired
    };
    let wanted = if steps_up { needed } else { 0 };
    Demand {
        wanted: wanted.min(workload.tasks_for_all_messages()),
        needed,
        smoothed_waiting: Some(messages),
        reasons: vec![Reason::Threshold {
            messages,
            above,
            below,
            tasks: needed,
        }],
        ..Demand::default()
    }
}
