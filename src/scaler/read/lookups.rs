//! Reads that are costly or rarely needed, spread over ticks. They fill the caches, and who has waited longest goes first.

use std::cell::RefCell;

use futures::StreamExt;
use futures::future::{join_all, join4, try_join_all};

use super::live::{Entry, Live};
use super::{history, stops};
use crate::config::ServiceConfig;
use crate::control::pace::DEFAULT_STARTUP_TIME;
use crate::control::{Guard, Plan, needs_protection_count};
use crate::failure::Answer;
use crate::scaler::cache::{AGAIN, Cache, Last, Worker};
use crate::scaler::cloud::{Cloud, Roster, Targets};

/// Services that are looked up for each second between ticks: for their guards, and for their start-up times. At up to
/// two calls each, that takes less than a third of ECS's rate for task look-ups.
const GUARDS_A_SECOND: f64 = 2.0;
const STARTUPS_A_SECOND: f64 = 0.5;
/// Seconds for which a count of protected tasks is good: where it follows the jobs, and where the agent protects all.
pub const PROTECTION: i64 = 75;
const PROTECTION_BY_AGENT: i64 = 300;
/// Seconds: the age from which a job may be an orphan, and the time between look-ups of the oldest task.
const ROSTER: i64 = 600;

/// As many of them as this tick has calls for.
fn affordable<'a, 'b>(
    mut due: Vec<&'a Live<'b>>,
    a_second: f64,
    last: fn(&Cache) -> Last,
    now: i64,
) -> Vec<&'a Live<'b>> {
    let elapsed = due
        .iter()
        .filter_map(|live| Some(now - live.cache.borrow().ticked.0?))
        .min()
        .unwrap_or(60);
    due.sort_by_key(|live| last(&live.cache.borrow()));
    due.truncate((elapsed.clamp(2, 60) as f64 * a_second) as usize);
    due
}

/// Start-up times, rosters and history.
pub async fn for_estimates(
    cloud: &impl Cloud,
    namespace: &str,
    fleet: &[Live<'_>],
    metrics_read: &[bool],
    now: i64,
) {
    let due = fleet.iter().filter(|live| startup_due(live, now)).collect();
    let startups = affordable(due, STARTUPS_A_SECOND, |cache| cache.tried_startup, now)
        .into_iter()
        .map(async |live| {
            let launches = live
                .log
                .unless_deferred(cloud.startup_times(live.config).await)
                .unwrap_or_default();
            let cache = &mut *live.cache.borrow_mut();
            let usual = cache.launch_time.or(cache.whole().memory.startup_time);
            // An overflow service stands in for pending tasks, and would wait ever longer if they counted.
            let measured = match live.config.overflow {
                Some(_) => launches.mean(),
                None => launches.mean_so_far(usual, now, live.config.rules.tuning),
            };
            cache.launch_time = measured.or(cache.launch_time);
            cache.tried_startup = Last(Some(now));
        });
    let due = fleet.iter().filter(|live| roster_due(live, now)).collect();
    let rosters = affordable(due, STARTUPS_A_SECOND, |cache| cache.tried_roster, now)
        .into_iter()
        .map(async |live| {
            live.log
                .unless_deferred(learn_roster(cloud, live.config, &live.cache, now).await);
        });
    let histories = history::read(cloud, namespace, fleet, metrics_read, now);
    join4(
        join_all(startups),
        join_all(rosters),
        histories,
        stops::read(cloud, namespace, fleet, now),
    )
    .await;
}

/// For a process that has no later tick to wait for. One that fails is due again once the queues have been read.
pub async fn first_rosters(cloud: &impl Targets, entries: &[Entry<'_>], now: i64) {
    let wanted = entries
        .iter()
        .filter(|entry| entry.config.knows_workers_by_host());
    let learn = wanted.map(async |Entry { config, cache, .. }| {
        if learn_roster(cloud, config, cache, now).await.is_err() {
            cache.borrow_mut().tried_roster = Last(None);
        }
    });
    join_all(learn).await;
}

/// To place workers by their hosts, and to tell an old job from an orphan.
fn roster_due(live: &Live, now: i64) -> bool {
    let (cache, Some(look)) = (live.cache.borrow(), &live.look) else {
        return false;
    };
    let tasks: u32 = live.targets.iter().map(|target| target.tasks.desired).sum();
    let has_old_job = look
        .whole()
        .and_then(|sample| sample.longest_job())
        .is_some_and(|age| age.0 > ROSTER as f64);
    let is_outdated = cache.roster.tasks != tasks && !cache.roster.hosts.is_empty();
    match (look.met_strangers, has_old_job) {
        (true, _) => cache
            .tried_roster
            .due(if is_outdated { 10 } else { 60 }, now),
        (false, true) => cache.tried_roster.due(ROSTER, now),
        (false, false) => false,
    }
}

async fn learn_roster(
    cloud: &impl Targets,
    config: &ServiceConfig,
    cache: &RefCell<Cache>,
    now: i64,
) -> Answer<()> {
    cache.borrow_mut().tried_roster = Last(Some(now));
    let each = try_join_all(config.targets().map(|target| cloud.roster(target))).await?;
    let with_tasks = || each.iter().filter(|own| own.tasks > 0);
    let roster = Roster {
        tasks: each.iter().map(|own| own.tasks).sum(),
        hosts: each.iter().flat_map(|own| own.hosts.clone()).collect(),
        // `None` is the least, so one that is unknown leaves the oldest unknown.
        oldest: with_tasks().map(|own| own.oldest).min().flatten(),
    };
    cache.borrow_mut().roster = roster.into();
    Ok(())
}

/// Once at first, and then only when there are new tasks to learn from.
fn startup_due(live: &Live, now: i64) -> bool {
    let (config, cache) = (live.config, &live.cache.borrow());
    let by_clock = !config.schedules.is_empty() || config.overflow.is_some();
    let wanted = config
        .rules
        .promise()
        .map_or(by_clock, |promise| promise.startup_time.is_none());
    let (tasks, tuning) = (live.targets[0].tasks, config.rules.tuning);
    let memory = &cache.whole().memory;
    let known = cache.launch_time.or(memory.startup_time);
    let lacks =
        |asked: u32| tuning.are_too_many_missing(asked.saturating_sub(tasks.running), asked);
    let launched = memory.scaled_out_at.is_some_and(|at| now - at < AGAIN);
    // A scale-out is measured once it is whole, and each minute once it has taken clearly longer than expected.
    let is_measurable = tasks.running > 0
        && (!lacks(tasks.desired) || known.is_none())
        && cache.tried_startup.due(AGAIN, now)
        && (cache.launch_time.is_none() || launched);
    let expected = known.unwrap_or_default().max(DEFAULT_STARTUP_TIME);
    let long_asked =
        memory.least_within(expected * tuning.clear_factor, now, |point| point.desired);
    let is_overdue = config.overflow.is_none()
        && launched
        && lacks(long_asked.min(tasks.desired))
        && cache.tried_startup.due(60, now);
    wanted && (is_measurable || is_overdue)
}

/// What the plans' guards lack. With `all`, nothing is left for a later tick.
pub async fn for_guards(
    cloud: &impl Targets,
    fleet: &[Live<'_>],
    plans: &[Plan],
    all: bool,
    now: i64,
) {
    // Where calls are scarce, it is better to finish some services than to begin every one.
    const AT_ONCE: usize = 16;
    let due = fleet
        .iter()
        .zip(plans)
        .filter(|(_, plan)| plan.lacks_stop_facts)
        .map(|(live, _)| live)
        .collect();
    let chosen = if all {
        due
    } else {
        affordable(due, GUARDS_A_SECOND, |cache| cache.tried_guard, now)
    };
    futures::stream::iter(chosen)
        .for_each_concurrent(AT_ONCE, |live| {
            learn_stop_facts(cloud, live, Last(Some(now)))
        })
        .await;
}

async fn learn_stop_facts(cloud: &impl Targets, live: &Live<'_>, now: Last) {
    live.cache.borrow_mut().tried_guard = now;
    for (index, config) in live.config.targets().enumerate() {
        let worker = || Worker::new(config, &live.targets[index]);
        let known = || live.cache.borrow().stops[index].facts_of(&worker());
        if known().timeout.is_none() {
            let answer = cloud.stop_facts(config, &live.targets[index]).await;
            let Some((facts, doubt)) = live.log.unless_deferred(answer) else {
                continue;
            };
            let stop = &mut live.cache.borrow_mut().stops[index];
            (stop.facts, stop.doubt, stop.read, stop.protected) =
                (Some((worker(), facts)), doubt, now, None);
        }
        let (stop, running, rules) = (known(), live.targets[index].tasks.running, &config.rules);
        if stop.protected_tasks.is_none() && needs_protection_count(rules, stop) && running > 0 {
            let Some(protected) = live
                .log
                .unless_deferred(cloud.protected_tasks(config).await)
            else {
                continue;
            };
            let good_for = match (protected, stop.has_agent(rules)) {
                // Workers that protect nothing while they have jobs will hardly begin to.
                (0, false) if rules.guard == Guard::Auto => AGAIN,
                (_, true) if protected >= running => PROTECTION_BY_AGENT,
                _ => PROTECTION,
            };
            live.cache.borrow_mut().stops[index].protected = Some((protected, now, good_for));
        }
    }
}
