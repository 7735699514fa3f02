//! Traffic by the minute, and the single messages that it stands for.

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rand_distr::Exp1;

/// The number of messages that a queue is sent in each minute.
#[derive(Clone, Debug, PartialEq)]
pub struct Traffic {
    /// The start of the run, in seconds since 1970. It is a whole minute.
    pub start: i64,
    /// The messages in each minute before the run, which CloudWatch has as history.
    pub history: Vec<u32>,
    /// The messages in each minute of the run.
    pub minutes: Vec<u32>,
}

impl Traffic {
    /// Returns the length of the run in seconds.
    pub fn duration(&self) -> i64 {
        self.minutes.len() as i64 * 60
    }

    pub fn messages(&self) -> u64 {
        self.minutes.iter().copied().map(u64::from).sum()
    }

    /// Returns the messages sent in a minute of the run. A negative minute lies in the history.
    pub fn sent(&self, minute: i64) -> Option<u32> {
        match usize::try_from(minute) {
            Ok(index) => self.minutes.get(index).copied(),
            Err(_) => self
                .history
                .get(usize::try_from(self.history.len() as i64 + minute).ok()?)
                .copied(),
        }
    }
}

/// Arrival times in order, at random within each minute. They are drawn one at a time, so a backlog
/// of any size takes no memory: it is the distance between two copies of this stream.
pub struct Arrivals<'a> {
    minutes: std::slice::Iter<'a, u32>,
    rng: ChaCha8Rng,
    /// The number of messages that are sent at the same instant.
    clump: u32,
    left_in_clump: u32,
    left_in_minute: u32,
    minute_end: f64,
    /// The time of the next arrival, in seconds into the run. It is infinite after the last message.
    pub next: f64,
    /// The number of arrivals before `next`.
    pub taken: u64,
}

impl<'a> Arrivals<'a> {
    pub fn new(traffic: &'a Traffic, clump: u32, seed: u64) -> Self {
        let rng = ChaCha8Rng::seed_from_u64(seed);
        let mut arrivals = Self {
            minutes: traffic.minutes.iter(),
            rng,
            clump,
            left_in_clump: 0,
            left_in_minute: 0,
            minute_end: 0.0,
            next: 0.0,
            taken: 0,
        };
        arrivals.draw_next();
        arrivals
    }

    /// Moves on to the following arrival.
    pub fn take(&mut self) {
        self.taken += 1;
        self.draw_next();
    }

    fn draw_next(&mut self) {
        while self.left_in_minute == 0 {
            let Some(&count) = self.minutes.next() else {
                self.next = f64::INFINITY;
                return;
            };
            self.left_in_minute = count;
            self.next = self.minute_end;
            self.minute_end += 60.0;
        }
        if self.left_in_clump == 0 {
            // The remaining clumps are uniform over the rest of the minute, and this draws the earliest of them.
            let clumps = self.left_in_minute.div_ceil(self.clump);
            let share_left = (-self.rng.sample::<f64, _>(Exp1) / f64::from(clumps)).exp();
            self.next = self.minute_end - (self.minute_end - self.next) * share_left;
            self.left_in_clump = self.clump.min(self.left_in_minute);
        }
        self.left_in_clump -= 1;
        self.left_in_minute -= 1;
    }
}
