//! When a call may start, and when it must have ended.

use std::cell::Cell;
use std::time::{Duration, SystemTime};

use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, sleep_until};

/// Each stage must end by a share of the time budget, so that a hang in one leaves time for the rest.
#[derive(Clone, Copy)]
pub enum Stage {
    /// Depth, counts, hooks and waiting instances.
    Observe,
    /// Metrics and heartbeats.
    Prepare,
    /// Tasks and hosts.
    LookUp,
    Apply,
    /// State and lifecycle results.
    Finish,
}

impl Stage {
    fn share(self) -> f64 {
        match self {
            Self::Observe => 0.25,
            Self::Prepare => 0.45,
            Self::LookUp => 0.6,
            Self::Apply => 0.85,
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
    Other,
}

/// For each lane in order: calls at once, and AWS's burst and refill a second where it publishes them.
const LIMITS: [(usize, Option<(f64, f64)>); 10] = [
    (48, None),
    (16, Some((100.0, 20.0))),
    (16, Some((50.0, 5.0))),
    (16, Some((100.0, 20.0))),
    (8, Some((100.0, 40.0))),
    (16, Some((200.0, 80.0))),
    (6, None),
    (16, None),
    (8, None),
    (8, None),
];

struct Gate {
    open_calls: Semaphore,
    limit: Option<(f64, f64)>,
    /// When the bucket of tokens will be full again.
    full_at: Cell<Instant>,
}

pub struct Pacing {
    gates: [Gate; LIMITS.len()],
    began: Cell<(Instant, SystemTime)>,
    budget: Cell<Duration>,
}

impl Default for Pacing {
    fn default() -> Self {
        let now = Instant::now();
        Self {
            gates: LIMITS.map(|(calls, limit)| Gate {
                open_calls: Semaphore::new(calls),
                limit,
                full_at: Cell::new(now),
            }),
            began: Cell::new((now, SystemTime::now())),
            budget: Cell::new(Duration::from_secs(3600)),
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
            gate.full_at.set(gate.full_at.get().checked_sub(frozen).unwrap_or(instant));
        }
    }

    pub fn deadline(&self, stage: Stage) -> Instant {
        self.began.get().0 + self.budget.get().mul_f64(stage.share())
    }

    /// Waits for a turn, first come first served. `None`, at once, if the turn would come too late.
    pub async fn turn(&self, lane: Lane, stage: Stage) -> Option<SemaphorePermit<'_>> {
        let gate = &self.gates[lane as usize];
        if let Some((burst, refill)) = gate.limit {
            let now = Instant::now();
            let full_at = gate.full_at.get().max(now) + Duration::from_secs_f64(1.0 / refill);
            let wait = (full_at - now).saturating_sub(Duration::from_secs_f64(burst / refill));
            if !wait.is_zero() && now + wait + self.budget.get() / 20 > self.deadline(stage) {
                return None;
            }
            gate.full_at.set(full_at);
            if !wait.is_zero() {
                sleep_until(now + wait).await;
            }
        }
        gate.open_calls.acquire().await.ok()
    }
}
