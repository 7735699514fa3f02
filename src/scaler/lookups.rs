//! Reads that are costly or rarely needed, spread over ticks. Who has waited longest goes first.

use futures::StreamExt;
use futures::future::{join, join_all};

use super::cache::Last;
use super::managed::Managed;
use super::{Cloud, history};
use crate::config::limits;
use crate::control::needs_protection_count;
use crate::failure::Answer;
use crate::units::Seconds;

/// Services that are looked up for each second between ticks: for their guards, and for their start-up times. At up to
/// two calls each, that takes less than a third of ECS's rate for task look-ups.
const GUARDS_A_SECOND: f64 = 2.0;
const STARTUPS_A_SECOND: f64 = 0.5;
/// Seconds before a look-up is repeated, or tried again after a failure.
pub const AGAIN: i64 = 900;
/// Seconds for which a count of protected tasks is good: where it follows the jobs, and where the agent protects all.
const PROTECTION: i64 = 75;
const PROTECTION_BY_AGENT: i64 = 300;
/// The newest tasks that are averaged, and the number of tasks that the earlier figure counts for.
const NEWEST_TASKS: usize = 20;
const EARLIER_WEIGHT: f64 = 2.0;

/// The services for which something is due, as far as this tick has calls for them.
fn chosen<'a, 'b>(
    fleet: &'a mut [Managed<'b>],
    (a_second, all): (f64, bool),
    due: fn(&Managed) -> bool,
    last: fn(&Managed) -> Last,
) -> Vec<&'a mut Managed<'b>> {
    let elapsed = fleet.iter().filter_map(|managed| Some(managed.now - managed.cache.ticked.0?)).min().unwrap_or(60);
    let mut chosen: Vec<_> = fleet.iter_mut().filter(|managed| !managed.services.is_empty() && due(managed)).collect();
    chosen.sort_by_key(|managed| last(managed));
    chosen.truncate(if all { usize::MAX } else { (elapsed.clamp(2, 60) as f64 * a_second) as usize });
    chosen
}

/// Start-up times and history.
pub async fn for_estimates(cloud: &impl Cloud, namespace: &str, fleet: &mut [Managed<'_>]) {
    let due: Vec<_> = chosen(fleet, (STARTUPS_A_SECOND, false), startup_due, |managed| managed.cache.tried_startup);
    let configs: Vec<_> = due.into_iter().map(|managed| managed.config).collect();
    let startups = join_all(configs.iter().map(|config| cloud.startup_times(config)));
    let (startups, ()) = join(startups, history::read(cloud, namespace, fleet)).await;
    for (config, answer) in configs.into_iter().zip(startups) {
        fleet
            .iter_mut()
            .filter(|managed| managed.config.id == config.id)
            .for_each(|managed| learn_startup(managed, answer.clone()));
    }
}

/// Once at first, and then only when there are new tasks to learn from.
fn startup_due(managed: &Managed) -> bool {
    let (config, cache, now) = (managed.config, &managed.cache, managed.now);
    let by_clock = !config.schedules.is_empty() || config.overflow.is_some();
    let wanted = config.rules.promise().map_or(by_clock, |promise| promise.startup_time.is_none());
    let launched = || cache.whole().memory.scaled_out_at.is_some_and(|at| now - at < AGAIN);
    wanted
        && managed.services[0].tasks.running > 0
        && cache.tried_startup.due(AGAIN, now)
        && (cache.launch_time.is_none() || launched())
}

fn learn_startup(managed: &mut Managed, answer: Answer<Vec<Seconds>>) {
    managed.cache.tried_startup = Last(Some(managed.now));
    let times = managed.unless_deferred(answer).unwrap_or_default().into_iter().map(|time| time.0);
    let times: Vec<f64> = times.filter(|time| limits::STARTUP_TIME.contains(time)).take(NEWEST_TASKS).collect();
    if !times.is_empty() {
        let (earlier, weight) = managed.cache.launch_time.map_or((0.0, 0.0), |earlier| (earlier.0, EARLIER_WEIGHT));
        managed.cache.launch_time =
            Some(Seconds((times.iter().sum::<f64>() + earlier * weight) / (times.len() as f64 + weight)));
    }
}

/// What the guards lack, for the services that may scale in. With `all`, nothing is left for a later tick.
pub async fn for_guards(cloud: &impl Cloud, fleet: &mut [Managed<'_>], all: bool) {
    // Where calls are scarce, it is better to finish some services than to begin every one.
    const AT_ONCE: usize = 16;
    let due = chosen(fleet, (GUARDS_A_SECOND, all), guard_due, |managed| managed.cache.tried_guard);
    futures::stream::iter(due).for_each_concurrent(AT_ONCE, |managed| learn_stop_facts(cloud, managed)).await;
}

fn guard_due(managed: &Managed) -> bool {
    let Some(whole) = managed.assessed.last() else { return false };
    let desired: u32 = managed.targets.iter().map(|target| target.tasks.desired).sum();
    let may_fall = whole.demand.keep.max(managed.limits.bounds.min) < desired
        || managed.cache.pool_was_short
        || managed.config.pool.is_some();
    let lacks = |target: usize| {
        let stop = managed.stop_facts(target);
        managed.targets[target].tasks.running > 0
            && stop.protected_tasks.is_none()
            && needs_protection_count(&managed.config.rules, stop)
    };
    let working = whole.workload.quiet_for.is_none() || whole.reading.taken.is_none();
    may_fall && working && !managed.config.rules.paused && (0..managed.targets.len()).any(lacks)
}

async fn learn_stop_facts(cloud: &impl Cloud, managed: &mut Managed<'_>) {
    let (now, rules) = (Last(Some(managed.now)), &managed.config.rules);
    managed.cache.tried_guard = now;
    for (index, config) in managed.config.targets().enumerate() {
        if managed.stop_facts(index).timeout.is_none() {
            let answer = cloud.stop_facts(config, &managed.services[index]).await;
            let Some((facts, doubt)) = managed.unless_deferred(answer) else { continue };
            let worker = managed.worker(index);
            let stop = &mut managed.cache.stops[index];
            (stop.facts, stop.doubt, stop.read, stop.protected) = (Some((worker, facts)), doubt, now, None);
        }
        let (stop, running) = (managed.stop_facts(index), managed.targets[index].tasks.running);
        if stop.protected_tasks.is_none() && needs_protection_count(rules, stop) && running > 0 {
            let Some(protected) = managed.unless_deferred(cloud.protected_tasks(config).await) else { continue };
            let good_for = match (protected, stop.has_agent(rules)) {
                // Workers that protect nothing while they have jobs will hardly begin to.
                (0, false) if rules.guard == crate::control::Guard::Auto => AGAIN,
                (_, true) if protected >= running => PROTECTION_BY_AGENT,
                _ => PROTECTION,
            };
            managed.cache.stops[index].protected = Some((protected, now, good_for));
        }
        managed.targets[index].stop = managed.stop_facts(index);
    }
}
