//! One repeating pattern, and how far it has been right.
//!
//! A cycle expects the change that came at the same point of its earlier repeats. It takes their median,
//! so a holiday or one odd day among them has no say. Its trust is the least-squares factor between
//! the changes that it would have expected lately and those that came.

use super::series::Series;
use crate::units::Seconds;

const MOST_REPEATS: usize = 7;

#[derive(Clone, Copy, Debug)]
pub struct Cycle {
    /// In bins.
    length: usize,
    /// How many earlier repeats are consulted.
    repeats: usize,
    trust: f64,
    /// The share of the changes' variance that it explained.
    skill: f64,
}

impl Cycle {
    /// Of the candidates (length, repeats), the one that best foretold the last `trial` bins.
    pub fn best(
        series: &Series,
        candidates: impl IntoIterator<Item = (usize, usize)>,
        trial: usize,
        least_skill: f64,
    ) -> Option<Self> {
        let counts = series.counts();
        let tried = candidates.into_iter().filter_map(|(length, repeats)| {
            let cycle = Self {
                length,
                repeats,
                trust: 1.0,
                skill: 0.0,
            };
            let (mut agreement, mut expected_squares, mut actual_squares) = (0.0, 0.0, 0.0);
            for bin in counts.len().saturating_sub(trial).max(1)..counts.len() {
                let Some(expected) = cycle.change(counts, bin - 1, bin) else {
                    continue;
                };
                let actual = f64::from(counts[bin] - counts[bin - 1]);
                agreement += expected * actual;
                expected_squares += expected * expected;
                actual_squares += actual * actual;
            }
            let trust = (agreement / expected_squares).min(1.0);
            let skill =
                (2.0 * trust * agreement - trust * trust * expected_squares) / actual_squares;
            // One repeat is no trial: the pattern must have come round at least once more.
            let proven = counts.len() >= 2 * length && agreement > 0.0 && skill >= least_skill;
            proven.then_some(Self {
                trust,
                skill,
                ..cycle
            })
        });
        tried.max_by(|a, b| a.skill.total_cmp(&b.skill))
    }

    /// The largest rise in messages a second between just before `now` and any time up to `until`.
    ///
    /// Swings that are shorter than `max_wait` only fill the backlog and empty it, so the rise is a mean over that time.
    /// It also counts only as far as no dip makes up for it before new tasks would have started.
    pub fn rise(
        &self,
        series: &Series,
        now: i64,
        until: i64,
        max_wait: Seconds,
        startup_time: Seconds,
    ) -> f64 {
        // The measured rate takes a minute to show a rise that has begun.
        let (Ok(from), Ok(to)) = (
            usize::try_from(series.index(now - 60)),
            usize::try_from(series.index(until)),
        ) else {
            return 0.0;
        };
        let bins =
            |time: Seconds| ((time.0 / series.step as f64).round() as usize).clamp(1, self.length);
        let more = |time: Seconds| self.most_added(series.counts(), from, to, bins(time));
        let messages = more(max_wait).min(more(max_wait + startup_time));
        self.trust * messages / (bins(max_wait) as f64 * series.step as f64)
    }

    /// The most messages by which `width` bins, from any bin up to `to`, exceed those that end with the bin `from`.
    fn most_added(&self, counts: &[f32], from: usize, to: usize, width: usize) -> f64 {
        let total = |first: usize| {
            (first..first + width)
                .map(|bin| self.change(counts, from, bin))
                .sum::<Option<f64>>()
        };
        let lately = (from + 1).checked_sub(width).and_then(total).unwrap_or(0.0);
        (from + 1..=to)
            .filter_map(|bin| Some(total(bin)? - lately))
            .fold(0.0, f64::max)
    }

    pub fn period(&self, series: &Series) -> f64 {
        self.length as f64 * series.step as f64
    }

    /// The median change from one bin to a later one over earlier repeats; of two, the smaller.
    fn change(&self, counts: &[f32], from: usize, to: usize) -> Option<f64> {
        let mut changes = [0.0; MOST_REPEATS];
        let mut known = 0;
        for back in (1..=self.repeats.min(MOST_REPEATS))
            .map(|repeat| repeat * self.length)
            .take_while(|&back| back <= from)
        {
            let count = |bin: usize| counts.get(bin.checked_sub(back)?);
            if let Some((earlier, later)) = count(from).zip(count(to)) {
                changes[known] = later - earlier;
                known += 1;
            }
        }
        let changes = &mut changes[..known];
        changes.sort_unstable_by(f32::total_cmp);
        let (lower, upper) = (changes[known.checked_sub(1)? / 2], changes[known / 2]);
        Some(f64::from(0.0_f32.clamp(lower, upper)))
    }
}
