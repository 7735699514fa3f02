//! The `wait` policy: the fewest tasks that keep the promise.
//!
//! Two models each give a count, and the higher applies. Erlang C covers chance in steady traffic, where the
//! promise leaves no time to react to it.
//! [`Deadlines`] covers what is not steady: a backlog, and a rate that moves before a task can start.
//! Both are asked twice. The count at the present caution is the least to run; the count at a little
//! more caution, and further ahead, is the most to keep.

use std::f64::consts::SQRT_2;

use super::deadlines::{Deadlines, Plan};
use super::erlang::Steady;
use super::proposal::{LONGEST_LINGER, Proposal};
use crate::control::reason::Reason;
use crate::control::workload::{Arrivals, neutral_caution};
use crate::units::{Rate, Seconds};

/// Messages in a reaction time from which traffic is a stream, and always has a task.
const STREAM: f64 = 5.0;

pub fn propose(model: &Deadlines, arrivals: Arrivals) -> Proposal {
    let Deadlines { evidence, queue, workload, promise, .. } = *model;
    let (tuning, outlook, reaction_time) = (evidence.tuning, evidence.seen.outlook, workload.reaction_time);
    // The share of the reaction time that messages can spend in the queue. With all of it, the queue is
    // the reserve: a task launched on sight of a message is soon enough.
    let bridged = (promise.max_wait / reaction_time).min(1.0);
    let can_react = bridged == 1.0;
    let linger = if can_react { Seconds::ZERO } else { LONGEST_LINGER };
    let is_stream = |rate: Rate| rate * reaction_time >= STREAM;
    // A smoothed rate never quite reaches zero, and must have before the last task is due to go.
    let gone =
        queue.quiet_for.is_some_and(|quiet| quiet >= LONGEST_LINGER * 0.5) || (can_react && !is_stream(arrivals.rate));
    let rate = if gone { Rate::ZERO } else { arrivals.rate };
    // A rush needs more than a start: the tasks launched on sight of it must also have time to work it off.
    let can_catch_up = promise.max_wait >= evidence.tick + model.soonest();
    let rise = if can_catch_up { Rate::ZERO } else { outlook.rise };

    let steered = workload.caution - neutral_caution(promise);
    let rush = outlook.rush * (tuning.rush_scale * (steered * tuning.rush_steering).exp())
        + arrivals.sustained * (tuning.rush_floor * steered.max(0.0));
    // The more of a rush the queue can hold, the less of it needs tasks, and the later it needs them.
    let (rush, spread) = (rush * (1.0 - bridged).powi(2), arrivals.spread * tuning.spread_scale);
    let now = Plan { rate, spread, rush, caution: workload.caution, horizon: reaction_time };
    let steady = |rate: Rate, more_caution: f64| {
        let load = rate * model.service_time;
        // With exponential tails, a standard deviation of margin takes this much off the chance of being late.
        let late = (promise.allowance() * (-SQRT_2 * tuning.erlang_steering * (steered + more_caution)).exp()).min(0.9);
        match can_react {
            true => 0,
            false => evidence
                .rules
                .tasks(Steady { load, service_time: model.service_time.0 }.workers(promise.max_wait.0, late).into()),
        }
    };
    let tasks_for = |plan: Plan| evidence.rules.tasks(model.demand(plan).workers);

    // A steady state suits a rate that lasts. What is new counts only for the part of the reaction time
    // that the queue cannot bridge; the deadlines see all of it.
    let lasting = rate - (rate - arrivals.sustained).max(Rate::ZERO) * bridged;
    let mut at_least = steady(lasting, 0.0);
    let load = lasting * model.service_time;
    let mut reasons = Vec::from_iter((!can_react).then_some(Reason::Steady { load, tasks: at_least }));
    let mut raise = |tasks: u32, reason: Reason| {
        if tasks > at_least || reasons.is_empty() {
            at_least = tasks;
            reasons.push(reason);
        }
    };
    let demand = model.demand(now);
    let (messages, within, tasks) = (demand.messages, demand.within, evidence.rules.tasks(demand.workers));
    raise(
        tasks,
        match demand.expected {
            true => Reason::Reserve { messages, within, tasks },
            false => Reason::Deadlines { messages, within, tasks },
        },
    );
    let soon = Plan { rate: rate + rise, ..now };
    if rise > Rate::ZERO {
        let tasks = tasks_for(soon).max(steady(soon.rate, 0.0)).max(evidence.rules.tasks(rise * model.service_time));
        raise(tasks, Reason::Forecast { rate: soon.rate, tasks });
    }

    let wakes_too_often = !can_react && outlook.waking_share > promise.allowance() / 2.0;
    let wary = Plan { caution: soon.caution + tuning.band, horizon: reaction_time * tuning.keep_horizon, ..soon };
    let keep =
        tasks_for(wary).max(steady(soon.rate, tuning.band)).max(u32::from(wakes_too_often || is_stream(soon.rate)));
    if at_least.max(keep) < evidence.seen.tasks.desired {
        reasons.push(Reason::Keep { tasks: at_least.max(keep) });
    }
    let patience = workload.startup_time * (tuning.patience * (1.0 - bridged));
    Proposal { at_least, keep, patience, linger, reasons }
}
