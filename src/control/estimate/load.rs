//! The load: the work that arrives, counted in the workers that it would keep busy.
//!
//! It needs no count of arrivals: what arrived is what the workers did, plus what the queue grew by. So it is as fresh
//! as the tick, and it does not matter whether messages come one by one or in clumps. Smoothing it twice shows its trend.

use super::present::Present;
use crate::control::learnt::UsualLoad;
use crate::control::memory::WINDOW;
use crate::control::observation::Observation;
use crate::control::rules::Rules;
use crate::control::tuning::Mechanism;
use crate::units::{DAY, Seconds, follow, mean};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Load {
    pub smoothed: f64,
    /// The load, smoothed once more.
    pub lagging: f64,
    /// What `smoothed` is ahead of `lagging`, beyond chance.
    pub trend: f64,
}

pub fn smoothing(rules: &Rules, reaction_time: Seconds, service_time: Seconds) -> Seconds {
    let max_wait = rules
        .promise()
        .map_or(Seconds::ZERO, |promise| promise.max_wait);
    (reaction_time + service_time + max_wait) * rules.tuning.smoothing
}

/// Returns the factor that turns the last tick's workers into this tick's, for the same tasks.
fn rescaling(seen: &Observation) -> f64 {
    let last = seen.memory.points.last();
    last.map_or(1.0, |point| seen.concurrency.0 / point.concurrency.0)
}

impl Load {
    pub(super) fn measure(seen: &Observation, now: Present) -> Option<Self> {
        let service_time = now.service_time?;
        let memory = seen.memory;
        let tuning = seen.rules.tuning;
        let (Some(earlier), Some(last)) = (memory.load, memory.points.last()) else {
            return Some(Self {
                smoothed: now.busy,
                lagging: now.busy,
                trend: 0.0,
            });
        };

        let smoothing = smoothing(seen.rules, seen.reaction_time(), service_time);
        let mut smoothed = earlier * rescaling(seen);
        let mut lagging = memory.lagging_load.unwrap_or(earlier) * rescaling(seen);
        if !memory.is_repeat(seen.now) {
            let elapsed = seen.age(last.at);
            let was_busy = last.busy * rescaling(seen);
            let growth = now.waiting + now.busy - last.waiting - was_busy;
            let arrived = (now.busy + was_busy) / 2.0 + growth * (service_time / elapsed);
            smoothed = follow(smoothed, arrived, elapsed, smoothing).max(0.0);
            lagging = follow(lagging, smoothed, elapsed, smoothing);
        }
        let noise = (smoothed * (service_time / smoothing) / 2.0).sqrt();
        let trend = (smoothed - lagging - tuning.trend_noise * noise).max(0.0);
        Some(Self {
            smoothed,
            lagging,
            trend: if tuning.has(Mechanism::Trend) {
                trend
            } else {
                0.0
            },
        })
    }
}

impl UsualLoad {
    /// A new service starts from the last day's traffic, at the job length that its first hour shows.
    pub(super) fn after(seen: &Observation, now: Present) -> Self {
        let earlier = seen.memory.usual_load;
        let elapsed = seen.since_last_tick().min(seen.recent());
        let span = (earlier.span + elapsed).min(DAY).max(seen.pace.tick);
        let hour = Seconds(WINDOW as f64);
        let done: f64 = seen
            .memory
            .minutes
            .iter()
            .filter_map(|minute| minute.done)
            .sum();
        let is_firm = seen
            .rules
            .promise()
            .is_some_and(|promise| promise.service_time.is_some())
            || done >= seen.rules.tuning.measured_jobs
            || earlier.span >= seen.recent();
        let so_far = seen
            .memory
            .points
            .iter()
            .filter_map(|point| Some(point.service_time?.0));
        let job = mean(so_far.chain(now.service_time.map(|job| job.0))).map(Seconds);
        match seen.outlook.usual.zip(job) {
            Some((rate, job)) if is_firm && earlier.span < hour => Self {
                workers: rate * job,
                span: if span < hour { span } else { DAY },
            },
            _ => {
                let workers = earlier.workers * rescaling(seen);
                Self {
                    workers: workers + (now.busy - workers) * (elapsed / span),
                    span,
                }
            }
        }
    }

    /// Returns the last day's traffic at today's job length, unless that is clearly more than the workers really did.
    /// Messages may have become fewer and longer, and what was purged was no work.
    pub(super) fn to_go_by(self, seen: &Observation, service_time: Option<Seconds>) -> f64 {
        let by_traffic = seen
            .outlook
            .usual
            .zip(service_time)
            .map(|(rate, job)| rate * job);
        by_traffic.map_or(self.workers, |workers| {
            workers.min(self.workers * seen.rules.tuning.trial_step)
        })
    }
}
