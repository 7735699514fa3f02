//! What keeps a count from moving, whatever the demand is.

use super::request::{Request, Work};
use crate::control::memory::{SAME_TICK, TICK_JITTER, remaining};
use crate::control::reason::Reason;
use crate::units::{MINUTE, Seconds};

/// A deployment that has not finished by now is stuck, and must not pin the bill.
const LONGEST_ROLLOUT: Seconds = Seconds(3600.0);

pub fn no_scale_out(request: &Request) -> Option<Reason> {
    let cooldown = remaining(
        request.rules.scale_out_cooldown,
        request.memory.scaled_out_at,
        request.snapshot.now,
    );
    let reason = request
        .memory
        .is_repeat(request.snapshot.now)
        .then_some(Reason::Repeated);
    // A message at zero tasks waits for nothing.
    reason
        .or(cooldown.map(|left| Reason::ScaleOutCooldown { left }))
        .filter(|_| request.tasks.desired > 0)
}

/// The first reason to stop no task on this tick.
pub fn no_scale_in(request: &Request) -> Option<Reason> {
    let Some(Work { demand, .. }) = request.work else {
        return Some(Reason::NoDepth);
    };
    let (memory, now, watched_for) = (
        request.memory,
        request.snapshot.now,
        request.memory.watched_for(request.snapshot.now),
    );
    let last_change = memory.scaled_out_at.max(memory.scaled_in_at);
    let reasons = [
        memory.is_repeat(now).then_some(Reason::Repeated),
        (!request.snapshot.metrics_read).then_some(Reason::NoMetrics),
        (watched_for + TICK_JITTER < demand.patience.max(MINUTE))
            .then_some(Reason::NoHistory { watched_for }),
        request
            .tasks
            .rollout_age
            .filter(|&age| age < LONGEST_ROLLOUT)
            .map(|age| Reason::Rollout { age }),
        remaining(
            request.rules.scale_in_cooldown.max(SAME_TICK),
            last_change,
            now,
        )
        .map(|left| Reason::ScaleInCooldown { left }),
    ];
    reasons.into_iter().flatten().next()
}

/// The lowest count that `max_scale_in` allows, counted from the highest of the last minute.
pub fn slowest_fall(request: &Request) -> u32 {
    let current = request.tasks.desired;
    let Some(step) = request.rules.max_scale_in else {
        return 0;
    };
    let last_minute = request
        .memory
        .covering(MINUTE, request.snapshot.now)
        .unwrap_or_default();
    let highest = last_minute
        .iter()
        .map(|point| point.desired)
        .fold(current, u32::max);
    highest.saturating_sub(step.of(highest)).min(current)
}
