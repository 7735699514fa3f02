//! The output of `aws cloudwatch get-metric-data` and `get-metric-statistics`.

use std::collections::BTreeSet;

use anyhow::{Context, bail, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::counts;
use super::reading::{Bins, Read, Reading, refuse_gauge};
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

/// Also from a list of the two.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Datapoint {
    timestamp: Value,
    sum: Value,
}

pub fn read(input: impl std::io::Read, reading: &Reading) -> anyhow::Result<Read> {
    let export = serde_json::from_reader(input).and_then(|json| match json {
        // What is left of an export after `--query`.
        Value::Array(_) if json[0].get("Values").is_some() => Ok(Export {
            metric_data_results: serde_json::from_value(json)?,
            ..Export::default()
        }),
        Value::Array(_) => Ok(Export {
            datapoints: serde_json::from_value(json)?,
            ..Export::default()
        }),
        _ => serde_json::from_value(json),
    });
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
    for metric in chosen(&export.metric_data_results, reading.column.as_deref())? {
        label = &metric.label;
        ensure!(
            metric.timestamps.len() == metric.values.len(),
            "metric {} does not have a value for each timestamp",
            metric.id
        );
        points.extend(metric.timestamps.iter().zip(&metric.values));
    }
    refuse_gauge(label)?;
    let mut times = TimeParser::new(reading.date_order.unwrap_or(DateOrder::Mdy));
    let text = |value: &Value| {
        value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_owned)
    };
    let mut bin = |(time, count): (&Value, &Value)| {
        let number = if count.is_null() {
            Some(0.0)
        } else {
            text(count).parse().ok()
        };
        let number = number.filter(|&number| counts::is_count(number));
        let number = number.with_context(|| {
            format!(
                "{count} at {time} is not a count of messages; export the Sum of {}",
                SENT.name
            )
        })?;
        anyhow::Ok((
            times
                .parse(&text(time))
                .with_context(|| format!("{time} is not a time"))?,
            number,
        ))
    };
    let columns = if label.is_empty() {
        "the datapoints".into()
    } else {
        format!("the metric {label:?}")
    };
    let mut bins = Bins::new();
    for point in points {
        let (time, count) = bin(point)?;
        ensure!(
            bins.insert(time, count).is_none(),
            "{} comes twice, so the file holds several series; export one, or add them up first",
            point.0
        );
    }
    Ok(Read {
        bins,
        by_the_minute: false,
        columns,
    })
}

fn chosen<'a>(metrics: &'a [Metric], wanted: Option<&str>) -> anyhow::Result<Vec<&'a Metric>> {
    // The series of one search have one id, and only their labels differ.
    let pairs = BTreeSet::from_iter(metrics.iter().map(|metric| (&metric.id, &metric.label)));
    let is_search = pairs.len() > BTreeSet::from_iter(pairs.iter().map(|pair| pair.0)).len();
    let name = |metric: &&'a Metric| {
        if is_search {
            metric.label.as_str()
        } else {
            metric.id.as_str()
        }
    };
    let ids = |metrics: &[&'a Metric]| metrics.iter().map(name).collect::<BTreeSet<_>>();
    let all: Vec<&Metric> = metrics.iter().collect();
    if wanted.is_none() && ids(&all).len() <= 1 {
        return Ok(all);
    }
    let fits = |metric: &&Metric| {
        wanted.map_or(metric.label.contains(SENT.name), |name| {
            metric.id == name || metric.label == name
        })
    };
    let chosen: Vec<&Metric> = metrics.iter().filter(fits).collect();
    if ids(&chosen).len() != 1 {
        bail!(
            "choose the metric that counts messages with --column: {}",
            Vec::from_iter(ids(&all)).join(", ")
        );
    }
    Ok(chosen)
}
