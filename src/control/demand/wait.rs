//! The `wait` policy. The manual's page on the model works an example.
//!
//! 1. The load is the work that arrives, smoothed, plus its trend where that stands out from chance.
//! 2. Erlang C and a margin give the spare workers, as far as the promise is too tight to wait for new tasks.
//! 3. The backlog is steered towards a share of what the promise allows, by sparing launches more than by stopping tasks.
//! 4. The margin starts cautious, rises with lateness and falls slowly. With it, some of the usual load stands by.
//! 5. The count rises at once, and falls to what the last minute wanted.
//!
//! The *tightness* is 1 where no message may wait at all, and near 0 where messages may wait for many start-up times.

use std::cmp::Ordering;

use super::band::Demand;
use super::deadline::most_pressing;
use super::erlang::Steady;
use crate::control::estimate::{Load, Workload};
use crate::control::observation::Observation;
use crate::control::reason::Reason;
use crate::control::rules::Promise;
use crate::control::tuning::Mechanism;
use crate::units::Seconds;

pub fn demand(
    seen: &Observation,
    workload: &Workload,
    promise: &Promise,
    Load {
        smoothed: load,
        trend,
        ..
    }: Load,
    service_time: Seconds,
) -> Demand {
    let tuning = seen.rules.tuning;
    let concurrency = workload.concurrency;
    let reaction_time = seen.reaction_time();
    // Under a long promise the load remembers a batch for hours, and that is no reason to stand ready for the cutoff.
    let has_ended = workload
        .quiet_for
        .is_some_and(|quiet| quiet >= seen.recent());
    let max_wait = if has_ended {
        promise.max_wait
    } else {
        seen.allowed_wait(promise.max_wait, Seconds::ZERO)
    };
    let tightness = reaction_time / (reaction_time + max_wait);
    let margin = workload
        .margin
        .map_or(0.0, |margin| margin.for_sizing(promise, tuning));
    let tasks = |workers: f64| concurrency.nearest_tasks(workers);

    let with_spares = |load: f64| {
        let erlang = Steady {
            load,
            service_time: service_time.0,
        }
        .fractional_workers(max_wait.0, promise.allowance());
        (load + tightness * (erlang - load + tuning.spare * margin * load.sqrt())).max(0.0)
    };
    let ahead = load + trend;
    let mut steady = with_spares(ahead);
    let mut reasons = vec![Reason::Steady {
        load: ahead,
        tasks: tasks(steady),
    }];
    // The forecast's messages are of the length that the last day's were.
    let usual_length = seen
        .outlook
        .usual
        .filter(|rate| rate.0 > 0.0)
        .map(|rate| Seconds(workload.usual_load / rate.0));
    let rise = seen.outlook.rise * usual_length.unwrap_or(service_time) * tightness;
    let forecast = if rise > trend {
        with_spares(load + rise)
    } else {
        0.0
    };
    if tasks(forecast) > tasks(steady) {
        let rate = workload.arrival_rate().unwrap_or_default() + seen.outlook.rise;
        reasons.push(Reason::Forecast {
            rate,
            tasks: tasks(forecast),
        });
    }
    steady = steady.max(forecast);

    // Jobs beyond the steady workers are a backlog too, which matters where jobs are long.
    // New tasks come too late for a message that is in a worker's hand, so it counts twice.
    // Waits in batches scatter, so that the promised share of them is several times the mean.
    let in_batches = workload.excess.prefetched * (-promise.allowance().ln() - 1.0).max(0.0);
    let backlog =
        workload.waiting + seen.reading.in_hand + in_batches + (workload.busy - steady).max(0.0);
    let aim = load * (max_wait / service_time) * tuning.aim * (-tuning.caution * margin).exp();
    let excess = backlog - aim;
    // A backlog cannot be steered faster than its source shows it.
    let catch_up = max_wait * tuning.catch_up + service_time + seen.reading.lag;
    let steered = |share: f64| steady + share * excess * (service_time / catch_up);
    let mut workers = if excess > 0.0 {
        steered(1.0)
    } else if seen.reading.is_capped {
        steady
    } else {
        // A task that is stopped to let the backlog grow has to be launched again once it has.
        let kept = concurrency
            .workers(seen.tasks.desired)
            .min(steady - concurrency.workers(1));
        steered(tuning.ease).max(kept).max(0.0)
    };
    match tasks(workers).cmp(&tasks(steady)) {
        Ordering::Greater => reasons.push(Reason::CatchUp {
            excess,
            tasks: tasks(workers),
        }),
        Ordering::Less => reasons.push(Reason::RoomToWait {
            messages: -excess,
            tasks: tasks(workers),
        }),
        Ordering::Equal => {}
    }

    // The aim supposes that the backlog came little by little, but a batch is all of one age.
    if let Some(due) = most_pressing(seen, workload, promise.max_wait, service_time)
        .filter(|due| due.workers > workers)
    {
        if tasks(due.workers) > tasks(workers) {
            reasons.push(Reason::Deadlines {
                messages: due.messages,
                within: due.within,
                tasks: tasks(due.workers),
            });
        }
        workers = due.workers;
    }

    // On a queue that has fallen silent, only what lateness has taught keeps tasks standing by.
    let is_silent = workload
        .quiet_for
        .is_some_and(|quiet| quiet + reaction_time * 2.0 >= tuning.longest_idle);
    let standby = (margin - if is_silent { tuning.first_margin } else { 0.0 }).max(0.0)
        // A cutoff hurries the messages that come, and brings no more of them.
        * (reaction_time / (reaction_time + promise.max_wait))
        * workload.usual_load
        * f64::from(tuning.has(Mechanism::Standby));
    if tasks(standby) > tasks(workers) {
        reasons.push(Reason::Standby {
            usual_load: workload.usual_load,
            tasks: tasks(standby),
        });
    }
    workers = workers.max(standby);

    // A worker with no message is of use only as far as starting one later would take too long.
    // It also needs a message to come in that time, which a single batch of long jobs does not promise.
    let may_come =
        tuning.idle_allowance * ((load + rise) * (reaction_time / service_time) + load.sqrt());
    let idle = (workers * (reaction_time / max_wait).min(1.0))
        .min(may_come.max(standby).max(tuning.idle_allowance * rise));
    let mut useful = workload.busy + workload.waiting + idle;
    if workload.empties_between_ticks && !workload.backlog.has_waited(max_wait) {
        useful = useful.min(concurrency.workers(seen.tasks.desired));
    }
    if tasks(useful) < tasks(workers) {
        reasons.push(Reason::EnoughForNow {
            tasks: tasks(useful),
        });
    }
    workers = workers.min(useful);
    // A sliver of a task is no reason to keep one: the last task has its own rule.
    let needed = if tasks(workers) == 0 {
        0
    } else {
        concurrency.tasks(workers)
    };
    // This tick is one of those that count, and never the only one.
    let patience = (tuning.stabilisation + seen.reading.lag - seen.pace.tick).max(seen.pace.tick);
    Demand::new(tasks(workers), needed, patience, reasons)
}
