//! The `wait` policy.
//!
//! What a promise takes depends on how much of a change in traffic the queue can absorb while new tasks start. That
//! is the *tightness*: 1 where no message may wait at all, and near 0 where messages may wait for many start-up times.
//! A tight promise needs Erlang C's spare workers, and some more, since real traffic is rougher than Poisson's. A loose
//! one needs fewer workers than the load, as long as the backlog stays short.
//!
//! The constants were fitted on days drawn from public traces. The manual's page on the model works an example.

use super::Demand;
use super::erlang::Steady;
use crate::control::estimate::Workload;
use crate::control::observation::Observation;
use crate::control::reason::Reason;
use crate::control::rules::Promise;
use crate::units::Seconds;

/// Workers for each unit of load, under the loosest promise and the tightest. More makes fewer messages late in a rise.
const LOOSEST: f64 = 0.75;
const TIGHTEST: f64 = 1.25;
/// For each unit of margin: workers for the load's square root, and workers that stand by for the usual load.
const SPARE: f64 = 0.7;
const STANDBY: f64 = 0.85;
/// The share of `max_wait` that a backlog may fill before it gets workers of its own, and in which they work off the
/// excess. With less, every clump of messages launches tasks.
const TOLERATED: f64 = 0.55;
/// The part of a task that is too little to launch one for, and to keep one for. The gap saves launches.
const NOT_LAUNCHED: f64 = 0.5;
const NOT_KEPT: f64 = 0.3;
/// Reaction times for which an earlier need still counts, under the tightest promise. It trades idle time for launches.
const PATIENCE: f64 = 2.0;

pub fn demand(seen: &Observation, workload: &Workload, promise: &Promise, load: f64, service_time: Seconds) -> Demand {
    let (reaction_time, max_wait) = (workload.reaction_time(), promise.max_wait);
    let tightness = reaction_time / (reaction_time + max_wait);
    let margin = workload.margin.map_or(0.0, |margin| margin.gained(promise));
    let in_tasks = |workers: f64, ignored: f64| (workers / seen.rules.workers(1) - ignored).ceil() as u32;
    let tasks = |workers: f64| in_tasks(workers, NOT_LAUNCHED);

    let for_load = |load: f64| {
        let erlang = Steady { load, service_time: service_time.0 }.fractional_workers(max_wait.0, promise.allowance());
        let spare = erlang - load + (TIGHTEST - LOOSEST) * load + SPARE * margin * load.sqrt();
        (LOOSEST * load + tightness * spare).max(0.0)
    };
    let mut workers = for_load(load);
    let mut reasons = vec![Reason::Steady { load, tasks: tasks(workers) }];
    let mut raise = |to: f64, reason: Reason| {
        if tasks(to) > tasks(workers) {
            reasons.push(reason);
        }
        workers = workers.max(to);
        workers
    };

    let rise = seen.outlook.rise * service_time * tightness;
    let rate = workload.arrival_rate().unwrap_or_default() + seen.outlook.rise;
    let steady = if rise > 0.0 { for_load(load + rise) } else { 0.0 };
    let steady = raise(steady, Reason::Forecast { rate, tasks: tasks(steady) });

    // Jobs beyond the steady workers are a backlog too, which matters where jobs are long.
    let backlog = workload.waiting + (workload.busy - steady).max(0.0);
    let excess = (backlog - load * (max_wait * TOLERATED / service_time)).max(0.0);
    let catch_up = steady + excess * (service_time / (max_wait * TOLERATED + service_time));
    raise(catch_up, Reason::CatchUp { excess, tasks: tasks(catch_up) });

    let standby = STANDBY * margin * tightness * workload.usual_load;
    raise(standby, Reason::Standby { usual_load: workload.usual_load, tasks: tasks(standby) });

    // A worker with no message is of use only as far as starting one later would take too long.
    let idle = workers * (reaction_time / max_wait).min(1.0);
    let mut useful = workload.busy + workload.waiting + idle;
    if workload.empties_between_ticks && !workload.backlog.has_waited(max_wait) {
        useful = useful.min(seen.rules.workers(seen.tasks.desired));
    }
    if tasks(useful) < tasks(workers) {
        reasons.push(Reason::EnoughForNow { tasks: tasks(useful) });
    }
    let workers = workers.min(useful);
    let (wanted, needed) = (tasks(workers), in_tasks(workers, NOT_KEPT));
    if needed > wanted && seen.tasks.desired > wanted {
        reasons.push(Reason::Keep { tasks: needed });
    }
    Demand::new(wanted, needed, reaction_time * (PATIENCE * tightness), reasons)
}
