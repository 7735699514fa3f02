//! What the functions print: JSON, one object a line.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

use super::environment::namespace;

pub fn start() {
    let json = tracing_subscriber::fmt()
        .json()
        .flatten_event(true)
        .with_current_span(false)
        .with_span_list(false);
    json.with_target(false)
        .with_max_level(tracing::Level::INFO)
        .init();
}

/// Printed directly, because `tracing` would turn its nested fields into text.
pub fn record(level: tracing::Level, message: &str, record: &impl Serialize) {
    #[derive(Serialize)]
    struct Line<'a, R> {
        level: &'a str,
        message: &'a str,
        #[serde(flatten)]
        record: &'a R,
    }
    match serde_json::to_string(&Line {
        level: level.as_str(),
        message,
        record,
    }) {
        Ok(line) => println!("{line}"),
        Err(error) => tracing::error!("cannot write the record of {message}: {error}"),
    }
}

/// A function's own metrics go through its log, in the embedded metric format. So they arrive even
/// when CloudWatch's API is what failed.
pub fn metrics(function: &str, values: &[(&str, f64)]) {
    metrics_of(&[("Function", function)], values);
}

pub fn metrics_of(dimensions: &[(&str, &str)], values: &[(&str, f64)]) {
    let keys: Vec<&str> = dimensions.iter().map(|&(key, _)| key).collect();
    let names: Vec<_> = values
        .iter()
        .map(|(name, _)| json!({ "Name": name }))
        .collect();
    let directive = json!({ "Namespace": namespace(), "Dimensions": [keys], "Metrics": names });
    let mut line = json!({
        "_aws": { "Timestamp": Timestamp::now().as_millisecond(), "CloudWatchMetrics": [directive] },
    });
    dimensions
        .iter()
        .for_each(|&(key, value)| line[key] = value.into());
    for &(name, value) in values {
        line[name] = value.into();
    }
    println!("{line}");
}
