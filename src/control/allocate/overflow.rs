//! Two targets on one queue. The fallback runs what the primary cannot start or may not run.
//!
//! While the primary is short of tasks, its missing ones are left out of the count, so they are asked for again, and go
//! to the fallback. The primary is still asked for them too, as far as the limits leave room. Once it has started them
//! the count is too high, and an ordinary scale-in, with the fallback's own guard, takes them from the fallback.

use super::guard;
use super::range::Range;
use super::request::{Decision, Request};
use super::share::share;
use crate::control::reason::Reason;
use crate::control::rules::Guard;
use crate::control::snapshot::{Snapshot, Tasks};
use crate::units::Seconds;

/// A count for the primary, and one for the fallback.
type Counts = [u32; 2];

/// Returns the tasks of a service's targets together, without those that the primary is short of.
pub fn combined_tasks(snapshot: &Snapshot) -> Tasks {
    let primary = snapshot.targets[0].tasks;
    let all = || snapshot.targets.iter().map(|target| target.tasks);
    let missing = if primary_is_short(snapshot) {
        primary.desired - primary.running
    } else {
        0
    };
    Tasks {
        desired: all().map(|tasks| tasks.desired).sum::<u32>() - missing,
        running: all().map(|tasks| tasks.running).sum(),
        surplus: all().map(|tasks| tasks.beyond_desired()).sum(),
        rollout_age: all()
            .filter_map(|tasks| tasks.rollout_age)
            .reduce(Seconds::min),
        oldest: all().filter_map(|tasks| tasks.oldest).reduce(Seconds::max),
        paused_by_tag: primary.paused_by_tag,
    }
}

/// Returns true if the primary lacks tasks that should have started by now, or that the fallback already stands in for.
fn primary_is_short(snapshot: &Snapshot) -> bool {
    let [primary, fallback] = &snapshot.targets[..] else {
        return false;
    };
    let memory = &snapshot.whole().memory;
    let tuning = snapshot.rules().tuning;
    let time_to_start = snapshot.pace.startup_time * tuning.startup_allowance;
    let points = memory
        .covering(time_to_start, snapshot.now)
        .unwrap_or_default();
    let asked_throughout = points.iter().map(|point| point.desired).min().unwrap_or(0);
    let missing = asked_throughout.saturating_sub(primary.tasks.running + fallback.tasks.desired);
    let starts_are_overdue = tuning.are_too_many_missing(missing, asked_throughout);

    let asked_of_both = primary.tasks.desired + fallback.tasks.desired;
    let some_are_asked_twice = memory
        .points
        .last()
        .is_none_or(|last| asked_of_both > last.desired);
    // The last point may be older than another process's scale-out, whose tasks are not yet due.
    let lacks_old_tasks =
        asked_throughout.saturating_sub(fallback.bounds.min) > primary.tasks.running;
    let beyond_primary = asked_throughout.saturating_sub(primary.bounds.max);
    let fallback_has_extra = fallback.tasks.desired > fallback.bounds.min.max(beyond_primary);
    let fallback_stands_in = some_are_asked_twice && lacks_old_tasks && fallback_has_extra;
    primary.tasks.running < primary.tasks.desired && (starts_are_overdue || fallback_stands_in)
}

/// A service with a primary and a fallback.
pub struct Pair<'a> {
    request: &'a Request<'a>,
    primary: Tasks,
    fallback: Tasks,
    primary_range: &'a Range,
    fallback_range: &'a Range,
    primary_is_short: bool,
}

impl<'a> Pair<'a> {
    /// Returns `None` for a service with only one target.
    pub fn new(request: &'a Request, ranges: &'a [Range]) -> Option<Self> {
        let [primary_range, fallback_range] = ranges else {
            return None;
        };
        let snapshot = request.snapshot;
        Some(Self {
            request,
            primary: snapshot.targets[0].tasks,
            fallback: snapshot.targets[1].tasks,
            primary_range,
            fallback_range,
            primary_is_short: primary_is_short(snapshot),
        })
    }

    /// Returns the most tasks that the primary can be relied on for.
    fn reliable_on_primary(&self) -> u32 {
        let most = self.primary_range.most;
        if self.primary_is_short {
            most.min(self.primary.running)
        } else {
            most
        }
    }

    /// Returns what each target's floor contributes to the service's count.
    pub fn floors(&self) -> Counts {
        let primary = self.primary_range.floor().min(self.reliable_on_primary());
        [primary, self.fallback_range.floor()]
    }

    /// Returns the tasks that a pause keeps on the fallback.
    fn paused_on_fallback(&self) -> u32 {
        if self.fallback.paused_by_tag {
            self.fallback.desired
        } else {
            0
        }
    }

    /// Divides the decision's count between the two targets, and says so if the fallback stands in.
    pub fn divide(&self, decision: &mut Decision) {
        let total = decision.desired;
        let pool_limit = decision.allotment.map_or(u32::MAX, |part| part.most);
        let due = self.due(total);
        let wanted = self.wanted(total, due);
        let limit = self.limit(total, pool_limit);
        let retried = self.retried_on_primary(total, limit);
        let fitted = self.fitted(limit, retried, due, wanted);

        // Making way for the primary's retries costs the service no more tasks than those.
        let guarded = self.primary_range.kept.tasks + self.fallback_range.kept.tasks;
        let least_total = (limit - retried)
            .max(guarded)
            .min(limit)
            .min(wanted[0] + wanted[1]);
        let most_total = self.request.limits.most().min(pool_limit);
        let [primary, fallback] = self.within_room(fitted, least_total, most_total);
        let fallback = fallback.max(self.paused_on_fallback());
        decision.counts = vec![primary, fallback];

        let current = self.fallback.desired;
        let stands_in = fallback >= current && fallback > current.min(self.fallback_range.least);
        if self.primary_is_short && stands_in {
            decision
                .reasons
                .insert(0, Reason::Overflow { tasks: fallback });
        }
    }

    /// Returns where `total` tasks belong: beyond the floors, on the primary as far as it starts them, and then on the fallback.
    fn due(&self, total: u32) -> Counts {
        let primary_range = self.primary_range;
        let fallback_range = self.fallback_range;
        let reliable = self.reliable_on_primary();
        let rungs = [
            [0, self.paused_on_fallback()],
            [
                primary_range.kept.tasks.min(reliable),
                fallback_range.kept.tasks,
            ],
            self.floors(),
            [reliable, 0],
            [0, fallback_range.most],
            [primary_range.most, fallback_range.most],
        ];
        share_between_two(total, &rungs)
    }

    /// Returns the counts to ask for if no limit stood in the way. Together they may be more than `total`.
    fn wanted(&self, total: u32, [mut primary, fallback]: Counts) -> Counts {
        // A primary that is short is asked for its tasks all the same.
        if self.primary_is_short {
            let range = self.primary_range;
            let asked = total.saturating_sub(self.fallback_range.least);
            primary = primary.max(asked.max(range.floor()).min(range.most));
        }
        // The fallback keeps its tasks until the primary's are running.
        let not_yet_running = total.saturating_sub(self.primary.running);
        let standing_in = not_yet_running
            .min(self.fallback.desired)
            .min(self.fallback_range.most);
        [primary, fallback.max(standing_in)]
    }

    /// Returns the most tasks that both targets may be asked for at once.
    fn limit(&self, total: u32, pool_limit: u32) -> u32 {
        let floors = self.primary_range.floor() + self.fallback_range.floor();
        let room_in_pool = pool_limit.saturating_sub(self.request.tasks.surplus);
        self.request
            .limits
            .most()
            .min(room_in_pool.max(total).max(floors))
    }

    /// Returns the tasks that the primary is asked for beyond its running ones even at the limit. Without those, it could
    /// never show that it can start tasks again.
    fn retried_on_primary(&self, total: u32, limit: u32) -> u32 {
        let request = self.request;
        if request.tasks.surplus > 0 {
            return 0;
        }
        let mut least = request.limits.least();
        if request.rules().guard == Guard::InFlight
            && let Some(work) = request.work()
        {
            least = least.max(guard::occupied(request, &work.workload));
        }
        let retried = request.rules().tuning.retried_launches(total);
        retried.min(limit.saturating_sub(least))
    }

    /// Returns as much of the `wanted` counts as fits under the limit.
    fn fitted(&self, limit: u32, retried: u32, due: Counts, wanted: Counts) -> Counts {
        let floors = self.floors();
        let rungs = [
            [floors[0].min(due[0]), floors[1].min(due[1])],
            [wanted[0].min(self.primary.running + retried), 0],
            [0, wanted[1]],
            wanted,
        ];
        share_between_two(limit, &rungs)
    }

    /// Returns how far the targets can move towards `counts` on this tick.
    ///
    /// A count rises only into room that is there now, and a running task takes its room until it has stopped. A count
    /// that was to make way for such a rise stays, as far as the two would otherwise fall below `least_total`.
    fn within_room(&self, counts: Counts, least_total: u32, most_total: u32) -> Counts {
        let current = [self.primary.desired, self.fallback.desired];
        let lowered = [counts[0].min(current[0]), counts[1].min(current[1])];
        let room_taken = |count: u32, tasks: Tasks| {
            count.max(tasks.running.min(tasks.desired)) + tasks.beyond_desired()
        };
        let taken = room_taken(lowered[0], self.primary) + room_taken(lowered[1], self.fallback);
        let possible = lowered[0] + lowered[1] + most_total.saturating_sub(taken);
        let risen = share_between_two(possible, &[lowered, [0, counts[1]], counts]);
        let total = least_total
            .min(current[0] + current[1])
            .max(risen[0] + risen[1]);
        share_between_two(total, &[risen, current])
    }
}

/// Shares tasks between the primary and the fallback, by the rungs that [`share`] describes.
fn share_between_two(tasks: u32, rungs: &[Counts]) -> Counts {
    let counts = share(tasks, rungs);
    [counts[0], counts[1]]
}
