//! Services that share a limit.
//!
//! Where they want more than it allows, each has a share: its minimum, and then an equal part of the rest, of which
//! what one does not want goes to the others. A count rises only into room that is there now, so the sum holds
//! even if a scale-in fails, or its tasks take long to leave. A member without a snapshot takes room, which can stop
//! the others' growth, but it takes nothing from their shares.

use std::collections::BTreeMap;
use std::iter::zip;

use super::request::{Decision, Request};
use super::share::share;
use crate::control::snapshot::{Allotment, Membership};

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Pool<'a> {
    name: &'a str,
    max_tasks: u32,
    /// The tasks of the members that have no snapshot.
    unseen: u32,
}

/// A service's claim on its pool.
struct Member<'a> {
    /// The service's place among the requests.
    index: usize,
    name: &'a str,
    desired: u32,
    surplus: u32,
    least: u32,
    wanted: u32,
    /// The tasks that it has a use for. An overflow pair can use more than it wants, to start tasks on one target before
    /// it stops them on the other.
    usable: u32,
    urgency: f64,
}

/// Returns each service's part of its pool, if it has one. `alone` has what each would get without its pool.
pub fn share_out(requests: &[Request], alone: &[Decision]) -> Vec<Option<Allotment>> {
    let mut allotments = vec![None; requests.len()];
    let mut pools: BTreeMap<Pool, Vec<Member>> = BTreeMap::new();
    for (index, (request, alone)) in zip(requests, alone).enumerate() {
        match request.snapshot.pool {
            Some(Membership::Of {
                pool: ref name,
                max_tasks,
                unseen,
            }) => {
                let members = pools
                    .entry(Pool {
                        name,
                        max_tasks,
                        unseen,
                    })
                    .or_default();
                members.push(Member::new(index, request, alone));
            }
            Some(Membership::Allotted(allotment)) => allotments[index] = Some(allotment),
            None => {}
        }
    }
    for (pool, mut members) in pools {
        // What rounding leaves goes to the first members, so those are the most urgent.
        members.sort_by(|a, b| b.urgency.total_cmp(&a.urgency).then(a.name.cmp(b.name)));
        for (member, allotment) in zip(&members, allot(&pool, &members)) {
            allotments[member.index] = Some(allotment);
        }
    }
    allotments
}

/// Returns each member's part of a pool, in order.
fn allot(pool: &Pool, members: &[Member]) -> Vec<Allotment> {
    let column = |figure: fn(&Member) -> u32| Vec::from_iter(members.iter().map(figure));
    let desired = column(|member| member.desired);
    let least = column(|member| member.least);
    let shares = share(pool.max_tasks, &[&least, &column(|member| member.wanted)]);
    let with_spare = share(pool.max_tasks, &[&shares, &column(|member| member.usable)]);

    // The room that is free now goes first to the minimums, then to the shares, and then to what else is usable.
    let existing = members.iter().map(|member| member.desired + member.surplus);
    let room = pool
        .max_tasks
        .saturating_sub(existing.fold(pool.unseen, u32::saturating_add));
    let minimums = Vec::from_iter(zip(&least, &shares).map(|(&least, &share)| least.min(share)));
    let rungs = [&desired, &minimums, &shares, &with_spare];
    let possible = share(desired.iter().sum::<u32>() + room, &rungs);

    let allotments = members.iter().enumerate().map(|(place, member)| Allotment {
        // With all that it wants, a member is not short of anything.
        share: if shares[place] < member.wanted {
            shares[place]
        } else {
            u32::MAX
        },
        most: possible[place].min(with_spare[place]) + member.surplus,
    });
    allotments.collect()
}

impl<'a> Member<'a> {
    fn new(index: usize, request: &Request<'a>, alone: &Decision) -> Self {
        let snapshot = request.snapshot;
        let targets = snapshot.targets.iter();
        let desired = targets.map(|target| target.tasks.desired).sum();
        let mut least = request.limits.least();
        // While its queue is unknown, a member wants to keep its tasks, but is entitled only to its minimum.
        let mut wanted = alone.desired;
        let mut urgency = 0.0;
        // Nobody will take tasks from a dry run or a paused service, so those tasks are its share.
        if snapshot.dry_run {
            least = desired;
            wanted = desired;
        } else if snapshot.is_paused() {
            least = wanted;
        } else if let Some(work) = request.work() {
            urgency = work.demand.urgency;
            // A scale-in that is only held back is no claim.
            if alone.desired <= request.tasks.desired {
                let by_queue = request.neediest.as_ref().map_or(0, |need| need.tasks);
                wanted = wanted.min(alone.needed.max(by_queue)).max(least);
            }
        }
        let asked = if snapshot.dry_run {
            0
        } else {
            alone.counts.iter().sum()
        };
        Self {
            index,
            name: &snapshot.name,
            desired,
            surplus: request.tasks.surplus,
            least,
            wanted,
            usable: wanted.max(asked),
            urgency,
        }
    }
}
