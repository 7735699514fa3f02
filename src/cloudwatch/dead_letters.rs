//! The messages that reach a dead-letter queue.
//!
//! SQS does not count the messages that it moves there as sent. So they are what the queue grew by, plus what a
//! consumer deleted from it.

use std::collections::BTreeMap;

use super::counters::{DELETED, IN_FLIGHT, VISIBLE};
use crate::config::Queue;
use crate::metrics::Query;
use crate::series::{Range, Series};

/// Returns the queries whose answers [`arrivals`] takes.
pub fn queries(queues: &[Queue], own_account: Option<&str>, range: Range) -> Vec<Query> {
    let of_queue =
        |queue| [VISIBLE, IN_FLIGHT, DELETED].map(|field| field.of_sqs(queue, own_account, range));
    queues.iter().flat_map(of_queue).collect()
}

/// Returns the messages that arrived in each minute, in all queues together.
pub fn arrivals(answers: &[Series]) -> BTreeMap<i64, f64> {
    let mut total = BTreeMap::new();
    for [visible, in_flight, deleted] in answers.as_chunks().0 {
        for (minute, messages) in arrivals_in_one(visible, in_flight, deleted) {
            *total.entry(minute).or_default() += messages;
        }
    }
    total
}

/// A depth is taken at an unknown moment of its minute, so that minute's deletions may come before it or after it.
/// Only arrivals that hold either way are counted, or clearing old dead letters would look like new ones.
fn arrivals_in_one(visible: &Series, in_flight: &Series, deleted: &Series) -> Series {
    let mut minutes: BTreeMap<i64, (Option<f64>, f64)> = BTreeMap::new();
    for &(minute, messages) in visible.iter().chain(in_flight) {
        *minutes.entry(minute).or_default().0.get_or_insert(0.0) += messages;
    }
    for &(minute, messages) in deleted {
        minutes.entry(minute).or_default().1 = messages;
    }

    let mut arrivals = Series::new();
    let mut deleted_before = 0.0;
    let mut counted: Option<f64> = None;
    for (minute, (depth, deleted)) in minutes {
        if let Some(depth) = depth {
            // Bounds on all the messages that the queue has had.
            let least = depth + deleted_before;
            let most = least + deleted;
            let before = counted.unwrap_or(most);
            arrivals.push((minute, (least - before).max(0.0)));
            // A purge lowers the total, and must not hide the arrivals after it.
            counted = Some(before.clamp(least, most.max(least)));
        }
        deleted_before += deleted;
    }
    arrivals
}

#[cfg(test)]
mod tests {
    use super::*;

    fn total(metrics: [&[f64]; 3]) -> f64 {
        let by_minute = |values: &[f64]| (0..).step_by(60).zip(values.iter().copied()).collect();
        arrivals(&metrics.map(by_minute)).values().sum()
    }

    #[test]
    fn a_consumer_hides_no_dead_letter() {
        assert_eq!(total([&[0.0, 10.0, 30.0], &[], &[]]), 30.0);
        assert_eq!(total([&[0.0; 5], &[], &[0.0, 10.0, 10.0, 10.0, 0.0]]), 30.0);
        assert_eq!(
            total([&[0.0, 0.0, 20.0], &[0.0, 5.0, 5.0], &[0.0, 5.0, 0.0]]),
            30.0
        );
    }

    #[test]
    fn old_dead_letters_that_are_cleared_or_looked_at_are_no_new_ones() {
        let deleted = [0.0, 400.0, 400.0, 0.0, 0.0];
        assert_eq!(
            total([&[800.0, 800.0, 400.0, 0.0, 0.0], &[], &deleted]),
            0.0
        );
        assert_eq!(total([&[800.0, 400.0, 0.0, 0.0, 0.0], &[], &deleted]), 0.0);
        assert_eq!(total([&[80.0, 30.0, 80.0], &[0.0, 50.0, 0.0], &[]]), 0.0);
    }

    #[test]
    fn a_purge_hides_no_later_dead_letter() {
        assert_eq!(total([&[800.0, 0.0, 7.0], &[], &[]]), 7.0);
    }
}
