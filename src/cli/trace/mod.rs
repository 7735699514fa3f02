//! Arrival traces, as people have them, to messages a minute.

mod columns;
mod counts;
mod json;
mod marks;
mod reading;
mod steps;
mod table;
#[cfg(test)]
mod tests;
mod times;

use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, ensure};

use super::files::open;
use crate::sim::Traffic;
use crate::units::MINUTE;
pub use reading::Reading;
pub use steps::{from_minutes, over_one_period};

/// In MiB. JSON is held in memory whole, and a table is not.
const LARGEST_TABLE: u64 = 1024;
const LARGEST_JSON: u64 = 64;
/// The form of a file is judged from this much of its beginning.
const HEAD: u64 = 1 << 16;

/// With a sentence that says how it was read.
pub fn read(path: &Path, reading: &Reading) -> anyhow::Result<(Traffic, String)> {
    let size = path.metadata().map_or(0, |metadata| metadata.len());
    within(size, LARGEST_TABLE)
        .and_then(|()| parse(open(path)?, reading))
        .with_context(|| path.display().to_string())
}

fn parse(mut input: impl Read, reading: &Reading) -> anyhow::Result<(Traffic, String)> {
    let mut head = Vec::new();
    input.by_ref().take(HEAD).read_to_end(&mut head)?;
    let is_json = matches!(head.trim_ascii_start(), [b'{', ..])
        || matches!(head.trim_ascii_start(), [b'[', rest @ ..] if matches!(rest.trim_ascii_start(), [b'{' | b'[' | b']', ..]));
    let limit = if is_json { LARGEST_JSON } else { LARGEST_TABLE };
    let mut input = BufReader::new(head.as_slice().chain(input)).take((limit << 20) + 1);
    let source: &mut dyn BufRead = &mut input;
    let read = if is_json {
        json::read(source, reading)
    } else {
        table::read(source, &String::from_utf8_lossy(&head), reading)
    };
    within((limit << 20) + 1 - input.limit(), limit)?;
    let read = read?;
    let minutes = if read.by_the_minute {
        1
    } else {
        reading.step.map_or_else(
            || steps::usual_step(&read.bins),
            |step| (step / MINUTE).round() as i64,
        )
    };
    let traffic = steps::spread(&read.bins, minutes)?;
    let rounding = if read.bins.values().any(|count| count.fract() != 0.0) {
        " Fractions of a message are carried over to the next row."
    } else {
        ""
    };
    let how = format!(
        "Read {} messages in steps of {}, from {}.{rounding}",
        traffic.messages(),
        MINUTE * minutes as f64,
        read.columns
    );
    Ok((traffic, how))
}

fn within(bytes: u64, mebibytes: u64) -> anyhow::Result<()> {
    ensure!(
        bytes <= mebibytes << 20,
        "it is larger than the limit of {mebibytes} MiB; count its messages by the minute first"
    );
    Ok(())
}
