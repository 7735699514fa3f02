//! The spare capacity that rushes take.
//!
//! A calm hour says nothing about a queue that is flooded twice a day. So each recent day is played
//! again, as a fluid, against a scaler that follows the traffic one reaction time late and keeps a fixed
//! reserve. The day's reserve is the least with which its late messages stay within the allowance.

use crate::control::rules::Promise;
use crate::control::tuning::Tuning;
use crate::units::{MINUTE, Rate, Seconds};

const MINUTES_A_DAY: usize = 1440;
const HALVINGS: usize = 8;

/// From the messages sent in each minute. It is what every one of the days needed, so a freak day sets nothing.
pub fn reserve(minutes: &[f32], promise: &Promise, reaction_time: Seconds, tuning: &Tuning) -> Rate {
    let days = || minutes.rchunks(MINUTES_A_DAY).filter(|day| day.len() >= MINUTES_A_DAY / 4);
    let most = days().next().map_or(0.0, |day| f64::from(day.iter().sum::<f32>()) / day.len() as f64 * tuning.rush_cap);
    Rate::of(days().map(|day| of_day(day, promise, reaction_time)).fold(most, f64::min), MINUTE)
}

/// In messages a minute.
fn of_day(day: &[f32], promise: &Promise, reaction_time: Seconds) -> f64 {
    let total: f64 = day.iter().copied().map(f64::from).sum();
    let allowed = total * promise.allowance();
    let suffices = |reserve: f64| late(day, reserve, promise.max_wait / MINUTE, reaction_time / MINUTE) <= allowed;
    if suffices(0.0) {
        return 0.0;
    }
    let mut enough = day.iter().copied().map(f64::from).fold(0.0, f64::max);
    let mut too_little = enough / 1000.0;
    for _ in 0..HALVINGS {
        let middle = (enough * too_little).sqrt();
        *(if suffices(middle) { &mut enough } else { &mut too_little }) = middle;
    }
    enough
}

/// Times are in minutes.
fn late(day: &[f32], reserve: f64, max_wait: f64, reaction_time: f64) -> f64 {
    let lag = (reaction_time - 1.0).max(0.0);
    // The capacity that was asked for at the end of each minute.
    let mut asked = Vec::with_capacity(day.len());
    let (mut waiting, mut late) = (0.0_f64, 0.0);
    for sent in day.iter().copied().map(f64::from) {
        let earlier =
            |back: usize| asked.len().checked_sub(back + 1).map_or(f64::from(day[0]) + reserve, |index| asked[index]);
        let capacity = earlier(lag as usize) * (1.0 - lag.fract()) + earlier(lag as usize + 1) * lag.fract();
        let (before, bearable) = (waiting, capacity * max_wait);
        let after = before + sent - capacity;
        // The queue changes evenly, and a message is late if it finds it too long.
        let share = ((before.max(after) - bearable) / (after - before).abs().max(1e-9)).clamp(0.0, 1.0);
        (waiting, late) = (after.max(0.0), late + sent * share);
        asked.push(sent + reserve + waiting / (1.0 + lag));
    }
    late
}
