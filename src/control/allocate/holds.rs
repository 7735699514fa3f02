//! What keeps a count from moving, whatever the demand is.

use super::request::Request;
use crate::control::memory::{SAME_TICK, TICK_JITTER, remaining};
use crate::control::reason::Reason;
use crate::units::{HOUR, MINUTE, Seconds};

/// A rollout that has not finished after this time is stuck, and must not keep the tasks for ever.
const LONGEST_ROLLOUT: Seconds = HOUR;

/// Returns the first reason to start no task on this tick.
pub fn no_scale_out(request: &Request) -> Option<Reason> {
    let memory = request.memory();
    let now = request.snapshot.now;
    // A message at zero tasks waits for nothing.
    if request.tasks.desired == 0 {
        return None;
    }
    if memory.is_repeat(now) {
        return Some(Reason::Repeated);
    }
    let left = remaining(
        request.rules().scale_out_cooldown,
        memory.scaled_out_at,
        now,
    )?;
    Some(Reason::ScaleOutCooldown { left })
}

/// Returns the first reason to stop no task on this tick.
pub fn no_scale_in(request: &Request) -> Option<Reason> {
    let memory = request.memory();
    let now = request.snapshot.now;
    let Some(work) = request.work() else {
        return Some(Reason::NoDepth);
    };
    if memory.is_repeat(now) {
        return Some(Reason::Repeated);
    }
    if !request.snapshot.metrics_read {
        return Some(Reason::NoMetrics);
    }
    let watched_for = memory.watched_for(now);
    if watched_for + TICK_JITTER < work.demand.stabilisation_window.max(MINUTE) {
        return Some(Reason::NoHistory { watched_for });
    }
    if let Some(age) = request.tasks.rollout_age
        && age < LONGEST_ROLLOUT
    {
        return Some(Reason::Rollout { age });
    }
    let cooldown = request.rules().scale_in_cooldown.max(SAME_TICK);
    let last_change = memory.scaled_out_at.max(memory.scaled_in_at);
    let left = remaining(cooldown, last_change, now)?;
    Some(Reason::ScaleInCooldown { left })
}

/// Returns the lowest count that `max_scale_in` allows, counted from the highest of the last minute.
pub fn lowest_after_one_step(request: &Request) -> u32 {
    let current = request.tasks.desired;
    let Some(step) = request.rules().max_scale_in else {
        return 0;
    };
    let last_minute = request.memory().covering(MINUTE, request.snapshot.now);
    let counts = last_minute.into_iter().flatten().map(|point| point.desired);
    let highest = counts.fold(current, u32::max);
    highest.saturating_sub(step.size_at(highest)).min(current)
}
