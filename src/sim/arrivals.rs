//! Traffic by the minute, and the single messages that it stands for.

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use rand_distr::Exp1;

#[derive(Clone, Debug, PartialEq)]
pub struct Traffic {
    /// When the run begins; a whole minute.
    pub start: i64,
    /// Messages in each minute before that, which CloudWatch has as history.
    pub history: Vec<u32>,
    /// Messages in each minute of the run.
    pub minutes: Vec<u32>,
}

impl Traffic {
    pub fn duration(&self) -> i64 {
        self.minutes.len() as i64 * 60
    }

    pub fn messages(&self) -> u64 {
        self.minutes.iter().copied().map(u64::from).sum()
    }

    /// Negative minutes are history.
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
    /// Messages that are sent at the same instant, and how many of those are still to come.
    clump: u32,
    left_in_clump: u32,
    left_in_minute: u32,
    minute_end: f64,
    /// Seconds into the run; infinite after the last message.
    pub next: f64,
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
        arrivals.draw();
        arrivals
    }

    pub fn take(&mut self) {
        self.taken += 1;
        self.draw();
    }

    fn draw(&mut self) {
        while self.left_in_minute == 0 {
            let Some(&count) = self.minutes.next() else {
                self.next = f64::INFINITY;
                return;
            };
            (self.left_in_minute, self.next, self.minute_end) =
                (count, self.minute_end, self.minute_end + 60.0);
        }
        if self.left_in_clump == 0 {
            // The earliest of the minute's remaining clumps, each uniform over what is left of it.
            let clumps = self.left_in_minute.div_ceil(self.clump);
            let share_left = (-self.rng.sample::<f64, _>(Exp1) / f64::from(clumps)).exp();
            self.next = self.minute_end - (self.minute_end - self.next) * share_left;
            self.left_in_clump = self.clump.min(self.left_in_minute);
        }
        (self.left_in_clump, self.left_in_minute) =
            (self.left_in_clump - 1, self.left_in_minute - 1);
    }
}
