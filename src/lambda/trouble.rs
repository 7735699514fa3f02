//! Metrics that exist only while a service is in trouble, so that an alarm can name it, and they cost nothing otherwise.

use std::collections::BTreeMap;

use super::log;
use crate::formats::Record;

/// Seconds for which zeros follow the end of a trouble, since an alarm may not clear on a series that just stops.
const ZEROS_FOR: i64 = 900;

type Series = (&'static str, Vec<(&'static str, String)>);

/// When each series last had trouble to report.
#[derive(Default)]
pub struct Trouble(BTreeMap<Series, i64>);

impl Trouble {
    /// A service with an owner has each series under the owner's name too. `of_all` adds those for the platform's alarms.
    pub fn report(&mut self, records: &[Record], of_all: bool, now: i64) {
        let mut values: BTreeMap<Series, f64> =
            self.0.keys().map(|series| (series.clone(), 0.0)).collect();
        for record in records {
            let late = record
                .late()
                .map(|late| late.queue.as_deref())
                .chain(record.failing.map(|_| None));
            let late = late
                .filter(|_| !record.dry_run)
                .map(|queue| ("Late", Some(queue.unwrap_or("all")), 1.0));
            let others = [
                ("Failing", None, record.errors.len() as f64),
                ("HeldTasks", None, f64::from(record.held_tasks())),
                ("LateAtLimit", None, f64::from(record.is_late_at_limit())),
            ];
            for (name, queue, value) in late.chain(others).filter(|&(_, _, value)| value > 0.0) {
                for owner in of_all
                    .then_some(None)
                    .into_iter()
                    .chain(record.owner.as_deref().map(Some))
                {
                    let names = [
                        ("Cluster", Some(&record.cluster[..])),
                        ("Service", Some(&record.service)),
                        ("Queue", queue),
                        ("Owner", owner),
                    ];
                    let series = (
                        name,
                        names
                            .into_iter()
                            .filter_map(|(key, text)| Some((key, text?.to_owned())))
                            .collect(),
                    );
                    values.insert(Series::clone(&series), value);
                    self.0.insert(series, now);
                }
            }
        }
        self.0.retain(|_, at| (0..ZEROS_FOR).contains(&(now - *at)));
        for ((name, dimensions), value) in values {
            log::metrics_of(
                &dimensions
                    .iter()
                    .map(|(key, text)| (*key, text.as_str()))
                    .collect::<Vec<_>>(),
                &[(name, value)],
            );
        }
    }
}
