//! The functions' log, which has one JSON object on each line.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

use super::environment::namespace;

/// Makes `tracing` print its events to the log. A process calls this once.
pub fn start() {
    tracing_subscriber::fmt()
        .json()
        .flatten_event(true)
        .with_current_span(false)
        .with_span_list(false)
        .with_target(false)
        .with_max_level(tracing::Level::INFO)
        .init();
}

/// Logs a line with a message and all the fields of a record. The line is printed directly, because `tracing` would
/// turn nested fields into text.
pub fn record(level: tracing::Level, message: &str, record: &impl Serialize) {
    #[derive(Serialize)]
    struct Line<'a, R> {
        level: &'a str,
        message: &'a str,
        #[serde(flatten)]
        record: &'a R,
    }
    let line = Line {
        level: level.as_str(),
        message,
        record,
    };
    match serde_json::to_string(&line) {
        Ok(text) => println!("{text}"),
        Err(error) => tracing::error!("cannot write the record of {message}: {error}"),
    }
}

/// Publishes metrics about the function with this name.
pub fn metrics(function: &str, values: &[(&str, f64)]) {
    metrics_with_dimensions(&[("Function", function)], values);
}

/// Publishes metrics as a log line in CloudWatch's embedded metric format. That way they arrive even when
/// CloudWatch's API is what failed.
pub fn metrics_with_dimensions(dimensions: &[(&str, &str)], values: &[(&str, f64)]) {
    let keys: Vec<&str> = dimensions.iter().map(|&(key, _)| key).collect();
    let names: Vec<_> = values
        .iter()
        .map(|(name, _)| json!({ "Name": name }))
        .collect();
    let directive = json!({ "Namespace": namespace(), "Dimensions": [keys], "Metrics": names });
    let mut line = json!({
        "_aws": { "Timestamp": Timestamp::now().as_millisecond(), "CloudWatchMetrics": [directive] },
    });
    for &(key, value) in dimensions {
        line[key] = value.into();
    }
    for &(name, value) in values {
        line[name] = value.into();
    }
    println!("{line}");
}
