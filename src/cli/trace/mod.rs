//! Arrival traces, as people have them, to messages a minute.

mod counts;
mod json;
mod table;
#[cfg(test)]
mod tests;
mod times;

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, bail, ensure};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rand_distr::Binomial;

use super::access::open;
use crate::sim::Traffic;
use times::DateOrder;

const MOST_BYTES: u64 = 1 << 30;
const MOST_DAYS: i64 = 100;
const MOST_MESSAGES: f64 = 1e9;
/// The form of a file is judged from this much of its beginning.
const HEAD: u64 = 1 << 16;

#[derive(clap::Args, Default)]
pub struct Reading {
    /// How the trace means a date such as 01/02/2026
    #[arg(long, value_name = "ORDER", requires = "trace")]
    date_order: Option<DateOrder>,
    /// The trace's column or metric that counts messages, where it has several
    #[arg(long, value_name = "NAME", requires = "trace")]
    column: Option<String>,
}

/// The start of a bin, to the messages in it.
type Bins = BTreeMap<i64, f64>;

pub fn read(path: &Path, reading: &Reading) -> anyhow::Result<Traffic> {
    let size = path.metadata().map_or(0, |metadata| metadata.len());
    ensure!(
        size <= MOST_BYTES,
        "{} is larger than the limit of 1 GiB; count its messages by the minute first",
        path.display()
    );
    parse(open(path)?, reading).with_context(|| path.display().to_string())
}

fn parse(mut input: impl Read, reading: &Reading) -> anyhow::Result<Traffic> {
    let mut head = Vec::new();
    input.by_ref().take(HEAD).read_to_end(&mut head)?;
    let input: &mut dyn BufRead = &mut BufReader::new(head.as_slice().chain(input));
    match head.trim_ascii_start().first() {
        Some(b'{') => from_bins(&json::read(input, reading)?),
        _ => table::read(input, &String::from_utf8_lossy(&head), reading),
    }
}

/// Bins are as wide as the greatest common divisor of their distances, so missing rows are gaps.
fn from_bins(bins: &Bins) -> anyhow::Result<Traffic> {
    let times: Vec<i64> = bins.keys().copied().collect();
    let width =
        times.windows(2).map(|pair| ((pair[1] - pair[0] + 30) / 60).max(1)).reduce(greatest_divisor).unwrap_or(1);
    check_limits(
        times.first().zip(times.last()).map_or(0, |(first, last)| last + (width - 1) * 60 - first),
        bins.values().sum(),
    )?;
    // A fixed seed: the same trace is the same traffic.
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let mut minutes = Vec::new();
    for (&start, &count) in bins {
        let mut left = count as u64;
        for minute in 0..width {
            let share = rng.sample(Binomial::new(left, 1.0 / (width - minute) as f64)?);
            minutes.push((start + minute * 60, share as f64));
            left -= share;
        }
    }
    from_minutes(&minutes)
}

/// From (time, messages), oldest first. A minute that is missing had none.
pub fn from_minutes(counts: &[(i64, f64)]) -> anyhow::Result<Traffic> {
    let (Some(&(first, _)), Some(&(last, _))) = (counts.first(), counts.last()) else {
        bail!("no row has a time; expected `timestamp,arrivals` rows, such as `2026-03-04T12:00:00Z,42`");
    };
    check_limits(last - first, counts.iter().map(|&(_, count)| count).sum())?;
    let start = first - first.rem_euclid(60);
    let mut minutes = vec![0; ((last - start) / 60 + 1) as usize];
    for &(time, count) in counts {
        minutes[((time - start) / 60) as usize] += count as u32;
    }
    Ok(Traffic { start, history: Vec::new(), minutes })
}

fn check_limits(span: i64, messages: f64) -> anyhow::Result<()> {
    ensure!(
        span <= MOST_DAYS * 86_400,
        "it spans {} days, and the limit is {MOST_DAYS}; use a part of it",
        span / 86_400
    );
    ensure!(
        messages <= MOST_MESSAGES,
        "it holds {messages:.3e} messages, and the limit is a billion; use a part of it"
    );
    Ok(())
}

fn greatest_divisor(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { greatest_divisor(b, a % b) }
}
