//! How many messages became late since the last tick.
//!
//! A message counts when its wait passes `max_wait`, whether it ever begins or not. Those are the ones that are overdue
//! now and were not then, and the ones that began meanwhile after too long a wait. Where messages begin in order, all that
//! begin while the oldest is overdue are late.

use super::present::Present;
use crate::control::capacity::output::{newest_counted, traffic};
use crate::control::learnt::Backlog;
use crate::control::memory::{Lateness, Point, points_of};

use crate::control::observation::{Observation, Reading};
use crate::control::rules::Promise;
use crate::control::sample::Prefetch;
use crate::units::{MINUTE, Rate, Seconds, mean};

pub(super) fn count(
    seen: &Observation,
    promise: &Promise,
    backlog: &Backlog,
    present: Present,
) -> Lateness {
    let Present {
        busy, service_time, ..
    } = present;
    // A wait that is worked out from counts may be a little short, and a late message must not pass for one on time.
    let is_reported = seen.reading.oldest_age.is_some();
    let nearly = if is_reported {
        1.0
    } else {
        seen.rules.tuning.nearly_late
    };
    let max_wait = seen.overdue_from(promise.max_wait * nearly);
    let judge = |backlog: &Backlog, waiting: f64, busy: f64| {
        // The earlier queues' messages are among the backlog, but have promises of their own.
        let own = (waiting - seen.waiting_ahead).max(0.0);
        let overdue = backlog.older_than(max_wait).min(own);
        let between_starts = service_time
            .filter(|_| busy > 0.0)
            .map(|time| time * (1.0 / busy));
        let as_batch = between_starts.map_or(0.0, |step| {
            backlog.late_as_batches(promise.max_wait * nearly, seen.pace.tick, step)
        });
        Lateness {
            overdue,
            counted: overdue,
            is_unknown: overdue == 0.0 && may_hide_in_batches(seen, promise.max_wait),
            doomed: (as_batch.min(own) - overdue).max(0.0),
            a_minute: overdue,
        }
    };
    let now = judge(backlog, present.waiting, busy);
    let Some(last) = seen
        .memory
        .unbroken(seen.now)
        .last()
        .filter(|last| last.at < seen.now)
    else {
        return now;
    };
    // A new process has only the counts of the last tick, and works its backlog out from those.
    let before = seen.memory.lateness.unwrap_or_else(|| {
        let then = Observation {
            now: last.at,
            reading: Reading::default(),
            ..*seen
        };
        let figures = Present {
            waiting: last.waiting,
            busy: last.busy,
            ..present
        };
        judge(&Backlog::measure(&then, figures), last.waiting, last.busy)
    });

    let elapsed = seen.age(last.at);
    let working = ((last.busy + busy) / 2.0 - seen.load_ahead).max(0.0);
    let done = service_time.map_or(0.0, |time| working * (elapsed / time)) * share_done(seen);
    let begun = (done + busy - last.busy).max(0.0);
    let share_of_time = [before.overdue, now.overdue]
        .iter()
        .filter(|&&messages| messages > 0.0)
        .count() as f64
        / 2.0;
    let in_order = now.overdue - before.counted + begun * share_of_time;
    let own = (present.waiting - seen.waiting_ahead).max(0.0);
    // A backlog that has gone and left the workers idle was a batch. Its end may have been late between the two ticks.
    let was_batch = present.waiting == 0.0 && busy < last.busy / 2.0;
    let unseen = if was_batch { before.doomed } else { 0.0 };
    let late = match service_time.filter(|_| seen.reading.has_groups) {
        Some(time) => late_in_groups(seen, promise.max_wait / time, busy, (begun, in_order)),
        None => in_order.max(begun * share_late_in_batches(backlog, present, max_wait)),
    };
    let turned_away = late_among_returning(seen, promise.max_wait, present) * elapsed;
    Lateness {
        a_minute: late.max(unseen).max(turned_away) * (MINUTE / elapsed),
        counted: (before.counted - begun).min(own).max(now.overdue),
        ..now
    }
}

/// Returns the share of the jobs that the service time promised and that were really done, as when workers hang.
fn share_done(seen: &Observation) -> f64 {
    let (mut done, mut expected) = (0.0, 0.0);
    for minute in newest_counted(seen) {
        let points = points_of(&seen.memory.points, minute).unwrap_or_default();
        let a_minute = |point: &Point| Some(point.busy * (MINUTE / point.service_time?));
        if let Some(counts) = minute.done.zip(mean(points.iter().filter_map(a_minute))) {
            (done, expected) = (done + counts.0, expected + counts.1);
        }
    }
    let is_clear = done + seen.rules.tuning.chance_in(expected) < expected;
    if is_clear { done / expected } else { 1.0 }
}

/// Returns true if the messages in flight beyond the stated workers would be late, were they waiting in batches.
///
/// A clump fills a batch with no backlog to show for it, and then looks like the jobs of a task that runs many at once.
/// Little's law gives the mean wait in a batch, and the last of its messages waits twice as long.
fn may_hide_in_batches(seen: &Observation, max_wait: Seconds) -> bool {
    let (Prefetch::Batches(size), Some(throughput)) = (seen.reading.prefetch, traffic(seen)) else {
        return false;
    };
    let stated = f64::from(seen.rules.concurrency);
    let in_hand = |point: &Point| {
        let workers = stated * f64::from(point.running);
        Some(point.in_flight - workers).filter(|&messages| messages <= workers * (size - 1.0))
    };
    let mut minutes = seen
        .memory
        .minutes
        .iter()
        .rev()
        .take(seen.rules.tuning.measured_minutes);
    !seen.may_have_parked
        && minutes.any(|minute| minute.oldest_age > Some(max_wait))
        && seen
            .lately(seen.recent())
            .filter(|point| point.saturated == 0.0)
            .filter_map(in_hand)
            .any(|messages| 2.0 * messages > (throughput * max_wait).max(stated))
}

/// Where most deliveries come back, as under a rate limit, the parked messages may not have begun. They are tried in no
/// order, so their waits are taken to be exponential.
fn late_among_returning(seen: &Observation, max_wait: Seconds, now: Present) -> Rate {
    let Some(throughput) = traffic(seen).filter(|_| seen.deliveries_fail()) else {
        return Rate::ZERO;
    };
    let outstanding = seen.reading.waiting + (seen.reading.in_flight.or_zero() - now.busy).max(0.0);
    throughput * max_wait.fading(Seconds(outstanding / throughput.0.max(f64::MIN_POSITIVE)))
}

/// A worker's batch does not begin in the queue's order: some messages begin at once, and others wait behind long jobs.
/// Little's law gives their mean wait, and they are taken to scatter exponentially.
pub(super) fn share_late_in_batches(backlog: &Backlog, now: Present, max_wait: Seconds) -> f64 {
    let Some(job) = now
        .service_time
        .filter(|_| now.in_batches > 0.0 && now.busy > 0.0)
    else {
        return 0.0;
    };
    let in_hand = job * (now.in_batches / now.busy);
    let in_queue = (backlog.oldest_wait() - in_hand).max(Seconds::ZERO);
    (max_wait - in_queue).max(Seconds::ZERO).fading(in_hand)
}

/// In a FIFO queue a message waits for those ahead of it in its group, while younger ones of other groups begin.
///
/// Each job stands for one group. Every way to share the messages among those is taken to be as likely as any other.
/// A message is late with more than `reach` jobs ahead of it.
fn late_in_groups(
    seen: &Observation,
    reach: f64,
    groups: f64,
    (begun, in_order): (f64, f64),
) -> f64 {
    let messages = seen.reading.waiting + groups;
    if groups < 1.0 || reach >= messages {
        return in_order;
    }
    let share = seen.reading.waiting / messages * (1.0 - reach / messages).powf(groups - 1.0);
    // With far more groups than workers, messages begin in order after all, and then none is ever that old.
    let recent = seen
        .memory
        .minutes
        .iter()
        .rev()
        .take(seen.rules.tuning.measured_minutes);
    let max_wait = seen.rules.promise().map(|promise| promise.max_wait);
    let some_were_old = recent
        .map(|minute| minute.oldest_age)
        .any(|age| age > max_wait);
    // While a worker is free, a message of a free group begins at once, however old the others are.
    // Workers that find no free group look like tasks that hold fewer messages, so the stated concurrency counts too.
    let each = seen.most_jobs_a_task();
    let in_order = if groups + 1.0 <= each * f64::from(seen.tasks.running) {
        in_order * share
    } else {
        in_order
    };
    in_order.max(if some_were_old { begun * share } else { 0.0 })
}
