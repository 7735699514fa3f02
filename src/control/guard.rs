//! Scale-in guards. ECS stops busy and idle tasks alike, so the count is all that protects work.

use super::{Depth, Guard, Reason, Situation};

/// With exponential service times, 95% of messages end within three times the mean.
pub const LONG_JOB_OVER_MEAN: f64 = 3.0;
/// Seconds of watching before a long job is sure to have shown in SQS's late metrics.
const LONG_JOBS_SHOW: f64 = 300.0;

/// The count below which the guard lets no scale-in go, and why.
pub fn floor(situation: &Situation, depth: &Depth) -> (u32, Reason) {
    let Situation { rules, tasks, estimate, recent, stop, .. } = situation;
    let occupied = rules.tasks(estimate.occupied);
    let in_flight = (occupied, Reason::GuardInFlight { tasks: occupied });
    let protected = |count: u32| (occupied.max(count), Reason::GuardProtected { protected: count, occupied });
    let idle = |chosen: bool| {
        let reason = Reason::GuardIdle { in_flight: depth.in_flight, chosen };
        (if depth.in_flight > 0 { tasks.desired } else { 0 }, reason)
    };
    match (rules.guard, stop.timeout, stop.protected_tasks) {
        (Guard::None, ..) => (0, in_flight.1),
        (Guard::InFlight, ..) => in_flight,
        (Guard::Idle, ..) => idle(true),
        (Guard::Auto, ..) if depth.in_flight == 0 => in_flight,
        (Guard::Auto, None, _) => (tasks.desired, Reason::StopTimeoutUnknown),
        (Guard::Auto, Some(timeout), _) if jobs_end_within(situation, timeout) => match recent.watched_for {
            watched_for if watched_for < LONG_JOBS_SHOW => (tasks.desired, Reason::NoHistory { watched_for }),
            _ => in_flight,
        },
        (_, _, None) => (tasks.desired, Reason::ProtectionUnknown),
        (Guard::Auto, _, Some(0)) => idle(false),
        (_, _, Some(count)) => protected(count),
    }
}

/// A short mean can hide a few long jobs; the age of the oldest message gives those away.
fn jobs_end_within(situation: &Situation, timeout: f64) -> bool {
    let estimate = &situation.estimate;
    estimate.service_time.is_some_and(|mean| mean * LONG_JOB_OVER_MEAN <= timeout)
        && estimate.longest_job.is_none_or(|longest| longest <= timeout)
}
