//! A queue's counters as CloudWatch metrics: SQS's own, or those that the scaler keeps for a broker.

use std::collections::BTreeMap;

use crate::config::{Queue, Tier};
use crate::control::{Minute, WINDOW};
use crate::formats::state::{self, is_sane};
use crate::last::Last;
use crate::metrics::{Metric, Query, Statistic};
use crate::series::{Range, Series};
use crate::units::Seconds;

pub const SQS_NAMESPACE: &str = "AWS/SQS";
/// The seconds by which a queue's metrics can lag, as they do when it wakes.
const LONGEST_LAG: i64 = 900;

/// Whose counters are meant.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    pub tier: &'a Tier<'a>,
    /// The account that the service's target is in.
    pub account: Option<&'a str>,
    /// The namespace in which the scaler keeps a broker's counters.
    pub namespace: &'a str,
}

/// One figure of a queue's minutes.
pub struct Counter {
    /// The name of SQS's metric.
    pub name: &'static str,
    /// The name of the scaler's metric that stands in for it, for a broker.
    stored_name: Option<&'static str>,
    /// Always a multiple of that of [`SENT`], since the others are read together with it.
    pub minutes_between_reads: i64,
    pub statistic: Statistic,
    /// Makes one value of those of two queues.
    merge: fn(f64, f64) -> f64,
    /// Puts a value into its field of a minute.
    pub store: fn(&mut Minute, f64),
}

pub const SENT: Counter = Counter {
    name: "NumberOfMessagesSent",
    stored_name: Some(state::SENT),
    minutes_between_reads: 2,
    statistic: Statistic::Sum,
    merge: |a, b| a + b,
    store: |minute, value| minute.sent = Some(value),
};
pub const RECEIVED: Counter = Counter {
    name: "NumberOfMessagesReceived",
    stored_name: None,
    minutes_between_reads: 10,
    store: |minute, value| minute.received = Some(value),
    ..SENT
};
pub const DELETED: Counter = Counter {
    name: "NumberOfMessagesDeleted",
    stored_name: Some(state::DONE),
    store: |minute, value| minute.done = Some(value),
    ..SENT
};
pub const OLDEST_AGE: Counter = Counter {
    name: "ApproximateAgeOfOldestMessage",
    stored_name: None,
    minutes_between_reads: 4,
    statistic: Statistic::Maximum,
    merge: f64::max,
    store: |minute, value| minute.oldest_age = Some(Seconds(value)),
};
pub const IN_FLIGHT: Counter = Counter {
    name: "ApproximateNumberOfMessagesNotVisible",
    stored_name: Some(state::BUSY),
    statistic: Statistic::Maximum,
    store: |minute, value| minute.in_flight = Some(value),
    ..SENT
};
/// A tick has the live count of waiting messages, so it reads this only of a dead-letter queue.
pub const VISIBLE: Counter = Counter {
    name: "ApproximateNumberOfMessagesVisible",
    stored_name: Some(state::WAITING),
    statistic: Statistic::Average,
    store: |_, _| (),
    ..SENT
};

/// The counters that a [`Minute`] holds.
pub static COUNTERS: [Counter; 5] = [SENT, RECEIVED, DELETED, OLDEST_AGE, IN_FLIGHT];

/// Returns the queue's account, if that is not `own_account`.
pub fn foreign_account<'a>(queue: &'a Queue, own_account: Option<&str>) -> Option<&'a str> {
    queue
        .account
        .as_deref()
        .filter(|&account| Some(account) != own_account)
}

/// Returns the minutes that may have changed since a counter was last read.
pub fn unread_range(last_read: Last, now: i64) -> Range {
    const OVERLAP: i64 = LONGEST_LAG + 300;
    let span = if last_read.is_due(OVERLAP / 2, now) {
        WINDOW
    } else {
        OVERLAP
    };
    Range::last(span, 60, now)
}

impl Counter {
    /// Returns a query for each queue in SQS. A broker's queues are counted together.
    pub fn queries(&self, origin: Origin, range: Range) -> Vec<Query> {
        let tier = origin.tier;
        if tier.config.source().keeps_history() {
            let queues = tier.queues.iter();
            return queues
                .map(|queue| self.of_sqs(queue, origin.account, range))
                .collect();
        }
        let Some(name) = self.stored_name else {
            return Vec::new();
        };
        let query = |statistic, dry_run| Query {
            statistic,
            ..state::query(
                origin.namespace,
                state::metric_of_mode(tier, name, dry_run),
                range,
            )
        };
        if self.statistic == Statistic::Sum {
            vec![query(Statistic::Total, false)]
        } else {
            // What a dry run saw is as good a history as what a live scaler saw.
            vec![
                query(Statistic::Average, false),
                query(Statistic::Average, true),
            ]
        }
    }

    pub fn of_sqs(&self, queue: &Queue, own_account: Option<&str>, range: Range) -> Query {
        Query {
            namespace: SQS_NAMESPACE.into(),
            metric: Metric::new(self.name, [("QueueName", queue.name.clone())]),
            statistic: self.statistic,
            range,
            account: foreign_account(queue, own_account).map(str::to_owned),
        }
    }

    /// Returns the queues' series as one, without the newest period of a sum in SQS, which is still filling.
    pub fn combine(&self, tier: &Tier, queues: &[Series]) -> Series {
        if self.statistic != Statistic::Sum || !tier.config.source().keeps_history() {
            return self.combine_settled(queues, i64::MAX);
        }
        let newest = queues.iter().filter_map(|series| Some(series.last()?.0));
        let latest = newest.clone().max().unwrap_or(0);
        // A queue whose metrics ended long before the others' is asleep, not late.
        let filling = newest.filter(|&start| latest - start <= LONGEST_LAG).min();
        self.combine_settled(queues, filling.unwrap_or(i64::MAX))
    }

    /// Returns the queues' series as one, for the periods that start before `end`.
    pub fn combine_settled(&self, queues: &[Series], end: i64) -> Series {
        let mut combined = BTreeMap::new();
        for &(start, value) in queues.iter().flatten() {
            if start >= end || !is_sane(value) {
                continue;
            }
            // What is nearly, but not quite, zero would overflow a ratio.
            let value = (value * 1e6).round() / 1e6;
            combined
                .entry(start)
                .and_modify(|total| *total = (self.merge)(*total, value))
                .or_insert(value);
        }
        combined.into_iter().collect()
    }

    /// Puts the values of the minutes that have ended into `minutes`.
    pub fn store_finished(&self, series: &Series, minutes: &mut Vec<Minute>, now: i64) {
        for &(start, value) in series.iter().filter(|&&(start, _)| start + 60 <= now) {
            (self.store)(Minute::entry(minutes, start), value);
        }
    }
}
