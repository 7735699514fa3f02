//! Workers that take from their queues by weight, or in turn, and not in order.
//!
//! While the later queues have a backlog, a free worker takes from the earlier ones only with some chance. So for each job
//! of theirs that starts, (1 - chance) / chance later jobs start too, and those take workers as well.

use super::band::Demand;
use crate::control::estimate::Workload;
use crate::control::reason::Reason;
use crate::control::rules::Rules;
use crate::units::{Rate, Seconds};

/// Raises the demand of the earlier queues. `whole` is the workload of all queues.
pub fn allow_for(share: f64, rules: &Rules, own: &Workload, whole: &Workload, demand: &mut Demand) {
    let (Some(promise), Some(rate), Some(mean)) =
        (rules.promise(), own.arrival_rate(), whole.service_time)
    else {
        return;
    };
    let later_waiting = whole.waiting - own.waiting;
    if share >= 1.0 || later_waiting <= 0.0 {
        return;
    }
    let later_load = whole.smoothed_load().unwrap_or(0.0) - own.smoothed_load().unwrap_or(0.0);
    let later_rate = whole.arrival_rate().unwrap_or_default() - rate;
    let later_time = if later_rate > Rate::ZERO {
        Seconds(later_load / later_rate.0).max(mean)
    } else {
        mean
    };

    let turns = rate + Rate::of(own.waiting, promise.max_wait.max(later_time));
    let on_later_jobs =
        turns * later_time * (rules.tuning.clear_factor * (1.0 - share) / share.max(0.01));
    // With a worker for every message, no order matters.
    let workers =
        (own.smoothed_load().unwrap_or(0.0) + on_later_jobs).min(whole.busy + whole.waiting);
    let tasks = whole.concurrency.tasks(workers);
    if tasks > demand.wanted {
        (demand.wanted, demand.needed, demand.keep) =
            (tasks, demand.needed.max(tasks), demand.keep.max(tasks));
        demand.reasons.push(Reason::Weights { share, tasks });
    }
}
