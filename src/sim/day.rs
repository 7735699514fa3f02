//! A made-up working day: a quiet night, a lunch rush, and a burst that nothing announces.

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rand_distr::{Poisson, StandardNormal};

use super::arrivals::Traffic;

/// The day starts on a Wednesday, at midnight UTC.
const START: i64 = 1_772_582_400;
const MINUTES_A_DAY: usize = 1440;
const DAYS_OF_HISTORY: usize = 7;

/// Draws the day and a week of history. The rate wanders at random around its usual value.
pub fn generated_day(seed: u64) -> Traffic {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let mut wander = 0.0;
    let mut counts: Vec<u32> = (0..(DAYS_OF_HISTORY + 1) * MINUTES_A_DAY)
        .map(|minute| {
            wander = 0.9 * wander + 0.05 * rng.sample::<f64, _>(StandardNormal);
            Poisson::new(usual_rate(minute) * wander.exp())
                .map_or(0, |poisson| rng.sample::<f64, _>(poisson) as u32)
        })
        .collect();
    let minutes = counts.split_off(DAYS_OF_HISTORY * MINUTES_A_DAY);
    Traffic {
        start: START,
        history: counts,
        minutes,
    }
}

/// Returns the mean number of messages in a minute, which is counted from the start of the history.
fn usual_rate(minute: usize) -> f64 {
    let hour = (minute % MINUTES_A_DAY) as f64 / 60.0;
    let hump = |centre: f64, width: f64| (-((hour - centre) / width).powi(2) / 2.0).exp();
    let night = 8.0;
    let working_hours = 110.0 * hump(14.0, 4.0);
    let lunch = 220.0 * hump(12.25, 0.6);
    let is_bursting = minute >= DAYS_OF_HISTORY * MINUTES_A_DAY && (17.0..17.25).contains(&hour);
    let burst = if is_bursting { 250.0 } else { 0.0 };
    night + working_hours + lunch + burst
}
