//! Decides when a call may start, and when it must have ended.
//!
//! Each kind of call has a bucket of tokens, as it has at AWS. Others in the account draw on AWS's bucket too, and
//! some rates are not published. So the bucket here refills more slowly after a throttle, and faster after a success.

use std::cell::{Cell, OnceCell};
use std::time::{Duration, SystemTime};

use tokio::sync::{Mutex, Semaphore, SemaphorePermit};
use tokio::time::{Instant, sleep};

/// A throttle multiplies a bucket's refill rate by this.
const SLOW_DOWN_FACTOR: f64 = 0.6;
/// A success multiplies a bucket's refill rate by this.
const SPEED_UP_FACTOR: f64 = 1.02;
/// Throttles within this time of each other have one cause, and slow the bucket down only once.
const THROTTLE_BURST: Duration = Duration::from_millis(400);
/// No bucket refills with fewer tokens a second than this.
const SLOWEST_REFILL: f64 = 0.5;
/// A call starts only if this long is left for its answer, or a fiftieth of the time budget if that is less.
const TIME_FOR_ANSWER: Duration = Duration::from_secs(1);
/// The time budget until one is set, which is as good as none.
const DEFAULT_BUDGET: Duration = Duration::from_secs(86_400);
/// One read of metrics asks for at most this many points. With a second's refill, that stays within the account's quota.
pub const POINTS_A_CALL: usize = 45_000;

/// The part of a run to which a call belongs. Each stage must end by a share of the run's time budget, so that a
/// call that hangs leaves time for the later stages.
#[derive(Clone, Copy)]
pub enum Stage {
    /// Reads the present state: queues, counts, hooks and waiting instances.
    Observe,
    /// Reads metrics and scaling activities, and sends probes.
    Prepare,
    /// Looks up tasks, waits for the replies to probes, and sends heartbeats.
    LookUp,
    /// Reads the replies to earlier probes.
    EarlierReplies,
    /// Sets counts and tags.
    Apply,
    /// Stores the scaler's state, and completes lifecycle actions.
    Finish,
}

impl Stage {
    /// Returns the share of the time budget by which the stage must have ended.
    fn share(self) -> f64 {
        match self {
            Self::Observe => 0.35,
            Self::Prepare => 0.5,
            Self::LookUp => 0.62,
            Self::EarlierReplies => 0.78,
            Self::Apply => 0.9,
            Self::Finish => 1.0,
        }
    }
}

/// One of AWS's rate limits, which several kinds of call may share.
#[derive(Clone, Copy)]
pub enum Limit {
    /// Calls to SQS.
    Queues,
    /// Lists and descriptions of ECS services.
    Services,
    /// Changes to ECS services.
    Updates,
    /// Lists and descriptions of ECS tasks and container instances.
    Tasks,
    /// Changes to the state of container instances.
    Draining,
    /// Reads of tasks' scale-in protection.
    Protection,
    /// Writes and lists of CloudWatch metrics.
    Metrics,
    /// Reads of metrics that begin within the last three hours. Each point takes a token.
    RecentPoints,
    /// Reads of metrics that begin earlier. Each point takes a token.
    OlderPoints,
    /// Calls to EC2 Auto Scaling.
    Groups,
    /// Commands for SSM to run, and lists of the hosts that it manages.
    Commands,
    /// Reads of the replies to SSM's commands.
    Replies,
    /// Calls to IAM.
    #[cfg_attr(
        not(feature = "cli"),
        expect(dead_code, reason = "only `discover` reads roles")
    )]
    Roles,
    Other,
}

/// How much of one rate limit this process may use.
#[derive(Clone, Copy)]
struct Quota {
    /// The most calls that may be under way at once.
    at_once: usize,
    /// The most tokens that the bucket holds.
    burst: f64,
    /// The tokens that are added each second, unless throttles have slowed the bucket down.
    refill: f64,
}

impl Limit {
    const COUNT: usize = Self::Other as usize + 1;

    /// Returns this process's share of the limit.
    ///
    /// For services, updates, protection and points, the refill is half of the published rate, which leaves the other
    /// half to the account's other users. For tasks it is the whole rate, since the scaler makes few such look-ups.
    /// Where no rate is published, the refill is a first guess, which throttles correct.
    fn quota(self) -> Quota {
        match self {
            Self::Queues => Quota {
                at_once: 128,
                burst: 5000.0,
                refill: 5000.0,
            },
            Self::Services => Quota {
                at_once: 16,
                burst: 100.0,
                refill: 10.0,
            },
            Self::Tasks => Quota {
                at_once: 16,
                burst: 100.0,
                refill: 20.0,
            },
            Self::Updates => Quota {
                at_once: 16,
                burst: 50.0,
                refill: 2.5,
            },
            Self::Draining => Quota {
                at_once: 8,
                burst: 100.0,
                refill: 40.0,
            },
            Self::Protection => Quota {
                at_once: 16,
                burst: 200.0,
                refill: 40.0,
            },
            Self::Metrics => Quota {
                at_once: 6,
                burst: 500.0,
                refill: 100.0,
            },
            Self::RecentPoints => Quota {
                at_once: 6,
                burst: POINTS_A_CALL as f64,
                refill: 90_000.0,
            },
            Self::OlderPoints => Quota {
                at_once: 4,
                burst: 4.0 * POINTS_A_CALL as f64,
                refill: 198_000.0,
            },
            Self::Groups => Quota {
                at_once: 16,
                burst: 400.0,
                refill: 50.0,
            },
            Self::Commands | Self::Replies | Self::Roles => Quota {
                at_once: 8,
                burst: 100.0,
                refill: 20.0,
            },
            Self::Other => Quota {
                at_once: 8,
                burst: 200.0,
                refill: 40.0,
            },
        }
    }
}

/// What one call takes from a rate limit.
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

/// The token bucket of one rate limit.
pub struct Bucket {
    quota: Quota,
    /// Only the call that holds this lock may take tokens. The lock is fair, so calls start in the order of arrival.
    head_of_line: Mutex<()>,
    /// Each call that is under way holds one of these permits.
    open_calls: Semaphore,
    /// The tokens that are added each second at present.
    refill_rate: Cell<f64>,
    /// The tokens in the bucket at the time `counted_at`.
    tokens: Cell<f64>,
    counted_at: Cell<Instant>,
    /// When a throttle last lowered the refill rate.
    slowed_at: Cell<Option<Instant>>,
}

impl Bucket {
    /// Returns a full bucket.
    fn new(quota: Quota) -> Self {
        Self {
            quota,
            head_of_line: Mutex::new(()),
            open_calls: Semaphore::new(quota.at_once),
            refill_rate: Cell::new(quota.refill),
            tokens: Cell::new(quota.burst),
            counted_at: Cell::new(Instant::now()),
            slowed_at: Cell::new(None),
        }
    }

    fn set_tokens(&self, tokens: f64) {
        self.tokens.set(tokens);
        self.counted_at.set(Instant::now());
    }

    /// Adds the tokens for the time since they were last counted, and for `extra_time`, which the clock did not show.
    fn refill(&self, extra_time: Duration) {
        let time = self.counted_at.get().elapsed() + extra_time;
        let tokens = self.tokens.get() + time.as_secs_f64() * self.refill_rate.get();
        self.set_tokens(tokens.min(self.quota.burst));
    }

    /// Returns how long a call must wait for this many tokens. A call that needs more than the bucket can hold waits
    /// until the bucket is full, and leaves it in debt.
    fn wait_for(&self, tokens: f64) -> Duration {
        self.refill(Duration::ZERO);
        let missing = (tokens.min(self.quota.burst) - self.tokens.get()).max(0.0);
        Duration::from_secs_f64(missing / self.refill_rate.get())
    }

    /// Raises the refill rate a little after a success, up to the quota.
    pub fn speed_up(&self) {
        let rate = self.refill_rate.get() * SPEED_UP_FACTOR;
        self.refill_rate.set(rate.min(self.quota.refill));
    }

    /// Empties the bucket after a throttle, and lowers its refill rate.
    pub fn slow_down(&self) {
        self.set_tokens(0.0);
        let slowed_at = self.slowed_at.get();
        if slowed_at.is_none_or(|at| at.elapsed() >= THROTTLE_BURST) {
            self.slowed_at.set(Some(Instant::now()));
            let rate = self.refill_rate.get() * SLOW_DOWN_FACTOR;
            self.refill_rate.set(rate.max(SLOWEST_REFILL));
        }
    }
}

/// The time that one run has for its calls.
#[derive(Clone, Copy)]
struct Budget {
    length: Duration,
    began_at: Instant,
    /// The same moment on the wall clock, which keeps going while Lambda freezes the process.
    began_on_wall_clock: SystemTime,
}

impl Budget {
    fn starting_now(length: Duration) -> Self {
        Self {
            length,
            began_at: Instant::now(),
            began_on_wall_clock: SystemTime::now(),
        }
    }

    /// Returns how long the process has been frozen since the budget began, as far as the monotonic clock missed it.
    fn time_frozen(self) -> Duration {
        let on_wall_clock = self.began_on_wall_clock.elapsed().unwrap_or_default();
        on_wall_clock.saturating_sub(self.began_at.elapsed())
    }
}

/// The buckets of all rate limits, and the time budget of the current run.
pub struct Pacing {
    buckets: [OnceCell<Bucket>; Limit::COUNT],
    budget: Cell<Budget>,
}

impl Default for Pacing {
    fn default() -> Self {
        Self {
            buckets: Default::default(),
            budget: Cell::new(Budget::starting_now(DEFAULT_BUDGET)),
        }
    }
}

impl Pacing {
    /// Begins a run with this time budget. Every bucket goes back to its full refill rate.
    pub fn begin(&self, budget: Duration) {
        let previous = self.budget.replace(Budget::starting_now(budget));
        // AWS's buckets refill while this process is frozen between two runs.
        let time_frozen = previous.time_frozen();
        for bucket in self.buckets.iter().filter_map(OnceCell::get) {
            bucket.refill_rate.set(bucket.quota.refill);
            bucket.refill(time_frozen);
        }
    }

    /// Returns the time since the current run began.
    pub fn elapsed(&self) -> Duration {
        self.budget.get().began_at.elapsed()
    }

    /// Returns when the calls of this stage must have ended.
    pub fn deadline(&self, stage: Stage) -> Instant {
        let budget = self.budget.get();
        budget.began_at + budget.length.mul_f64(stage.share())
    }

    pub fn bucket(&self, limit: Limit) -> &Bucket {
        self.buckets[limit as usize].get_or_init(|| Bucket::new(limit.quota()))
    }

    /// Waits until a call may start, and returns the permit that it holds until it ends. Returns `None` as soon as
    /// the wait would leave no time for the answer before the stage's deadline.
    pub async fn admit(&self, draw: Draw, stage: Stage) -> Option<SemaphorePermit<'_>> {
        let bucket = self.bucket(draw.limit);
        let _head_of_line = bucket.head_of_line.lock().await;
        let permit = bucket.open_calls.acquire().await.ok()?;
        loop {
            let wait = bucket.wait_for(draw.tokens);
            let time_for_answer = TIME_FOR_ANSWER.min(self.budget.get().length / 50);
            if Instant::now() + wait + time_for_answer > self.deadline(stage) {
                return None;
            }
            if wait.is_zero() {
                bucket.set_tokens(bucket.tokens.get() - draw.tokens);
                return Some(permit);
            }
            sleep(wait).await;
        }
    }
}
