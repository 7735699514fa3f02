//! The first sign of a bottleneck.

use super::backlog;
use super::stretch::Stretch;
use crate::control::capacity::counted::{CountedMinute, newest_while};
use crate::control::learnt::Bottleneck;
use crate::control::observation::Observation;
use crate::control::point::Point;
use crate::units::{Seconds, median};

/// The share of a minute's ticks that must show a backlog. The queue may run empty for a moment as tasks are added.
const MOSTLY_SATURATED: f64 = 0.5;

/// Returns a suspected bottleneck if tasks under a backlog do clearly less than they have shown that they can.
pub fn suspect(observation: &Observation, minutes: &[CountedMinute]) -> Option<Bottleneck> {
    let Observation { memory, tuning, .. } = *observation;
    let since = memory.bottleneck_until.unwrap_or(i64::MIN);
    let since_last_bottleneck = newest_while(minutes, |minute| minute.counters.start >= since);
    let newest = Stretch::newest(
        observation,
        backlog::unbroken_minutes(observation, since_last_bottleneck),
    )?;
    let points = &memory.points[memory.points.partition_point(|point| point.at < since)..];

    let falls_short = match median_time(points.iter().filter_map(Point::cost)) {
        Some(usual_cost) => newest.falls_short_of(usual_cost, tuning),
        // With no cost to go by, long jobs show as tasks that hold messages, none of which comes back.
        None => {
            newest.done == 0.0
                && (observation.filled_tasks() == Some(0.0) || observation.parking.deliveries_fail)
        }
    };
    let stretch = match before_futile_growth(observation, minutes, newest) {
        // The count has grown in vain already, so the trial is taken to have begun then.
        Some(earlier) => earlier,
        None if falls_short || newest.has_capped_jobs(tuning) => newest,
        None => return None,
    };

    // The concurrency may have been learnt from tasks that the bottleneck kept idle.
    let stated = f64::from(memory.stated_concurrency.unwrap_or(0));
    let cost_when_full =
        |point: &Point| Some(point.service_time? * point.concurrency.0.max(stated).recip());
    let best_cost = median_time(points.iter().filter_map(cost_when_full));
    Some(Bottleneck::suspected(
        observation,
        stretch,
        best_cost.unwrap_or_default(),
    ))
}

/// Returns an earlier stretch of the same backlog in which far fewer tasks got about as much done as in the `newest`.
fn before_futile_growth(
    observation: &Observation,
    minutes: &[CountedMinute],
    newest: Stretch,
) -> Option<Stretch> {
    let tuning = observation.tuning;
    let saturated = newest_while(minutes, |minute| {
        minute.mean(|point| point.saturated) >= MOSTLY_SATURATED
    });
    let had_far_fewer =
        |minute: &Stretch| minute.most_tasks * tuning.trial_step <= newest.least_tasks;
    let fewer = Stretch::pooled(observation, saturated, had_far_fewer)?;
    let was_futile = fewer.done >= tuning.least_jobs
        && newest.can_be_compared_with(fewer, tuning)
        && newest.falls_short_of(fewer.cost(), tuning)
        && !newest.did_more_than(fewer, tuning);
    // If clearly less gets done now, the jobs have changed.
    let does_less = newest.throughput() * tuning.clear_factor.sqrt() < fewer.throughput();
    (was_futile && !does_less).then_some(fewer)
}

fn median_time(times: impl Iterator<Item = Seconds>) -> Option<Seconds> {
    median(times.map(|time| time.0).collect()).map(Seconds)
}
