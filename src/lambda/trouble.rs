//! Publishes the metrics that exist only while a service is in trouble. They let an alarm name the service, and cost
//! nothing while all is well.

use std::collections::BTreeMap;

use super::log;
use crate::formats::Record;

/// A series gets zeros for this many seconds after its trouble has ended, since an alarm may not clear on a series
/// that just stops.
const ZEROS_FOR: i64 = 900;

/// One metric with the values of its dimensions.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Series {
    metric: &'static str,
    cluster: String,
    service: String,
    queue: Option<String>,
    owner: Option<String>,
}

impl Series {
    fn publish(&self, value: f64) {
        let mut dimensions = vec![
            ("Cluster", self.cluster.as_str()),
            ("Service", self.service.as_str()),
        ];
        if let Some(queue) = &self.queue {
            dimensions.push(("Queue", queue));
        }
        if let Some(owner) = &self.owner {
            dimensions.push(("Owner", owner));
        }
        log::metrics_with_dimensions(&dimensions, &[(self.metric, value)]);
    }
}

/// The series that have lately had trouble to report.
#[derive(Default)]
pub struct Trouble {
    /// When each series last had a value above zero.
    last_reported: BTreeMap<Series, i64>,
}

impl Trouble {
    /// Publishes the trouble in the records, and zeros for trouble that has just ended. A service with an owner gets
    /// each series under the owner's name. With `has_platform_alarms`, every service gets each without an owner too.
    pub fn report(&mut self, records: &[Record], has_platform_alarms: bool, now: i64) {
        let mut values = BTreeMap::new();
        for series in self.last_reported.keys() {
            values.insert(series.clone(), 0.0);
        }
        for record in records {
            let mut owners = Vec::new();
            if has_platform_alarms {
                owners.push(None);
            }
            if record.owner.is_some() {
                owners.push(record.owner.as_deref());
            }
            for owner in owners {
                for (series, value) in trouble_in(record, owner) {
                    self.last_reported.insert(series.clone(), now);
                    values.insert(series, value);
                }
            }
        }
        self.last_reported
            .retain(|_, at| (0..ZEROS_FOR).contains(&(now - *at)));
        for (series, value) in values {
            series.publish(value);
        }
    }
}

/// Returns the series, under this owner's name, for which the record has a value above zero.
fn trouble_in(record: &Record, owner: Option<&str>) -> Vec<(Series, f64)> {
    let series = |metric, queue: Option<&str>| Series {
        metric,
        cluster: record.cluster.clone(),
        service: record.service.clone(),
        queue: queue.map(String::from),
        owner: owner.map(String::from),
    };
    let mut values = vec![
        (series("Failing", None), record.errors.len() as f64),
        (series("HeldTasks", None), f64::from(record.held_tasks())),
        (
            series("LateAtLimit", None),
            f64::from(record.is_late_at_limit()),
        ),
    ];
    values.retain(|&(_, value)| value > 0.0);
    if !record.dry_run {
        for tier in record.late() {
            let queue = tier.queue.as_deref().unwrap_or("all");
            values.push((series("Late", Some(queue)), 1.0));
        }
        if record.failing.is_some() {
            values.push((series("Late", Some("all")), 1.0));
        }
    }
    values
}
