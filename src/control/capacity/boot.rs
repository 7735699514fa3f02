//! Tasks that are running but still loading, and so take no messages yet. The time that this lasts is the boot time.

use super::counted;
use crate::control::observation::Observation;
use crate::control::point::Point;
use crate::control::tuning::Mechanism;
use crate::units::{MINUTE, Rate, Seconds};

/// Returns true if tasks that should be ready have taken none of the backlog for a minute: the new ones, or all of them.
pub fn are_loading(observation: &Observation) -> bool {
    let tuning = observation.tuning;
    let (Some(filled), Some(last_minute)) =
        (observation.filled_tasks(), observation.covering(MINUTE))
    else {
        return false;
    };
    if !tuning.has(Mechanism::Loading) || !observation.is_saturated() {
        return false;
    }
    let filled_earlier = last_minute
        .iter()
        .map(|point| observation.filled_tasks_at(point));
    let most_filled = filled_earlier.fold(filled, f64::max);
    if most_filled * tuning.clear_factor >= f64::from(observation.ready_tasks()) {
        return false;
    }

    // Workers that delete each message on receipt never hold any, so some task must have held messages lately.
    let were_full = |point: &Point| {
        point.running > 0 && point.in_flight * tuning.clear_factor >= point.workers()
    };
    let were_full_lately = observation
        .points_within(tuning.longest_boot)
        .any(were_full);
    let are_all_new = observation.fewest_tasks(tuning.longest_boot) == 0
        && counted::throughput(observation).is_none_or(|rate| rate == Rate::ZERO);
    were_full_lately || (are_all_new && observation.rules.stated_service_time().is_none())
}

/// Returns the boot time: the one that this tick shows, or else the remembered one.
pub fn learn(observation: &Observation) -> Seconds {
    let level = level_of_jump(observation);
    let measured = level.and_then(|level| time_to_fill(observation, level));
    measured.unwrap_or(observation.memory.boot_time)
}

/// Returns the count halfway between the filled tasks of a minute ago and of now, if clearly more are filled now. Such a
/// jump under a backlog means that tasks have finished loading.
fn level_of_jump(observation: &Observation) -> Option<f64> {
    let tuning = observation.tuning;
    let filled = observation.filled_tasks()?;
    let before = observation.covering(MINUTE)?.first()?;
    let filled_before = observation.filled_tasks_at(before);
    let has_jumped = before.was_saturated()
        && filled_before > 0.0
        && filled >= filled_before * tuning.clear_factor;
    // Tasks that each hold as little as before have only grown in number.
    let share = filled / f64::from(observation.tasks.running);
    let share_before = filled_before / f64::from(before.running);
    let are_as_before =
        share * tuning.clear_factor < 1.0 && share <= share_before * (1.0 + tuning.tolerance);
    (has_jumped && !are_as_before && tuning.has(Mechanism::Loading))
        .then_some(filled.midpoint(filled_before))
}

/// Returns the time from when `level` tasks were running until as many were filled.
fn time_to_fill(observation: &Observation, level: f64) -> Option<Seconds> {
    let points = observation.unbroken();
    let too_few = points
        .iter()
        .rposition(|point| f64::from(point.running) < level)?;
    // Workers that rest or poll in rounds hold now more and now fewer, and may jump by chance.
    if !points[too_few..].is_sorted_by_key(|point| point.in_flight) {
        return None;
    }
    let running = &points[too_few + 1..];
    let (unfilled, filled) = running
        .split_at(running.partition_point(|point| observation.filled_tasks_at(point) < level));
    let start = |points: &[Point]| points.first().map_or(observation.now, |point| point.at);
    let time = Seconds::between(start(running), start(filled));

    // Without a backlog throughout, the tasks may have been ready and found nothing to take, so the time is only a bound.
    if unfilled.iter().all(Point::was_saturated) && time <= observation.tuning.longest_boot {
        Some(time)
    } else {
        Some(time.min(observation.memory.boot_time))
    }
}
