//! The workers that it takes for the waiting messages to begin in time.
//!
//! Messages begin in order, so a cohort and all older ones must have begun when its youngest is due. Workers that run
//! have all of that time. New ones have it only once they have started, so they cannot help the oldest messages.

use crate::control::estimate::Workload;
use crate::control::observation::Observation;
use crate::units::Seconds;

pub struct Deadline {
    pub messages: f64,
    pub within: Seconds,
    pub workers: f64,
}

/// The one that takes the most workers.
pub fn most_pressing(
    seen: &Observation,
    workload: &Workload,
    max_wait: Seconds,
    service_time: Seconds,
) -> Option<Deadline> {
    let (running, reaction_time) = (seen.rules.workers(seen.tasks.running), seen.reaction_time());
    let mut messages = 0.0;
    let deadlines = workload.backlog.0.iter().filter_map(|cohort| {
        messages += cohort.messages;
        let within = max_wait * seen.rules.tuning.aim - cohort.youngest;
        let left_over = messages - running * (within / service_time);
        let workers = match left_over > 0.0 {
            true => running + left_over * (service_time / (within - reaction_time)),
            false => messages * (service_time / within),
        };
        (within >= reaction_time * seen.rules.tuning.least_notice).then_some(Deadline {
            messages,
            within,
            workers,
        })
    });
    deadlines.max_by(|a, b| a.workers.total_cmp(&b.workers))
}
