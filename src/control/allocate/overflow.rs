//! Two services on one queue. The second runs what the first cannot start or may not run.
//!
//! While the first is short of tasks, its missing ones are left out of the count, so they are asked for again, and go
//! to the second. The first is still asked for them too, as far as the limits leave room. Once it has started them
//! the count is too high, and an ordinary scale-in, with the second's own guard, takes them from the second.

use super::guard;
use super::request::{Decision, Request};
use super::share::share;
use super::span::Span;
use crate::control::observation::Tasks;
use crate::control::reason::Reason;
use crate::control::rules::Guard;
use crate::control::snapshot::{Snapshot, Target, all_tasks};

/// A service's targets as one, without the tasks that the first is short of.
pub fn as_one(snapshot: &Snapshot) -> Tasks {
    let (first, all) = (snapshot.targets[0].tasks, all_tasks(&snapshot.targets));
    let missing = if is_short(snapshot) {
        first.desired - first.running
    } else {
        0
    };
    Tasks {
        desired: all.desired - missing,
        ..all
    }
}

/// The first lacks tasks that are overdue, or that the second already stands in for.
fn is_short(snapshot: &Snapshot) -> bool {
    let ([first, second], memory) = (&snapshot.targets[..], &snapshot.whole().memory) else {
        return false;
    };
    let lately = memory
        .covering(
            snapshot.pace.startup_time * snapshot.rules().tuning.startup_allowance,
            snapshot.now,
        )
        .into_iter()
        .flatten();
    let long_asked = lately.map(|point| point.desired).min().unwrap_or(0);
    let missing = long_asked.saturating_sub(first.tasks.running + second.tasks.desired);
    let overdue = snapshot
        .rules()
        .tuning
        .are_too_many_missing(missing, long_asked);
    let asked_twice = memory
        .points
        .last()
        .is_none_or(|last| first.tasks.desired + second.tasks.desired > last.desired);
    // The last point may be older than another process's scale-out, whose tasks are not yet due.
    let lacks_old_tasks = long_asked.saturating_sub(second.bounds.min) > first.tasks.running;
    let stands_in = asked_twice
        && lacks_old_tasks
        && second.tasks.desired
            > second
                .bounds
                .min
                .max(long_asked.saturating_sub(first.bounds.max));
    first.tasks.running < first.tasks.desired && (overdue || stands_in)
}

/// The most of the count that the first target can be relied on for.
fn deliverable(request: &Request, first: &Span) -> u32 {
    if is_short(request.snapshot) {
        request.snapshot.targets[0].tasks.running.min(first.ceiling)
    } else {
        first.ceiling
    }
}

/// What each target's floor contributes to the count.
pub fn floors(request: &Request, spans: &[Span]) -> Vec<u32> {
    let mut floors = Vec::from_iter(spans.iter().map(Span::floor));
    floors[0] = floors[0].min(deliverable(request, &spans[0]));
    floors
}

pub fn counts(request: &Request, [first, second]: [&Span; 2], decision: &mut Decision) -> Vec<u32> {
    let [ours, theirs] = [0, 1].map(|index| request.snapshot.targets[index].tasks);
    let (total, short, deliverable) = (
        decision.desired,
        is_short(request.snapshot),
        deliverable(request, first),
    );
    let paused = [
        0,
        if theirs.paused_by_tag {
            theirs.desired
        } else {
            0
        },
    ];
    let kept = [first.kept.min(deliverable), second.kept];
    let floors = [first.floor().min(deliverable), second.floor()];

    // Where the tasks belong: on the first as far as it delivers, and then on the second.
    let ceilings = [first.ceiling, second.ceiling];
    let due = share(
        total,
        &[
            &paused,
            &kept,
            &floors,
            &[deliverable, 0],
            &[0, second.ceiling],
            &ceilings,
        ],
    );
    // A first that is short is asked for them all the same, and the second keeps its own until the first's are running.
    let asked = if short {
        total
            .saturating_sub(second.least)
            .max(first.floor())
            .min(first.ceiling)
    } else {
        0
    };
    let standing_in = total
        .saturating_sub(ours.running)
        .min(theirs.desired)
        .min(second.ceiling);
    let wanted = [due[0].max(asked), due[1].max(standing_in)];

    // Both sides at once must fit. A few are tried on the first even then, or it could never show that it can start them.
    let in_pool = decision
        .allotment
        .map_or(u32::MAX, |allotment| allotment.most);
    let of_pool = in_pool
        .saturating_sub(request.tasks.surplus)
        .max(total)
        .max(first.floor() + second.floor());
    let limit = request.limits.most().min(of_pool);
    let in_flight = request
        .work
        .filter(|_| request.rules.guard == Guard::InFlight);
    let least = request
        .limits
        .least()
        .max(in_flight.map_or(0, |work| guard::occupied(request, &work.workload)));
    let spare = if request.tasks.surplus == 0 {
        limit.saturating_sub(least)
    } else {
        0
    };
    let tried = request.rules.tuning.trial_tasks(total).min(spare);
    let floors = [0, 1].map(|index| floors[index].min(due[index]));
    let fitted = share(
        limit,
        &[
            &floors,
            &[wanted[0].min(ours.running + tried), 0],
            &[0, wanted[1]],
            &wanted,
        ],
    );

    let keeps = (limit - tried)
        .max(first.kept + second.kept)
        .min(limit)
        .min(wanted[0] + wanted[1]);
    let mut counts = within_room(
        &request.snapshot.targets,
        &fitted,
        request.limits.most().min(in_pool),
        keeps,
    );
    counts[1] = counts[1].max(paused[1]);
    if short && counts[1] > theirs.desired.min(second.least) && counts[1] >= theirs.desired {
        decision
            .reasons
            .insert(0, Reason::Overflow { tasks: counts[1] });
    }
    counts
}

/// A count rises only into room that is there now: a running task takes its room until it has stopped. A count that was to
/// make way for such a rise stays, as far as the two would otherwise fall below `keeps`.
fn within_room(targets: &[Target], counts: &[u32], most: u32, keeps: u32) -> Vec<u32> {
    let desired = [0, 1].map(|index| targets[index].tasks.desired);
    let lowered = [0, 1].map(|index| counts[index].min(desired[index]));
    let taken = |index: usize| {
        let tasks = targets[index].tasks;
        lowered[index].max(tasks.running.min(tasks.desired)) + tasks.beyond_desired()
    };
    let room = most.saturating_sub(taken(0) + taken(1));
    let risen = share(
        lowered[0] + lowered[1] + room,
        &[&lowered, &[0, counts[1]], counts],
    );
    share(
        keeps.min(desired[0] + desired[1]).max(risen[0] + risen[1]),
        &[&risen, &desired],
    )
}
