//! The `wait` policy.
//!
//! What a promise takes depends on how much of a change in traffic the queue can absorb while new tasks start. That
//! is the *tightness*: 1 where no message may wait at all, and near 0 where messages may wait for many start-up times.
//! A tight promise needs Erlang C's spare workers, and some more, since real traffic is rougher than Poisson's. A loose
//! one needs fewer workers than the load, as long as the backlog stays short.
//!
//! The constants were fitted on days drawn from public traces. The manual's page on the model works an example.

use super::band::Demand;
use super::erlang::Steady;
use crate::control::estimate::Workload;
use crate::control::observation::Observation;
use crate::control::reason::Reason;
use crate::control::rules::Promise;
use crate::units::Seconds;

/// Workers for each unit of load, under the loosest promise and the tightest. More makes fewer messages late in a rise.
const LOOSEST: f64 = 0.72;
const TIGHTEST: f64 = 1.17;
/// Workers for each unit of margin and of the load's square root.
const SPARE: f64 = 0.9;
/// A backlog gets workers of its own once it fills this share of `max_wait`, less this share of the tick for which it
/// will grow unseen. Any sooner, and every clump of messages launches tasks.
const TOLERATED: (f64, f64) = (0.72, 0.15);
/// A short backlog takes a less certain time to do than a long one. So it is tolerated less, by this many of its
/// standard deviations for each unit of the percentile's margin and the gained one together.
const DEVIATIONS: f64 = 0.75;
/// The excess is worked off in this share of `max_wait`, plus this share of a job. Sooner costs launches.
const CATCH_UP: (f64, f64) = (0.85, 0.3);
/// Reaction times for which an earlier need still counts, under the loosest promise and the tightest. It trades idle
/// time for launches. With none, a wavering count would stop tasks before they have started.
const PATIENCE: (f64, f64) = (0.6, 2.2);

pub fn demand(seen: &Observation, workload: &Workload, promise: &Promise, load: f64, service_time: Seconds) -> Demand {
    let (reaction_time, max_wait) = (seen.pace.reaction_time(), promise.max_wait);
    let tightness = reaction_time / (reaction_time + max_wait);
    let margin = workload.margin.map_or(0.0, |margin| margin.gained(promise));
    let tasks = |workers: f64| (workers / seen.rules.workers(1)).round() as u32;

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
    let in_time = load * ((max_wait * TOLERATED.0 - seen.pace.tick * TOLERATED.1) / service_time).max(0.0);
    let tolerated = in_time - DEVIATIONS * workload.margin.map_or(0.0, |margin| margin.0) * in_time.sqrt();
    let excess = (backlog - tolerated.max(0.0)).max(0.0);
    let catch_up = steady + excess * (service_time / (max_wait * CATCH_UP.0 + service_time * CATCH_UP.1));
    raise(catch_up, Reason::CatchUp { excess, tasks: tasks(catch_up) });

    let standby = margin * tightness * workload.usual_load;
    raise(standby, Reason::Standby { usual_load: workload.usual_load, tasks: tasks(standby) });

    // A worker with no message is of use only as far as starting one later would take too long.
    // It also needs a message to come in that time, which a single batch of long jobs does not promise.
    let may_come = 2.0 * (load + rise) * (reaction_time / service_time) + 2.0 * load.sqrt();
    let idle = (workers * (reaction_time / max_wait).min(1.0)).min(may_come.max(standby).max(2.0 * rise));
    let mut useful = workload.busy + workload.waiting + idle;
    if workload.empties_between_ticks && !workload.backlog.has_waited(max_wait) {
        useful = useful.min(seen.rules.workers(seen.tasks.desired));
    }
    if tasks(useful) < tasks(workers) {
        reasons.push(Reason::EnoughForNow { tasks: tasks(useful) });
    }
    let wanted = tasks(workers.min(useful));
    Demand::new(wanted, wanted, reaction_time * (PATIENCE.0 + (PATIENCE.1 - PATIENCE.0) * tightness), reasons)
}
