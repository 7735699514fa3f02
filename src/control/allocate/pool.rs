//! Services that share a limit.
//!
//! Where they want more than it allows, each has a share: its minimum, and then an equal part of the rest, of which
//! what one does not want goes to the others. A count rises only into room that is there now, so the sum holds
//! even if a scale-in fails, or its tasks take long to leave. A member without a snapshot takes room, which can stop
//! the others' growth, but it takes nothing from their shares.

use std::collections::BTreeMap;

use super::request::{Decision, Request};
use super::share::share;
use crate::control::snapshot::{Allotment, Membership};

struct Member<'a> {
    index: usize,
    name: &'a str,
    desired: u32,
    surplus: u32,
    least: u32,
    wanted: u32,
    /// An overflow pair can use more, to start tasks on one side before it stops them on the other.
    usable: u32,
    urgency: f64,
}

/// `alone` is what each would get without its pool.
pub fn share_out(requests: &[Request], alone: &[Decision]) -> Vec<Option<Allotment>> {
    let mut allotments = vec![None; requests.len()];
    let mut pools: BTreeMap<(&str, u32, u32), Vec<Member>> = BTreeMap::new();
    for (index, (request, alone)) in requests.iter().zip(alone).enumerate() {
        match &request.snapshot.pool {
            Some(Membership::Of {
                pool,
                max_tasks,
                unseen,
            }) => {
                pools
                    .entry((pool, *max_tasks, *unseen))
                    .or_default()
                    .push(member(index, request, alone));
            }
            Some(Membership::Allotted(allotment)) => allotments[index] = Some(*allotment),
            None => {}
        }
    }
    for ((_, limit, unseen), mut members) in pools {
        members.sort_by(|a, b| b.urgency.total_cmp(&a.urgency).then(a.name.cmp(b.name)));
        let each = |of: fn(&Member) -> u32| Vec::from_iter(members.iter().map(of));
        let (desired, least) = (each(|member| member.desired), each(|member| member.least));
        let shares = share(limit, &[&least, &each(|member| member.wanted)]);
        let rights = share(limit, &[&shares, &each(|member| member.usable)]);

        let taken = members
            .iter()
            .map(|member| member.desired + member.surplus)
            .fold(unseen, u32::saturating_add);
        let owed = Vec::from_iter(
            least
                .iter()
                .zip(&shares)
                .map(|(&least, &share)| least.min(share)),
        );
        let possible = share(
            desired.iter().sum::<u32>() + limit.saturating_sub(taken),
            &[&desired, &owed, &shares, &rights],
        );
        for (place, member) in members.iter().enumerate() {
            // With all that it wants, a member is not short of anything.
            let share = if shares[place] < member.wanted {
                shares[place]
            } else {
                u32::MAX
            };
            allotments[member.index] = Some(Allotment {
                share,
                most: possible[place].min(rights[place]) + member.surplus,
            });
        }
    }
    allotments
}

fn member<'a>(index: usize, request: &Request<'a>, alone: &Decision) -> Member<'a> {
    let snapshot = request.snapshot;
    let desired = snapshot
        .targets
        .iter()
        .map(|target| target.tasks.desired)
        .sum();
    let steered = request
        .work
        .filter(|_| !snapshot.dry_run && !snapshot.is_paused());
    // A scale-in that is only held back is no claim.
    let needed = alone
        .needed
        .max(request.neediest.map_or(0, |(_, tasks)| tasks));
    let (least, wanted) = match steered {
        // Nobody will take tasks from these, so they are their shares.
        None if snapshot.dry_run => (desired, desired),
        None if snapshot.is_paused() => (alone.desired, alone.desired),
        // It keeps its tasks while its queue is unknown, but that takes nothing from the others' shares.
        None => (request.limits.least(), alone.desired),
        Some(_) if alone.desired > request.tasks.desired => (request.limits.least(), alone.desired),
        Some(_) => (
            request.limits.least(),
            alone.desired.min(needed).max(request.limits.least()),
        ),
    };
    Member {
        index,
        name: &snapshot.name,
        desired,
        surplus: request.tasks.surplus,
        least,
        wanted,
        usable: if snapshot.dry_run {
            wanted
        } else {
            alone.counts.iter().sum::<u32>().max(wanted)
        },
        urgency: steered.map_or(0.0, |work| work.demand.urgency),
    }
}
