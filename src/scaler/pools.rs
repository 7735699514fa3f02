//! Services that share a limit.
//!
//! Where they want more than it allows, each has a share: its minimum, and then an equal part of the rest, of which
//! what one does not want goes to the others. A count rises only into room that is there now, so the sum holds
//! even if a scale-in fails, or its tasks take long to leave.

use std::collections::BTreeMap;

use super::turn::{Decided, Turn};
use crate::control::Allotment;

pub fn share_out(turns: &mut [Turn<'_>]) {
    let mut pools: BTreeMap<(&str, u32), Vec<&mut Turn>> = BTreeMap::new();
    for turn in turns {
        if let Some(pool) = &turn.config.pool {
            pools.entry((&pool.name, pool.max_tasks)).or_default().push(turn);
        }
    }
    for ((_, limit), mut members) in pools {
        // So that overlapping ticks, which read alike, also share alike.
        members.sort_by(|a, b| {
            risk(b).total_cmp(&risk(a)).then_with(|| a.config.id.to_string().cmp(&b.config.id.to_string()))
        });
        let shares = shares(limit, &members.iter().map(|turn| claim(turn)).collect::<Vec<_>>());
        let mut room = limit.saturating_sub(members.iter().map(|turn| held(turn)).sum());
        for (turn, share) in members.into_iter().zip(shares) {
            let (held, wanted) = (held(turn), claim(turn).1);
            let most = share.min(held + room);
            room -= most.saturating_sub(held);
            // With all that it wants, a member is not short of anything.
            let share = if share < wanted { share } else { u32::MAX };
            turn.reconsider(|seen| seen.claims.pool = Some(Allotment { share, most }));
        }
    }
}

/// The longest wait, as a share of what is promised.
fn risk(turn: &Turn) -> f64 {
    let waited = turn.decided.as_ref().map(|decided| decided.outcome.workload.backlog.oldest_wait());
    waited.zip(turn.config.rules.promise()).map_or(0.0, |(waited, promise)| waited.0 / promise.max_wait.0.max(1.0))
}

/// The tasks that a member has or may get without a word from us. One that cannot be read may have its maximum.
fn held(turn: &Turn) -> u32 {
    let of_parts = turn.parts.iter().map(|part| part.tasks.desired.max(part.tasks.running)).sum();
    if turn.service.is_some() { of_parts } else { turn.config.whole_bounds().max }
}

/// The least and the most that a member is to get.
fn claim(turn: &Turn) -> (u32, u32) {
    match &turn.decided {
        Some(Decided { seen, outcome, .. })
            if !(turn.config.dry_run || turn.config.rules.paused || seen.tasks.paused_by_tag) =>
        {
            let least = seen.bounds.min.max(seen.claims.pin.map_or(0, |pin| pin.tasks));
            // A scale-in that is only held back is no claim.
            let decision = &outcome.decision;
            let wanted = if decision.desired > seen.tasks.desired {
                decision.desired
            } else {
                decision.desired.min(decision.needed)
            };
            (least, wanted.max(least))
        }
        _ => (held(turn), held(turn)),
    }
}

fn shares(limit: u32, claims: &[(u32, u32)]) -> Vec<u32> {
    let at_level = |level: u32| claims.iter().map(move |&(least, wanted)| level.clamp(least, wanted));
    let levels: Vec<u32> = (0..=claims.iter().map(|claim| claim.1).max().unwrap_or(0)).collect();
    let level = levels.partition_point(|&level| at_level(level).sum::<u32>() <= limit).saturating_sub(1) as u32;
    let mut left = limit.saturating_sub(at_level(level).sum());
    let rounded = at_level(level).zip(at_level(level + 1)).map(|(share, next)| {
        let extra = (next - share).min(left);
        left -= extra;
        share + extra
    });
    rounded.collect()
}
