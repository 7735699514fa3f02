//! Each minute's count of messages done, set beside what the ticks saw of the tasks in that minute.

use crate::control::minute::Minute;
use crate::control::observation::Observation;
use crate::control::point::{Point, points_of};
use crate::units::{MINUTE, Rate, mean};

/// One minute alone may hold the start or the end of whatever is being measured, so no figure rests on fewer than these.
pub const LEAST_MINUTES: usize = 2;
/// A minute at whose end the tasks have fallen by more than this factor says nothing about them.
const MOST_SHRINKAGE: u32 = 2;

/// A minute whose finished jobs have been counted, and that ticks have seen.
#[derive(Clone, Copy)]
pub struct CountedMinute<'a> {
    pub counters: &'a Minute,
    pub done: f64,
    /// The points from the one nearest to the minute's start to the one nearest to its end.
    pub points: &'a [Point],
    /// Those of `points` whose mean stands for the minute.
    within: &'a [Point],
}

impl<'a> CountedMinute<'a> {
    fn new(observation: &Observation<'a>, counters: &'a Minute) -> Option<Self> {
        let done = counters.done?;
        let points = points_of(&observation.memory.points, counters)?;
        // One tick a minute sees only a minute's two edges. Several see the minute itself.
        let start = points.partition_point(|point| point.at < counters.start);
        let end = points.partition_point(|point| point.at < counters.end());
        let sees_within = observation.pace.has_several_ticks_a_minute() && start < end;
        let within = if sees_within {
            &points[start..end]
        } else {
            points
        };
        Some(Self {
            counters,
            done,
            points,
            within,
        })
    }

    pub fn first(&self) -> &Point {
        &self.points[0]
    }

    pub fn last(&self) -> &Point {
        &self.points[self.points.len() - 1]
    }

    /// Returns the mean of one of the points' figures over this minute.
    pub fn mean(&self, figure: impl Fn(&Point) -> f64) -> f64 {
        mean(self.within.iter().map(figure)).unwrap_or_default()
    }

    /// Returns true unless most tasks were missing, in which case what got done was somebody else's work.
    fn had_its_tasks(&self) -> bool {
        let expected = self.first().desired.min(self.first().running);
        self.last().running > 0 && self.last().running >= expected / MOST_SHRINKAGE
    }
}

/// Returns the counted minutes in which the tasks were there, newest first.
pub fn minutes<'a>(observation: &Observation<'a>) -> Vec<CountedMinute<'a>> {
    let newest_first = observation.memory.minutes.iter().rev();
    let counted = newest_first.filter_map(|counters| CountedMinute::new(observation, counters));
    counted.filter(CountedMinute::had_its_tasks).collect()
}

/// Returns the newest of `minutes` for as long as they meet a condition.
pub fn newest_while<'a, 'b>(
    minutes: &'a [CountedMinute<'b>],
    condition: impl Fn(&CountedMinute) -> bool,
) -> &'a [CountedMinute<'b>] {
    let count = minutes
        .iter()
        .take_while(|minute| condition(minute))
        .count();
    &minutes[..count]
}

/// Returns the counters of the newest counted minutes, until they span a job's length and hold enough jobs to say anything.
pub fn newest_counters<'a>(observation: &Observation<'a>) -> &'a [Minute] {
    let tuning = observation.tuning;
    let minutes = observation.memory.counted_minutes();
    let fewest = LEAST_MINUTES + (observation.last_service_time() / MINUTE) as usize;
    let most = tuning.measured_minutes.max(fewest).min(minutes.len());
    let mut jobs = 0.0;
    let mut taken = 0;
    while taken < most && (taken < fewest || jobs < tuning.least_jobs) {
        taken += 1;
        jobs += minutes[minutes.len() - taken].done.unwrap_or(0.0);
    }
    &minutes[minutes.len() - taken..]
}

/// Returns the throughput of the newest counted minutes.
pub fn throughput(observation: &Observation) -> Option<Rate> {
    let minutes = newest_counters(observation).iter();
    let done = mean(minutes.filter_map(|minute| minute.done))?;
    Some(Rate::of(done, MINUTE))
}
