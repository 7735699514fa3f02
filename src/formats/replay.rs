//! A record turned back into the snapshot that it was made from.

use super::record::{Decided, Record};
use crate::control::{Membership, Memory, Pace, Rules, Snapshot, Tier, plan};

impl Record {
    /// What this version decides from the record's readings.
    pub fn replay(&self) -> Option<Decided> {
        Some(plan(&[self.snapshot()?]).remove(0).decision.into())
    }

    /// The schedules and the target's own sizes are already applied to the recorded bounds.
    fn snapshot(&self) -> Option<Snapshot> {
        let situation = self.situation.as_ref()?;
        let (tick, startup_time) = (situation.estimate.tick, situation.estimate.startup_time);
        Some(Snapshot {
            name: self.service.clone(),
            now: self.time.as_second(),
            targets: situation
                .inputs
                .as_ref()
                .map(|inputs| inputs.targets.clone())
                .filter(|targets| (1..=2).contains(&targets.len()))?,
            tiers: self
                .earlier_queues
                .iter()
                .chain([self])
                .map(Self::tier)
                .collect::<Option<_>>()?,
            bounds: situation.bounds,
            schedules: Default::default(),
            sizes: None,
            pin: situation.claims.pin,
            cap: situation.claims.cap,
            pool: situation.claims.pool.map(Membership::Allotted),
            pace: Pace {
                tick,
                startup_time,
                launch_time: situation.readings.as_ref()?.launch_time,
            },
            cutoff: situation.cutoff,
            dry_run: self.dry_run,
            metrics_read: situation.metrics_read,
        })
    }

    fn tier(&self) -> Option<Tier> {
        let situation = self.situation.as_ref()?;
        let inputs = situation.inputs.as_ref()?;
        let memory = situation.readings.as_ref()?.memory(self.time.as_second());
        Some(Tier {
            queue: self.queue.clone(),
            rules: Rules {
                concurrency: if situation.rules.finds_concurrency {
                    1
                } else {
                    situation.rules.concurrency
                },
                ..situation.rules.clone()
            },
            sample: situation.sample(self.time.as_second()),
            outlook: situation.estimate.outlook.into(),
            memory: Memory {
                pool_was_short: inputs.pool_was_short,
                ..memory
            },
        })
    }
}
