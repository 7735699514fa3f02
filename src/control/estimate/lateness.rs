//! How many messages became late since the last tick.
//!
//! A message counts when its wait passes `max_wait`, whether it ever begins or not. Those are the ones that are overdue
//! now and were not then, and the ones that began meanwhile after too long a wait. Messages begin in order, so all that
//! begin while the oldest is overdue are late.

use super::backlog::Backlog;
use crate::control::memory::Lateness;
use crate::control::observation::{Observation, Reading};
use crate::control::rules::Promise;
use crate::units::{MINUTE, Seconds};

pub fn count(
    seen: &Observation,
    promise: &Promise,
    backlog: &Backlog,
    busy: f64,
    service_time: Option<Seconds>,
) -> Lateness {
    // A wait that is worked out from counts may be a little short, and a late message must not pass for one on time.
    let is_reported = seen.reading.oldest_age.is_some();
    let max_wait = promise.max_wait * if is_reported { 1.0 } else { seen.rules.tuning.nearly_late };
    // The earlier queues' messages are among the backlog, but have promises of their own.
    let overdue = backlog.older_than(max_wait).min((seen.reading.waiting - seen.waiting_ahead).max(0.0));
    let Some(last) = seen.memory.unbroken(seen.now).last().filter(|last| last.at < seen.now) else {
        return Lateness { overdue, a_minute: overdue };
    };
    // A new process has only the counts of the last tick, and works its backlog out from those.
    let were_overdue = seen.memory.overdue.unwrap_or_else(|| {
        let then =
            Observation { now: last.at, reading: Reading { waiting: last.waiting, ..Reading::default() }, ..*seen };
        Backlog::measure(&then, last.busy, service_time)
            .older_than(max_wait)
            .min((last.waiting - seen.waiting_ahead).max(0.0))
    });

    let elapsed = seen.age(last.at);
    let working = ((last.busy + busy) / 2.0 - seen.load_ahead).max(0.0);
    let begun = (service_time.map_or(0.0, |time| working * (elapsed / time)) + busy - last.busy).max(0.0);
    let share_of_time = [were_overdue, overdue].iter().filter(|&&messages| messages > 0.0).count() as f64 / 2.0;
    let late = (overdue - were_overdue + begun * share_of_time).max(0.0);
    Lateness { overdue, a_minute: late * (MINUTE / elapsed) }
}
