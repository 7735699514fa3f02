//! A queue's counters, by the minute.

use serde::{Deserialize, Serialize};

use crate::units::{MINUTE, Seconds};

/// The time from a message's arrival until its minute's counters have been read.
pub const COUNTERS_LAG: Seconds = Seconds(300.0);

/// One finished minute of a queue's counters. What was not reported is `None`, never zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Minute {
    pub start: i64,
    pub sent: Option<f64>,
    pub received: Option<f64>,
    pub done: Option<f64>,
    /// The messages in flight. A process reads this only once, for the minutes that no tick has seen.
    pub in_flight: Option<f64>,
    /// The time for which the oldest message had been in the queue, being worked on or not.
    pub oldest_age: Option<Seconds>,
    /// The time for which the oldest job had been running, where the source knows that.
    pub longest_job: Option<Seconds>,
}

impl Minute {
    pub fn end(&self) -> i64 {
        self.start + MINUTE.whole()
    }

    /// Returns the minute in which a moment falls. `minutes` are sorted, oldest first.
    pub fn at(minutes: &[Self], time: i64) -> Option<&Self> {
        minutes
            .get(minutes.partition_point(|minute| minute.end() <= time))
            .filter(|minute| minute.start <= time)
    }

    /// Returns the minute that begins at `start`, and adds it to the sorted `minutes` if it is missing.
    pub fn entry(minutes: &mut Vec<Self>, start: i64) -> &mut Self {
        let index = minutes.partition_point(|minute| minute.start < start);
        if minutes
            .get(index)
            .is_none_or(|minute| minute.start != start)
        {
            let empty = Self {
                start,
                ..Self::default()
            };
            minutes.insert(index, empty);
        }
        &mut minutes[index]
    }
}
