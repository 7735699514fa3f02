//! How fast the scaler can answer a change. Whatever needs the tick or the start-up time takes it from here.

use super::memory::{Memory, TICK_JITTER};
use super::rules::Rules;
use super::tuning::Tuning;
use crate::units::{HOUR, MINUTE, Seconds, mean};

/// The start-up time to go by until one is measured. Fargate commonly takes 30 to 90 seconds.
pub const DEFAULT_STARTUP_TIME: Seconds = Seconds(60.0);
/// A launch that took longer was held up by something else.
const LONGEST_LAUNCH: Seconds = HOUR;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Pace {
    /// The time between two ticks.
    pub tick: Seconds,
    /// The time from a launch until the task takes messages.
    pub startup_time: Seconds,
    /// The time from a launch until the target calls the task running, where that has been measured.
    pub launch_time: Option<Seconds>,
}

impl Pace {
    /// Returns a service's pace. A `launch_time` that this process has measured wins over the remembered one.
    pub fn new(rules: &Rules, launch_time: Option<Seconds>, memory: &Memory, now: i64) -> Self {
        let launch_time = launch_time.or(memory.launch_time);
        let measured = launch_time.unwrap_or(DEFAULT_STARTUP_TIME) + memory.boot_time;
        Self {
            tick: memory.tick(now),
            startup_time: startup_time(rules, Some(measured)),
            launch_time,
        }
    }

    pub fn has_several_ticks_a_minute(&self) -> bool {
        self.tick <= MINUTE * 0.5 + TICK_JITTER
    }

    /// Returns the time from a change in traffic until the tasks that answer it take messages. Only a part of the tick
    /// counts, since a rise seldom comes all at once.
    pub fn reaction_time(&self, tuning: &Tuning) -> Seconds {
        self.tick * tuning.tick_in_reaction + self.startup_time
    }
}

/// Returns the start-up time that the entry states, or else the measured one, or else the default.
pub fn startup_time(rules: &Rules, measured: Option<Seconds>) -> Seconds {
    let known = rules.stated_startup_time().or(measured);
    known.unwrap_or(DEFAULT_STARTUP_TIME)
}

/// The launches of some of a target's tasks.
#[derive(Clone, Debug, Default)]
pub struct Launches {
    /// The launch time of each task that is running.
    took: Vec<Seconds>,
    /// The moment at which each of the other tasks was launched.
    pending_since: Vec<i64>,
}

/// Collects, for each task, the moment of its launch and the moment from which it has been running.
impl FromIterator<(f64, Option<f64>)> for Launches {
    fn from_iter<T: IntoIterator<Item = (f64, Option<f64>)>>(times: T) -> Self {
        let mut launches = Self::default();
        for (launched, running) in times {
            match running {
                Some(running) => launches.took.push(Seconds(running - launched)),
                None => launches.pending_since.push(launched as i64),
            }
        }
        launches
            .took
            .retain(|time| (Seconds::ZERO..=LONGEST_LAUNCH).contains(time));
        launches
    }
}

impl Launches {
    /// Returns the mean time that the running tasks took.
    pub fn mean(&self) -> Option<Seconds> {
        mean(self.took.iter().map(|time| time.0)).map(Seconds)
    }

    /// Returns the mean with the pending tasks, each of which takes at least its age and at least the usual time.
    ///
    /// An age counts only up to a limit, or tasks that never start would pass for slow ones for ever.
    pub fn mean_so_far(
        &self,
        usual: Option<Seconds>,
        now: i64,
        tuning: &Tuning,
    ) -> Option<Seconds> {
        let least = usual.or(self.mean()).unwrap_or(DEFAULT_STARTUP_TIME);
        let so_far = |&since: &i64| {
            Seconds::between(since, now)
                .min(tuning.longest_boot)
                .max(least)
        };
        let times = self
            .pending_since
            .iter()
            .map(so_far)
            .chain(self.took.iter().copied());
        mean(times.map(|time| time.0)).map(Seconds)
    }
}

#[test]
fn pending_tasks_count_with_their_age_and_never_shorten_the_start_up_time() {
    let mean = |age: f64, usual: Option<f64>| {
        let launches = Launches::from_iter([(0.0, Some(20.0)), (9000.0 - age, None)]);
        let mean = launches.mean_so_far(usual.map(Seconds), 9000, &Tuning::DEFAULT);
        mean.unwrap().0
    };
    assert_eq!(
        [
            mean(2.0, None),
            mean(300.0, None),
            mean(2.0, Some(480.0)),
            mean(5000.0, None)
        ],
        [20.0, 160.0, 250.0, 310.0]
    );
}
