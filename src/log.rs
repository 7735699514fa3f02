//! The log of the functions and the operator, which has one JSON object on each line.

use serde::Serialize;
use tracing::{Level, Subscriber};
use tracing_subscriber::util::SubscriberInitExt;

use crate::formats::Record;

/// Makes `tracing` print its events to the log. A process calls this once.
pub fn start() {
    subscriber().init();
}

/// Does what [`start`] does, but leaves out the events of the crates whose names begin with `prefix`.
#[cfg(feature = "operator")]
pub fn start_without(prefix: &str) {
    use tracing_subscriber::filter::{LevelFilter, Targets};
    use tracing_subscriber::layer::SubscriberExt;

    let targets = Targets::new()
        .with_default(Level::INFO)
        .with_target(prefix, LevelFilter::OFF);
    subscriber().with(targets).init();
}

fn subscriber() -> impl Subscriber + Send + Sync {
    tracing_subscriber::fmt()
        .json()
        .flatten_event(true)
        .with_current_span(false)
        .with_span_list(false)
        .with_target(false)
        .with_max_level(Level::INFO)
        .finish()
}

/// Logs a line with a message and all the fields of a record. The line is printed directly, because `tracing` would
/// turn nested fields into text.
pub fn record(level: Level, message: &str, record: &impl Serialize) {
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

/// Logs a decision record, at the level of its worst problem.
pub fn decision(decided: &Record) {
    let level = if !decided.errors.is_empty() {
        Level::ERROR
    } else if !decided.warnings.is_empty() {
        Level::WARN
    } else {
        Level::INFO
    };
    record(
        level,
        &format!("{} {}", decided.headline(), decided.why()),
        decided,
    );
}
