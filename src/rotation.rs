//! Who goes first when there may not be calls enough for all.
//!
//! A new process knows nothing of who was served last, so the order comes from the clock alone. Each minute
//! it begins at another place in the list, moved on by the golden ratio, which spreads those places as evenly
//! as any rule can. Where a run serves one item in k, every item is served within 2k runs.

/// `items` must be in an order that is the same from run to run. Returns how many went to the back.
pub fn rotate<T>(items: &mut [T], now: i64) -> usize {
    let moved = place(items.len(), now);
    items.rotate_left(moved);
    moved
}

/// Where a list of this length begins now.
pub fn place(length: usize, now: i64) -> usize {
    const GOLDEN: f64 = 0.618_033_988_749_895;
    let share = (now.div_euclid(60) as f64 * GOLDEN).rem_euclid(1.0);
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
                items[..served].iter().for_each(|&item| unserved[item] = false);
            }
            prop_assert!(!unserved.contains(&true));
        }
    }
}
