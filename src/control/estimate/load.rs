//! The load: the work that arrives, counted in the workers that it would keep busy.
//!
//! It needs no count of arrivals: what arrived is what the workers did, plus what the queue grew by. So it is as fresh
//! as the tick, and it does not matter whether messages come one by one or in clumps. Smoothing it twice shows its trend.

use super::present::Present;
use crate::control::learnt::UsualLoad;
use crate::control::observation::Observation;
use crate::control::rules::Rules;
use crate::control::tuning::Mechanism;
use crate::units::{DAY, HOUR, Seconds, follow, mean};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Load {
    pub smoothed: f64,
    /// The load, smoothed once more.
    pub lagging: f64,
    /// What `smoothed` is ahead of `lagging`, beyond chance.
    pub trend: f64,
}

/// Returns the time constant with which the load is smoothed.
pub fn smoothing(rules: &Rules, reaction_time: Seconds, service_time: Seconds) -> Seconds {
    let max_wait = rules.max_wait().unwrap_or_default();
    (reaction_time + service_time + max_wait) * rules.tuning.smoothing
}

/// Returns the factor that turns the last tick's workers into this tick's, for the same tasks.
fn rescaling(observation: &Observation) -> f64 {
    let last = observation.memory.concurrency();
    last.map_or(1.0, |last| observation.concurrency.0 / last.0)
}

impl Load {
    /// Returns the remembered load with this tick taken in, or `None` while the service time is unknown.
    pub(super) fn measure(observation: &Observation, present: Present) -> Option<Self> {
        let Observation { memory, tuning, .. } = *observation;
        let Present { waiting, busy, .. } = present;
        let service_time = present.service_time?;
        let (Some(earlier), Some(last)) = (memory.load, memory.points.last()) else {
            return Some(Self {
                smoothed: busy,
                lagging: busy,
                trend: 0.0,
            });
        };

        let smoothing = smoothing(observation.rules, observation.reaction_time(), service_time);
        let rescaling = rescaling(observation);
        let mut smoothed = earlier * rescaling;
        let mut lagging = memory.lagging_load.unwrap_or(earlier) * rescaling;
        if !memory.is_repeat(observation.now) {
            let elapsed = observation.age(last.at);
            let was_busy = last.busy * rescaling;
            let growth = waiting + busy - last.waiting - was_busy;
            let arrived = busy.midpoint(was_busy) + growth * (service_time / elapsed);
            smoothed = follow(smoothed, arrived, elapsed, smoothing).max(0.0);
            lagging = follow(lagging, smoothed, elapsed, smoothing);
        }
        // This is the standard deviation of Poisson arrivals after such a smoothing.
        let noise = (smoothed * (service_time / smoothing) / 2.0).sqrt();
        let rise = smoothed - lagging - tuning.trend_noise * noise;
        let trend = if tuning.has(Mechanism::Trend) {
            rise.max(0.0)
        } else {
            0.0
        };
        Some(Self {
            smoothed,
            lagging,
            trend,
        })
    }
}

impl UsualLoad {
    /// Returns the remembered usual load with this tick taken in.
    pub(super) fn updated(observation: &Observation, present: Present) -> Self {
        let earlier = observation.memory.usual_load;
        let elapsed = observation.since_last_tick().min(observation.recent_span());
        let span = (earlier.span + elapsed).min(DAY).max(observation.pace.tick);
        // In its first hour a service takes the figure from its history, which then counts for the whole day.
        if earlier.span < HOUR
            && let Some(workers) = from_history(observation, present)
        {
            let span = if span < HOUR { span } else { DAY };
            return Self { workers, span };
        }
        let workers = earlier.workers * rescaling(observation);
        Self {
            workers: workers + (present.busy - workers) * (elapsed / span),
            span,
        }
    }

    /// Returns the last day's traffic at today's service time, unless that is far more than the workers really did.
    /// Messages may have become fewer and longer, and what was purged was no work.
    pub(super) fn to_go_by(self, observation: &Observation, service_time: Option<Seconds>) -> f64 {
        match (observation.outlook.usual, service_time) {
            (Some(rate), Some(time)) => {
                (rate * time).min(self.workers * observation.tuning.trial_step)
            }
            _ => self.workers,
        }
    }
}

/// Returns the load of the last day's traffic at the mean service time so far, once that time can be relied on.
fn from_history(observation: &Observation, present: Present) -> Option<f64> {
    let memory = observation.memory;
    let rate = observation.outlook.usual?;
    let is_firm = observation.rules.stated_service_time().is_some()
        || memory.done_counts().sum::<f64>() >= observation.tuning.measured_jobs
        || memory.usual_load.span >= observation.recent_span();
    let service_times = memory.service_times().chain(present.service_time);
    let service_time = Seconds(mean(service_times.map(|time| time.0))?);
    is_firm.then(|| rate * service_time)
}
