//! What a tick knows of a queue and its workers, whatever kind of queue it is.

use super::memory::Memory;
use super::minute::Minute;
use super::pace::Pace;
use super::rules::Rules;
use crate::units::{Rate, Seconds};

#[derive(Clone, Copy)]
pub struct Observation<'a> {
    pub now: i64,
    pub rules: &'a Rules,
    pub reading: Reading,
    /// The last hour, oldest first. It is empty where the queue has no counters.
    pub minutes: &'a [Minute],
    pub tasks: Tasks,
    /// The count that minimums and a pin ask for.
    pub least: u32,
    pub pace: Pace,
    pub outlook: Outlook,
    /// The load and the backlog of the queues that workers take from first.
    pub load_ahead: f64,
    pub waiting_ahead: f64,
    /// More tasks could have been run, so a late message says something about the margin.
    pub in_charge: bool,
    pub memory: &'a Memory,
}

impl Observation<'_> {
    pub fn age(&self, at: i64) -> Seconds {
        Seconds::between(at, self.now)
    }

    pub fn reaction_time(&self) -> Seconds {
        self.pace.reaction_time(self.rules.tuning)
    }
}

/// A queue right now, as its source makes it out.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Reading {
    /// Messages that are due, and that no worker has begun.
    pub waiting: f64,
    /// There may be any number more.
    pub is_capped: bool,
    /// Jobs that are running, where the source can tell.
    pub jobs: Option<f64>,
    /// They were counted, and not inferred from the traffic.
    pub counted: bool,
    /// Further jobs that may be running, for all that the source can tell.
    pub unseen_jobs: f64,
    /// Messages that have been handed out and are not done. No more jobs than that can be running.
    pub taken: Option<f64>,
    /// Messages beyond `taken` that need a task, such as orphans, which only a worker can put back.
    pub stranded: f64,
    /// Messages that are not due yet.
    pub delayed: f64,
    /// Of the waiting message that has waited longest.
    pub oldest_age: Option<Seconds>,
    /// Where that is not known: how long some message has waited at least.
    pub least_wait: Seconds,
    /// Of the waiting messages, those that are known to be in a worker's hand, where no new task can take them.
    pub in_hand: f64,
    /// A first figure for the service time.
    pub timed: Option<Seconds>,
    /// The most workers that the queue can keep busy: as it says, and as it has shown.
    pub limit: Option<f64>,
    pub useful_workers: Option<f64>,
    /// They have been for a minute, beside a backlog.
    pub workers_idle: bool,
    /// Messages begin in order only within their group.
    pub has_groups: bool,
    pub loses_cut_jobs: bool,
    /// The source has no trace of the queue, so its name may be wrong.
    pub never_seen: bool,
}

/// A target's counts right now.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tasks {
    pub desired: u32,
    /// With those that are surplus, and have not gone yet.
    pub running: u32,
    /// Tasks that exist beside the desired ones: they are stopping, or about to.
    pub surplus: u32,
    /// Since an unfinished deployment began.
    pub rollout_age: Option<Seconds>,
    /// The age of the oldest task, where that has been looked up.
    pub oldest: Option<Seconds>,
    /// It carries the tag `headroom:paused`.
    pub paused_by_tag: bool,
}

impl Tasks {
    /// What exists beyond the desired count. A higher count may launch new tasks beside these.
    pub fn beyond_desired(&self) -> u32 {
        self.surplus.max(self.running.saturating_sub(self.desired))
    }
}

/// What weeks of the queue's history come to for this tick.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Outlook {
    /// What recurring traffic is about to add.
    pub rise: Rate,
    /// Of the cycle that expects the rise.
    pub period: Option<Seconds>,
    /// The mean of the last day.
    pub usual: Option<Rate>,
    /// Of the last day's messages, those that came after half an hour of silence.
    pub waking_share: f64,
}
