//! The `wait` policy: the fewest tasks that keep the promise.
//!
//! Two models each give a count, and the higher applies. Erlang C covers chance in steady traffic.
//! [`Deadlines`] covers what is not steady: a backlog, and a rate that moves before a task can start.
//! Both are asked twice. The count for a high chance of being late is the least to run; the count for
//! a low chance is the most to keep.

use super::deadlines::Deadlines;
use super::{LONGEST_LINGER, Proposal, from_depth};
use crate::control::erlang::Steady;
use crate::control::estimate::Arrivals;
use crate::control::{Depth, Promise, Reason, Situation};

/// The low chance of being late is this share of the high one. With exponential tails, halving a
/// chance takes `BAND` more standard deviations of margin.
const LOW_CHANCE: f64 = 0.5;
const BAND: f64 = 0.5;
/// A task is kept if it will be needed within this many reaction times: one to stop it and see the
/// effect, and one to get it back.
const KEEP_HORIZON: f64 = 2.0;
/// A task that is stopped and launched again wastes a start-up time, and exposes the promise meanwhile.
/// So an idle one is worth keeping for somewhat more than one, less whatever the queue can bridge.
const PATIENCE: f64 = 1.5;
/// With this many messages in a reaction time, 19 in 20 such times have one: traffic is a stream.
const STREAM: f64 = 3.0;
/// Where the queue can take up the slack, this share of the load is run in any case. It saves
/// launching the same tasks again for every backlog, and leaves them next to no idle time.
const BASE_LOAD: f64 = 0.8;

pub fn propose(promise: &Promise, situation: &Situation, depth: &Depth) -> Proposal {
    let Situation { estimate, tasks, .. } = situation;
    let reaction_time = situation.reaction_time();
    // With time to react, the queue is the reserve: a task launched on sight of a message is soon enough.
    let can_react = promise.max_wait >= reaction_time;
    let linger = if can_react { 0.0 } else { LONGEST_LINGER };
    let (Some(arrivals), Some(service_time)) = (estimate.arrivals, estimate.service_time) else {
        return from_depth::propose(promise, situation, linger);
    };
    let model = Model { deadlines: Deadlines { situation, promise, service_time }, can_react };
    let is_stream = |rate: f64| rate * reaction_time >= STREAM;
    let now = Arrivals { rate: if can_react && !is_stream(arrivals.rate) { 0.0 } else { arrivals.rate }, ..arrivals };
    // A rush needs more than a start: the tasks launched on sight of it must also have time to work it off.
    let can_catch_up = promise.max_wait >= estimate.tick + model.deadlines.soonest();
    let soon = Arrivals { rate: now.rate + if can_catch_up { 0.0 } else { estimate.outlook.rise }, ..now };

    let (at_least, mut reasons) = model.least(now, soon);
    let wakes_too_often = !can_react && estimate.outlook.waking_share > promise.allowance() * LOW_CHANCE;
    let keep = (model.steady(soon.rate, promise.allowance() * LOW_CHANCE))
        .max(model.tasks_for(soon, estimate.caution + BAND, KEEP_HORIZON * reaction_time))
        .max(u32::from(wakes_too_often || is_stream(soon.rate) || !depth.is_empty()));
    if at_least.max(keep) < tasks.desired {
        reasons.push(Reason::Keep { tasks: at_least.max(keep) });
    }
    let patience = PATIENCE * estimate.startup_time * (1.0 - promise.max_wait / reaction_time).max(0.0);
    Proposal { at_least, keep, patience, settling: estimate.startup_time + estimate.tick, linger, reasons }
}

struct Model<'a> {
    deadlines: Deadlines<'a>,
    can_react: bool,
}

impl Model<'_> {
    /// The count for the high chance of being late, with the reasons that raised it.
    fn least(&self, now: Arrivals, soon: Arrivals) -> (u32, Vec<Reason>) {
        let Deadlines { situation, promise, service_time } = self.deadlines;
        let (caution, horizon) = (situation.estimate.caution, situation.reaction_time());
        // A steady state suits a rate that lasts. What is new counts only for the part of the reaction
        // time that the queue cannot bridge; the deadlines below see all of it.
        let bridged = (promise.max_wait / horizon).min(1.0);
        let rate = now.rate - bridged * (now.rate - now.sustained).max(0.0);
        let (load, mut least) = (rate * service_time, self.steady(rate, promise.allowance()));
        let mut reasons = vec![match self.can_react {
            true => Reason::BaseLoad { load, tasks: least },
            false => Reason::Steady { load, tasks: least },
        }];
        let mut raise = |tasks: u32, reason: Reason| {
            if tasks > least {
                least = tasks;
                reasons.push(reason);
            }
        };
        let demand = self.deadlines.demand(now, caution, horizon);
        let (messages, within, tasks) = (demand.messages, demand.within, situation.rules.tasks(demand.workers));
        raise(
            tasks,
            if demand.expected {
                Reason::Reserve { messages, within, tasks }
            } else {
                Reason::Deadlines { messages, within, tasks }
            },
        );
        if soon.rate > now.rate {
            let tasks = self.tasks_for(soon, caution, horizon).max(self.steady(soon.rate, promise.allowance()));
            raise(tasks, Reason::Forecast { rate: soon.rate, tasks });
        }
        (least, reasons)
    }

    fn steady(&self, rate: f64, late: f64) -> u32 {
        let Deadlines { situation, promise, service_time } = self.deadlines;
        let load = rate * service_time;
        situation.rules.tasks(match self.can_react {
            true => (load * BASE_LOAD).floor(),
            false => f64::from(Steady { load, service_time }.workers(promise.max_wait, late)),
        })
    }

    fn tasks_for(&self, arrivals: Arrivals, caution: f64, horizon: f64) -> u32 {
        self.deadlines.situation.rules.tasks(self.deadlines.demand(arrivals, caution, horizon).workers)
    }
}
