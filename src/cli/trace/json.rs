//! Reads the output of `aws cloudwatch get-metric-data` and `get-metric-statistics`.

use std::collections::BTreeSet;

use anyhow::{Context, bail, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::arrivals::{Arrivals, Bins, refuse_gauge};
use super::counts;
use super::options::Options;
use super::times::{DateOrder, TimeParser};
use crate::cloudwatch::counters::SENT;

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Export {
    #[serde(default)]
    label: String,
    #[serde(default)]
    metric_data_results: Vec<Metric>,
    #[serde(default)]
    datapoints: Vec<Datapoint>,
}

/// A result of `get-metric-data`. A metric that took several pages is listed once for each.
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

/// A result of `get-metric-statistics`. It is also read from a list of a time and a sum.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Datapoint {
    timestamp: Value,
    sum: Value,
}

impl Export {
    /// Reads a whole export, or the list that `--query` leaves of one.
    fn from_json(json: Value) -> serde_json::Result<Self> {
        let mut export = Self::default();
        if !json.is_array() {
            export = serde_json::from_value(json)?;
        } else if json[0].get("Values").is_some() {
            export.metric_data_results = serde_json::from_value(json)?;
        } else {
            export.datapoints = serde_json::from_value(json)?;
        }
        Ok(export)
    }
}

pub fn read(input: impl std::io::Read, options: &Options) -> anyhow::Result<Arrivals> {
    let export = serde_json::from_reader(input).and_then(Export::from_json);
    let export = export.with_context(|| {
        format!(
            "not the JSON of `aws cloudwatch get-metric-data` or `get-metric-statistics` for the Sum of {}",
            SENT.name
        )
    })?;
    let mut label = &export.label;
    let mut points: Vec<(&Value, &Value)> = export
        .datapoints
        .iter()
        .map(|point| (&point.timestamp, &point.sum))
        .collect();
    for metric in choose_metric(&export.metric_data_results, options.column.as_deref())? {
        label = &metric.label;
        ensure!(
            metric.timestamps.len() == metric.values.len(),
            "metric {} does not have a value for each timestamp",
            metric.id
        );
        points.extend(metric.timestamps.iter().zip(&metric.values));
    }
    refuse_gauge(label)?;
    let mut times = TimeParser::new(options.date_order.unwrap_or(DateOrder::Mdy));
    let mut bins = Bins::new();
    for (time, count) in points {
        let messages = parse_count(count).with_context(|| {
            format!(
                "{count} at {time} is not a count of messages; export the Sum of {}",
                SENT.name
            )
        })?;
        let seconds = times
            .parse(&unquoted(time))
            .with_context(|| format!("{time} is not a time"))?;
        ensure!(
            bins.insert(seconds, messages).is_none(),
            "{time} comes twice, so the file holds several series; export one, or add them up first"
        );
    }
    let found_in = if label.is_empty() {
        "the datapoints".into()
    } else {
        format!("the metric {label:?}")
    };
    Ok(Arrivals {
        bins,
        by_the_minute: false,
        found_in,
    })
}

/// Returns the count in a number or a string. A null is a step without messages.
fn parse_count(value: &Value) -> Option<f64> {
    if value.is_null() {
        return Some(0.0);
    }
    unquoted(value)
        .parse()
        .ok()
        .filter(|&number| counts::is_count(number))
}

/// Returns a string's content, or any other value as JSON.
fn unquoted(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_owned)
}

/// Returns the pages of the metric that counts messages: the `wanted` one, the only one, or SQS's of messages sent.
fn choose_metric<'a>(
    metrics: &'a [Metric],
    wanted: Option<&str>,
) -> anyhow::Result<Vec<&'a Metric>> {
    // The series of one search have one id, and only their labels differ.
    let ids = BTreeSet::from_iter(metrics.iter().map(|metric| &metric.id));
    let series = BTreeSet::from_iter(metrics.iter().map(|metric| (&metric.id, &metric.label)));
    let is_search = series.len() > ids.len();
    let name = |metric: &'a Metric| {
        if is_search {
            metric.label.as_str()
        } else {
            metric.id.as_str()
        }
    };
    let all_names = BTreeSet::from_iter(metrics.iter().map(name));
    let is_chosen = |metric: &&Metric| match wanted {
        Some(wanted) => metric.id == wanted || metric.label == wanted,
        None => metric.label.contains(SENT.name),
    };
    if wanted.is_none() && all_names.len() <= 1 {
        return Ok(metrics.iter().collect());
    }
    let chosen: Vec<&Metric> = metrics.iter().filter(is_chosen).collect();
    let chosen_names = BTreeSet::from_iter(chosen.iter().copied().map(name));
    if chosen_names.len() != 1 {
        bail!(
            "choose the metric that counts messages with --column: {}",
            Vec::from_iter(all_names).join(", ")
        );
    }
    Ok(chosen)
}
