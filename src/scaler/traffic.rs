//! The queues' own CloudWatch metrics.

use std::collections::BTreeMap;

use super::cloud::{Metric, Query, Range, Series, Statistic};
use super::state::is_sane;
use crate::config::Queue;
use crate::control::Minute;
use crate::units::Seconds;

pub const NAMESPACE: &str = "AWS/SQS";

pub struct Field {
    pub name: &'static str,
    /// Minutes between reads. Each is billed, and what the workers did changes slowly.
    pub every: i64,
    pub statistic: Statistic,
    /// How two queues' values make one.
    merge: fn(f64, f64) -> f64,
    pub store: fn(&mut Minute, f64),
}

const fn counter(name: &'static str, every: i64, store: fn(&mut Minute, f64)) -> Field {
    Field { name, every, statistic: Statistic::Sum, merge: |a, b| a + b, store }
}

pub const SENT: Field = counter("NumberOfMessagesSent", 1, |minute, value| minute.sent = Some(value));
pub const RECEIVED: Field = counter("NumberOfMessagesReceived", 4, |minute, value| minute.received = Some(value));
pub const DELETED: Field = counter("NumberOfMessagesDeleted", 2, |minute, value| minute.deleted = Some(value));
pub const OLDEST_AGE: Field = Field {
    name: "ApproximateAgeOfOldestMessage",
    every: 2,
    statistic: Statistic::Maximum,
    merge: f64::max,
    store: |minute, value| minute.oldest_age = Some(Seconds(value)),
};
pub const IN_FLIGHT: Field = Field {
    statistic: Statistic::Maximum,
    ..counter("ApproximateNumberOfMessagesNotVisible", 2, |minute, value| minute.in_flight = Some(value))
};
/// Only the command line reads this: a tick has the live count.
pub const VISIBLE: Field =
    Field { statistic: Statistic::Average, ..counter("ApproximateNumberOfMessagesVisible", 1, |_, _| ()) };

pub const FIELDS: [Field; 5] = [SENT, RECEIVED, DELETED, OLDEST_AGE, IN_FLIGHT];

pub fn foreign_account<'a>(queue: &'a Queue, own_account: Option<&str>) -> Option<&'a str> {
    queue.account.as_deref().filter(|&account| Some(account) != own_account)
}

impl Field {
    /// One for each queue.
    pub fn queries(&self, queues: &[Queue], own_account: Option<&str>, range: Range) -> Vec<Query> {
        let query = |queue: &Queue| Query {
            namespace: NAMESPACE.into(),
            metric: Metric { name: self.name, dimensions: vec![("QueueName", queue.name.clone())] },
            statistic: self.statistic,
            range,
            account: foreign_account(queue, own_account).map(str::to_owned),
        };
        queues.iter().map(query).collect()
    }

    /// The queues as one. A counter's newest period is still filling, so a sum ends before the first of those.
    pub fn combine(&self, queues: &[Series]) -> Series {
        let newest = queues.iter().filter_map(|series| Some(series.last()?.0));
        let end = match self.statistic {
            Statistic::Sum => {
                // A queue whose metrics ended long before the others' is asleep, not late.
                const LONGEST_LAG: i64 = 900;
                let latest = newest.clone().max().unwrap_or(0);
                newest.filter(|&start| latest - start <= LONGEST_LAG).min().unwrap_or(0)
            }
            _ => i64::MAX,
        };
        self.combine_settled(queues, end)
    }

    /// The same, of the periods before `end`.
    pub fn combine_settled(&self, queues: &[Series], end: i64) -> Series {
        let mut combined = BTreeMap::new();
        for &(start, value) in queues.iter().flatten().filter(|&&(start, value)| start < end && is_sane(value)) {
            // What is nearly, but not quite, zero would overflow a ratio.
            let value = (value * 1e6).round() / 1e6;
            combined.entry(start).and_modify(|total| *total = (self.merge)(*total, value)).or_insert(value);
        }
        combined.into_iter().collect()
    }
}
