//! The state in one metric, for `metrics: essential`. This is a stored format.
//!
//! CloudWatch bills by the metric, and keeps a high-resolution one by the second for three hours. So each value
//! of a minute stands in a second of its own.

use crate::metrics::Series;

pub const NAME: &str = "State";

/// The time at which the value with this index is kept.
pub fn slot(at: i64, index: usize) -> i64 {
    at - at.rem_euclid(60) + index as i64
}

/// `by_minute` with the minutes that only `packed` has, so that the setting can change either way.
pub fn merge(by_minute: &Series, packed: &Series, index: usize) -> Series {
    let own = packed
        .iter()
        .filter(|&&(at, _)| at == slot(at, index))
        .map(|&(at, value)| (slot(at, 0), value));
    let mut merged: Series = by_minute.iter().copied().chain(own).collect();
    merged.sort_by_key(|&(minute, _)| minute);
    merged.dedup_by_key(|&mut (minute, _)| minute);
    merged
}
