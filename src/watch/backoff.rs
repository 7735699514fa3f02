//! Times a call that is repeated, and spaces it out while it fails.

use crate::units::Seconds;

/// The pause after a failure stops doubling once it is this long.
pub const LONGEST_BACKOFF: Seconds = Seconds(300.0);
/// This many doublings take any pause past [`LONGEST_BACKOFF`].
const MOST_DOUBLINGS: i32 = 20;

pub struct Backoff {
    /// When the call is next due.
    pub due_at: Seconds,
    failures_in_a_row: i32,
}

impl Backoff {
    /// Returns the timer of a call that is due at this time, and has no failure behind it.
    pub fn due_at(due_at: Seconds) -> Self {
        Self {
            due_at,
            failures_in_a_row: 0,
        }
    }

    /// Puts the call off after a failure. The pause doubles from `first_pause` with each failure in a row. It is then
    /// stretched by up to a half, by a share that follows from the task's `phase` and differs for each try.
    pub fn failed(&mut self, now: Seconds, first_pause: Seconds, phase: f64) {
        let doubled = first_pause * 2_f64.powi(self.failures_in_a_row.min(MOST_DOUBLINGS));
        let pause = doubled.min(LONGEST_BACKOFF).max(first_pause);
        self.failures_in_a_row += 1;
        let stretch = (phase * f64::from(self.failures_in_a_row)).fract() / 2.0;
        self.due_at = now + pause * (1.0 + stretch);
    }
}
