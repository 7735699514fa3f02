//! Deterministic simulation of both functions and the agent on a bad day. A seed decides everything in a run.
//!
//! `FAULT_SEEDS=0..10000` widens the range of seeds, and `FAULT_SEEDS=17..18` repeats one.

#[cfg(all(feature = "agent", target_os = "linux"))]
mod agents;
mod distortion;
#[cfg(feature = "aws")]
mod drainer;
mod fleet;
mod readings;
mod scaler;

use std::cell::{Cell, RefCell};
use std::ops::Range;

use futures::FutureExt;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use crate::failure::{Answer, Failure};

const DEFAULT_SEEDS: Range<u64> = 0..60;
/// All must be normal again this many minutes after the faults end.
const RECOVERY: i64 = 10;

/// A broken invariant.
type Broken = String;

fn for_each_seed(run: fn(u64) -> Result<(), Broken>) {
    let seeds = std::env::var("FAULT_SEEDS").map_or(DEFAULT_SEEDS, |text| {
        let bounds = text
            .split_once("..")
            .and_then(|(from, to)| Some(from.parse().ok()?..to.parse().ok()?));
        bounds.expect("FAULT_SEEDS is a range such as 0..10000")
    });
    for seed in seeds {
        if let Err(broken) =
            std::panic::catch_unwind(|| run(seed)).unwrap_or(Err("it panicked".into()))
        {
            panic!(
                "seed {seed}: {broken}; repeat it with FAULT_SEEDS={seed}..{}",
                seed + 1
            );
        }
    }
}

/// The random numbers of a run, and the faults that all fault tests share.
struct Luck {
    rng: RefCell<ChaCha8Rng>,
    /// The chance of each fault; 0 outside the bad stretch.
    severity: Cell<f64>,
}

impl Luck {
    fn new(seed: u64) -> Self {
        Self {
            rng: RefCell::new(ChaCha8Rng::seed_from_u64(seed)),
            severity: Cell::new(0.0),
        }
    }

    fn between(&self, range: Range<i64>) -> i64 {
        self.rng.borrow_mut().random_range(range)
    }

    fn pick<T: Copy>(&self, choices: &[T]) -> T {
        choices[self.between(0..choices.len() as i64) as usize]
    }

    fn strikes(&self) -> bool {
        self.rng.borrow_mut().random_bool(self.severity.get())
    }

    /// A call takes a while, in which an overlapping invocation gets on, and may be throttled.
    async fn call(&self) -> Answer<()> {
        for _ in 0..self.between(0..3) {
            tokio::task::yield_now().await;
        }
        if self.strikes() {
            Err(Failure::other("throttled"))
        } else {
            Ok(())
        }
    }

    /// Draws the seconds of a minute at which the schedule fires, and whether two invocations then overlap.
    fn invocations(&self) -> Vec<(i64, bool)> {
        let second = if self.strikes() {
            self.between(8..55)
        } else {
            7
        };
        let first = (!self.strikes()).then(|| (second, self.strikes()));
        first
            .into_iter()
            .chain(self.strikes().then(|| (second + self.between(0..4), false)))
            .collect()
    }
}

fn run_to_end<T>(future: impl Future<Output = T>) -> T {
    let mut future = std::pin::pin!(future);
    std::iter::repeat_with(|| future.as_mut().now_or_never())
        .flatten()
        .next()
        .expect("the iterator is endless")
}
