//! From rows that each stand for some minutes, to messages a minute.

use std::collections::BTreeMap;

use anyhow::{bail, ensure};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rand_distr::Binomial;

use super::reading::Bins;
use crate::sim::Traffic;

const MOST_DAYS: i64 = 100;
const MOST_MESSAGES: f64 = 1e9;

/// In minutes. It is the commonest distance between rows, if four rows in five lie on its grid and the others
/// near it. Otherwise it is the longest step that all distances are a multiple of, so missing rows are gaps.
pub fn usual_step(bins: &Bins) -> i64 {
    let times: Vec<i64> = bins.keys().copied().collect();
    let gaps = times
        .windows(2)
        .map(|pair| ((pair[1] - pair[0] + 30) / 60).max(1));
    let fits = |&minutes: &i64| {
        let origin = origin(bins, minutes);
        let offsets = times
            .iter()
            .map(|&time| (time - on_grid(time, origin, minutes)).abs())
            .collect::<Vec<_>>();
        offsets.iter().all(|offset| offset * 4 <= minutes * 60)
            && 5 * offsets.iter().filter(|&&offset| offset < 30).count() >= 4 * times.len()
    };
    let divisor = gaps.clone().reduce(greatest_divisor).unwrap_or(1);
    commonest(gaps)
        .filter(|&minutes| minutes > divisor)
        .filter(fits)
        .unwrap_or(divisor)
}

/// The lowest of those that are equally common.
fn commonest(values: impl Iterator<Item = i64>) -> Option<i64> {
    let mut counts: BTreeMap<i64, usize> = BTreeMap::new();
    values.for_each(|value| *counts.entry(value).or_default() += 1);
    counts
        .into_iter()
        .rev()
        .max_by_key(|&(_, count)| count)
        .map(|(value, _)| value)
}

fn origin(bins: &Bins, minutes: i64) -> i64 {
    commonest(bins.keys().map(|time| time % (minutes * 60))).unwrap_or(0)
}

fn on_grid(time: i64, origin: i64, minutes: i64) -> i64 {
    origin + (time - origin + minutes * 30).div_euclid(minutes * 60) * minutes * 60
}

pub fn spread(bins: &Bins, minutes: i64) -> anyhow::Result<Traffic> {
    let span = bins
        .keys()
        .next()
        .zip(bins.keys().last())
        .map_or(0, |(first, last)| last + (minutes - 1) * 60 - first);
    check_limits(span, bins.values().sum())?;
    // A fixed seed: the same trace is the same traffic.
    let (mut rng, origin, mut counts) = (
        ChaCha8Rng::seed_from_u64(0),
        origin(bins, minutes),
        Vec::new(),
    );
    let mut on_steps = Bins::new();
    for (&time, &count) in bins {
        *on_steps
            .entry(if minutes == 1 {
                time
            } else {
                on_grid(time, origin, minutes)
            })
            .or_default() += count;
    }
    // Rounding each row by itself would turn a steady 0.4 into no traffic at all.
    let mut carried = 0.0;
    for (start, count) in on_steps {
        let whole = (count + carried).round().max(0.0);
        carried += count - whole;
        let mut left = whole as u64;
        for minute in 0..minutes {
            let share = rng.sample(Binomial::new(left, 1.0 / (minutes - minute) as f64)?);
            counts.push((start + minute * 60, share as f64));
            left -= share;
        }
    }
    from_minutes(&counts)
}

/// From (time, messages), oldest first. A minute that is missing had none.
pub fn from_minutes(counts: &[(i64, f64)]) -> anyhow::Result<Traffic> {
    let (Some(&(first, _)), Some(&(last, _))) = (counts.first(), counts.last()) else {
        bail!(
            "no row has a time; expected `timestamp,arrivals` rows, such as `2026-03-04T12:00:00Z,42`"
        );
    };
    check_limits(last - first, counts.iter().map(|&(_, count)| count).sum())?;
    let start = first - first.rem_euclid(60);
    let mut minutes = vec![0; ((last - start) / 60 + 1) as usize];
    for &(time, count) in counts {
        minutes[((time - start) / 60) as usize] += count as u32;
    }
    Ok(Traffic {
        start,
        history: Vec::new(),
        minutes,
    })
}

/// Each with no messages where only the others reach.
pub fn over_one_period(traces: &[Traffic]) -> anyhow::Result<Vec<Traffic>> {
    let first = traces.iter().map(|trace| trace.start).min().unwrap_or(0);
    let last = traces
        .iter()
        .map(|trace| trace.start + trace.duration() - 60)
        .max()
        .unwrap_or(0);
    let widened = traces.iter().map(|trace| {
        let counts = trace
            .minutes
            .iter()
            .zip(0..)
            .map(|(&count, minute)| (trace.start + 60 * minute, f64::from(count)));
        from_minutes(
            &[(first, 0.0)]
                .into_iter()
                .chain(counts)
                .chain([(last, 0.0)])
                .collect::<Vec<_>>(),
        )
    });
    widened.collect()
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
    if b == 0 {
        a
    } else {
        greatest_divisor(b, a % b)
    }
}
