//! Services that share a limit.
//!
//! Where they want more than it allows, each has a share: its minimum, and then an equal part of the rest, of which
//! what one does not want goes to the others. A count rises only into room that is there now, so the sum holds
//! even if a scale-in fails, or its tasks take long to leave. A member of which nothing is known is taken to run its
//! maximum. That can stop the others' growth, but takes nothing from their shares.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Decision, Request};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pool {
    pub name: String,
    /// For all its services together.
    pub max_tasks: u32,
    /// What the members may run whose entries cannot be read.
    pub unaccounted: u32,
}

/// A member's part of its pool.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Allotment {
    /// With more, it scales in, as far as its guard allows.
    pub share: u32,
    /// The most tasks that it may have, counting those that are stopping.
    pub most: u32,
}

struct Member {
    index: usize,
    /// The tasks that exist or are asked for.
    holds: u32,
    least: u32,
    wanted: u32,
    urgency: f64,
}

/// `alone` is what each would get without its pool.
pub fn share_out(requests: &[Request], alone: &[Option<Decision>]) -> Vec<Option<Allotment>> {
    let mut pools: BTreeMap<&str, (&Pool, Vec<Member>)> = BTreeMap::new();
    for (index, (request, alone)) in requests.iter().zip(alone).enumerate() {
        if let Some(pool) = request.pool {
            pools.entry(&pool.name).or_insert((pool, Vec::new())).1.push(member(index, request, alone.as_ref()));
        }
    }
    let mut allotments = vec![None; requests.len()];
    for (pool, mut members) in pools.into_values() {
        // The sort is stable, so overlapping ticks that read alike also share alike.
        members.sort_by(|a, b| b.urgency.total_cmp(&a.urgency));
        let held = members.iter().map(|member| member.holds).fold(pool.unaccounted, u32::saturating_add);
        let mut room = pool.max_tasks.saturating_sub(held);
        let shares = shares(pool.max_tasks, &members);
        for (member, share) in members.iter().zip(shares) {
            let growth = share.saturating_sub(member.holds).min(room);
            room -= growth;
            // With all that it wants, a member is not short of anything.
            let share = if share < member.wanted { share } else { u32::MAX };
            allotments[member.index] = Some(Allotment { share, most: member.holds + growth });
        }
        // What nobody wants lets an overflow pair start tasks on one side before it stops them on the other.
        for member in members.iter().filter(|member| requests[member.index].targets.len() > 1) {
            let extra = (member.wanted * 2).saturating_sub(member.holds).min(room);
            room -= extra;
            allotments[member.index].iter_mut().for_each(|allotment| allotment.most += extra);
        }
    }
    allotments
}

fn member(index: usize, request: &Request, alone: Option<&Decision>) -> Member {
    let Some(alone) = alone else {
        // A forced pin may have taken it past its maximum.
        let last_seen = request.memory.points.last().map_or(0, |point| point.desired.max(point.running));
        return Member { index, holds: request.limits.bounds.max.max(last_seen), least: 0, wanted: 0, urgency: 0.0 };
    };
    let holds = request.targets.iter().map(|target| target.tasks.desired.max(target.tasks.running)).sum();
    let Some((_, _, demand)) = request.work.filter(|_| !request.dry_run && !request.is_paused()) else {
        // Nobody will take tasks from it, so they are its share.
        let fixed = if request.dry_run { request.tasks().desired } else { alone.desired };
        return Member { index, holds, least: fixed, wanted: fixed, urgency: 0.0 };
    };
    let least = request.limits.bounds.min.max(request.limits.pin.map_or(0, |pin| pin.tasks)).min(alone.desired);
    // A scale-in that is only held back is no claim.
    let needed = alone.needed.max(request.neediest.map_or(0, |(_, tasks)| tasks));
    let wanted = if alone.desired > request.tasks().desired { alone.desired } else { alone.desired.min(needed) };
    Member { index, holds, least, wanted: wanted.max(least), urgency: demand.urgency }
}

/// The highest level up to which all can be filled. What rounding leaves goes to the first.
fn shares(limit: u32, members: &[Member]) -> Vec<u32> {
    let at_level = |level: u32| members.iter().map(move |member| level.clamp(member.least, member.wanted));
    let levels: Vec<u32> = (0..=members.iter().map(|member| member.wanted).max().unwrap_or(0)).collect();
    let level = levels.partition_point(|&level| at_level(level).sum::<u32>() <= limit).saturating_sub(1) as u32;
    let mut left = limit.saturating_sub(at_level(level).sum());
    let rounded = at_level(level).zip(at_level(level + 1)).map(|(share, next)| {
        let extra = (next - share).min(left);
        left -= extra;
        share + extra
    });
    rounded.collect()
}
