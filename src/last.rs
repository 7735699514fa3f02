//! Knowing when something that is done now and then is due again.

/// The seconds between things that are done once a minute. It is short of 60 because a tick may come early.
pub const ONCE_A_MINUTE: i64 = 55;

/// The time at which something was last done, if it ever was.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Last(pub Option<i64>);

impl Last {
    pub const NEVER: Self = Self(None);

    pub fn at(time: i64) -> Self {
        Self(Some(time))
    }

    /// Returns true if `interval` seconds have passed, or if the clock has been set back since.
    pub fn is_due(self, interval: i64, now: i64) -> bool {
        self.0.is_none_or(|at| !(0..interval).contains(&(now - at)))
    }
}
