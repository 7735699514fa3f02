//! The functions' own metrics, which go out as lines of their log.

use jiff::Timestamp;
use serde_json::json;

use super::environment::namespace;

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
