//! The times that versions 7 and 8 keep for each class of job, by the minute. They leave out jobs that failed.

use std::collections::{BTreeSet, HashMap};

use futures::future::try_join_all;
use jiff::Timestamp;
use redis::cmd;

use super::keys::Keys;
use crate::failure::Answer;
use crate::units::Seconds;

/// The classes that are remembered for a queue, and the minutes and jobs that their time is taken over.
const MOST_CLASSES: usize = 50;
const MINUTES: i64 = 30;
const ENOUGH_JOBS: f64 = 200.0;
/// With a larger share of failures, the others' time says too little about a worker's time for each job.
const FEW_FAILURES: f64 = 0.2;
/// Jobs, failures among them, and milliseconds.
const FIELDS: [&str; 3] = ["p", "f", "ms"];

#[derive(Default)]
pub struct Timings {
    /// Those that each queue has been seen to hold, other services' queues too.
    classes: HashMap<String, BTreeSet<String>>,
    read_at: i64,
    /// For each class, the fields of each minute, the newest first.
    minutes: HashMap<String, Vec<[f64; 3]>>,
}

pub struct Timed {
    pub mean: Seconds,
    /// No other queue holds the classes, and few of their jobs failed.
    pub is_own: bool,
}

impl Timings {
    pub fn saw(&mut self, queue: &str, class: &str) {
        let classes = self.classes.entry(queue.into()).or_default();
        if classes.len() < MOST_CLASSES {
            classes.insert(class.into());
        }
    }

    fn classes_of(&self, is_meant: impl Fn(&str) -> bool) -> BTreeSet<&String> {
        self.classes
            .iter()
            .filter(|(queue, _)| is_meant(queue))
            .flat_map(|(_, classes)| classes)
            .collect()
    }

    /// Once a minute, or sooner for a class that is new.
    pub async fn read(&mut self, keys: &Keys<'_>, queues: &[&str]) -> Answer<()> {
        let classes = self.classes_of(|queue| queues.contains(&queue));
        if classes.is_empty()
            || (self.read_at / 60 == keys.now / 60 && self.minutes.len() == classes.len())
        {
            return Ok(());
        }
        let fields = Vec::from_iter(
            classes
                .iter()
                .flat_map(|class| FIELDS.map(|field| format!("{class}|{field}"))),
        );
        let minute = async |back: i64| {
            let time = Timestamp::from_second(keys.now - 60 * back).unwrap_or_default();
            // As version 8 names it, and as 7 does.
            let names = ["j|%y%m%d|%-H:%M", "j|%Y%m%d|%-H:%-M"]
                .map(|form| keys.key(&time.strftime(form).to_string()));
            let read = async |name| {
                keys.redis
                    .get::<Vec<Option<f64>>>(cmd("HMGET").arg(name).arg(&fields))
                    .await
            };
            try_join_all(names.iter().map(read)).await
        };
        let minutes = try_join_all((0..MINUTES).map(minute)).await?;
        let field = |forms: &Vec<Vec<Option<f64>>>, index: usize| {
            forms
                .iter()
                .filter_map(|values| *values.get(index)?)
                .sum::<f64>()
        };
        let of_class = |class: usize| {
            minutes
                .iter()
                .map(|forms| [0, 1, 2].map(|own| field(forms, 3 * class + own)))
                .collect()
        };
        self.minutes = classes
            .into_iter()
            .enumerate()
            .map(|(index, class)| (class.clone(), of_class(index)))
            .collect();
        self.read_at = keys.now;
        Ok(())
    }

    pub fn of(&self, queues: &[&str]) -> Option<Timed> {
        let classes = self.classes_of(|queue| queues.contains(&queue));
        let (mut jobs, mut failed, mut milliseconds) = (0.0, 0.0, 0.0);
        for minute in 0..MINUTES as usize {
            for [count, failures, time] in classes
                .iter()
                .filter_map(|class| self.minutes.get(*class)?.get(minute))
            {
                (jobs, failed, milliseconds) =
                    (jobs + count, failed + failures, milliseconds + time);
            }
            if jobs >= ENOUGH_JOBS && minute >= 5 {
                break;
            }
        }
        let is_own = failed <= jobs * FEW_FAILURES
            && classes.is_disjoint(&self.classes_of(|queue| !queues.contains(&queue)));
        (jobs - failed >= 1.0).then(|| Timed {
            mean: Seconds((milliseconds / (jobs - failed)).max(1.0) / 1000.0),
            is_own,
        })
    }
}
