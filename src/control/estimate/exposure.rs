//! How likely a running job is to outlast the stop timeout.
//!
//! The time that running jobs have left is distributed like the time that they have run, and a source reports
//! the largest of those; in SQS it is the oldest message's age, less its wait. Taking that time to be exponential with
//! the mean m, the largest among n jobs is about m (1 + 1/2 + ... + 1/n). That gives m, even where a short
//! mean hides a few long jobs, and a job outlasts a timeout T with the chance exp(-T / m).

use super::backlog::wait_at_end;
use crate::control::capacity::output::{oldest_among, redeliveries};
use crate::control::memory::{Point, points_of};
use crate::control::minute::Minute;
use crate::control::observation::Observation;
use crate::control::rules::Guard;
use crate::units::{MINUTE, Rate, Seconds};

/// The oldest message may be the same one as a minute ago if it was sent within this of that one.
const SAME_MESSAGE: Seconds = Seconds(5.0);
/// SQS leaves a message out of the oldest age once it has been received this often.
const RECEIVES_REPORTED: f64 = 3.0;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Exposure {
    /// The mean time that a running job has left. `None` until that has been watched.
    pub time_left: Option<Seconds>,
    /// The longest that a job of the last hour may have run.
    pub longest_job: Option<Seconds>,
}

impl Exposure {
    /// Of exponential jobs, for when nothing but their mean is known.
    pub fn of_mean(service_time: Seconds) -> Self {
        Self {
            time_left: Some(service_time),
            longest_job: None,
        }
    }

    /// Of a running job, to be cut off by a stop. What is unknown counts as certain.
    pub fn chance(self, stop_timeout: Seconds) -> f64 {
        self.time_left
            .map_or(1.0, |time_left| stop_timeout.fading(time_left))
    }
}

/// With the messages done a second, by which a guard's budget grows.
pub fn measure(seen: &Observation, service_time: Option<Seconds>) -> (Exposure, Rate) {
    if matches!(
        seen.rules.guard,
        Guard::None | Guard::InFlight | Guard::Idle
    ) {
        return Default::default();
    }
    let (mut minutes, mut oldest_jobs, mut harmonics) = (0, Seconds::ZERO, 0.0);
    let mut longest_job: Option<Seconds> = None;
    let points = seen.memory.unbroken(seen.now);
    let redelivers = redeliveries(seen).is_some() || seen.memory.excess.parked >= 1.0;
    for (index, minute) in seen.memory.minutes.iter().enumerate() {
        let Some([first, .., point]) = points_of(points, minute) else {
            continue;
        };
        let waiting = [first.waiting, point.waiting];
        let Some(job) = minute
            .longest_job
            .or_else(|| oldest_job(&seen.memory.minutes[..=index], waiting))
        else {
            continue;
        };
        // No job is older than the last moment at which none ran, however long messages had waited by then.
        let none_ran = |point: &&Point| {
            seen.reading.shows_jobs() && point.at <= first.at && point.in_flight == 0.0
        };
        let job = points
            .iter()
            .rfind(none_ran)
            .map_or(job, |then| job.min(Seconds::between(then.at, minute.end())));
        minutes += 1;
        if redelivers
            && came_back(
                &seen.memory.minutes[index..],
                seen.reading.visibility_timeout,
            )
        {
            continue;
        }
        oldest_jobs = oldest_jobs + job;
        harmonics += oldest_among(point.busy);
        longest_job = Some(longest_job.map_or(job, |longest| longest.max(job)));
    }
    let from_ages = oldest_jobs * (1.0 / harmonics.max(1.0));
    let done = || seen.memory.minutes.iter().filter_map(|minute| minute.done);
    // A source with no ages leaves only the mean to go by.
    let has_ages = seen
        .memory
        .minutes
        .iter()
        .any(|minute| minute.oldest_age.or(minute.longest_job).is_some());
    let watched = if has_ages { minutes } else { done().count() };
    // Beside a limit, the service time of earlier ticks takes in tasks that had no job.
    let limit = seen.memory.limit.filter(|limit| {
        limit.is_proven() && limit.throughput > Rate::ZERO && seen.reading.shows_jobs()
    });
    let earlier = match limit {
        Some(limit) => Seconds(seen.reading.in_flight.or_zero() / limit.throughput.0),
        None => seen.memory.cautious_service_time().unwrap_or_default(),
    };
    // A job that would be lost is not risked on a length that is only inferred.
    let stated = seen
        .rules
        .promise()
        .and_then(|promise| promise.service_time);
    let is_inferred = seen.reading.loses_cut_jobs && !seen.reading.shows_jobs();
    let mean = if is_inferred { stated } else { service_time };
    let time_left = mean
        .filter(|_| watched >= seen.rules.tuning.watched_minutes)
        .map(|mean| mean.max(if has_ages { from_ages } else { earlier }));
    (
        Exposure {
            time_left,
            longest_job,
        },
        Rate::of(done().sum(), MINUTE * done().count().max(1) as f64),
    )
}

/// Returns true if the oldest message of the first of `minutes` stayed until its visibility timeout, and no longer than SQS
/// reports the age of one that fails. A message that has come back is no running job.
fn came_back(minutes: &[Minute], visibility_timeout: Seconds) -> bool {
    let ages = minutes.iter().map_while(|minute| minute.oldest_age);
    let stays = |age: Seconds, next: Seconds| (next - age - MINUTE).0.abs() < SAME_MESSAGE.0;
    let mut last = None;
    for age in ages {
        if last.is_some_and(|last| !stays(last, age)) {
            break;
        }
        last = Some(age);
    }
    let reported = visibility_timeout - MINUTE..visibility_timeout * RECEIVES_REPORTED + MINUTE;
    last.is_some_and(|age| reported.contains(&age))
}

/// At the end of the last of `minutes`. Messages that were sent together are all of one age, so in their
/// backlog the oldest may be one job for as long as its time of sending has stood still.
fn oldest_job(minutes: &[Minute], [at_start, at_end]: [f64; 2]) -> Option<Seconds> {
    let age = minutes.last()?.oldest_age?;
    // A backlog from before these minutes has waited for an unknown time, so its age tells nothing of any job.
    let sent: f64 = minutes.iter().filter_map(|minute| minute.sent).sum();
    if at_end > sent && age > MINUTE * minutes.len() as f64 {
        return None;
    }
    let mut earlier = minutes
        .iter()
        .rev()
        .skip(1)
        .zip(1..)
        .map(|(minute, back)| (minute, MINUTE * f64::from(back)));
    let mut stood_still = Seconds::ZERO;
    while let Some((
        Minute {
            oldest_age: Some(then),
            ..
        },
        back,
    )) = earlier.next()
        && *then + back - age < SAME_MESSAGE
        && back <= age
    {
        stood_still = back;
    }
    // Where a backlog shrinks, the oldest job has waited longer than those that wait now.
    let waited =
        wait_at_end(minutes, at_end).max(wait_at_end(&minutes[..minutes.len() - 1], at_start));
    Some((age - waited).max(stood_still))
}
