//! Messages that fail. They start on time, so no wait shows them, and yet the promise is not kept.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::cache::Last;
use super::cloud::Series;
use super::managed::Managed;
use crate::control::Rules;

/// Seconds over which failures are counted.
pub const SPAN: i64 = 900;
/// Fewer failures than this are chance.
const FEWEST: f64 = 5.0;

#[derive(Default)]
pub(super) struct DeadLetters {
    pub read: Last,
    /// What the dead-letter queues grew by within the span.
    pub lately: f64,
}

/// What a dead-letter queue's depth rose by. SQS does not count the messages that it moves there as sent.
pub fn rises(depths: &Series) -> impl Iterator<Item = (i64, f64)> {
    depths.windows(2).map(|pair| (pair[1].0, (pair[1].1 - pair[0].1).max(0.0)))
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failing {
    /// Within the last quarter of an hour.
    pub failed: f64,
    pub done: f64,
    /// They went to a dead-letter queue. Otherwise they are deliveries that were not deleted.
    pub dead_lettered: bool,
}

impl fmt::Display for Failing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = if self.dead_lettered { "messages went to the dead-letter queue" } else { "deliveries failed" };
        write!(
            f,
            "In 15 minutes, {:.0} {what}, and {:.0} messages were done. Read the workers' log.",
            self.failed, self.done
        )
    }
}

/// A delivery that fails may succeed next time, so those count only once they outnumber the messages done.
pub(super) fn find(managed: &Managed) -> Option<Failing> {
    let lately = managed.cache.whole().reader.minutes.iter().filter(|minute| managed.now - minute.start <= SPAN);
    let done = lately.clone().filter_map(|minute| minute.done).fold(0.0, |total, done| total + done);
    let allowance = managed.config.rules.promise().cloned().unwrap_or_default().allowance();
    let dead = managed.cache.dead_letters.lately;
    if dead >= FEWEST && dead > allowance * (dead + done) {
        return Some(Failing { failed: dead, done, dead_lettered: true });
    }
    let undone: f64 = lately.filter_map(|minute| Some(minute.received? - minute.done?)).sum();
    let workload = &managed.assessed.last()?.workload;
    // What workers still hold has not failed. Without a backlog they hold no more than a message each.
    let held = managed
        .assessed
        .last()?
        .reading
        .taken?
        .min(if workload.waiting > 0.0 { 10.0 } else { 1.0 } * workload.busy.max(1.0));
    let failed = undone - held;
    (failed >= FEWEST.max(done)).then_some(Failing { failed, done, dead_lettered: false })
}

/// Where far more messages are in flight than the tasks are said to work on.
pub fn concurrency_doubt(in_flight: f64, tasks: u32, rules: &Rules) -> Option<String> {
    (tasks > 0 && in_flight >= 2.0 * rules.workers(tasks) + 2.0).then(|| {
        format!(
            "Each task holds about {:.0} messages, but concurrency is {}. If a task works on that many at once, set concurrency, \
             since the length of jobs is measured wrongly without it.",
            in_flight / f64::from(tasks),
            rules.concurrency
        )
    })
}
