//! The load: the work that arrives, counted in the workers that it would keep busy.
//!
//! It needs no count of arrivals: what arrived is what the workers did, plus what the queue grew by. So it is as fresh
//! as the tick, and it does not matter whether messages come one by one or in clumps. Smoothing it twice shows its trend.

use crate::control::observation::Observation;
use crate::control::rules::Rules;
use crate::units::Seconds;

pub struct Load {
    pub smoothed: f64,
    pub lagging: f64,
    pub trend: f64,
}

pub fn smoothing(rules: &Rules, reaction_time: Seconds, service_time: Seconds) -> Seconds {
    let max_wait = rules
        .promise()
        .map_or(Seconds::ZERO, |promise| promise.max_wait);
    (reaction_time + service_time + max_wait) * rules.tuning.smoothing
}

/// Where a smoothed level stands, after it has followed a value for a while.
pub fn follow(level: f64, value: f64, elapsed: Seconds, smoothing: Seconds) -> f64 {
    value + (level - value) * elapsed.fading(smoothing)
}

/// `surely_busy` is fewer than `busy` where the jobs are only inferred.
pub fn measure(seen: &Observation, busy: f64, surely_busy: f64, service_time: Seconds) -> Load {
    let (memory, smoothing) = (
        seen.memory,
        smoothing(seen.rules, seen.reaction_time(), service_time),
    );
    let (Some(earlier), Some(last)) = (memory.load, memory.points.last()) else {
        return Load {
            smoothed: busy,
            lagging: busy,
            trend: 0.0,
        };
    };
    let (mut smoothed, mut lagging, elapsed) = (
        earlier,
        memory.lagging_load.unwrap_or(earlier),
        seen.age(last.at),
    );
    if !memory.is_repeat(seen.now) {
        let growth = seen.reading.waiting + busy - last.waiting - last.busy;
        let arrived =
            (busy + last.busy) / 2.0 - (busy - surely_busy) + growth * (service_time / elapsed);
        smoothed = follow(smoothed, arrived, elapsed, smoothing).max(0.0);
        lagging = follow(lagging, smoothed, elapsed, smoothing);
    }
    let noise = (smoothed * (service_time / smoothing) / 2.0).sqrt();
    Load {
        smoothed,
        lagging,
        trend: (smoothed - lagging - seen.rules.tuning.trend_noise * noise).max(0.0),
    }
}
