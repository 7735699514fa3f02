//! Reads a trace of arrivals, in any of the forms that people have, as messages a minute.

mod arrivals;
mod columns;
mod counts;
mod decimal_mark;
mod json;
mod options;
mod steps;
mod table;
#[cfg(test)]
mod tests;
mod times;

use std::io::{BufReader, Read};
use std::path::Path;

use anyhow::{Context, ensure};

use super::files::open;
use crate::sim::Traffic;
use crate::units::MINUTE;
use arrivals::Arrivals;
pub use options::Options;
#[cfg(feature = "cli")]
pub use steps::from_minutes;
pub use steps::over_one_period;

/// The limits on a file's size, in MiB. That of JSON is lower because JSON is held in memory whole.
const MAX_TABLE_MIB: u64 = 1024;
const MAX_JSON_MIB: u64 = 64;
const MIB: u64 = 1 << 20;
/// The form of a file is judged from this many bytes at its beginning.
const HEAD_BYTES: u64 = 1 << 16;

#[derive(Debug)]
pub struct Trace {
    pub traffic: Traffic,
    /// A sentence that tells the user how the file was read.
    pub note: String,
}

/// Reads the trace in a file, or on standard input for `-`.
pub fn read(path: &Path, options: &Options) -> anyhow::Result<Trace> {
    let size = path.metadata().map_or(0, |metadata| metadata.len());
    check_size(size, MAX_TABLE_MIB)
        .and_then(|()| parse(open(path)?, options))
        .with_context(|| path.display().to_string())
}

fn parse(input: impl Read, options: &Options) -> anyhow::Result<Trace> {
    let arrivals = read_arrivals(input, options)?;
    let step_minutes = match options.step {
        _ if arrivals.by_the_minute => 1,
        Some(step) => (step / MINUTE).round() as i64,
        None => steps::usual_step(&arrivals.bins),
    };
    let traffic = steps::spread(&arrivals.bins, step_minutes)?;
    let rounding = if arrivals.bins.values().any(|count| count.fract() != 0.0) {
        " Fractions of a message are carried over to the next row."
    } else {
        ""
    };
    let note = format!(
        "Read {} messages in steps of {}, from {}.{rounding}",
        traffic.messages(),
        MINUTE * step_minutes as f64,
        arrivals.found_in
    );
    Ok(Trace { traffic, note })
}

/// Reads the input as JSON or as a table, whichever its beginning looks like, up to that form's limit.
fn read_arrivals(mut input: impl Read, options: &Options) -> anyhow::Result<Arrivals> {
    let mut head = Vec::new();
    input.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
    let is_json = begins_as_json(&head);
    let limit_mib = if is_json { MAX_JSON_MIB } else { MAX_TABLE_MIB };
    let bytes_to_read = limit_mib * MIB + 1;
    let mut input = BufReader::new(head.as_slice().chain(input)).take(bytes_to_read);
    let arrivals = if is_json {
        json::read(&mut input, options)
    } else {
        table::read(&mut input, &String::from_utf8_lossy(&head), options)
    };
    // Input that was cut off at the limit may fail to parse, so the limit is reported first.
    check_size(bytes_to_read - input.limit(), limit_mib)?;
    arrivals
}

/// Returns true if the text opens an object, or a list that is empty or holds objects or lists.
fn begins_as_json(head: &[u8]) -> bool {
    match head.trim_ascii_start() {
        [b'{', ..] => true,
        [b'[', rest @ ..] => matches!(rest.trim_ascii_start(), [b'{' | b'[' | b']', ..]),
        _ => false,
    }
}

fn check_size(bytes: u64, limit_mib: u64) -> anyhow::Result<()> {
    ensure!(
        bytes <= limit_mib * MIB,
        "it is larger than the limit of {limit_mib} MiB; count its messages by the minute first"
    );
    Ok(())
}
