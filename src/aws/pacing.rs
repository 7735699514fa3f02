//! When a call may start, and when it must have ended.
//!
//! Each kind of call has a bucket of tokens, as it has at AWS. Others in the account draw on AWS's bucket too,
//! and some rates are not published, so ours refills more slowly after a throttle and faster after a success.

use std::cell::{Cell, OnceCell};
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

/// One of AWS's rate limits, which several kinds of call may share.
#[derive(Clone, Copy)]
pub enum Limit {
    Queues,
    Services,
    Updates,
    Tasks,
    Draining,
    Protection,
    Metrics,
    /// Reads of metrics are limited by their points: those that begin within three hours, and older ones.
    RecentPoints,
    OlderPoints,
    Groups,
    Commands,
    Replies,
    #[cfg_attr(
        not(feature = "cli"),
        expect(dead_code, reason = "only `discover` reads roles")
    )]
    Roles,
    Other,
}

struct Bucket {
    at_once: usize,
    burst: f64,
    /// Tokens a second.
    refill: f64,
}

impl Limit {
    const COUNT: usize = Self::Other as usize + 1;

    /// For services, updates, protection and points, the refill is half of the published rate, which leaves the other half
    /// to the account's other users. The scaler keeps its look-ups of tasks below that by their number. The unpublished
    /// ones are where the search for the real rate begins.
    fn bucket(self) -> Bucket {
        match self {
            Self::Queues => Bucket {
                at_once: 128,
                burst: 5000.0,
                refill: 5000.0,
            },
            Self::Services => Bucket {
                at_once: 16,
                burst: 100.0,
                refill: 10.0,
            },
            Self::Tasks => Bucket {
                at_once: 16,
                burst: 100.0,
                refill: 20.0,
            },
            Self::Updates => Bucket {
                at_once: 16,
                burst: 50.0,
                refill: 2.5,
            },
            Self::Draining => Bucket {
                at_once: 8,
                burst: 100.0,
                refill: 40.0,
            },
            Self::Protection => Bucket {
                at_once: 16,
                burst: 200.0,
                refill: 40.0,
            },
            Self::Metrics => Bucket {
                at_once: 6,
                burst: 500.0,
                refill: 100.0,
            },
            Self::RecentPoints => Bucket {
                at_once: 6,
                burst: POINTS_A_CALL as f64,
                refill: 90_000.0,
            },
            Self::OlderPoints => Bucket {
                at_once: 4,
                burst: 4.0 * POINTS_A_CALL as f64,
                refill: 198_000.0,
            },
            Self::Groups => Bucket {
                at_once: 16,
                burst: 400.0,
                refill: 50.0,
            },
            Self::Commands | Self::Replies | Self::Roles => Bucket {
                at_once: 8,
                burst: 100.0,
                refill: 20.0,
            },
            Self::Other => Bucket {
                at_once: 8,
                burst: 200.0,
                refill: 40.0,
            },
        }
    }
}

/// The most that one read of metrics asks for. With a second's refill, that stays within the account's quota.
pub const POINTS_A_CALL: usize = 45_000;

/// What a call takes from a limit.
#[derive(Clone, Copy)]
pub struct Draw {
    pub limit: Limit,
    pub tokens: f64,
}

impl From<Limit> for Draw {
    fn from(limit: Limit) -> Self {
        Self { limit, tokens: 1.0 }
    }
}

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
        let tokens = self
            .burst
            .min(tokens + (at.elapsed() + also).as_secs_f64() * self.rate.get());
        self.tokens.set((tokens, Instant::now()));
        tokens
    }

    pub fn succeeded(&self) {
        self.rate.set(self.fastest.min(self.rate.get() * FASTER));
    }

    pub fn throttled(&self) {
        self.tokens.set((0.0, Instant::now()));
        if self
            .slowed_at
            .get()
            .is_none_or(|at| at.elapsed() >= ONE_EVENT)
        {
            self.slowed_at.set(Some(Instant::now()));
            self.rate.set(SLOWEST.max(self.rate.get() * SLOWER));
        }
    }
}

pub struct Pacing {
    gates: [OnceCell<Gate>; Limit::COUNT],
    began: Cell<(Instant, SystemTime)>,
    budget: Cell<Duration>,
}

impl Default for Pacing {
    fn default() -> Self {
        Self {
            gates: Default::default(),
            began: Cell::new((Instant::now(), SystemTime::now())),
            budget: Cell::new(Duration::from_secs(86_400)),
        }
    }
}

impl Pacing {
    pub fn begin(&self, budget: Duration) {
        let (instant, wall) = self.began.replace((Instant::now(), SystemTime::now()));
        self.budget.set(budget);
        // AWS's buckets refill while this process is frozen, which only the wall clock is sure to show.
        let frozen = wall
            .elapsed()
            .unwrap_or_default()
            .saturating_sub(instant.elapsed());
        for gate in self.gates.iter().filter_map(OnceCell::get) {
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

    pub fn gate(&self, limit: Limit) -> &Gate {
        self.gates[limit as usize].get_or_init(|| {
            let Bucket {
                at_once,
                burst,
                refill,
            } = limit.bucket();
            Gate {
                line: Mutex::new(()),
                open_calls: Semaphore::new(at_once),
                burst,
                fastest: refill,
                rate: Cell::new(refill),
                tokens: Cell::new((burst, Instant::now())),
                slowed_at: Cell::new(None),
            }
        })
    }

    /// Waits until the call may start, first come first served. `None` once that would leave no time for the answer.
    pub async fn admit(&self, draw: Draw, stage: Stage) -> Option<SemaphorePermit<'_>> {
        let gate = self.gate(draw.limit);
        let _first_in_line = gate.line.lock().await;
        let permit = gate.open_calls.acquire().await.ok()?;
        loop {
            let tokens = gate.refill(Duration::ZERO);
            let wait = Duration::from_secs_f64(
                (draw.tokens.min(gate.burst) - tokens).max(0.0) / gate.rate.get(),
            );
            if Instant::now() + wait + (self.budget.get() / 50).min(Duration::from_secs(1))
                > self.deadline(stage)
            {
                return None;
            } else if wait.is_zero() {
                gate.tokens.set((tokens - draw.tokens, Instant::now()));
                return Some(permit);
            }
            sleep(wait).await;
        }
    }
}
