//! The output of `aws cloudwatch get-metric-data` and `get-metric-statistics`.

use std::collections::BTreeSet;
use std::io::Read;

use anyhow::{Context, bail, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::times::{DateOrder, TimeParser};
use super::{Bins, Reading, counts};
use crate::scaler::traffic::SENT;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Export {
    #[serde(default)]
    metric_data_results: Vec<Metric>,
    #[serde(default)]
    datapoints: Vec<Datapoint>,
}

/// A metric that took several pages is listed once for each.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Metric {
    #[serde(default)]
    id: String,
    #[serde(default)]
    label: String,
    timestamps: Vec<Value>,
    values: Vec<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Datapoint {
    timestamp: Value,
    sum: Value,
}

pub fn read(input: impl Read, reading: &Reading) -> anyhow::Result<Bins> {
    let export: Export = serde_json::from_reader(input).context("not the JSON of `aws cloudwatch get-metric-data`")?;
    let mut points: Vec<(&Value, &Value)> =
        export.datapoints.iter().map(|point| (&point.timestamp, &point.sum)).collect();
    for metric in chosen(&export.metric_data_results, reading.column.as_deref())? {
        ensure!(
            metric.timestamps.len() == metric.values.len(),
            "metric {} does not have a value for each timestamp",
            metric.id
        );
        points.extend(metric.timestamps.iter().zip(&metric.values));
    }
    let mut times = TimeParser::new(reading.date_order.unwrap_or(DateOrder::Mdy));
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let bin = |(time, count): (&Value, &Value)| {
        let number = text(count).parse().ok().filter(|&number| counts::is_count(number));
        let number = number.with_context(|| {
            format!("{count} at {time} is not a count of messages; export the Sum of {}", SENT.name)
        })?;
        Ok((times.parse(&text(time)).with_context(|| format!("{time} is not a time"))?, number))
    };
    points.into_iter().map(bin).collect()
}

fn chosen<'a>(metrics: &'a [Metric], wanted: Option<&str>) -> anyhow::Result<Vec<&'a Metric>> {
    let ids = |metrics: &[&'a Metric]| metrics.iter().map(|metric| metric.id.as_str()).collect::<BTreeSet<_>>();
    let all: Vec<&Metric> = metrics.iter().collect();
    if wanted.is_none() && ids(&all).len() <= 1 {
        return Ok(all);
    }
    let fits = |metric: &&Metric| {
        wanted.map_or(metric.label.contains(SENT.name), |name| metric.id == name || metric.label == name)
    };
    let chosen: Vec<&Metric> = metrics.iter().filter(fits).collect();
    if ids(&chosen).len() != 1 {
        bail!("choose the metric that counts messages with --column: {}", Vec::from_iter(ids(&all)).join(", "));
    }
    Ok(chosen)
}
