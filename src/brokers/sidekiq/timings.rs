//! Reads the run times that versions 7 and 8 keep for each class of job, by the minute. They leave out jobs that failed.

use std::collections::{BTreeSet, HashMap};

use futures::future::try_join_all;
use jiff::Timestamp;
use redis::cmd;

use super::keys::Keys;
use crate::failure::Answer;
use crate::units::Seconds;

const MAX_CLASSES_PER_QUEUE: usize = 50;
/// The most minutes of the past over which a mean is taken.
const MAX_MINUTES: usize = 30;
/// A mean reaches no further back once it covers this many whole minutes and `ENOUGH_JOBS`.
const MIN_MINUTES: usize = 5;
const ENOUGH_JOBS: f64 = 200.0;
/// With a larger share of failures, the time of the successful jobs says too little about the service time.
const MAX_FAILURE_SHARE: f64 = 0.2;
/// Sidekiq's names for the fields of [`Totals`], in their order.
const FIELDS: [&str; 3] = ["p", "f", "ms"];
/// The name of a minute's hash in version 8, and in version 7.
const KEY_FORMATS: [&str; 2] = ["j|%y%m%d|%-H:%M", "j|%Y%m%d|%-H:%-M"];

#[derive(Default)]
pub struct Timings {
    /// The classes that each queue has been seen to hold. Other services' queues are included.
    classes: HashMap<String, BTreeSet<String>>,
    read_at: i64,
    /// Each class's totals for each minute, the newest first.
    minutes: HashMap<String, Vec<Totals>>,
}

#[derive(Clone, Copy, Default)]
struct Totals {
    /// The jobs that ended, including those that failed.
    jobs: f64,
    failures: f64,
    milliseconds: f64,
}

/// The mean run time of the classes in some queues.
pub struct ClassTime {
    pub mean: Seconds,
    /// No other queue holds these classes, and few of their jobs failed.
    pub is_representative: bool,
}

impl Totals {
    fn add(&mut self, other: Self) {
        self.jobs += other.jobs;
        self.failures += other.failures;
        self.milliseconds += other.milliseconds;
    }
}

impl Timings {
    /// Notes that a queue holds jobs of a class.
    pub fn note_class(&mut self, queue: &str, class: &str) {
        let classes = self.classes.entry(queue.into()).or_default();
        if classes.len() < MAX_CLASSES_PER_QUEUE {
            classes.insert(class.into());
        }
    }

    /// Returns the classes of the queues whose names pass a test.
    fn classes_in(&self, is_wanted: impl Fn(&str) -> bool) -> BTreeSet<&String> {
        self.classes
            .iter()
            .filter(|(queue, _)| is_wanted(queue))
            .flat_map(|(_, classes)| classes)
            .collect()
    }

    /// Reads the totals of the classes in `queues`. It does so once a minute, or sooner if a class is new.
    pub async fn refresh(&mut self, keys: &Keys<'_>, queues: &[&str]) -> Answer<()> {
        let classes = self.classes_in(|queue| queues.contains(&queue));
        let is_current = self.read_at / 60 == keys.now / 60 && self.minutes.len() == classes.len();
        if classes.is_empty() || is_current {
            return Ok(());
        }
        let fields: Vec<String> = classes
            .iter()
            .flat_map(|class| FIELDS.map(|field| format!("{class}|{field}")))
            .collect();
        let times = (0..MAX_MINUTES as i64).map(|minutes_ago| keys.now - 60 * minutes_ago);
        let minutes = try_join_all(times.map(|time| read_minute(keys, time, &fields))).await?;
        let by_class = classes.into_iter().enumerate().map(|(index, class)| {
            let totals = minutes.iter().map(|minute| minute[index]);
            (class.clone(), totals.collect())
        });
        self.minutes = by_class.collect();
        self.read_at = keys.now;
        Ok(())
    }

    /// Returns the recent mean run time of the classes in `queues`, if any of their jobs succeeded.
    pub fn class_time(&self, queues: &[&str]) -> Option<ClassTime> {
        let classes = self.classes_in(|queue| queues.contains(&queue));
        let mut sum = Totals::default();
        for minute in 0..MAX_MINUTES {
            for totals in classes
                .iter()
                .filter_map(|class| self.minutes.get(*class)?.get(minute))
            {
                sum.add(*totals);
            }
            if sum.jobs >= ENOUGH_JOBS && minute >= MIN_MINUTES {
                break;
            }
        }
        let successes = sum.jobs - sum.failures;
        let classes_elsewhere = self.classes_in(|queue| !queues.contains(&queue));
        (successes >= 1.0).then(|| ClassTime {
            mean: Seconds((sum.milliseconds / successes).max(1.0) / 1000.0),
            is_representative: sum.failures <= sum.jobs * MAX_FAILURE_SHARE
                && classes.is_disjoint(&classes_elsewhere),
        })
    }
}

/// Returns each class's totals for the minute around `time`. `fields` has the names of [`FIELDS`] for each class in turn.
async fn read_minute(keys: &Keys<'_>, time: i64, fields: &[String]) -> Answer<Vec<Totals>> {
    let time = Timestamp::from_second(time).unwrap_or_default();
    let commands = KEY_FORMATS.map(|format| {
        let key = keys.key(&time.strftime(format).to_string());
        cmd("HMGET").arg(key).arg(fields).clone()
    });
    let hashes: Vec<Vec<Option<f64>>> =
        try_join_all(commands.iter().map(|command| keys.redis.get(command))).await?;
    let value = |index: usize| hashes.iter().filter_map(|values| *values.get(index)?).sum();
    let class_starts = (0..fields.len()).step_by(FIELDS.len());
    Ok(class_starts
        .map(|start| Totals {
            jobs: value(start),
            failures: value(start + 1),
            milliseconds: value(start + 2),
        })
        .collect())
}
