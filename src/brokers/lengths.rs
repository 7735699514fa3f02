//! Estimates the service time from the ages of the running jobs, for brokers that have no usable counter.
//!
//! A job that is met at random has run for (1 + c²) / 2 times the mean length, where c is the lengths' standard deviation
//! over their mean. For gamma-distributed lengths, r = (mean square of the ages) / (mean age)² gives c, and the mean
//! length is the mean age times (8 - 3r) / 2. That factor lies between 2 for equal lengths and 1 for exponential ones.

use crate::units::Seconds;

/// The estimate rests on about this many of the newest ages.
const AGES_REMEMBERED: f64 = 300.0;
/// There is no estimate from fewer ages than this.
const MIN_AGES: f64 = 2.0;
/// The ratio r that is assumed before any age is known.
const PRIOR_RATIO: f64 = 1.65;
/// The number of ages that weigh as much as `PRIOR_RATIO`.
const PRIOR_WEIGHT: f64 = 20.0;
const RATIO_FOR_EQUAL_LENGTHS: f64 = 4.0 / 3.0;
const RATIO_FOR_EXPONENTIAL_LENGTHS: f64 = 2.0;
const MIN_MEAN_AGE: Seconds = Seconds(0.02);
/// A job of this age is left out, since it may be an orphan and would outweigh all others.
const OUTLIER_AGE: Seconds = Seconds(3600.0);

/// Sums over the ages of running jobs, in which earlier ages fade as new ones are added.
#[derive(Clone, Copy, Default)]
pub struct JobLengths {
    count: f64,
    sum: f64,
    sum_of_squares: f64,
}

/// What is known of a job's true age, in seconds, when its start time was rounded.
struct TrueAge {
    mean: f64,
    variance: f64,
}

impl JobLengths {
    /// Adds the ages of the jobs that run now. Their start times were rounded down to a multiple of `resolution` seconds.
    pub fn add(&mut self, ages: &[Seconds], resolution: f64) {
        // Much below the resolution, the ages cannot tell one length from another.
        let typical_age = (self.sum / self.count.max(1.0)).max(resolution / 2.0);
        let ages: Vec<TrueAge> = ages
            .iter()
            .filter(|&&age| age < OUTLIER_AGE)
            .map(|age| TrueAge::estimate(age.0, resolution, typical_age))
            .collect();
        let sum: f64 = ages.iter().map(|age| age.mean).sum();
        let sum_of_squares: f64 = ages.iter().map(|age| age.mean.powi(2) + age.variance).sum();

        let decay = (-(ages.len() as f64) / AGES_REMEMBERED).exp();
        self.count = self.count * decay + ages.len() as f64;
        self.sum = self.sum * decay + sum;
        self.sum_of_squares = self.sum_of_squares * decay + sum_of_squares;
    }

    /// Returns the mean length of a job, or `None` if too few ages are known.
    pub fn mean(&self) -> Option<Seconds> {
        let mean_age = (self.sum / self.count).max(MIN_MEAN_AGE.0);
        let measured_ratio = (self.sum_of_squares / self.count / mean_age.powi(2))
            .clamp(RATIO_FOR_EQUAL_LENGTHS, RATIO_FOR_EXPONENTIAL_LENGTHS);
        let ratio = (measured_ratio * self.count + PRIOR_RATIO * PRIOR_WEIGHT)
            / (self.count + PRIOR_WEIGHT);
        (self.count >= MIN_AGES).then_some(Seconds(mean_age * (8.0 - 3.0 * ratio) / 2.0))
    }

    /// Returns true if the mean rests on enough ages to overrule another estimate.
    pub fn is_reliable(&self) -> bool {
        self.count >= PRIOR_WEIGHT
    }
}

impl TrueAge {
    /// Estimates an age that lies up to `resolution` below the `apparent` age. Young jobs are more common than old
    /// ones, the more so the lower `typical_age` is.
    fn estimate(apparent: f64, resolution: f64, typical_age: f64) -> Self {
        const NEGLIGIBLE_WIDTH: f64 = 1e-3;
        let width = resolution.min(apparent);
        if width < NEGLIGIBLE_WIDTH {
            return Self {
                mean: apparent,
                variance: 0.0,
            };
        }
        // This is the mean of an exponential distribution that is cut off at `width`.
        let above_least = typical_age - width / (width / typical_age).exp_m1();
        Self {
            mean: apparent - width + above_least,
            variance: (width.powi(2) / 12.0).min(typical_age.powi(2)),
        }
    }
}

#[test]
fn the_mean_is_found_for_equal_and_for_exponential_lengths_also_from_whole_seconds() {
    let shares = || (0..4000).map(|step| f64::from(step * 617 % 4000) / 4000.0 + 1e-4);
    for mean in [0.5, 8.0] {
        let equal = Vec::from_iter(shares().map(|share| share * mean));
        let exponential = Vec::from_iter(shares().map(|share| -share.ln() * mean));
        for ages in [equal, exponential] {
            let mut lengths = JobLengths::default();
            let apparent = ages.iter().enumerate().map(|(index, age)| {
                let heartbeat = (index / 50 % 10) as f64 / 10.0 + 0.05;
                Seconds(heartbeat - (heartbeat - age).floor())
            });
            for ages in Vec::from_iter(apparent).chunks(50) {
                lengths.add(ages, 1.0);
            }
            assert!(
                (lengths.mean().unwrap().0 / mean - 1.0).abs() < 0.2,
                "{:?} for {mean}",
                lengths.mean()
            );
        }
    }
}
