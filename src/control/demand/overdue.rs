//! Lateness overrules the model. Whichever figure is wrong, a backlog that is late and not clearing needs more tasks.

use super::band::Demand;
use crate::control::estimate::Workload;
use crate::control::observation::Observation;
use crate::control::reason::Reason;
use crate::control::rules::Promise;
use crate::units::{MINUTE, Rate, Seconds};

pub fn overrule(seen: &Observation, workload: &Workload, promise: &Promise, demand: &mut Demand) {
    let waited = workload.backlog.oldest_wait().max(beyond_the_cap(seen));
    let Some(lately) = seen.memory.covering(MINUTE, seen.now) else {
        return;
    };
    let has_stood = workload.waiting > 0.0 && lately.iter().all(|point| point.waiting > 0.0);
    let clearing = Rate::of(lately[0].waiting - workload.waiting, seen.age(lately[0].at));
    let patience =
        promise.max_wait + seen.reaction_time() + workload.service_time.unwrap_or_default();
    if !has_stood
        || waited <= promise.max_wait
        || clearing * (patience * seen.rules.tuning.clears_within) >= workload.waiting
    {
        return;
    }

    // The last step first gets the time to start, and a minute to show its effect.
    let (tasks, settling) = (seen.tasks, seen.pace.startup_time + MINUTE);
    let is_settled = tasks.running >= tasks.desired
        && seen
            .memory
            .scaled_out_at
            .is_none_or(|at| seen.age(at) >= settling);
    let step = if is_settled {
        (f64::from(tasks.desired) * seen.rules.tuning.overdue_step).ceil() as u32
    } else {
        tasks.desired
    };
    let count = step.min(
        seen.rules
            .tasks(workload.busy + workload.waiting)
            .max(tasks.desired),
    );
    if count > demand.wanted {
        (demand.wanted, demand.needed) = (count, demand.needed.max(count));
        demand.reasons.push(Reason::Overdue {
            waited,
            tasks: count,
        });
    }
}

/// While a count is cut short, nothing shows that any message has begun in its turn.
fn beyond_the_cap(seen: &Observation) -> Seconds {
    let capped = seen
        .memory
        .points
        .iter()
        .rev()
        .take_while(|point| seen.reading.is_capped && point.waiting >= seen.reading.waiting);
    capped
        .last()
        .map_or(Seconds::ZERO, |point| seen.age(point.at))
}
