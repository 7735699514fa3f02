//! How likely a running job is to outlast the stop timeout.
//!
//! The time that running jobs have left is distributed like the time that they have run, and a source reports
//! the largest of those; in SQS it is the oldest message's age, less its wait. Taking that time to be exponential with
//! the mean m, the largest among n jobs is about m (1 + 1/2 + ... + 1/n). That gives m, even where a short
//! mean hides a few long jobs, and a job outlasts a timeout T with the chance exp(-T / m).
//!
//! Where jobs are all of about one length, that m is too low for a timeout within their length, so the mean length is a
//! floor. For a timeout that no job has reached, the oldest jobs' own m is already on the safe side. Where the source
//! gives exact ages, it then takes over from the floor as the minutes add up.

use super::waits::wait_at_end;
use crate::control::capacity::parked::oldest_among;
use crate::control::minute::Minute;
use crate::control::observation::Observation;
use crate::control::point::{Point, points_of};
use crate::control::rules::Guard;
use crate::units::{MINUTE, Rate, Seconds};

/// Two minutes' oldest messages may be the same one if they were sent within this time of each other.
const SAME_MESSAGE: Seconds = Seconds(5.0);
/// SQS leaves a message out of the oldest age once it has been received this often.
const RECEIVES_REPORTED: f64 = 3.0;

/// How far the running jobs are exposed to being cut off.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Exposure {
    /// The mean time that a running job has left. It is `None` until jobs have been watched for long enough.
    pub time_left: Option<Seconds>,
    /// The longest that a job of the last hour may have run.
    pub longest_job: Option<Seconds>,
    /// The figure that takes the place of `time_left` for a timeout above `longest_job`. It needs exact ages.
    pub time_left_in_tail: Option<Seconds>,
}

impl Exposure {
    /// Returns the exposure of exponential jobs, for when nothing but their mean is known.
    pub fn from_mean(service_time: Seconds) -> Self {
        Self {
            time_left: Some(service_time),
            ..Self::default()
        }
    }

    /// Returns the chance that a stop cuts off a running job, if that is known.
    pub fn known_chance(self, stop_timeout: Seconds) -> Option<f64> {
        let time_left = self.time_left?;
        let tail = self
            .time_left_in_tail
            .filter(|_| self.longest_job < Some(stop_timeout));
        Some(stop_timeout.decay(tail.unwrap_or(time_left)))
    }

    /// Returns the chance that a stop cuts off a running job. What is unknown counts as certain.
    pub fn chance(self, stop_timeout: Seconds) -> f64 {
        self.known_chance(stop_timeout).unwrap_or(1.0)
    }
}

/// What the oldest jobs of the last hour's minutes add up to.
#[derive(Default)]
struct OldestJobs {
    /// The minutes whose oldest job could be told.
    minutes: usize,
    /// The sum of those jobs' ages, and the sum of the mean lengths that they were expected to have run.
    ages: Seconds,
    expected_lengths: f64,
    longest: Option<Seconds>,
}

/// Returns the exposure, which is left unknown under a guard that has no use for it.
pub fn measure(observation: &Observation, service_time: Option<Seconds>) -> Exposure {
    let memory = observation.memory;
    let reading = &observation.reading;
    let rules = observation.rules;
    let tuning = observation.tuning;
    if matches!(rules.guard, Guard::None | Guard::InFlight | Guard::Idle) {
        return Exposure::default();
    }
    let oldest = oldest_jobs(observation);
    let has_age = |minute: &Minute| minute.oldest_age.is_some() || minute.longest_job.is_some();
    let (watched_minutes, least_time_left) = if memory.minutes.iter().any(has_age) {
        (
            oldest.minutes,
            oldest.ages * oldest.expected_lengths.max(1.0).recip(),
        )
    } else {
        (memory.done_counts().count(), cautious_mean(observation))
    };
    // A job that would be lost is not risked on a length that is only inferred.
    let is_inferred = reading.loses_cut_jobs && !reading.shows_jobs();
    let mean = if is_inferred {
        rules.stated_service_time()
    } else {
        service_time
    };
    let has_exact_ages = memory
        .minutes
        .iter()
        .any(|minute| minute.longest_job.is_some());
    // Exact ages show a long job from the first minute on, so many short ones say as much as a long watch.
    let has_seen_enough = watched_minutes >= tuning.watched_minutes
        || (has_exact_ages && memory.done_counts().sum::<f64>() >= tuning.measured_jobs);
    let time_left = mean
        .filter(|_| has_seen_enough)
        .map(|mean| mean.max(least_time_left));
    let weight = tuning.least_jobs;
    let time_left_in_tail = time_left.filter(|_| has_exact_ages).map(|time_left| {
        (oldest.ages + time_left * weight) * (oldest.expected_lengths + weight).recip()
    });
    Exposure {
        time_left,
        time_left_in_tail,
        longest_job: oldest.longest,
    }
}

/// Returns a second opinion on the jobs' mean length, for a source that gives no ages.
fn cautious_mean(observation: &Observation) -> Seconds {
    let memory = observation.memory;
    let reading = &observation.reading;
    // Beside a bottleneck, the service time of earlier ticks takes in tasks that had no job. Little's law does not.
    if let Some(bottleneck) = memory.bottleneck
        && bottleneck.is_proven()
        && bottleneck.throughput > Rate::ZERO
        && let Some(jobs) = reading.in_flight.upper_bound()
    {
        return Seconds(jobs / bottleneck.throughput.0);
    }
    memory
        .cautious_service_time(observation.tuning.watched_minutes)
        .unwrap_or_default()
}

fn oldest_jobs(observation: &Observation) -> OldestJobs {
    let memory = observation.memory;
    let reading = &observation.reading;
    let points = observation.unbroken();
    let messages_come_back =
        observation.parking.redeliveries.is_some() || memory.excess.parked >= 1.0;
    let mut oldest = OldestJobs::default();
    for (index, minute) in memory.minutes.iter().enumerate() {
        let Some([first, .., last]) = points_of(points, minute) else {
            continue;
        };
        let inferred = || infer_oldest_job(&memory.minutes[..=index], first, last);
        let Some(mut age) = minute.longest_job.or_else(inferred) else {
            continue;
        };
        oldest.minutes += 1;
        if messages_come_back && came_back(&memory.minutes[index..], reading.visibility_timeout) {
            continue;
        }
        // No job is older than the last moment at which none ran, however long messages had waited by then.
        let was_idle = |point: &&Point| point.at <= first.at && point.in_flight == 0.0;
        if reading.shows_jobs()
            && let Some(idle) = points.iter().rfind(was_idle)
        {
            age = age.min(Seconds::between(idle.at, minute.end()));
        }
        oldest.ages = oldest.ages + age;
        oldest.expected_lengths += oldest_among(last.busy);
        oldest.longest = Some(oldest.longest.map_or(age, |longest| longest.max(age)));
    }
    oldest
}

/// Returns true if the oldest message of the first of `minutes` stayed until its visibility timeout, and no longer than SQS
/// reports the age of a message that fails. A message that has come back is no running job.
fn came_back(minutes: &[Minute], visibility_timeout: Seconds) -> bool {
    let mut ages = minutes.iter().map_while(|minute| minute.oldest_age);
    let Some(mut final_age) = ages.next() else {
        return false;
    };
    for age in ages {
        let is_same_message = (age - final_age - MINUTE).0.abs() < SAME_MESSAGE.0;
        if !is_same_message {
            break;
        }
        final_age = age;
    }
    (visibility_timeout - MINUTE..visibility_timeout * RECEIVES_REPORTED + MINUTE)
        .contains(&final_age)
}

/// Returns the age of the oldest job at the end of the last of `minutes`, from that of the oldest message. `first` and
/// `last` are the points at that minute's start and end.
fn infer_oldest_job(minutes: &[Minute], first: &Point, last: &Point) -> Option<Seconds> {
    let (minute, earlier) = minutes.split_last()?;
    let age = minute.oldest_age?;
    // A backlog from before these minutes has waited for an unknown time, so its age tells nothing of any job.
    let sent: f64 = minutes.iter().filter_map(|minute| minute.sent).sum();
    if last.waiting > sent && age > MINUTE * minutes.len() as f64 {
        return None;
    }
    // Messages that were sent together are all of one age. In their backlog, the oldest may be one and the same job for
    // as long as its time of sending has stood still.
    let mut stood_still = Seconds::ZERO;
    for earlier_age in earlier.iter().rev().map_while(|minute| minute.oldest_age) {
        let back = stood_still + MINUTE;
        if earlier_age + back - age >= SAME_MESSAGE || back > age {
            break;
        }
        stood_still = back;
    }
    // Where a backlog shrinks, the oldest job has waited longer than the messages that wait now.
    let waited = wait_at_end(minutes, last.waiting).max(wait_at_end(earlier, first.waiting));
    Some((age - waited).max(stood_still))
}
