//! What a dry run recorded, minute by minute.

use std::ops::Range as Indices;

use crate::cloudwatch::counters::{DELETED, Origin, SENT};
use crate::config::{ServiceConfig, limits};
use crate::failure::Answer;
use crate::formats::state;
use crate::metrics::{Metrics, read_together};
use crate::series::{Range, Series};
use crate::units::{MINUTE, Seconds};

/// The scaler's metrics that are read for each tier.
const STORED: [&str; 8] = [
    state::DESIRED,
    state::WAITING,
    state::BUSY,
    state::LATE,
    state::ARRIVAL_RATE,
    state::SERVICE_TIME,
    state::STARTUP_TIME,
    state::CONCURRENCY,
];

/// One minute of a tier. A figure that was not recorded is zero or `None`.
#[derive(Clone, Copy, Default)]
pub struct RecordedMinute {
    /// The count that the other scaler had set. It is `None` if headroom did not tick.
    pub tasks: Option<f64>,
    /// The waiting messages. It is `None` if the queue was not read.
    pub waiting: Option<f64>,
    pub busy: f64,
    pub late: f64,
    pub sent: f64,
    /// The jobs that ended. It is `None` if the source does not count them.
    pub done: Option<f64>,
    pub service_time: Option<f64>,
    pub startup_time: Option<f64>,
    pub concurrency: Option<f64>,
}

impl RecordedMinute {
    /// Returns true if a job ended in this minute or, where the source counts none, if a worker was busy.
    pub fn shows_work(&self) -> bool {
        self.done.unwrap_or(self.busy) > 0.0
    }
}

pub struct Recording {
    /// The start of the first minute, in seconds since 1970.
    pub start: i64,
    /// The minutes of each tier. A tier's figures include those of the queues before it, except for `late`.
    pub tiers: Vec<Vec<RecordedMinute>>,
}

impl Recording {
    /// Reads the minutes of `range`, which starts at a whole minute.
    pub async fn read(metrics: &dyn Metrics, origin: Origin<'_>, range: Range) -> Answer<Self> {
        let config: &ServiceConfig = origin.tier.config;
        let mut tiers = Vec::new();
        for tier in config.tiers() {
            let origin = Origin {
                tier: &tier,
                ..origin
            };
            let stored = STORED
                .map(|name| state::query(origin.namespace, state::metric(&tier, name), range));
            let lists = vec![
                stored.into(),
                SENT.queries(origin, range),
                DELETED.queries(origin, range),
            ];
            let mut answers = Vec::new();
            for list in read_together(metrics, lists).await {
                answers.push(list.into_iter().collect::<Answer<Vec<Series>>>()?);
            }
            let sent = SENT.combine(&tier, &answers[1]);
            let done = DELETED.combine(&tier, &answers[2]);
            let minute = |start| {
                let stored = std::array::from_fn(|index| value_at(&answers[0][index], start));
                let mut sent = value_at(&sent, start);
                let mut done = value_at(&done, start);
                // SQS publishes nothing for a queue that sleeps.
                if config.source().keeps_history() {
                    sent.get_or_insert(0.0);
                    done.get_or_insert(0.0);
                }
                recorded_minute(stored, sent, done)
            };
            let starts = (range.start..range.end).step_by(MINUTE.whole() as usize);
            tiers.push(starts.map(minute).collect());
        }
        Ok(Self {
            start: range.start,
            tiers,
        })
    }

    /// Returns the minutes of all queues together.
    pub fn whole(&self) -> &[RecordedMinute] {
        &self.tiers[self.tiers.len() - 1]
    }

    /// Returns the messages that a tier's own queue was sent in these minutes.
    pub fn arrivals(&self, tier: usize, minutes: Indices<usize>) -> Vec<u32> {
        let own = |minute: usize| {
            let earlier = tier
                .checked_sub(1)
                .map_or(0.0, |earlier| self.tiers[earlier][minute].sent);
            (self.tiers[tier][minute].sent - earlier).round() as u32
        };
        minutes.map(own).collect()
    }
}

/// Makes a minute of the values of [`STORED`] and the counters. The scaler's estimate stands in for missing arrivals.
fn recorded_minute(
    stored: [Option<f64>; STORED.len()],
    sent: Option<f64>,
    done: Option<f64>,
) -> RecordedMinute {
    let [
        tasks,
        waiting,
        busy,
        late,
        arrival_rate,
        service_time,
        startup_time,
        concurrency,
    ] = stored;
    RecordedMinute {
        tasks,
        waiting,
        busy: busy.unwrap_or(0.0),
        late: late.unwrap_or(0.0),
        sent: sent.unwrap_or(arrival_rate.unwrap_or(0.0) * MINUTE.0),
        done,
        service_time: service_time.filter(|time| limits::SERVICE_TIME.contains(time)),
        startup_time: startup_time.filter(|time| limits::STARTUP_TIME.contains(time)),
        concurrency: concurrency.filter(|&jobs| limits::CONCURRENCY.contains(&(jobs as u32))),
    }
}

fn value_at(series: &Series, start: i64) -> Option<f64> {
    let index = series.binary_search_by_key(&start, |&(at, _)| at).ok()?;
    Some(series[index].1).filter(|&value| state::is_sane(value))
}

/// Returns the median of the service times that the scaler stored while jobs ran.
pub fn service_time(minutes: &[RecordedMinute]) -> Option<Seconds> {
    let working = minutes.iter().filter(|minute| minute.shows_work());
    median(working.filter_map(|minute| minute.service_time)).map(Seconds)
}

pub fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied()
}
