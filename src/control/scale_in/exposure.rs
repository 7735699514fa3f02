//! How likely a running job is to outlast the stop timeout.
//!
//! The time that running jobs have left is distributed like the time that they have run, and SQS reports
//! the largest of those: the oldest message's age, less its wait. Taking that time to be exponential with
//! the mean m, the largest among n jobs is about m (1 + 1/2 + ... + 1/n). That gives m, even where a short
//! mean hides a few long jobs, and a job outlasts a timeout T with the chance exp(-T / m).

use crate::control::evidence::Evidence;
use crate::control::observation::Minute;
use crate::control::workload::{readings_of, wait_at_end};
use crate::units::{MINUTE, Seconds};

/// Minutes of ages before a long job is sure to have shown.
const LEAST_MINUTES: usize = 5;
/// The oldest message may be the same one as a minute ago if it was sent within this of that one.
const SAME_MESSAGE: Seconds = Seconds(5.0);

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
        Self { time_left: Some(service_time), longest_job: None }
    }

    pub fn measure(evidence: &Evidence, service_time: Option<Seconds>) -> Self {
        let traffic = &evidence.seen.traffic;
        let (mut minutes, mut oldest_jobs, mut harmonics) = (0, Seconds::ZERO, 0.0);
        let mut longest_job: Option<Seconds> = None;
        for index in 0..traffic.len() {
            let Some(reading) = readings_of(evidence.points, &traffic[index]).and_then(<[_]>::last) else { continue };
            let Some(oldest_job) = oldest_job(&traffic[..=index], reading.waiting) else { continue };
            (minutes, oldest_jobs) = (minutes + 1, oldest_jobs + oldest_job);
            harmonics += (1.0 + 1.78 * reading.busy).ln();
            longest_job = Some(longest_job.map_or(oldest_job, |longest| longest.max(oldest_job)));
        }
        let from_ages = oldest_jobs * (1.0 / harmonics.max(1.0));
        Self {
            time_left: service_time.filter(|_| minutes >= LEAST_MINUTES).map(|mean| mean.max(from_ages)),
            longest_job,
        }
    }

    /// Of a running job, to be cut off by a stop. What is unknown counts as certain.
    pub fn chance(self, stop_timeout: Seconds) -> f64 {
        self.time_left.map_or(1.0, |time_left| stop_timeout.fading(time_left))
    }
}

/// At the end of the last of `minutes`. Messages that were sent together are all of one age, so in their
/// backlog the oldest may be one job for as long as its time of sending has stood still.
fn oldest_job(minutes: &[Minute], waiting: f64) -> Option<Seconds> {
    let age = minutes.last()?.oldest_age?;
    let mut earlier = minutes.iter().rev().skip(1).zip(1..).map(|(minute, back)| (minute, MINUTE * f64::from(back)));
    let mut stood_still = Seconds::ZERO;
    while let Some((Minute { oldest_age: Some(then), .. }, back)) = earlier.next()
        && *then + back - age < SAME_MESSAGE
        && back <= age
    {
        stood_still = back;
    }
    Some((age - wait_at_end(minutes, waiting)).max(stood_still))
}
