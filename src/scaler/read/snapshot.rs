//! What was read and what the process remembers, put together for the core.

use super::live::Live;
use crate::config::ServiceConfig;
use crate::control::{Membership, Outlook, Pace, Rules, Snapshot, Target, Tier};
use crate::formats::tags::Overrides;
use crate::scaler::cache::{TierCache, Worker};
use crate::units::Seconds;

/// For each target.
pub fn overrides(live: &Live, now: i64) -> Vec<Overrides> {
    live.targets
        .iter()
        .map(|target| Overrides::read(&target.tags, live.config.whole_bounds().max, now))
        .collect()
}

pub fn snapshot(live: &Live, metrics_read: bool, pool: Option<Membership>, now: i64) -> Snapshot {
    let (config, cache, overrides) = (
        live.config,
        &mut *live.cache.borrow_mut(),
        overrides(live, now),
    );
    let pace = Pace::new(&config.rules, cache.launch_time, &cache.whole().memory, now);
    let target = |(index, own): (usize, &ServiceConfig)| {
        let mut tasks = live.targets[index].tasks;
        tasks.paused_by_tag |= overrides[index].paused;
        tasks.oldest = cache.roster.oldest.map(|at| Seconds::between(at, now));
        Target {
            tasks,
            bounds: own.bounds,
            stop: cache.stops[index].facts_of(&Worker::new(own, &live.targets[index])),
        }
    };
    let targets: Vec<Target> = config.targets().enumerate().map(target).collect();
    let tiers =
        live.tiers
            .iter()
            .zip(&mut cache.tiers)
            .enumerate()
            .map(|(index, (tier, cache))| Tier {
                queue: tier.promised_queue().map(ToString::to_string),
                rules: tier.rules.clone(),
                sample: live.sample(index),
                outlook: outlook(cache, &tier.rules, pace, now),
                memory: cache.memory.clone(),
            });
    Snapshot {
        name: config.id.to_string(),
        now,
        targets,
        tiers: tiers.collect(),
        bounds: config.whole_bounds(),
        schedules: config.schedules.clone(),
        sizes: live.targets[0].sizes,
        pin: overrides[0].pin,
        cap: overrides[0].cap,
        pool,
        pace,
        cutoff: config
            .start_by
            .as_ref()
            .map(|start_by| start_by.around(now)),
        dry_run: config.dry_run,
        metrics_read,
    }
}

fn outlook(cache: &mut TierCache, rules: &Rules, pace: Pace, now: i64) -> Outlook {
    let (Some(promise), Some(history)) = (rules.promise(), &mut cache.history) else {
        return Outlook::default();
    };
    history.learn(now, &cache.memory.minutes, rules.tuning);
    history.outlook(promise, pace, rules.tuning, now)
}
