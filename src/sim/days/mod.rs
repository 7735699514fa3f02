//! Days that are drawn at random. Each comes from a seed, and has workers whose behaviour the entry does not tell. The
//! scaler is judged beside a reference that is told everything. Only tests and benchmarks use this.

mod draw;
#[cfg(test)]
mod dry;
mod judge;
mod play;
mod reference;

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, ensure};

use crate::control::Tuning;
#[cfg(test)]
pub use draw::day as drawn_day;
#[cfg(test)]
pub use dry::OldScaler;
pub use judge::{Summary, Verdict};
#[cfg(test)]
pub use play::{Day, Outcome, WARM_UP};

const DEFAULT_SEEDS: Range<u64> = 0..300;

/// Plays and judges the days of these seeds, on all cores.
pub fn judge_all(seeds: Range<u64>, tuning: &'static Tuning) -> Vec<Verdict> {
    let next = AtomicU64::new(seeds.start);
    let work = || {
        let mut verdicts = Vec::new();
        loop {
            let seed = next.fetch_add(1, Ordering::Relaxed);
            if !seeds.contains(&seed) {
                return verdicts;
            }
            verdicts.push(Verdict::new(draw::day(seed), tuning));
        }
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let mut verdicts = std::thread::scope(|scope| {
        let threads = Vec::from_iter((0..cores).map(|_| scope.spawn(work)));
        let results = threads.into_iter().map(|thread| thread.join());
        Vec::from_iter(results.flat_map(|result| result.expect("a day was played to its end")))
    });
    verdicts.sort_by_key(|verdict| verdict.day.seed);
    verdicts
}

/// Returns the seeds that the command line names, as `7` or `0..300`, and its other words.
pub fn arguments() -> anyhow::Result<(Range<u64>, Vec<String>)> {
    let words = std::env::args()
        .skip(1)
        .filter(|word| !word.starts_with('-'));
    let (numbers, names): (Vec<_>, Vec<_>) =
        words.partition(|word| word.starts_with(|first: char| first.is_ascii_digit()));
    let Some(text) = numbers.last() else {
        return Ok((DEFAULT_SEEDS, names));
    };
    let seed = |part: &str| {
        let number = part.parse::<u32>().map(u64::from);
        number.with_context(|| format!("{text} is neither a seed nor a range such as 0..300"))
    };
    let seeds = match text.split_once("..") {
        Some((first, end)) => seed(first)?..seed(end)?,
        None => seed(text)?..seed(text)? + 1,
    };
    ensure!(!seeds.is_empty(), "the range {text} has no seed");
    Ok((seeds, names))
}

/// Prints the summary of a range of seeds, or every fifth minute of one.
pub fn run_days_benchmark() -> anyhow::Result<()> {
    let (seeds, others) = arguments()?;
    ensure!(others.is_empty(), "give a seed, or a range such as 0..300");
    match &judge_all(seeds, &Tuning::DEFAULT)[..] {
        [one] => println!("{one}\n{}", one.by_the_minute()),
        all => println!("{}", Summary::new(all)),
    }
    Ok(())
}
