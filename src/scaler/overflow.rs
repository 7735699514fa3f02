//! Two services on one queue, which the step sees as one. The second runs what the first cannot start or may not run.
//!
//! While the first is stuck, its missing tasks are left out of the count, so the step asks for them again and they
//! go to the second. The first is still asked for all. Once it starts them the count is too high, and an ordinary
//! scale-in, with its guard, takes them from the second.

use crate::control::{Bounds, Decision, Memory, Tasks};
use crate::units::Seconds;

/// A task that is not running after this many start-up times is not coming in time.
const OVERDUE: f64 = 1.5;

#[derive(Clone, Copy)]
pub struct Pair {
    pub tasks: [Tasks; 2],
    pub bounds: [Bounds; 2],
    pub stuck: bool,
}

impl Pair {
    pub fn new(
        tasks: [Tasks; 2],
        bounds: [Bounds; 2],
        was_stuck: bool,
        (memory, startup_time, now): (&Memory, Seconds, i64),
    ) -> Self {
        let [first, second] = tasks;
        let since = memory.points.iter().rposition(|point| Seconds::between(point.at, now) >= startup_time * OVERDUE);
        let long_asked =
            since.and_then(|index| memory.points[index..].iter().map(|point| point.desired).min()).unwrap_or(0);
        // In a large service, a task or two is always being replaced.
        let overdue = long_asked.saturating_sub(first.running + second.desired) > long_asked / 10;
        let covering = second.desired > bounds[1].min && first.desired < bounds[0].max;
        Self { tasks, bounds, stuck: first.running < first.desired && (was_stuck || overdue || covering) }
    }

    pub fn as_one(&self) -> Tasks {
        let [first, second] = self.tasks;
        Tasks {
            desired: second.desired + if self.stuck { first.running } else { first.desired },
            running: first.running + second.running,
            rollout_age: first.rollout_age.or(second.rollout_age),
            ..first
        }
    }

    pub fn split(&self, decision: &Decision) -> [u32; 2] {
        let ([first, second], total) = (self.tasks, decision.desired);
        let within = |index: usize, count: u32| count.clamp(self.bounds[index].min, self.bounds[index].max);
        let on_first = |total: u32| total.saturating_sub(self.bounds[1].min);
        if self.stuck {
            let asked = on_first(decision.needed.min(total)).max(first.running.min(on_first(total)));
            return [within(0, asked), within(1, total.saturating_sub(first.running))];
        }
        // The first takes what is added, and the second gives up what goes.
        let rest = total.saturating_sub(within(1, second.desired));
        let own = within(0, rest.max(first.desired.min(on_first(total))));
        [own, within(1, total.saturating_sub(own))]
    }
}
