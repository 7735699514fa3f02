//! Jobs that may be running, though no figure shows them. The guard takes them to be running.

use crate::control::allocate::harmless_chance;
use crate::control::capacity::output::traffic;
use crate::control::figure::Figure;
use crate::control::memory::LONGEST_SPAN;
use crate::control::minute::Minute;
use crate::control::observation::Observation;
use crate::control::sample::Sample;
use crate::units::{MINUTE, Seconds};

/// From a job's start until its minute has been counted.
const UNCOUNTED: Seconds = Seconds(120.0);

/// Returns the most jobs that may be running.
pub fn most_jobs(sample: &Sample, in_flight: Figure, seen: &Observation) -> f64 {
    let tuning = seen.rules.tuning;
    let concurrency = seen.most_jobs_a_task();
    let workers = concurrency * f64::from(seen.tasks.running);
    let (Figure::Exact(believed) | Figure::AtMost(believed)) = in_flight else {
        let may_run = !sample.is_empty() || may_still_run(sample, seen);
        return if may_run { workers } else { 0.0 };
    };

    let reported = sample.running.or_zero();
    let possible = match (sample.crew.tasks_heard, &sample.ages) {
        (Some(heard), _) => {
            reported + concurrency * f64::from(seen.started_tasks().saturating_sub(heard))
        }
        // The count and the ages may differ, and either may be the one that is wrong.
        (None, Some(ages)) => {
            believed + reported - ages.iter().map(|cohort| cohort.messages).sum::<f64>()
        }
        (None, None) if sample.delivery.keeps_history => believed,
        // A bare count that is polled or published may be minutes old.
        (None, None) => seen
            .lately(UNCOUNTED + sample.lag)
            .map(|point| point.busy)
            .fold(0.0, f64::max),
    };
    // Without ages, only the traffic can contradict a count that is far too low.
    let by_traffic = traffic(seen).zip(seen.memory.cautious_service_time());
    let contradicting = by_traffic
        .map(|(rate, job)| rate * job)
        .filter(|&jobs| sample.ages.is_none() && jobs > believed.max(0.5) * tuning.far_off);
    believed
        .max(possible)
        .max(contradicting.unwrap_or(0.0))
        .min(workers)
}

/// Returns true if a job that an idle worker takes at once shows in no figure, then or later.
pub fn leave_no_trace(sample: &Sample, in_flight: Figure) -> bool {
    let is_counted = sample.delivery.keeps_history
        || sample.done.value().is_some()
        || sample.done_last_minute.value().is_some();
    !is_counted && !matches!(in_flight, Figure::Exact(_) | Figure::AtMost(_))
}

fn may_still_run(sample: &Sample, seen: &Observation) -> bool {
    let tuning = seen.rules.tuning;
    let stated = seen
        .rules
        .promise()
        .and_then(|promise| promise.service_time);
    let job = stated.or(seen.memory.service_time());
    let usual = job.map_or(tuning.longest_idle, |job| job * tuning.longest_job);
    let mut longest = (usual + UNCOUNTED).min(LONGEST_SPAN);
    if sample.delivery.loses_cut_jobs {
        // A length that is only inferred may lengthen the wait for a job that would be lost, and never shortens it.
        let least = stated.map_or(tuning.longest_idle + UNCOUNTED, |_| longest);
        longest = least.max(job.unwrap_or_default() * -harmless_chance(true).ln());
    }
    seen.age(last_sign_of_a_job(seen)) < longest
}

/// Returns the last time at which a job may have begun. One may have whenever no tick was watching.
pub fn last_sign_of_a_job(seen: &Observation) -> i64 {
    let memory = seen.memory;
    let waited = memory
        .points
        .iter()
        .rfind(|point| point.waiting + point.in_flight > 0.0);
    let began = memory
        .minutes
        .iter()
        .rfind(|minute| minute.done > Some(0.0));
    let watched_since = match memory.unbroken(seen.now).first() {
        Some(first) => memory.job_began_at.unwrap_or(first.at),
        None => seen.now,
    };
    let signs = waited
        .map(|point| point.at)
        .into_iter()
        .chain(began.map(Minute::end));
    signs.fold(watched_since, i64::max)
}

/// Returns true if the stated service time is far above the time that messages stay in the queue.
pub fn are_deleted_on_receipt(seen: &Observation) -> bool {
    let stated = seen
        .rules
        .promise()
        .and_then(|promise| promise.service_time);
    let with_deletions = seen
        .memory
        .minutes
        .iter()
        .filter(|minute| minute.done > Some(0.0));
    let oldest = with_deletions
        .filter_map(|minute| minute.oldest_age)
        .reduce(Seconds::max);
    let far_above = |(oldest, stated): (Seconds, Seconds)| {
        oldest.max(MINUTE) * seen.rules.tuning.clear_factor <= stated
    };
    oldest.zip(stated).is_some_and(far_above)
}
