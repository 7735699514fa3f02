//! When a call may start, and when it must have ended.
//!
//! Each kind of call has a bucket of tokens, as it has at AWS. Others in the account draw on AWS's bucket too,
//! and some rates are not published, so ours refills more slowly after a throttle and faster after a success.

use std::cell::Cell;
use std::time::{Duration, SystemTime};

use tokio::sync::{Mutex, Semaphore, SemaphorePermit};
use tokio::time::{Instant, sleep};

/// What a throttle and a success do to a rate. Throttles within `ONE_EVENT` have the same cause.
const SLOWER: f64 = 0.6;
const FASTER: f64 = 1.02;
const ONE_EVENT: Duration = Duration::from_millis(400);
const SLOWEST: f64 = 0.5;

/// Each stage must end by a share of the time budget, so that a hang in one leaves time for the rest.
#[derive(Clone, Copy)]
pub enum Stage {
    /// Depth, counts, hooks and waiting instances.
    Observe,
    /// Metrics, activities and probes.
    Prepare,
    /// Tasks, hosts and heartbeats.
    LookUp,
    /// Earlier answers of hosts.
    Recap,
    Apply,
    /// State and lifecycle results.
    Finish,
}

impl Stage {
    fn share(self) -> f64 {
        match self {
            Self::Observe => 0.35,
            Self::Prepare => 0.5,
            Self::LookUp => 0.62,
            Self::Recap => 0.78,
            Self::Apply => 0.9,
            Self::Finish => 1.0,
        }
    }
}

/// Calls that share a limit.
#[derive(Clone, Copy)]
pub enum Lane {
    Queues,
    Services,
    Updates,
    Tasks,
    Draining,
    Protection,
    Metrics,
    Groups,
    Commands,
    Replies,
    Other,
}

/// For each lane in order: calls at once, the burst, and the refill a second. Those of ECS are its published
/// ones; the others are where the search for the real rate begins.
const LIMITS: [(usize, f64, f64); 11] = [
    (128, 5000.0, 5000.0),
    (16, 100.0, 20.0),
    (16, 50.0, 5.0),
    (16, 100.0, 20.0),
    (8, 100.0, 40.0),
    (16, 200.0, 80.0),
    (6, 500.0, 100.0),
    (16, 400.0, 50.0),
    (8, 100.0, 20.0),
    (8, 100.0, 20.0),
    (8, 200.0, 40.0),
];

pub struct Gate {
    line: Mutex<()>,
    open_calls: Semaphore,
    burst: f64,
    fastest: f64,
    rate: Cell<f64>,
    /// As they stood at that time.
    tokens: Cell<(f64, Instant)>,
    slowed_at: Cell<Option<Instant>>,
}

impl Gate {
    fn refill(&self, also: Duration) -> f64 {
        let (tokens, at) = self.tokens.get();
        let tokens = self.burst.min(tokens + (at.elapsed() + also).as_secs_f64() * self.rate.get());
        self.tokens.set((tokens, Instant::now()));
        tokens
    }

    pub fn succeeded(&self) {
        self.rate.set(self.fastest.min(self.rate.get() * FASTER));
    }

    pub fn throttled(&self) {
        self.tokens.set((0.0, Instant::now()));
        if self.slowed_at.get().is_none_or(|at| at.elapsed() >= ONE_EVENT) {
            self.slowed_at.set(Some(Instant::now()));
            self.rate.set(SLOWEST.max(self.rate.get() * SLOWER));
        }
    }
}

pub struct Pacing {
    gates: [Gate; LIMITS.len()],
    began: Cell<(Instant, SystemTime)>,
    budget: Cell<Duration>,
}

impl Default for Pacing {
    fn default() -> Self {
        let now = Instant::now();
        let gate = |(calls, burst, rate)| Gate {
            line: Mutex::new(()),
            open_calls: Semaphore::new(calls),
            burst,
            fastest: rate,
            rate: Cell::new(rate),
            tokens: Cell::new((burst, now)),
            slowed_at: Cell::new(None),
        };
        Self {
            gates: LIMITS.map(gate),
            began: Cell::new((now, SystemTime::now())),
            budget: Cell::new(Duration::from_secs(86_400)),
        }
    }
}

impl Pacing {
    pub fn begin(&self, budget: Duration) {
        let (instant, wall) = self.began.replace((Instant::now(), SystemTime::now()));
        self.budget.set(budget);
        // AWS's buckets refill while this process is frozen, which only the wall clock is sure to show.
        let frozen = wall.elapsed().unwrap_or_default().saturating_sub(instant.elapsed());
        for gate in &self.gates {
            gate.rate.set(gate.fastest);
            gate.refill(frozen);
        }
    }

    pub fn elapsed(&self) -> Duration {
        self.began.get().0.elapsed()
    }

    pub fn deadline(&self, stage: Stage) -> Instant {
        self.began.get().0 + self.budget.get().mul_f64(stage.share())
    }

    pub fn gate(&self, lane: Lane) -> &Gate {
        &self.gates[lane as usize]
    }

    /// Waits for a turn, first come first served. `None` once a turn would leave no time for the answer.
    pub async fn turn(&self, lane: Lane, stage: Stage) -> Option<SemaphorePermit<'_>> {
        let gate = self.gate(lane);
        let _first_in_line = gate.line.lock().await;
        let permit = gate.open_calls.acquire().await.ok()?;
        loop {
            let tokens = gate.refill(Duration::ZERO);
            let wait = Duration::from_secs_f64((1.0 - tokens).max(0.0) / gate.rate.get());
            if Instant::now() + wait + (self.budget.get() / 50).min(Duration::from_secs(1)) > self.deadline(stage) {
                return None;
            } else if wait.is_zero() {
                gate.tokens.set((tokens - 1.0, Instant::now()));
                return Some(permit);
            }
            sleep(wait).await;
        }
    }
}
