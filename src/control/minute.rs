//! A queue's counters, by the minute.

use crate::units::Seconds;

/// From a message until its minute's counters have been read.
pub const COUNTERS_LAG: Seconds = Seconds(300.0);

/// One finished minute of a queue's counters. What was not reported is `None`, never zero.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Minute {
    pub start: i64,
    pub sent: Option<f64>,
    pub received: Option<f64>,
    pub done: Option<f64>,
    /// Read once in a process, for what no tick has seen.
    pub in_flight: Option<f64>,
    /// How long the oldest message had been in the queue, being worked on or not.
    pub oldest_age: Option<Seconds>,
    /// How long the oldest job had been running, where the source knows that.
    pub longest_job: Option<Seconds>,
}

impl Minute {
    pub fn end(&self) -> i64 {
        self.start + 60
    }

    /// The one of `minutes`, oldest first, in which a time falls.
    pub fn at(minutes: &[Self], time: i64) -> Option<&Self> {
        minutes
            .get(minutes.partition_point(|minute| minute.end() <= time))
            .filter(|minute| minute.start <= time)
    }

    /// The one of `minutes` that begins at `start`, which is added if it is missing.
    pub fn entry(minutes: &mut Vec<Self>, start: i64) -> &mut Self {
        let index = minutes
            .binary_search_by_key(&start, |minute| minute.start)
            .unwrap_or_else(|index| {
                minutes.insert(
                    index,
                    Self {
                        start,
                        ..Self::default()
                    },
                );
                index
            });
        &mut minutes[index]
    }
}
