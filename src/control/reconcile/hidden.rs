//! Jobs that may be running, though no figure shows them. The guard takes them to be running.

use crate::control::allocate::harmless_chance;
use crate::control::capacity::counted;
use crate::control::figure::Figure;
use crate::control::memory::LONGEST_SPAN;
use crate::control::observation::Observation;
use crate::control::sample::{Sample, messages_in};
use crate::units::{MINUTE, Seconds};

/// The time from a job's start until its minute has been counted.
const UNCOUNTED: Seconds = Seconds(120.0);
/// A count of no jobs stands for a mean of up to this many, when it is held against the throughput.
const NEARLY_NO_JOBS: f64 = 0.5;

/// Returns the most jobs that may be running.
pub fn most_jobs(sample: &Sample, in_flight: Figure, observation: &Observation) -> f64 {
    let concurrency = observation.highest_concurrency();
    let workers = concurrency * f64::from(observation.tasks.running);
    let Some(believed) = in_flight.upper_bound() else {
        let may_run = !sample.is_empty() || may_still_run(sample, observation);
        return if may_run { workers } else { 0.0 };
    };

    let reported = sample.running.or_zero();
    let possible = match (sample.workers.tasks_heard, &sample.ages) {
        // A task that was not heard may be full.
        (Some(heard), _) => {
            reported + concurrency * f64::from(observation.started_tasks().saturating_sub(heard))
        }
        // The count and the ages may differ, and either may be the one that is wrong.
        (None, Some(ages)) => believed + reported - messages_in(ages),
        (None, None) if sample.delivery.keeps_history => believed,
        // A bare count that is polled or published may be minutes old.
        (None, None) => {
            let points = observation.points_within(UNCOUNTED + sample.lag);
            points.map(|point| point.busy).fold(0.0, f64::max)
        }
    };
    let mut jobs = believed.max(possible);

    // Without ages, only the throughput can contradict a count that is far too low.
    if sample.ages.is_none()
        && let Some(throughput) = counted::throughput(observation)
        && let Some(service_time) = observation
            .memory
            .cautious_service_time(observation.tuning.watched_minutes)
        && throughput * service_time
            > believed.max(NEARLY_NO_JOBS) * observation.tuning.outlier_factor
    {
        jobs = jobs.max(throughput * service_time);
    }
    jobs.min(workers)
}

/// Returns true if a job that an idle worker takes at once shows in no figure, then or later.
pub fn jobs_leave_no_trace(sample: &Sample, in_flight: Figure) -> bool {
    let are_counted = sample.delivery.keeps_history
        || sample.done.value().is_some()
        || sample.done_last_minute.value().is_some();
    !are_counted && in_flight.upper_bound().is_none()
}

/// Returns true if a job that began at the last sign of one may not have ended yet.
fn may_still_run(sample: &Sample, observation: &Observation) -> bool {
    let tuning = observation.tuning;
    let stated = observation.rules.stated_service_time();
    let service_time = stated.or(observation.memory.service_time());
    let usual = service_time.map_or(tuning.longest_idle, |time| time * tuning.longest_job_factor);
    let mut longest = (usual + UNCOUNTED).min(LONGEST_SPAN);
    if sample.delivery.loses_cut_jobs {
        // A length that is only inferred may lengthen the wait for a job that would be lost, and never shortens it.
        if stated.is_none() {
            longest = tuning.longest_idle + UNCOUNTED;
        }
        longest = longest.max(service_time.unwrap_or_default() * -harmless_chance(true).ln());
    }
    observation.age(last_sign_of_a_job(observation)) < longest
}

/// Returns the last moment at which a job may have begun. A job may have begun whenever no tick was watching.
pub fn last_sign_of_a_job(observation: &Observation) -> i64 {
    let memory = observation.memory;
    let watched_since = match observation.unbroken().first() {
        Some(first) => memory.job_began_at.unwrap_or(first.at),
        None => observation.now,
    };
    let had_messages = memory
        .points
        .iter()
        .rfind(|point| point.waiting + point.in_flight > 0.0);
    let signs = [had_messages.map(|point| point.at), memory.last_done_at()];
    signs.into_iter().flatten().fold(watched_since, i64::max)
}

/// Returns true if workers seem to delete each message before its job, because the stated service time is far above the
/// time that messages stay in the queue.
pub fn are_deleted_on_receipt(observation: &Observation) -> bool {
    let Some(stated) = observation.rules.stated_service_time() else {
        return false;
    };
    let minutes = observation.memory.minutes.iter();
    let with_deletions = minutes.filter(|minute| minute.done > Some(0.0));
    let oldest = with_deletions
        .filter_map(|minute| minute.oldest_age)
        .reduce(Seconds::max);
    oldest.is_some_and(|oldest| oldest.max(MINUTE) * observation.tuning.clear_factor <= stated)
}
