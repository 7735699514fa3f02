//! Lateness overrules the model. Whichever figure is wrong, a backlog that is late and not clearing needs more tasks.

use super::band::Demand;
use crate::control::estimate::{Workload, wait_at_end};
use crate::control::observation::Observation;
use crate::control::reason::Reason;
use crate::control::rules::Promise;
use crate::units::{MINUTE, Rate, Seconds};

pub fn overrule(seen: &Observation, workload: &Workload, promise: &Promise, demand: &mut Demand) {
    let waited = workload.backlog.oldest_wait().max(by_counters(seen)).max(beyond_the_cap(seen));
    let Some(lately) = seen.memory.covering(MINUTE, seen.now) else { return };
    let has_stood = workload.waiting > 0.0 && lately.iter().all(|point| point.waiting > 0.0);
    let clearing = Rate::of(lately[0].waiting - workload.waiting, seen.age(lately[0].at));
    let patience = promise.max_wait + seen.reaction_time() + workload.service_time.unwrap_or_default();
    if !has_stood
        || waited <= promise.max_wait
        || clearing * (patience * seen.rules.tuning.clears_within) >= workload.waiting
    {
        return;
    }

    // The last step first gets the time to start, and a minute to show its effect.
    let (tasks, settling) = (seen.tasks, seen.pace.startup_time + MINUTE);
    let is_settled =
        tasks.running >= tasks.desired && seen.memory.scaled_out_at.is_none_or(|at| seen.age(at) >= settling);
    let step = if is_settled {
        (f64::from(tasks.desired) * seen.rules.tuning.overdue_step).ceil() as u32
    } else {
        tasks.desired
    };
    let count = step.min(seen.rules.tasks(workload.busy + workload.waiting).max(tasks.desired));
    if count > demand.wanted {
        (demand.wanted, demand.needed) = (count, demand.needed.max(count));
        demand.reasons.push(Reason::Overdue { waited, tasks: count });
    }
}

/// The longest wait as of the newest counted minute. Unlike the backlog's ages, it does not rest on the service time.
fn by_counters(seen: &Observation) -> Seconds {
    let counted =
        &seen.minutes[..seen.minutes.iter().rposition(|minute| minute.sent.is_some()).map_or(0, |last| last + 1)];
    let Some(newest) = counted.last().filter(|_| seen.reading.oldest_age.is_none()) else { return Seconds::ZERO };
    let since = &seen.memory.points[seen.memory.points.partition_point(|point| point.at < newest.end())..];
    let least_waiting = since.iter().map(|point| point.waiting).fold(seen.reading.waiting, f64::min);
    wait_at_end(counted, least_waiting).min(seen.memory.watched_for(seen.now))
}

/// While a count is cut short, nothing shows that any message has begun in its turn.
fn beyond_the_cap(seen: &Observation) -> Seconds {
    let capped = seen
        .memory
        .points
        .iter()
        .rev()
        .take_while(|point| seen.reading.is_capped && point.waiting >= seen.reading.waiting);
    capped.last().map_or(Seconds::ZERO, |point| seen.age(point.at))
}
