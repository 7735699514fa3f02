//! Turns rows that each stand for a step of some minutes into messages a minute.

use std::collections::BTreeMap;

use anyhow::{bail, ensure};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rand_distr::Binomial;

use super::arrivals::Bins;
use crate::sim::Traffic;
use crate::units::{DAY, MINUTE};

const MAX_DAYS: i64 = 100;
const MAX_MESSAGES: f64 = 1e9;
const MINUTE_SECONDS: i64 = MINUTE.0 as i64;
const DAY_SECONDS: i64 = DAY.0 as i64;

/// Evenly spaced times, at which a trace's rows are expected.
struct Grid {
    /// The seconds between two of the times.
    step: i64,
    /// The seconds by which the times lie after the multiples of `step`.
    offset: i64,
}

impl Grid {
    /// Returns the grid with this step on which the most rows lie.
    fn new(bins: &Bins, step_minutes: i64) -> Self {
        let step = step_minutes * MINUTE_SECONDS;
        let offset = commonest(bins.keys().map(|time| time % step)).unwrap_or(0);
        Self { step, offset }
    }

    /// Returns the time of the grid that is nearest to `time`.
    fn nearest(&self, time: i64) -> i64 {
        self.offset + (time - self.offset + self.step / 2).div_euclid(self.step) * self.step
    }

    /// Returns true if four rows in five are within half a minute of the grid, and all within a quarter of a step.
    fn fits(&self, bins: &Bins) -> bool {
        let mut distances = bins.keys().map(|&time| (time - self.nearest(time)).abs());
        let punctual_rows = distances
            .clone()
            .filter(|&distance| distance < MINUTE_SECONDS / 2)
            .count();
        5 * punctual_rows >= 4 * bins.len() && distances.all(|distance| 4 * distance <= self.step)
    }
}

/// Returns the minutes that one row stands for. That is the commonest distance between rows, if the rows fit its
/// grid. Otherwise it is the longest step that all distances are a multiple of, so that missing rows are gaps.
pub fn usual_step(bins: &Bins) -> i64 {
    let times: Vec<i64> = bins.keys().copied().collect();
    let distances = times
        .windows(2)
        .map(|pair| ((pair[1] - pair[0] + MINUTE_SECONDS / 2) / MINUTE_SECONDS).max(1));
    let divisor = distances.clone().reduce(greatest_divisor).unwrap_or(1);
    match commonest(distances) {
        Some(minutes) if minutes > divisor && Grid::new(bins, minutes).fits(bins) => minutes,
        _ => divisor,
    }
}

/// Returns the commonest value, or the lowest of those that are equally common.
fn commonest(values: impl Iterator<Item = i64>) -> Option<i64> {
    let mut counts: BTreeMap<i64, usize> = BTreeMap::new();
    for value in values {
        *counts.entry(value).or_default() += 1;
    }
    counts
        .into_iter()
        .rev()
        .max_by_key(|&(_, count)| count)
        .map(|(value, _)| value)
}

/// Spreads each row's messages at random over the minutes of its step.
pub fn spread(bins: &Bins, step_minutes: i64) -> anyhow::Result<Traffic> {
    let span = match (bins.keys().next(), bins.keys().last()) {
        (Some(first), Some(last)) => last + (step_minutes - 1) * MINUTE_SECONDS - first,
        _ => 0,
    };
    check_limits(span, bins.values().sum())?;
    let grid = Grid::new(bins, step_minutes);
    let mut steps = Bins::new();
    for (&time, &count) in bins {
        let start = if step_minutes == 1 {
            time
        } else {
            grid.nearest(time)
        };
        *steps.entry(start).or_default() += count;
    }
    // The seed is fixed, so that the same trace always gives the same traffic.
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let mut counts = Vec::new();
    // Rounding each row by itself would turn a steady 0.4 into no traffic at all.
    let mut carried = 0.0;
    for (start, count) in steps {
        let whole = (count + carried).round().max(0.0);
        carried += count - whole;
        let mut left = whole as u64;
        for minute in 0..step_minutes {
            let messages = rng.sample(Binomial::new(left, 1.0 / (step_minutes - minute) as f64)?);
            counts.push((start + minute * MINUTE_SECONDS, messages as f64));
            left -= messages;
        }
    }
    from_minutes(&counts)
}

/// Builds traffic from pairs of a time and its messages, oldest first. A minute that is missing had no messages.
pub fn from_minutes(counts: &[(i64, f64)]) -> anyhow::Result<Traffic> {
    let (Some(&(first, _)), Some(&(last, _))) = (counts.first(), counts.last()) else {
        bail!(
            "no row has a time; expected `timestamp,arrivals` rows, such as `2026-03-04T12:00:00Z,42`"
        );
    };
    check_limits(last - first, counts.iter().map(|&(_, count)| count).sum())?;
    let start = first - first.rem_euclid(MINUTE_SECONDS);
    let mut minutes = vec![0; ((last - start) / MINUTE_SECONDS + 1) as usize];
    for &(time, count) in counts {
        minutes[((time - start) / MINUTE_SECONDS) as usize] += count as u32;
    }
    Ok(Traffic {
        start,
        history: Vec::new(),
        minutes,
    })
}

/// Pads the traces with empty minutes, so that they all cover the same period.
pub fn over_one_period(traces: &[Traffic]) -> anyhow::Result<Vec<Traffic>> {
    let first = traces.iter().map(|trace| trace.start).min().unwrap_or(0);
    let last = traces
        .iter()
        .map(|trace| trace.start + trace.duration() - MINUTE_SECONDS)
        .max()
        .unwrap_or(0);
    let widen = |trace: &Traffic| {
        let mut counts = vec![(first, 0.0)];
        for (minute, &count) in (0..).zip(&trace.minutes) {
            counts.push((trace.start + MINUTE_SECONDS * minute, f64::from(count)));
        }
        counts.push((last, 0.0));
        from_minutes(&counts)
    };
    traces.iter().map(widen).collect()
}

/// Fails if a trace spans too many seconds or holds too many messages.
fn check_limits(span: i64, messages: f64) -> anyhow::Result<()> {
    ensure!(
        span <= MAX_DAYS * DAY_SECONDS,
        "it spans {} days, and the limit is {MAX_DAYS}; use a part of it",
        span / DAY_SECONDS
    );
    ensure!(
        messages <= MAX_MESSAGES,
        "it holds {messages:.3e} messages, and the limit is a billion; use a part of it"
    );
    Ok(())
}

fn greatest_divisor(a: i64, b: i64) -> i64 {
    if b == 0 {
        a
    } else {
        greatest_divisor(b, a % b)
    }
}
