//! Workers that take from their queues by weight, or in turn, and not in order.
//!
//! While the later queues have a backlog, a free worker takes from the earlier ones only with some chance. So for each job
//! of theirs that starts, (1 - chance) / chance later jobs start too, and those take workers as well.

use super::band::Demand;
use crate::control::estimate::Workload;
use crate::control::reason::Reason;
use crate::control::rules::Rules;
use crate::units::{Rate, Seconds};

/// No queue's share is taken to be lower than this, so that the demand stays finite.
const LEAST_SHARE: f64 = 0.01;

/// Raises the demand of an `earlier` tier, from which a free worker takes with the chance `share`. `whole` is the workload
/// of all queues.
pub fn allow_for(
    share: f64,
    rules: &Rules,
    earlier: &Workload,
    whole: &Workload,
    demand: &mut Demand,
) {
    let (Some(max_wait), Some(rate), Some(service_time)) =
        (rules.max_wait(), earlier.arrival_rate(), whole.service_time)
    else {
        return;
    };
    if share >= 1.0 || whole.waiting <= earlier.waiting {
        return;
    }
    let load = earlier.smoothed_load().unwrap_or(0.0);
    let later_load = whole.smoothed_load().unwrap_or(0.0) - load;
    let later_rate = whole.arrival_rate().unwrap_or_default() - rate;
    let later_service_time = if later_rate > Rate::ZERO {
        Seconds(later_load / later_rate.0).max(service_time)
    } else {
        service_time
    };

    let starts = rate + Rate::of(earlier.waiting, max_wait.max(later_service_time));
    let later_jobs_per_start = rules.tuning.clear_factor * (1.0 - share) / share.max(LEAST_SHARE);
    let workers = load + starts * later_service_time * later_jobs_per_start;
    // With a worker for every message, no order matters.
    let tasks = whole
        .concurrency
        .tasks(workers.min(whole.busy + whole.waiting));
    demand.want_at_least(tasks, Reason::Weights { share, tasks });
}
