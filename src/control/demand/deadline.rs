//! The workers that it takes for the waiting messages to begin in time.
//!
//! Messages begin in order, so a cohort and all older ones must have begun when its youngest is due. Workers that run
//! have all of that time. New ones have it only once they have started, so they cannot help the oldest messages. Those,
//! and the ones that are overdue already, get a new deadline of a few reaction times.

use crate::control::estimate::Workload;
use crate::control::observation::Observation;
use crate::control::tuning::Mechanism;
use crate::units::Seconds;

/// The oldest `messages` must have begun `within` this time, which takes so many `workers`.
pub struct Deadline {
    pub messages: f64,
    pub within: Seconds,
    pub workers: f64,
}

/// Returns the deadline that takes the most workers.
pub fn most_pressing(
    observation: &Observation,
    workload: &Workload,
    max_wait: Seconds,
    service_time: Seconds,
) -> Option<Deadline> {
    let tuning = observation.tuning;
    if !tuning.has(Mechanism::Deadlines) {
        return None;
    }
    let running = observation.workers();
    let reaction_time = observation.reaction_time();
    let mut messages = 0.0;
    let mut deadlines = Vec::new();
    for cohort in &workload.backlog.0 {
        messages += cohort.messages;
        let age = cohort.youngest;
        let time_left = observation.allowed_wait(max_wait, age) * tuning.aim - age;
        let within = if time_left >= reaction_time * tuning.least_notice {
            time_left
        } else {
            reaction_time * tuning.overdue_notice + service_time
        };
        let left_over = messages - running * (within / service_time);
        let workers = if left_over > 0.0 {
            running + left_over * (service_time / (within - reaction_time))
        } else {
            messages * (service_time / within)
        };
        deadlines.push(Deadline {
            messages,
            within,
            workers,
        });
    }
    deadlines
        .into_iter()
        .max_by(|a, b| a.workers.total_cmp(&b.workers))
}
