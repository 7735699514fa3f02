//! One repeating pattern, and how far it has been right.
//!
//! A cycle expects the change that came at the same point of its earlier repeats. It takes their median,
//! so a holiday or one odd day among them has no say. Its trust is the least-squares factor between
//! the changes that it would have expected lately and those that came.

use super::series::Series;
use crate::units::{MINUTE, Rate, Seconds};

/// The most earlier repeats that a cycle consults.
const MOST_REPEATS: usize = 7;
/// A pattern is believed only once the series could hold it this often.
const LEAST_OCCURRENCES: usize = 2;

#[derive(Clone, Copy, Debug)]
pub struct Cycle {
    /// The bins after which the pattern repeats.
    length: usize,
    /// The earlier repeats that are consulted.
    repeats: usize,
    /// The share of an expected change that is believed.
    trust: f64,
    /// The share of the changes' variance that this cycle explained.
    skill: f64,
}

impl Cycle {
    /// Returns a cycle that has not been checked against any series yet.
    pub fn candidate(length: usize, repeats: usize) -> Self {
        Self {
            length,
            repeats,
            trust: 1.0,
            skill: 0.0,
        }
    }

    /// Returns the candidate that best foretold the series' last `bins`, if any had enough skill.
    pub fn best(
        series: &Series,
        candidates: impl IntoIterator<Item = Self>,
        bins: usize,
        least_skill: f64,
    ) -> Option<Self> {
        let fitted = candidates
            .into_iter()
            .filter_map(|cycle| cycle.fitted(series.counts(), bins));
        let skilled = fitted.filter(|cycle| cycle.skill >= least_skill);
        skilled.max_by(|a, b| a.skill.total_cmp(&b.skill))
    }

    /// Returns this cycle with the trust and the skill that the last `bins` earn it, or `None` if they speak against it.
    fn fitted(self, counts: &[f32], bins: usize) -> Option<Self> {
        let mut agreement = 0.0;
        let mut expected_squares = 0.0;
        let mut actual_squares = 0.0;
        for bin in counts.len().saturating_sub(bins).max(1)..counts.len() {
            if let Some(expected) = self.change(counts, bin - 1, bin) {
                let actual = f64::from(counts[bin] - counts[bin - 1]);
                agreement += expected * actual;
                expected_squares += expected * expected;
                actual_squares += actual * actual;
            }
        }
        let trust = (agreement / expected_squares).min(1.0);
        // This is 1 - sum((actual - trust * expected)^2) / sum(actual^2), multiplied out.
        let skill = (2.0 * trust * agreement - trust * trust * expected_squares) / actual_squares;
        let has_repeated = counts.len() >= LEAST_OCCURRENCES * self.length;
        (has_repeated && agreement > 0.0).then_some(Self {
            trust,
            skill,
            ..self
        })
    }

    /// Returns the largest rise in the arrival rate between just before `now` and any time up to `until`.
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
    ) -> Rate {
        // The measured rate takes a minute to show a rise that has begun.
        let (Some(from), Some(to)) = (series.bin(now - MINUTE.whole()), series.bin(until)) else {
            return Rate::ZERO;
        };
        let step = Seconds(series.step as f64);
        let bins = |time: Seconds| ((time / step).round() as usize).clamp(1, self.length);
        let added_within = |time: Seconds| self.most_added(series.counts(), from, to, bins(time));
        let messages = added_within(max_wait).min(added_within(max_wait + startup_time));
        Rate::of(self.trust * messages, step * bins(max_wait) as f64)
    }

    /// Returns the most messages by which `width` bins, from any bin up to `to`, exceed those that end with the bin `from`.
    fn most_added(&self, counts: &[f32], from: usize, to: usize, width: usize) -> f64 {
        let total = |first: usize| -> Option<f64> {
            let bins = first..first + width;
            bins.map(|bin| self.change(counts, from, bin)).sum()
        };
        let lately = (from + 1).checked_sub(width).and_then(total).unwrap_or(0.0);
        let added = (from + 1..=to).filter_map(|bin| Some(total(bin)? - lately));
        added.fold(0.0, f64::max)
    }

    pub fn period(&self, series: &Series) -> Seconds {
        Seconds(self.length as f64 * series.step as f64)
    }

    /// Returns the median change from one bin to another over the earlier repeats. Where there are two middle values, it
    /// is the one nearer to zero, or zero if they differ in sign.
    fn change(&self, counts: &[f32], from: usize, to: usize) -> Option<f64> {
        let mut changes = [0.0; MOST_REPEATS];
        let mut known = 0;
        for repeat in 1..=self.repeats.min(MOST_REPEATS) {
            let count = |bin: usize| counts.get(bin.checked_sub(repeat * self.length)?);
            if let (Some(earlier), Some(later)) = (count(from), count(to)) {
                changes[known] = later - earlier;
                known += 1;
            }
        }
        let changes = &mut changes[..known];
        changes.sort_unstable_by(f32::total_cmp);
        let lower = changes[known.checked_sub(1)? / 2];
        let upper = changes[known / 2];
        Some(f64::from(0.0_f32.clamp(lower, upper)))
    }
}
