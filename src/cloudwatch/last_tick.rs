//! Guessing which process ran the previous tick. Lambda may give any tick to any warm process, and tells none of them.

/// The shortest time between ticks, in seconds.
const SHORTEST_INTERVAL: i64 = 10;
/// The seconds between the ticks of a schedule.
const SCHEDULE_INTERVAL: i64 = 60;
/// The seconds by which a tick may come early or late.
const JITTER: i64 = 3;

/// What a process knows about how often ticks come.
#[derive(Default)]
pub struct LastTick {
    /// The seconds between the ticks of all processes together, if the deployment states them.
    interval: Option<i64>,
    /// The time of this process's latest tick.
    at: Option<i64>,
    /// Two ticks have come within a minute, so something other than the schedule invokes the function.
    has_extra_ticks: bool,
}

impl LastTick {
    pub fn with_interval(interval: Option<i64>) -> Self {
        Self {
            interval,
            ..Self::default()
        }
    }

    /// Returns true if no other process can have ticked since this one did at `own_tick`.
    pub fn was(&self, own_tick: i64, now: i64) -> bool {
        let gap = now - own_tick;
        let guess = if self.has_extra_ticks || is_within_a_minute(gap) {
            SHORTEST_INTERVAL
        } else {
            SCHEDULE_INTERVAL
        };
        (0..2 * self.interval.unwrap_or(guess) - JITTER).contains(&gap)
    }

    /// Returns true if there is one tick a minute, and `any_tick`, of whichever process, was the previous one.
    pub fn was_scheduled(&self, any_tick: i64, now: i64) -> bool {
        self.interval
            .is_none_or(|interval| interval == SCHEDULE_INTERVAL)
            && !self.has_extra_ticks_with(now)
            && (0..=SCHEDULE_INTERVAL + JITTER).contains(&(now - any_tick))
    }

    /// Returns true unless this process's previous tick was at least `seconds` ago.
    pub fn is_within(&self, seconds: i64, now: i64) -> bool {
        self.at.is_none_or(|at| now - at < seconds)
    }

    /// Notes that this process has run a tick.
    pub fn note(&mut self, now: i64) {
        self.has_extra_ticks = self.has_extra_ticks_with(now);
        self.at = Some(now);
    }

    fn has_extra_ticks_with(&self, now: i64) -> bool {
        self.has_extra_ticks || self.at.is_some_and(|at| is_within_a_minute(now - at))
    }
}

/// Returns true if a gap is too short for the schedule, and too long for one tick that was delivered twice.
fn is_within_a_minute(gap: i64) -> bool {
    (SHORTEST_INTERVAL - JITTER..SCHEDULE_INTERVAL - SHORTEST_INTERVAL).contains(&gap)
}
