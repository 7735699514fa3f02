//! Decides who goes first when there may not be calls enough for all.
//!
//! A new process knows nothing of who was served last, so the order comes from the clock alone. Each minute the
//! list begins at another place, moved on by the golden ratio, which spreads those places as evenly as any rule
//! can. Where a run serves one item in k, every item is served within 2k runs.

/// The fractional part of the golden ratio.
const GOLDEN_SHARE: f64 = 0.618_033_988_749_895;

/// Rotates the list to this minute's order, and returns how many items went to the back. The list must come in the
/// same order on every run.
pub fn rotate<T>(items: &mut [T], now: i64) -> usize {
    let first = place(items.len(), now);
    items.rotate_left(first);
    first
}

/// Returns the index of the item that goes first this minute, in a list of this length.
pub fn place(length: usize, now: i64) -> usize {
    let minute = now.div_euclid(60);
    let share = (minute as f64 * GOLDEN_SHARE).rem_euclid(1.0);
    (share * length as f64) as usize % length.max(1)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded_cases())]

        #[test]
        fn where_one_in_k_is_served_all_are_within_2k_runs(served in 1..60_usize, k in 1..15_usize, now in 0..4_000_000_000_i64) {
            let mut unserved = vec![true; served * k];
            for run in 0..2 * k as i64 {
                let mut items: Vec<usize> = (0..unserved.len()).collect();
                super::rotate(&mut items, now + 60 * run);
                for &item in &items[..served] {
                    unserved[item] = false;
                }
            }
            prop_assert!(!unserved.contains(&true));
        }
    }
}
