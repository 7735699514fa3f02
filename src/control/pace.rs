//! How fast the scaler can answer a change. Whatever needs the tick or the start-up time takes it from here.

use super::memory::{Memory, TICK_JITTER};
use super::rules::Rules;
use super::tuning::Tuning;
use crate::units::{MINUTE, Seconds, mean};

/// Fargate commonly takes 30 to 90 seconds.
pub const DEFAULT_STARTUP_TIME: Seconds = Seconds(60.0);
/// A launch that took longer was held up by something else.
const LONGEST_LAUNCH: Seconds = Seconds(3600.0);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Pace {
    pub tick: Seconds,
    /// From a launch until the task takes messages.
    pub startup_time: Seconds,
    /// From a launch until the target calls the task running, where that has been measured.
    pub launch_time: Option<Seconds>,
}

impl Pace {
    /// `launch_time` is what this process has measured.
    pub fn new(rules: &Rules, launch_time: Option<Seconds>, memory: &Memory, now: i64) -> Self {
        let launch_time = launch_time.or(memory.startup_time);
        Self {
            tick: memory.tick(now),
            startup_time: startup_time(
                rules,
                Some(launch_time.unwrap_or(DEFAULT_STARTUP_TIME) + memory.boot_time),
            ),
            launch_time,
        }
    }

    pub fn has_several_ticks_a_minute(&self) -> bool {
        self.tick <= MINUTE * 0.5 + TICK_JITTER
    }

    /// From a change in traffic until the tasks that answer it take messages. Only a part of the tick counts, since
    /// a rise seldom comes all at once.
    pub fn reaction_time(&self, tuning: &Tuning) -> Seconds {
        self.tick * tuning.tick_in_reaction + self.startup_time
    }
}

pub fn startup_time(rules: &Rules, launch_time: Option<Seconds>) -> Seconds {
    rules
        .promise()
        .and_then(|promise| promise.startup_time)
        .or(launch_time)
        .unwrap_or(DEFAULT_STARTUP_TIME)
}

/// Returns the mean of the launches of some running tasks.
pub fn launch_time(launches: &[Seconds]) -> Option<Seconds> {
    let is_sound = |time: &&Seconds| (Seconds::ZERO..=LONGEST_LAUNCH).contains(time);
    mean(launches.iter().filter(is_sound).map(|time| time.0)).map(Seconds)
}
