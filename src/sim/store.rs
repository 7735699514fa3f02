//! CloudWatch custom metrics as a scaler meets them: by the minute, merged, and readable only later.

use std::collections::{BTreeMap, HashMap};

use crate::metrics::{Datum, Metric, Query, Statistic};
use crate::series::Series;

/// Seconds until a point can be read, and until a new metric can.
const POINT_DELAY: i64 = 30;
const NEW_METRIC_DELAY: i64 = 120;
/// The longest cooldown, and then some.
const KEPT_MINUTES: usize = 1500;

#[derive(Default)]
pub struct MetricStore {
    metrics: HashMap<Metric, Stored>,
}

struct Stored {
    created: i64,
    /// The start of a minute, or of a second, to its maximum and the time from which it can be read.
    minutes: BTreeMap<i64, (f64, i64)>,
}

impl MetricStore {
    pub fn write(&mut self, datum: &Datum, now: i64) {
        let stored = self.metrics.entry(datum.metric.clone()).or_insert(Stored {
            created: now,
            minutes: BTreeMap::new(),
        });
        let readable = (now + POINT_DELAY).max(stored.created + NEW_METRIC_DELAY);
        let point = stored
            .minutes
            .entry(if datum.fine {
                datum.at
            } else {
                datum.at - datum.at.rem_euclid(60)
            })
            .or_insert((datum.value, readable));
        point.0 = point.0.max(datum.value);
        if stored.minutes.len() > KEPT_MINUTES {
            stored.minutes.pop_first();
        }
    }

    /// The points of the metrics of this name, by their time.
    pub fn points(&self, name: &str) -> BTreeMap<i64, f64> {
        let named = self
            .metrics
            .iter()
            .filter(|(metric, _)| metric.name == name);
        let points = named.flat_map(|(_, stored)| &stored.minutes);
        points.map(|(&at, &(value, _))| (at, value)).collect()
    }

    pub fn read(&self, query: &Query, now: i64) -> Series {
        let minutes = self
            .metrics
            .get(&query.metric)
            .into_iter()
            .flat_map(|stored| stored.minutes.range(query.range.start..query.range.end));
        let points: Series = minutes
            .filter(|&(_, &(_, readable))| readable <= now)
            .map(|(&start, &(value, _))| (start, value))
            .collect();
        if query.statistic != Statistic::Total {
            return points;
        }
        let period = query.range.period;
        let total = |points: &[(i64, f64)]| {
            points.iter().map(|point| point.1).sum::<f64>() / points.len() as f64
                * (period / 60) as f64
        };
        points
            .chunk_by(|a, b| a.0 / period == b.0 / period)
            .map(|points| (points[0].0 / period * period, total(points)))
            .collect()
    }
}
