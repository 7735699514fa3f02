//! A record turned back into the snapshot that it was made from.

use super::record::{Record, RecordedDecision};
use crate::control::{Membership, Pace, Snapshot, TierSnapshot, plan};

impl Record {
    /// Returns what this version decides from the record's inputs, or `None` if it lacks some.
    pub fn replay(&self) -> Option<RecordedDecision> {
        Some(plan(&[self.snapshot()?]).remove(0).decision.into())
    }

    /// Returns the snapshot that the record was made from, or `None` if it lacks some inputs.
    pub fn snapshot(&self) -> Option<Snapshot> {
        let situation = self.situation.as_ref()?;
        let targets = &situation.inputs.as_ref()?.targets;
        if !matches!(targets[..], [_] | [_, _]) {
            return None;
        }
        Some(Snapshot {
            name: self.service.clone(),
            now: self.time.as_second(),
            targets: targets.clone(),
            tiers: self.tiers().map(Self::tier).collect::<Option<_>>()?,
            // The schedules and the target's own sizes are already applied to the recorded bounds.
            bounds: situation.bounds,
            schedules: Default::default(),
            sizes: None,
            pin: situation.claims.pin,
            cap: situation.claims.cap,
            pool: situation.claims.pool.map(Membership::Allotted),
            pace: Pace {
                tick: situation.estimate.tick,
                startup_time: situation.estimate.startup_time,
                launch_time: situation.readings.as_ref()?.launch_time,
            },
            cutoff: situation.cutoff,
            dry_run: self.dry_run,
            metrics_read: situation.metrics_read,
        })
    }

    /// Returns the tier that this record is about.
    fn tier(&self) -> Option<TierSnapshot> {
        let now = self.time.as_second();
        let situation = self.situation.as_ref()?;
        let mut memory = situation.readings.as_ref()?.memory(now);
        memory.pool_was_short = situation.inputs.as_ref()?.pool_was_short;
        let mut rules = situation.rules.clone();
        // The record shows the learnt concurrency in place of the one that the entry leaves out.
        if rules.finds_concurrency {
            rules.concurrency = 1;
        }
        Some(TierSnapshot {
            queue: self.queue.clone(),
            rules,
            sample: situation.sample(now),
            outlook: situation.estimate.outlook,
            memory,
        })
    }
}
