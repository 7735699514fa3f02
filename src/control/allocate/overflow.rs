//! Two services on one queue. The second runs what the first cannot start or may not run.
//!
//! While the first is short of tasks, its missing ones are left out of the count, so they are asked for again, and go
//! to the second. The first is still asked for them too, as far as the limits leave room. Once it has started them
//! the count is too high, and an ordinary scale-in, with the second's own guard, takes them from the second.

use super::{Decision, Request, Target};
use crate::control::estimate::DEFAULT_STARTUP_TIME;
use crate::control::memory::Memory;
use crate::control::observation::Tasks;
use crate::control::reason::Reason;
use crate::control::rules::Bounds;

/// A task that is not running after this many start-up times is not coming in time.
const OVERDUE: f64 = 1.5;
/// Where a limit leaves no room for both, one task in this many moves to the first at a time, and half as many
/// while it runs none.
const TRIED: u32 = 5;

impl Target {
    /// A service's targets as one.
    pub fn together(targets: &[Self], memory: &Memory, now: i64) -> Tasks {
        let [first, second] = targets else { return targets.first().map(|only| only.tasks).unwrap_or_default() };
        let own = if is_short(first, second, memory, now) { first.tasks.running } else { first.tasks.desired };
        Tasks {
            desired: own + second.tasks.desired,
            running: first.tasks.running + second.tasks.running,
            rollout_age: first.tasks.rollout_age.or(second.tasks.rollout_age),
            ..first.tasks
        }
    }
}

/// The first lacks tasks that are overdue, or that the second already stands in for.
fn is_short(first: &Target, second: &Target, memory: &Memory, now: i64) -> bool {
    let overdue = memory.startup_time.unwrap_or(DEFAULT_STARTUP_TIME) * OVERDUE;
    let long_asked = memory.covering(overdue, now).into_iter().flatten().map(|point| point.desired).min().unwrap_or(0);
    // In a large service, a task or two is always being replaced.
    let missing = long_asked.saturating_sub(first.tasks.running + second.tasks.desired) > long_asked / 10;
    let stands_in = second.tasks.desired > second.bounds.min.max(long_asked.saturating_sub(first.bounds.max));
    first.tasks.running < first.tasks.desired && (missing || stands_in)
}

/// Shares the count out among the targets. `floors` are what their guards keep, and `most` binds them together.
pub fn split(request: &Request, floors: &[u32], most: u32, decision: &mut Decision) {
    let [first, second] = request.targets else {
        decision.counts = vec![decision.desired];
        return;
    };
    let total = decision.desired;
    let on_second = match second.tasks.paused_by_tag {
        true => Bounds { min: second.tasks.desired, max: second.tasks.desired },
        // Only a forced pin asks for more than the two maximums.
        false => Bounds {
            min: second.bounds.min.min(total),
            max: second.bounds.max.max(total.saturating_sub(first.bounds.max)),
        },
    };
    let kept =
        floors[1].min(total.saturating_sub(floors[0].min(first.tasks.running))).clamp(on_second.min, on_second.max);
    let short = is_short(first, second, request.memory, request.now);

    // The first is to run all that the second need not, once the second's guard lets go of it.
    let aim = total.saturating_sub(if short { on_second.min } else { kept }).min(first.bounds.max);
    let lacking = total.saturating_sub(first.tasks.running.min(aim));
    let mut theirs = if short { lacking } else { lacking.min(second.tasks.desired).max(total.saturating_sub(aim)) };
    theirs = theirs.clamp(on_second.min, on_second.max);

    // Both sides at once must fit. The first always keeps room for a few, or it could never show that it can start them.
    let most = most.min(decision.allotment.map_or(u32::MAX, |allotment| allotment.most.max(total)));
    let tried =
        aim.min(first.tasks.running + first.tasks.running.clamp(total.div_ceil(2 * TRIED), total.div_ceil(TRIED)));
    theirs = theirs.min(most.saturating_sub(tried).max(kept.min(second.tasks.desired)));
    let ours = aim.min(most.saturating_sub(theirs));

    // A count rises only into room that is there now.
    let holds = |target: &Target| target.tasks.desired.max(target.tasks.running);
    let mut room = most.saturating_sub(holds(first) + holds(second));
    let mut within_room = |target: &Target, count: u32| {
        let growth = count.saturating_sub(holds(target)).min(room);
        room -= growth;
        count.min(holds(target) + growth)
    };
    let theirs = within_room(second, theirs);
    decision.counts = vec![within_room(first, ours), theirs];
    if short && theirs > second.tasks.desired.min(on_second.min) && theirs >= second.tasks.desired {
        decision.reasons.insert(0, Reason::Overflow { tasks: theirs });
    }
}
