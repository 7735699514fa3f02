//! How long jobs take, from the ages of those that are seen running. It needs no counter.
//!
//! A job that is met at random has run for (1 + c²) / 2 times the mean length, where c is the lengths' standard deviation
//! over their mean. For gamma-distributed lengths, r = (mean square of the ages) / (mean age)² gives c, and the mean
//! length is the mean age times (8 - 3r) / 2. That factor lies between 2 for equal lengths and 1 for exponential ones.

use crate::units::Seconds;

/// The figure rests on about this many of the newest ages, and on at least so many.
const REMEMBERED: f64 = 300.0;
const FEWEST: f64 = 2.0;
/// With few ages, r is taken to be this, as if so many ages had shown it.
const USUAL_RATIO: (f64, f64) = (1.65, 20.0);
const SHORTEST: Seconds = Seconds(0.02);
/// Seconds. An older job may be an orphan, and would outweigh all others.
const OUTLIER: f64 = 3600.0;

#[derive(Clone, Copy, Default)]
pub struct Lengths {
    count: f64,
    sum: f64,
    squares: f64,
}

impl Lengths {
    /// `resolution` is the step to which the jobs' start times were rounded down.
    pub fn add(&mut self, ages: &[Seconds], resolution: f64) {
        // Much below the resolution, the ages cannot tell one length from another.
        let usual = (self.sum / self.count.max(1.0)).max(resolution / 2.0);
        let ages = Vec::from_iter(
            ages.iter()
                .filter(|age| age.0 < OUTLIER)
                .map(|age| unrounded(age.0, resolution, usual)),
        );
        let kept = (-(ages.len() as f64) / REMEMBERED).exp();
        self.count = self.count * kept + ages.len() as f64;
        self.sum = self.sum * kept + ages.iter().map(|(mean, _)| mean).sum::<f64>();
        self.squares = self.squares * kept
            + ages
                .iter()
                .map(|(mean, variance)| mean.powi(2) + variance)
                .sum::<f64>();
    }

    pub fn mean(&self) -> Option<Seconds> {
        let age = (self.sum / self.count).max(SHORTEST.0);
        let measured = (self.squares / self.count / age.powi(2)).clamp(4.0 / 3.0, 2.0);
        let ratio =
            (measured * self.count + USUAL_RATIO.0 * USUAL_RATIO.1) / (self.count + USUAL_RATIO.1);
        (self.count >= FEWEST).then_some(Seconds(age * (8.0 - 3.0 * ratio) / 2.0))
    }

    /// Whether there are enough ages to gainsay another figure.
    pub fn is_firm(&self) -> bool {
        self.count >= USUAL_RATIO.1
    }
}

/// The mean and the variance of an age that is at most `most`, and less than `resolution` below that. Young jobs are more
/// common than old ones, the more so the lower the `usual` age is.
fn unrounded(most: f64, resolution: f64, usual: f64) -> (f64, f64) {
    let width = resolution.min(most);
    if width < 1e-3 {
        return (most, 0.0);
    }
    let above_least = usual - width / (width / usual).exp_m1();
    (
        most - width + above_least,
        (width.powi(2) / 12.0).min(usual.powi(2)),
    )
}

#[test]
fn the_mean_is_found_for_equal_and_for_exponential_lengths_also_from_whole_seconds() {
    let shares = || (0..4000).map(|step| f64::from(step * 617 % 4000) / 4000.0 + 1e-4);
    for mean in [0.5, 8.0] {
        let equal = Vec::from_iter(shares().map(|share| share * mean));
        let exponential = Vec::from_iter(shares().map(|share| -share.ln() * mean));
        for ages in [equal, exponential] {
            let mut lengths = Lengths::default();
            let blurred = ages.iter().enumerate().map(|(index, age)| {
                let beat = (index / 50 % 10) as f64 / 10.0 + 0.05;
                Seconds(beat - (beat - age).floor())
            });
            Vec::from_iter(blurred)
                .chunks(50)
                .for_each(|ages| lengths.add(ages, 1.0));
            assert!(
                (lengths.mean().unwrap().0 / mean - 1.0).abs() < 0.2,
                "{:?} for {mean}",
                lengths.mean()
            );
        }
    }
}
