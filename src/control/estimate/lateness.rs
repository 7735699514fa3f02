//! How many messages became late since the last tick.
//!
//! A message counts when its wait passes `max_wait`, whether it ever begins or not. Those are the ones that are overdue
//! now and were not then, and the ones that began meanwhile after too long a wait. Where messages begin in order, all that
//! begin while the oldest is overdue are late.

use super::present::Present;
use super::waits;
use crate::control::capacity::counted;
use crate::control::learnt::{Backlog, Lateness};
use crate::control::observation::Observation;
use crate::control::point::{Point, points_of};
use crate::control::reading::Reading;
use crate::control::rules::Promise;
use crate::control::sample::Prefetch;
use crate::units::{MINUTE, Rate, Seconds, mean};

/// A backlog was a batch if it has gone and left less than this share of the workers busy.
const BUSY_AFTER_A_BATCH: f64 = 0.5;
/// The last message of a worker's batch waits this many times as long as the mean one.
const LAST_OF_A_BATCH: f64 = 2.0;

pub(super) fn count(
    observation: &Observation,
    promise: &Promise,
    backlog: &Backlog,
    present: Present,
) -> Lateness {
    let now = from_one_tick(observation, promise, backlog, present);
    let last = match observation.unbroken() {
        [.., last] if last.at < observation.now => last,
        _ => return now,
    };
    let remembered = observation.memory.lateness;
    let before = remembered.unwrap_or_else(|| reconstructed(observation, promise, last, present));

    let elapsed = observation.age(last.at);
    let expected = present.expected_done(observation, last.busy.midpoint(present.busy), elapsed);
    let begun = (expected * share_done(observation) + present.busy - last.busy).max(0.0);
    let time_overdue = f64::midpoint((before.overdue > 0.0).into(), (now.overdue > 0.0).into());
    let in_order = now.overdue - before.counted + begun * time_overdue;
    let mut late = match present.service_time {
        Some(time) if observation.reading.has_groups => late_in_groups(
            observation,
            promise.max_wait,
            time,
            present.busy,
            begun,
            in_order,
        ),
        _ => {
            let max_wait = observation.overdue_from(strict_max_wait(observation, promise));
            in_order.max(begun * share_late_in_batches(backlog, present, max_wait))
        }
    };
    // The end of a batch may have been late between the two ticks.
    if present.waiting == 0.0 && present.busy < last.busy * BUSY_AFTER_A_BATCH {
        late = late.max(before.soon_overdue);
    }
    let parked = late_among_parked(observation, promise.max_wait, present) * elapsed;
    let still_counted = (before.counted - begun).min(present.waiting_in_last_queue(observation));
    Lateness {
        per_minute: late.max(parked).max(0.0) * (MINUTE / elapsed),
        counted: still_counted.max(now.overdue),
        ..now
    }
}

/// Returns the wait from which a message counts as late. A wait that is worked out from counts may be a little short, and
/// a late message must not pass for one on time.
fn strict_max_wait(observation: &Observation, promise: &Promise) -> Seconds {
    match observation.reading.oldest_wait {
        Some(_) => promise.max_wait,
        None => promise.max_wait * observation.tuning.nearly_late,
    }
}

/// Returns the lateness that a backlog shows with no earlier tick to compare it with.
fn from_one_tick(
    observation: &Observation,
    promise: &Promise,
    backlog: &Backlog,
    present: Present,
) -> Lateness {
    let max_wait = strict_max_wait(observation, promise);
    let waiting = present.waiting_in_last_queue(observation);
    let overdue = backlog
        .older_than(observation.overdue_from(max_wait))
        .min(waiting);
    let by_next_tick = match present.service_time {
        Some(time) if present.busy > 0.0 => {
            backlog.late_as_batches(max_wait, observation.pace.tick, time * present.busy.recip())
        }
        _ => 0.0,
    };
    Lateness {
        overdue,
        counted: overdue,
        is_unknown: overdue == 0.0 && may_hide_in_batches(observation, promise.max_wait),
        soon_overdue: (by_next_tick.min(waiting) - overdue).max(0.0),
        per_minute: overdue,
    }
}

/// Returns the last tick's lateness from that tick's counts, which are all that a new process may have of it.
fn reconstructed(
    observation: &Observation,
    promise: &Promise,
    last: &Point,
    present: Present,
) -> Lateness {
    let then = Observation {
        now: last.at,
        reading: Reading::default(),
        ..*observation
    };
    let past = Present {
        waiting: last.waiting,
        busy: last.busy,
        ..present
    };
    from_one_tick(observation, promise, &waits::backlog(&then, past), past)
}

/// Returns the share of the jobs that the service time promised and that were really done. It is below 1 when workers hang.
fn share_done(observation: &Observation) -> f64 {
    let mut done = 0.0;
    let mut expected = 0.0;
    for minute in counted::newest_counters(observation) {
        let points = points_of(&observation.memory.points, minute).unwrap_or_default();
        let per_minute = |point: &Point| Some(point.busy * (MINUTE / point.service_time?));
        if let (Some(counted), Some(promised)) =
            (minute.done, mean(points.iter().filter_map(per_minute)))
        {
            done += counted;
            expected += promised;
        }
    }
    let is_clear = done + observation.tuning.noise(expected) < expected;
    if is_clear { done / expected } else { 1.0 }
}

/// Returns true if the messages in flight beyond the stated workers would be late, were they waiting in batches.
///
/// A clump fills a batch with no backlog to show for it, and then looks like the jobs of a task that runs many at once.
/// Little's law gives the mean wait in a batch.
fn may_hide_in_batches(observation: &Observation, max_wait: Seconds) -> bool {
    let (Prefetch::Batches(size), Some(throughput)) = (
        observation.reading.prefetch,
        counted::throughput(observation),
    ) else {
        return false;
    };
    let rules = observation.rules;
    let done_in_time = (throughput * max_wait).max(rules.concurrency.into());
    let had_long_batches = |point: &Point| {
        let workers = rules.workers(point.running);
        let prefetched = point.in_flight - workers;
        point.saturated == 0.0
            && prefetched <= workers * (size - 1.0)
            && prefetched * LAST_OF_A_BATCH > done_in_time
    };
    !observation.parking.is_likely
        && was_wait_reported_over(observation, max_wait)
        && observation
            .points_within(observation.recent_span())
            .any(had_long_batches)
}

/// Returns true if the source has reported a message older than `age` in a recent minute.
fn was_wait_reported_over(observation: &Observation, age: Seconds) -> bool {
    let mut minutes = observation.recent_minutes();
    minutes.any(|minute| minute.oldest_age > Some(age))
}

/// Returns the rate at which messages become late while most deliveries come back, as under a rate limit. The parked
/// messages may not have begun then. They are tried in no order, so their waits are taken to be exponential.
fn late_among_parked(observation: &Observation, max_wait: Seconds, present: Present) -> Rate {
    let reading = &observation.reading;
    if !observation.parking.deliveries_fail {
        return Rate::ZERO;
    }
    let throughput = counted::throughput(observation).unwrap_or_default();
    let not_begun = reading.waiting + (reading.in_flight.or_zero() - present.busy).max(0.0);
    let mean_wait = Seconds(not_begun / throughput.0.max(f64::MIN_POSITIVE));
    throughput * max_wait.decay(mean_wait)
}

/// Returns the share of messages that are late because they wait in a worker's batch.
///
/// A batch does not begin in the queue's order: some messages begin at once, and others wait behind long jobs. Little's
/// law gives their mean wait, and they are taken to scatter exponentially.
pub(super) fn share_late_in_batches(backlog: &Backlog, present: Present, max_wait: Seconds) -> f64 {
    let wait_in_batch = match present.service_time {
        Some(time) if present.prefetched > 0.0 && present.busy > 0.0 => {
            time * (present.prefetched / present.busy)
        }
        _ => return 0.0,
    };
    let wait_in_queue = (backlog.oldest_wait() - wait_in_batch).max(Seconds::ZERO);
    (max_wait - wait_in_queue)
        .max(Seconds::ZERO)
        .decay(wait_in_batch)
}

/// Returns the messages that became late in a FIFO queue, where `in_order` would have in any other.
///
/// A message waits for those ahead of it in its group, while younger ones of other groups begin. Each running job stands
/// for one group, and every way to share the messages among the groups is taken to be as likely as any other.
fn late_in_groups(
    observation: &Observation,
    max_wait: Seconds,
    service_time: Seconds,
    groups: f64,
    begun: f64,
    in_order: f64,
) -> f64 {
    let waiting = observation.reading.waiting;
    let messages = waiting + groups;
    let most_jobs_ahead = max_wait / service_time;
    if groups < 1.0 || most_jobs_ahead >= messages {
        return in_order;
    }
    let share = waiting / messages * (1.0 - most_jobs_ahead / messages).powf(groups - 1.0);
    // While a worker is free, a message of a free group begins at once, however old the others are.
    // Workers that find no free group look like tasks that hold fewer messages, so the stated concurrency counts too.
    let workers = observation.highest_concurrency() * f64::from(observation.tasks.running);
    let late = if groups + 1.0 <= workers {
        in_order * share
    } else {
        in_order
    };
    // With far more groups than workers, messages begin in order after all, and then none is ever that old.
    if was_wait_reported_over(observation, max_wait) {
        late.max(begun * share)
    } else {
        late
    }
}
