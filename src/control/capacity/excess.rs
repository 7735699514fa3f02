//! The messages in flight beyond one for each worker, divided into the prefetched and the parked.
//!
//! The excess is taken to be prefetched as far as the workers have room for it. Messages that were parked before a backlog
//! came stay parked.

use crate::control::figure::Figure;
use crate::control::learnt::Excess;
use crate::control::observation::Observation;
use crate::control::sample::Prefetch;
use crate::control::tuning::Mechanism;
use crate::units::MINUTE;

/// The messages that Celery prefetches for each worker by default.
const CELERY_PREFETCH: f64 = 4.0;
/// The share of a batch that has not been worked off yet, on average.
const LEFT_OF_A_BATCH: f64 = 0.5;

pub fn measure(observation: &Observation) -> Excess {
    // A task that was stopped may still be finishing its jobs.
    let tasks = observation.most_tasks(observation.last_service_time());
    let workers = observation.concurrency.workers(tasks);
    let excess = (observation.reading.in_flight.or_zero() - workers).max(0.0);
    let parked = match room_to_prefetch(observation, excess) {
        Some(room) => still_parked(observation).min(excess).max(excess - room),
        None => 0.0,
    };
    Excess {
        prefetched: excess - parked,
        parked,
    }
}

/// Returns the most messages that the workers can have prefetched, or `None` if there is no such bound.
fn room_to_prefetch(observation: &Observation, excess: f64) -> Option<f64> {
    let reading = &observation.reading;
    let workers = observation.workers();
    if workers == 0.0 || !observation.tuning.has(Mechanism::Batches) {
        return Some(0.0);
    }
    match (reading.prefetch, reading.in_flight) {
        (Prefetch::None, _) => Some(0.0),
        // Only a backlog fills a batch, which is then worked off.
        (Prefetch::Batches(size), _) if reading.waiting > 0.0 => Some(workers * (size - 1.0)),
        (Prefetch::Batches(size), _) => {
            let lifetime = MINUTE + observation.last_service_time() * (size * LEFT_OF_A_BATCH);
            Some(
                observation.memory.excess.prefetched
                    * observation.since_last_tick().decay(lifetime),
            )
        }
        (Prefetch::Pushed, Figure::AtLeast(_)) => {
            // Workers that had prefetched all that they may would leave the next messages in the queue.
            let room = workers * CELERY_PREFETCH;
            let is_something_else = reading.waiting == 0.0 && excess > room;
            Some(if is_something_else { 0.0 } else { room })
        }
        (Prefetch::Pushed, _) => None,
    }
}

/// Returns those of the last tick's parked messages that a backlog does not turn into prefetched ones.
fn still_parked(observation: &Observation) -> f64 {
    let parking = observation.parking;
    let parked = observation.memory.excess.parked;
    let Prefetch::Batches(size) = observation.reading.prefetch else {
        return parked;
    };
    let fit_into_batches = parked <= observation.workers() * (size - 1.0) * LEFT_OF_A_BATCH;
    if !fit_into_batches || parking.deliveries_fail {
        return parked;
    }
    if !parking.is_likely {
        return 0.0;
    }
    if parking.redeliveries.is_none() {
        return parked;
    }

    // A steady trickle of failures keeps about as many parked, and batches empty now and then.
    let span = observation.recent_span() * observation.tuning.least_cases as f64;
    let points = observation.points_within(span);
    let excesses = points.map(|point| (point.in_flight - point.workers()).max(0.0));
    excesses.fold(parked, f64::min)
}
