//! Tasks that are running but still loading, and so take no messages yet.

use super::output::traffic;
use crate::control::memory::Point;
use crate::control::observation::Observation;
use crate::control::tuning::Mechanism;
use crate::units::{MINUTE, Seconds};

/// Returns true if tasks that should be ready have taken none of the backlog for a minute: the new ones, or all of them.
pub fn are_loading(seen: &Observation) -> bool {
    let tuning = seen.rules.tuning;
    let (Some(now), Some(last_minute)) = (
        seen.tasks_holding_messages(),
        seen.memory.covering(MINUTE, seen.now),
    ) else {
        return false;
    };
    if !tuning.has(Mechanism::Loading) || !seen.is_saturated() {
        return false;
    }
    let holding = last_minute
        .iter()
        .map(|point| point.in_flight / seen.concurrency.0)
        .fold(now, f64::max);
    if holding * tuning.clear_factor >= f64::from(seen.ready_tasks()) {
        return false;
    }

    // Workers that delete each message on receipt never hold any, so some task must have held them lately.
    let were_full = |point: &Point| {
        point.running > 0
            && point.in_flight * tuning.clear_factor >= point.concurrency.workers(point.running)
    };
    let held_lately = seen.lately(tuning.longest_boot).any(were_full);
    let is_stated = seen
        .rules
        .promise()
        .is_some_and(|promise| promise.service_time.is_some());
    let are_all_new = seen.fewest_tasks(tuning.longest_boot) == 0
        && traffic(seen).is_none_or(|rate| rate.0 == 0.0);
    held_lately || (are_all_new && !is_stated)
}

/// Returns the time from when a task is running until it takes messages.
///
/// It shows when clearly more tasks hold messages than a minute ago: those had been running for that long.
pub fn learn(seen: &Observation) -> Seconds {
    measure(seen).unwrap_or(seen.memory.boot_time)
}

fn measure(seen: &Observation) -> Option<Seconds> {
    let tuning = seen.rules.tuning;
    let holding = |point: &Point| point.in_flight / seen.concurrency.0;
    let now = seen.tasks_holding_messages()?;
    let before = seen.memory.covering(MINUTE, seen.now)?.first()?;
    let has_jumped = before.saturated == 1.0
        && holding(before) > 0.0
        && now >= holding(before) * tuning.clear_factor;
    // Tasks that hold as little each as before have only grown in number.
    let share = now / f64::from(seen.tasks.running);
    let are_as_before = share * tuning.clear_factor < 1.0
        && share <= holding(before) / f64::from(before.running) * (1.0 + tuning.tolerance);
    if !has_jumped || are_as_before || !tuning.has(Mechanism::Loading) {
        return None;
    }

    let level = (now + holding(before)) / 2.0;
    let points = seen.memory.unbroken(seen.now);
    let too_few = points
        .iter()
        .rposition(|point| f64::from(point.running) < level)?;
    let since_running = &points[too_few + 1..];
    let idle = since_running.partition_point(|point| holding(point) < level);
    let began = since_running.get(idle).map_or(seen.now, |point| point.at);
    let running = since_running.first().map_or(seen.now, |point| point.at);
    let time = Seconds::between(running, began);

    // Workers that rest or poll in rounds hold now more and now fewer, and may jump by chance.
    if !points[too_few..].is_sorted_by_key(|point| point.in_flight) {
        return None;
    }
    // Without a backlog throughout, the tasks may have been ready and found nothing to take.
    let had_work = since_running[..idle]
        .iter()
        .all(|point| point.saturated == 1.0);
    let is_measured = had_work && time <= tuning.longest_boot;
    Some(if is_measured {
        time
    } else {
        time.min(seen.memory.boot_time)
    })
}
