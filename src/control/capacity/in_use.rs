//! The tasks that are in use now, and the messages in flight that are no jobs.
//!
//! A count of messages in flight may include those that a worker has prefetched, and those that are *parked*: failed ones
//! that wait for their next delivery, and countdowns.

use super::boot;
use super::output::{newest_counted, redeliveries, traffic};
use crate::control::figure::Figure;
use crate::control::learnt::Excess;
use crate::control::memory::{Point, points_of};
use crate::control::minute::Minute;
use crate::control::observation::{Observation, Reading};
use crate::control::sample::Prefetch;
use crate::control::tuning::Mechanism;
use crate::units::{MINUTE, Seconds, mean};

/// The messages that Celery prefetches for each worker by default.
const CELERY_PREFETCH: f64 = 4.0;

/// Returns the observation with this reading, and with what that says about parked messages.
pub fn observe(unread: Observation, reading: Reading) -> Observation {
    let read = Observation { reading, ..unread };
    Observation {
        may_have_parked: may_have_parked(&read),
        ..read
    }
}

/// Returns true if a message is too old for a job, or if so many deliveries fail that they must fill a part of the flight.
fn may_have_parked(seen: &Observation) -> bool {
    let tuning = seen.rules.tuning;
    let failed = redeliveries(seen).map_or(0.0, |rate| rate * seen.reading.visibility_timeout);
    let jobs = seen.memory.load.unwrap_or(0.0);
    tuning.has(Mechanism::Parked)
        && !seen.reading.counts_jobs()
        && (seen.has_message_older_than(tuning.longest_job)
            || seen.deliveries_fail()
            || failed > jobs * tuning.tolerance)
}

/// Where there are signs of parked messages, those from before a backlog still are. The others are prefetched, as far as
/// workers have room.
pub fn excess(seen: &Observation) -> Excess {
    let tuning = seen.rules.tuning;
    let reading = &seen.reading;
    let earlier = seen.memory.excess;
    // A task that was stopped may still be finishing its jobs.
    let holders = seen.most_tasks(seen.job_length());
    let excess = (reading.in_flight.or_zero() - seen.concurrency.workers(holders)).max(0.0);
    let left_of = |messages: f64, jobs: f64| {
        messages
            * seen
                .since_last_tick()
                .fading(MINUTE + seen.job_length() * jobs)
    };

    let workers = seen.concurrency.workers(seen.tasks.running);
    let room = match (reading.prefetch, reading.in_flight) {
        (Prefetch::None, _) => 0.0,
        _ if workers == 0.0 || !tuning.has(Mechanism::Batches) => 0.0,
        // Only a backlog fills a batch, which is then worked off.
        (Prefetch::Batches(size), _) if reading.waiting > 0.0 => workers * (size - 1.0),
        (Prefetch::Batches(size), _) => left_of(earlier.prefetched, size / 2.0),
        // Workers that had prefetched all that they may would leave the next messages in the queue.
        (Prefetch::Pushed, Figure::AtLeast(_)) => {
            let room = workers * CELERY_PREFETCH;
            if reading.waiting == 0.0 && excess > room {
                0.0
            } else {
                room
            }
        }
        (Prefetch::Pushed, _) => f64::INFINITY,
    };
    let known = surely_parked(seen, workers);
    let parked = if room.is_finite() {
        known.min(excess).max(excess - room)
    } else {
        0.0
    };
    Excess {
        prefetched: excess - parked,
        parked,
    }
}

/// Returns those of the last tick's parked messages that a backlog does not turn into prefetched ones.
fn surely_parked(seen: &Observation, workers: f64) -> f64 {
    let parked = seen.memory.excess.parked;
    // A batch is half worked off, on average.
    let fit_batches = matches!(seen.reading.prefetch, Prefetch::Batches(size) if parked <= workers * (size - 1.0) / 2.0);
    if !fit_batches || seen.deliveries_fail() {
        return parked;
    }
    if !seen.may_have_parked {
        return 0.0;
    }
    if redeliveries(seen).is_none() {
        return parked;
    }

    // A steady trickle of failures keeps about as many parked, and batches empty now and then.
    let beyond_workers =
        |point: &Point| (point.in_flight - point.concurrency.workers(point.running)).max(0.0);
    let span = seen.recent() * seen.rules.tuning.habit as f64;
    seen.lately(span).map(beyond_workers).fold(parked, f64::min)
}

/// Returns the tasks that are in use, as a fraction.
pub fn tasks(seen: &Observation, excess: Excess, cost: Option<Seconds>) -> f64 {
    let running = f64::from(seen.tasks.running);
    let ready = f64::from(seen.ready_tasks());
    let Some(holding) = seen.tasks_holding_messages() else {
        let by_traffic = traffic(seen)
            .zip(cost)
            .map_or(0.0, |(rate, cost)| rate * cost);
        // A message that a worker holds shows only that its own task is in use.
        let by_backlog = if seen.reading.waiting > seen.reading.in_hand {
            ready
        } else {
            ready.min(seen.reading.in_hand + excess.prefetched)
        };
        return by_traffic.max(by_backlog).min(running);
    };

    // An earlier queue's backlog leaves some workers on the later queues' jobs.
    // The policies by depth go by the counts as they are.
    let has_promise = seen.rules.promise().is_some();
    if has_promise && seen.is_saturated() && seen.is_whole && !boot::are_loading(seen) {
        return ready.max(holding);
    }
    let may_be_parked = seen.may_have_parked
        || (excess.parked >= 1.0
            && excess.prefetched < 1.0
            && seen.rules.tuning.has(Mechanism::Parked));
    let jobs = cost
        .filter(|_| may_be_parked)
        .and_then(|cost| jobs_among_parked(seen, cost));
    jobs.map_or(holding, |jobs| holding.min(jobs / seen.concurrency.0))
}

/// The counters give the level of the jobs, minutes late, and the messages in flight give only its change since.
fn jobs_among_parked(seen: &Observation, cost: Seconds) -> Option<f64> {
    let minutes = newest_counted(seen);
    let level = traffic(seen)? * cost * seen.concurrency.0;
    let in_flight = |minute: &Minute| {
        let points = points_of(&seen.memory.points, minute)?;
        mean(points.iter().map(|point| point.in_flight))
    };
    let Some(then) = mean(minutes.iter().filter_map(in_flight)) else {
        return Some(level);
    };
    // While deliveries fail, parked messages go on piling up.
    let undone = mean(
        minutes
            .iter()
            .filter_map(|minute| Some(minute.sent? - minute.done?)),
    );
    let middle = (minutes[0].start + minutes[minutes.len() - 1].end()) / 2;
    let piled_up = undone.unwrap_or(0.0).max(0.0) * (seen.age(middle) / MINUTE);
    let change = seen.reading.in_flight.or_zero() - then;
    let rise = (change - piled_up).max(change.min(0.0));
    Some((level + rise).max(level / seen.rules.tuning.clear_factor))
}
