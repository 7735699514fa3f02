//! How long a task takes to start, and when the ones on their way will be ready.

use serde::{Deserialize, Serialize};

use super::Evidence;

/// Fargate commonly takes 30 to 90 seconds.
pub const DEFAULT_STARTUP_TIME: f64 = 60.0;
/// Plans count on a start this much slower than the mean.
pub const SLOW_START: f64 = 1.1;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    pub ready_in: f64,
    pub tasks: u32,
}

pub fn time(evidence: &Evidence) -> f64 {
    let stated = evidence.rules.promise().and_then(|promise| promise.startup_time);
    stated.or(evidence.startup_time).unwrap_or(DEFAULT_STARTUP_TIME)
}

/// The tasks that are not running yet are the last ones that were asked for.
pub fn starting(evidence: &Evidence, startup_time: f64) -> Vec<Launch> {
    let running = evidence.tasks.running;
    let (mut level, mut since) = (evidence.tasks.desired, evidence.now);
    let mut launches = Vec::new();
    let earlier = evidence.memory.points.iter().rev().map(|point| (point.at, point.desired));
    for (at, desired) in earlier.chain([(evidence.now, 0)]) {
        let below = desired.max(running);
        if below < level {
            launches.push(Launch { ready_in: (startup_time - evidence.age(since)).max(0.0), tasks: level - below });
            level = below;
        }
        since = at;
    }
    launches.reverse();
    launches
}
