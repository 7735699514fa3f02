//! The signs that messages are parked: failed ones that wait for their next delivery, and countdowns.
//!
//! Such messages show in two ways. More are received than are done, or the oldest one is too old to be a job.

use crate::control::minute::Minute;
use crate::control::observation::{Observation, Parking};
use crate::control::point::{Point, points_of};
use crate::control::tuning::Mechanism;
use crate::units::{MINUTE, Rate, mean};

/// Returns the signs of parked messages for an observation that has none yet.
pub fn signs(observation: &Observation) -> Parking {
    let memory = observation.memory;
    let reading = &observation.reading;
    let tuning = observation.tuning;
    let has_both_counts = |minute: &&Minute| minute.received.is_some() && minute.done.is_some();
    let newest = memory.minutes.iter().rfind(has_both_counts);
    let deliveries_fail = newest.is_some_and(|minute| deliveries_failed_in(observation, minute));
    let redeliveries = redeliveries(observation);
    // Each failed message stays in flight for the visibility timeout.
    let failed = redeliveries.map_or(0.0, |rate| rate * reading.visibility_timeout);
    let is_likely = tuning.has(Mechanism::Parked)
        && !reading.counts_jobs()
        && (has_message_older_than(observation, tuning.longest_job_factor)
            || deliveries_fail
            || failed > memory.load.unwrap_or(0.0) * tuning.tolerance);
    Parking {
        redeliveries,
        deliveries_fail,
        is_likely,
    }
}

/// Returns true if clearly more messages were received in a minute than were done, or than began in free workers.
pub fn deliveries_failed_in(observation: &Observation, minute: &Minute) -> bool {
    let tuning = observation.tuning;
    let (Some(received), Some(done)) = (minute.received, minute.done) else {
        return false;
    };
    let jobs = |point: &Point| point.in_flight.min(point.workers());
    let begun = match points_of(&observation.memory.points, minute) {
        Some([first, .., last]) => (jobs(last) - jobs(first)).max(0.0),
        _ => 0.0,
    };
    received > (done + begun) * tuning.clear_factor + tuning.noise(received + done)
}

/// Returns the rate of the last hour's deliveries that were not done and are no longer in flight, if it is beyond chance.
fn redeliveries(observation: &Observation) -> Option<Rate> {
    let Observation { memory, tuning, .. } = *observation;
    // This is a running total of the deliveries that came back, as of the end of each minute.
    let mut totals = Vec::new();
    let mut undone = 0.0;
    for minute in &memory.minutes {
        if let (Some(received), Some(done)) = (minute.received, minute.done) {
            undone += received - done;
            if let Some([.., last]) = points_of(&memory.points, minute) {
                totals.push(undone - last.in_flight);
            }
        }
    }
    // The rise is that from the mean of the first few totals to the mean of the last few.
    let few = tuning.measured_minutes.min(totals.len() / 2);
    let rise =
        mean(totals[totals.len() - few..].iter().copied())? - mean(totals[..few].iter().copied())?;
    // A tick comes seconds away from a minute's end, by when other messages are in flight.
    let busy = mean(memory.points.iter().map(|point| point.busy))?;
    let is_clear = rise > 1.0 + tuning.noise_in_difference(busy / few as f64);
    is_clear.then(|| Rate::of(rise, MINUTE * (totals.len() - few) as f64))
}

/// Returns true if the newest age that the source has reported is more than a wait and so many job lengths explain.
pub fn has_message_older_than(observation: &Observation, job_lengths: f64) -> bool {
    let memory = observation.memory;
    let Some(minute) = memory
        .minutes
        .iter()
        .rfind(|minute| minute.oldest_age.is_some())
    else {
        return false;
    };
    let next = memory
        .points
        .partition_point(|point| point.at < minute.end());
    let at_end = memory.points.get(next).or(memory.points.last());
    at_end.is_some_and(|point| had_message_older_than(observation, job_lengths, minute, point))
}

/// Returns true if a minute's oldest message was older than a wait and so many job lengths explain.
pub fn had_message_older_than(
    observation: &Observation,
    job_lengths: f64,
    minute: &Minute,
    at_end: &Point,
) -> bool {
    let (Some(age), Some(service_time)) = (minute.oldest_age, at_end.service_time) else {
        return false;
    };
    let wait = service_time * (at_end.waiting / at_end.busy.max(1.0));
    age > MINUTE + wait * observation.tuning.clear_factor + service_time * job_lengths
}

/// Returns how many mean lengths the oldest of so many exponential jobs has run: 1 + 1/2 + ... + 1/n.
pub fn oldest_among(jobs: f64) -> f64 {
    /// This is e to the power of Euler's constant.
    const HARMONIC: f64 = 1.78;
    (1.0 + HARMONIC * jobs).ln()
}
