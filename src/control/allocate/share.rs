//! The one way in which tasks are shared, among a pool's members and between an overflow pair's targets.

use std::iter::zip;

/// Shares out tasks, and returns each taker's count.
///
/// Each *rung* names, for every taker, a count up to which it is filled. Rung after rung is filled, so the first ones are
/// floors and the last is the most that each can get. Where the tasks run out, each taker has an equal part of what that
/// rung had to give, and what rounding leaves goes to the first takers.
///
/// With 10 tasks and the rungs `[1, 3]` and `[9, 9]`, the first taker gets 1 + 3 and the second 3 + 3.
pub fn share(tasks: u32, rungs: &[impl AsRef<[u32]>]) -> Vec<u32> {
    let mut counts = vec![0_u32; rungs[0].as_ref().len()];
    let mut left = tasks;
    for rung in rungs.iter().map(AsRef::as_ref) {
        loop {
            let lacking = zip(&counts, rung)
                .filter(|(count, level)| count < level)
                .count() as u32;
            if lacking == 0 || left == 0 {
                break;
            }
            let part = (left / lacking).max(1);
            for (count, level) in zip(&mut counts, rung) {
                let given = level.saturating_sub(*count).min(part).min(left);
                *count += given;
                left -= given;
            }
        }
    }
    counts
}

#[test]
fn floors_come_first_and_what_one_does_not_take_goes_to_the_others() {
    assert_eq!(share(10, &[[1, 3], [9, 9]]), [4, 6]);
    assert_eq!(share(20, &[[0, 0, 12], [1, 50, 50]]), [1, 4, 15]);
    assert_eq!(share(3, &[[2, 2], [9, 9]]), [2, 1]);
    assert_eq!(share(99, &[[5, 0], [2, 9]]), [5, 9]);
}
