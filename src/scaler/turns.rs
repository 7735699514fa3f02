//! Whether this process ran the tick before. Lambda may give any tick to any warm process, and tells none of them.

/// Seconds: the shortest time between ticks, the time between those of a schedule, and how early or late one may come.
const SHORTEST: i64 = 10;
const SCHEDULED: i64 = 60;
const JITTER: i64 = 3;

#[derive(Default)]
pub struct Turns {
    /// The seconds between ticks, where the deployment says.
    pub interval: Option<i64>,
    last: Option<i64>,
    /// Something other than the schedule invokes the function, at a rate that is unknown.
    is_hurried: bool,
}

impl Turns {
    /// Whether there has been no time for another tick since this one of its own.
    pub fn was_the_last(&self, tick: Option<i64>, now: i64) -> bool {
        let gap = tick.map_or(i64::MAX, |last| now - last);
        let unstated = if self.is_hurried || is_within_the_minute(gap) {
            SHORTEST
        } else {
            SCHEDULED
        };
        (0..2 * self.interval.unwrap_or(unstated) - JITTER).contains(&gap)
    }

    /// Whether there is one tick a minute, and this one of any process was the last.
    pub fn is_scheduled_before(&self, tick: i64, now: i64) -> bool {
        let is_hurried = self.is_hurried
            || self
                .last
                .is_some_and(|last| is_within_the_minute(now - last));
        self.interval.is_none_or(|interval| interval == SCHEDULED)
            && !is_hurried
            && (0..=SCHEDULED + JITTER).contains(&(now - tick))
    }

    pub fn since_its_last(&self, now: i64) -> Option<i64> {
        self.last.map(|last| now - last)
    }

    pub fn take(&mut self, now: i64) {
        self.is_hurried |= self
            .last
            .replace(now)
            .is_some_and(|last| is_within_the_minute(now - last));
    }
}

fn is_within_the_minute(gap: i64) -> bool {
    (SHORTEST - JITTER..SCHEDULED - SHORTEST).contains(&gap)
}
