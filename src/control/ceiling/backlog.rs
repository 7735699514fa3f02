//! Whether there is more to do than gets done. Only then does the throughput show what the tasks can do.
//!
//! Unmet demand takes three forms: messages wait, deliveries keep coming back, or jobs pile up inside tasks that take
//! every message at once and slow each other down. [`is_present`] asks for any of them now, and [`unbroken_minutes`] for
//! one of them throughout each minute.

use crate::control::capacity::counted::{CountedMinute, newest_while};
use crate::control::capacity::parked::deliveries_failed_in;
use crate::control::observation::Observation;
use crate::control::point::Point;
use crate::units::{MINUTE, Seconds};

/// Returns true if there is more to do than gets done, or if messages have waited within the last `span`.
pub fn is_present(observation: &Observation, minutes: &[CountedMinute], span: Seconds) -> bool {
    let ready = f64::from(observation.ready_tasks());
    let are_mostly_full = observation
        .filled_tasks()
        .is_some_and(|filled| filled * observation.tuning.clear_factor > ready);
    observation.is_saturated()
        || observation
            .points_within(span)
            .any(|point| point.saturated > 0.0)
        || observation.parking.deliveries_fail
        || (are_mostly_full
            && minutes
                .first()
                .is_some_and(|minute| jobs_piled_up(observation, minute)))
}

/// Returns the newest minutes in which there was always more to do. There are none once the backlog has gone.
pub fn unbroken_minutes<'a, 'b>(
    observation: &Observation,
    minutes: &'a [CountedMinute<'b>],
) -> &'a [CountedMinute<'b>] {
    if !is_present(observation, minutes, MINUTE) {
        return &[];
    }
    newest_while(minutes, |minute| {
        // A backlog that takes less than a tick may have been cleared between two ticks.
        let done_per_tick = minute.done * (observation.pace.tick / MINUTE);
        let had_backlog = |point: &Point| point.was_saturated() && point.waiting >= done_per_tick;
        minute.points.iter().all(had_backlog)
            || deliveries_failed_in(observation, minute.counters)
            || jobs_piled_up(observation, minute)
    })
}

/// Returns true if far more jobs were running in a minute than its work used to take, and their number was rising.
fn jobs_piled_up(observation: &Observation, minute: &CountedMinute) -> bool {
    let Observation { memory, tuning, .. } = *observation;
    let is_recent = |point: &&Point| {
        Seconds::between(point.at, minute.counters.start) <= observation.recent_span()
    };
    let (Some(service_time), Some(before)) = (
        memory.service_times().next(),
        memory.points.iter().find(is_recent),
    ) else {
        return false;
    };
    let usual_jobs = (minute.done + 1.0) * (service_time / MINUTE) + 1.0;
    !observation.parking.is_likely
        && minute.mean(|point| point.in_flight) > usual_jobs * tuning.outlier_factor
        && minute.last().in_flight > before.in_flight + tuning.noise(before.in_flight + 1.0)
}
