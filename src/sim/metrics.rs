//! CloudWatch custom metrics as a scaler meets them: by the minute, merged, and readable only later.

use std::collections::{BTreeMap, HashMap};

use crate::metrics::{Datum, Metric, Query, Statistic};
use crate::series::Series;

/// A point can be read this many seconds after it was written.
const POINT_DELAY: i64 = 30;
/// A new metric can be read this many seconds after its first point was written.
const NEW_METRIC_DELAY: i64 = 120;
/// A metric keeps this many points, which is more than the minutes of the longest cooldown.
const KEPT_POINTS: usize = 1500;

#[derive(Default)]
pub struct SimMetrics {
    metrics: HashMap<Metric, StoredMetric>,
}

struct StoredMetric {
    created: i64,
    /// The points by the start of their minute, or of their second if they are fine.
    points: BTreeMap<i64, Point>,
}

struct Point {
    /// The highest value that was written for the period.
    value: f64,
    sum: f64,
    readable_at: i64,
}

impl SimMetrics {
    pub fn write(&mut self, datum: &Datum, now: i64) {
        let stored = self
            .metrics
            .entry(datum.metric.clone())
            .or_insert(StoredMetric {
                created: now,
                points: BTreeMap::new(),
            });
        let readable_at = (now + POINT_DELAY).max(stored.created + NEW_METRIC_DELAY);
        let start = if datum.fine {
            datum.at
        } else {
            datum.at - datum.at.rem_euclid(60)
        };
        let point = stored.points.entry(start).or_insert(Point {
            value: datum.value,
            sum: 0.0,
            readable_at,
        });
        point.value = point.value.max(datum.value);
        point.sum += datum.value;
        if stored.points.len() > KEPT_POINTS {
            stored.points.pop_first();
        }
    }

    /// Returns the values of all metrics of this name by their time, whether or not they can be read yet.
    pub fn points(&self, name: &str) -> BTreeMap<i64, f64> {
        let named = self
            .metrics
            .iter()
            .filter(|(metric, _)| metric.name == name);
        let points = named.flat_map(|(_, stored)| &stored.points);
        points.map(|(&at, point)| (at, point.value)).collect()
    }

    /// Answers a query with the points that can be read at `now`. A total fills in its period's missing minutes with
    /// the mean of the others.
    pub fn read(&self, query: &Query, now: i64) -> Series {
        let in_range = self
            .metrics
            .get(&query.metric)
            .into_iter()
            .flat_map(|stored| stored.points.range(query.range.start..query.range.end));
        let points: Series = in_range
            .filter(|(_, point)| point.readable_at <= now)
            .map(|(&start, point)| match query.statistic {
                Statistic::Sum => (start, point.sum),
                _ => (start, point.value),
            })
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
