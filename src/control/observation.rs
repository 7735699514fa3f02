//! What a tick knows of a queue and its workers, whatever kind of queue it is.

use serde::{Deserialize, Serialize};

use super::memory::Memory;
use super::rules::Rules;
use crate::units::{MINUTE, Rate, Seconds};

#[derive(Clone, Copy)]
pub struct Observation<'a> {
    pub now: i64,
    pub rules: &'a Rules,
    pub reading: Reading,
    /// The last hour, oldest first. It is empty where the queue has no counters.
    pub minutes: &'a [Minute],
    pub tasks: Tasks,
    /// From launch to running, as the target reports it.
    pub launch_time: Option<Seconds>,
    pub outlook: Outlook,
    /// The load of the queues that workers take from first.
    pub load_ahead: f64,
    /// More tasks could have been run, so a late message says something about the margin.
    pub in_charge: bool,
    pub memory: &'a Memory,
}

impl Observation<'_> {
    pub fn age(&self, at: i64) -> Seconds {
        Seconds::between(at, self.now)
    }
}

/// A queue right now, as its source makes it out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reading {
    /// Messages that are due, and that no worker has begun.
    pub waiting: f64,
    /// Jobs that are running, where the source can tell.
    pub jobs: Option<f64>,
    /// They were counted, and not inferred from the traffic.
    pub counted: bool,
    /// Messages that have been handed out and are not done. No more jobs than that can be running.
    pub taken: Option<f64>,
    /// Messages that are not due yet.
    pub delayed: f64,
    /// Of the waiting message that has waited longest.
    pub oldest_age: Option<Seconds>,
    /// Where the source times its jobs.
    pub service_time: Option<Seconds>,
    /// The most workers that the queue can keep busy.
    pub useful_workers: Option<f64>,
    /// The source has no trace of the queue, so its name may be wrong.
    pub not_found: bool,
}

/// A target's counts right now.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tasks {
    pub desired: u32,
    /// With those that are surplus, and have not gone yet.
    pub running: u32,
    /// Since an unfinished deployment began.
    pub rollout_age: Option<Seconds>,
    /// It carries the tag `headroom:paused`.
    pub paused_by_tag: bool,
}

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

    /// The one of `minutes` that begins at `start`, which is added if it is missing.
    pub fn entry(minutes: &mut Vec<Self>, start: i64) -> &mut Self {
        let index = minutes.binary_search_by_key(&start, |minute| minute.start).unwrap_or_else(|index| {
            minutes.insert(index, Self { start, ..Self::default() });
            index
        });
        &mut minutes[index]
    }
}

/// The jobs that the arrivals of the newest two minutes keep running, by Little's law.
pub fn expected_jobs(minutes: &[Minute], service_time: Option<Seconds>) -> Option<f64> {
    let newest = minutes.iter().rev().filter_map(|minute| minute.sent).take(2);
    let (count, sent) = newest.fold((0.0, 0.0), |(count, total), sent| (count + 1.0, total + sent));
    Some(Rate::of(sent, MINUTE * count) * service_time?).filter(|_| count > 0.0)
}

/// What weeks of the queue's history come to for this tick.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Outlook {
    /// What recurring traffic is about to add.
    pub rise: Rate,
    /// Of the cycle that expects the rise.
    pub period: Option<Seconds>,
    /// The mean of the last day.
    pub usual: Option<Rate>,
    /// Of the last day's messages, those that came after half an hour of silence.
    pub waking_share: f64,
    /// Only in records of version 0.2.
    pub rush: Rate,
}
