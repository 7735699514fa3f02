//! A queue's counters in CloudWatch: SQS's own metrics, or those that the scaler keeps for a broker.

use std::collections::BTreeMap;

use crate::config::{Queue, Tier};
use crate::control::Minute;
use crate::formats::state::{self, is_sane};
use crate::metrics::{Metric, Query, Range, Series, Statistic};
use crate::units::Seconds;

pub const NAMESPACE: &str = "AWS/SQS";

/// Whose counters are meant.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    pub tier: &'a Tier<'a>,
    /// The service's own account, and the scaler's namespace.
    pub account: Option<&'a str>,
    pub namespace: &'a str,
}

pub struct Field {
    /// In SQS's namespace, and in ours for a broker.
    pub name: &'static str,
    own_name: Option<&'static str>,
    /// Minutes between reads, a multiple of those of [`SENT`]. Each is billed, and the load needs only the live counts.
    pub every: i64,
    pub statistic: Statistic,
    /// How two queues' values make one.
    merge: fn(f64, f64) -> f64,
    pub store: fn(&mut Minute, f64),
}

const fn counter(
    name: &'static str,
    own_name: Option<&'static str>,
    every: i64,
    store: fn(&mut Minute, f64),
) -> Field {
    Field {
        name,
        own_name,
        every,
        statistic: Statistic::Sum,
        merge: |a, b| a + b,
        store,
    }
}

pub const SENT: Field = counter(
    "NumberOfMessagesSent",
    Some(state::SENT),
    2,
    |minute, value| minute.sent = Some(value),
);
pub const RECEIVED: Field = counter("NumberOfMessagesReceived", None, 10, |minute, value| {
    minute.received = Some(value)
});
pub const DELETED: Field = counter(
    "NumberOfMessagesDeleted",
    Some(state::DONE),
    2,
    |minute, value| minute.done = Some(value),
);
pub const OLDEST_AGE: Field = Field {
    statistic: Statistic::Maximum,
    merge: f64::max,
    ..counter("ApproximateAgeOfOldestMessage", None, 4, |minute, value| {
        minute.oldest_age = Some(Seconds(value))
    })
};
pub const IN_FLIGHT: Field = Field {
    statistic: Statistic::Maximum,
    ..counter(
        "ApproximateNumberOfMessagesNotVisible",
        Some(state::BUSY),
        2,
        |minute, value| minute.in_flight = Some(value),
    )
};
/// A tick has the live count, so it reads this only of a dead-letter queue.
pub const VISIBLE: Field = Field {
    statistic: Statistic::Average,
    ..counter(
        "ApproximateNumberOfMessagesVisible",
        Some(state::WAITING),
        1,
        |_, _| (),
    )
};

pub const FIELDS: [Field; 5] = [SENT, RECEIVED, DELETED, OLDEST_AGE, IN_FLIGHT];

pub fn foreign_account<'a>(queue: &'a Queue, own_account: Option<&str>) -> Option<&'a str> {
    queue
        .account
        .as_deref()
        .filter(|&account| Some(account) != own_account)
}

impl Field {
    /// Whether it is a counter that the scaler keeps for a broker.
    pub fn is_stored(&self) -> bool {
        self.own_name.is_some() && self.statistic == Statistic::Sum
    }

    /// One for each queue in SQS. A broker's queues are counted together.
    pub fn queries(
        &self,
        Origin {
            tier,
            account,
            namespace,
        }: Origin,
        range: Range,
    ) -> Vec<Query> {
        if tier.config.source_keeps_history() {
            return tier
                .queues
                .iter()
                .map(|queue| self.of_sqs(queue, account, range))
                .collect();
        }
        let statistic = if self.is_stored() {
            Statistic::Total
        } else {
            Statistic::Average
        };
        // What a dry run saw is as good a history as what a live scaler did.
        let modes = if self.is_stored() {
            &[false][..]
        } else {
            &[false, true]
        };
        let metrics = self.own_name.iter().flat_map(|name| {
            modes
                .iter()
                .map(|&dry_run| state::metric_of_mode(tier, name, dry_run))
        });
        metrics
            .map(|metric| Query {
                statistic,
                ..state::query(namespace, metric, range)
            })
            .collect()
    }

    pub fn of_sqs(&self, queue: &Queue, own_account: Option<&str>, range: Range) -> Query {
        Query {
            namespace: NAMESPACE.into(),
            metric: Metric::new(self.name, [("QueueName", queue.name.clone())]),
            statistic: self.statistic,
            range,
            account: foreign_account(queue, own_account).map(str::to_owned),
        }
    }

    /// The queues as one. The newest period of a counter of SQS is still filling, so a sum ends before the first of those.
    pub fn combine(&self, tier: &Tier, queues: &[Series]) -> Series {
        // A queue whose metrics ended long before the others' is asleep, not late.
        const LONGEST_LAG: i64 = 900;
        let newest = queues.iter().filter_map(|series| Some(series.last()?.0));
        let latest = newest.clone().max().unwrap_or(0);
        let filling = newest.filter(|&start| latest - start <= LONGEST_LAG).min();
        let end = filling
            .filter(|_| self.statistic == Statistic::Sum && tier.config.source_keeps_history());
        self.combine_settled(queues, end.unwrap_or(i64::MAX))
    }

    /// The same, of the periods before `end`.
    pub fn combine_settled(&self, queues: &[Series], end: i64) -> Series {
        let mut combined = BTreeMap::new();
        for &(start, value) in queues
            .iter()
            .flatten()
            .filter(|&&(start, value)| start < end && is_sane(value))
        {
            // What is nearly, but not quite, zero would overflow a ratio.
            let value = (value * 1e6).round() / 1e6;
            combined
                .entry(start)
                .and_modify(|total| *total = (self.merge)(*total, value))
                .or_insert(value);
        }
        combined.into_iter().collect()
    }
}
