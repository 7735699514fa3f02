//! Durations, rates, and the averages taken of them. A moment is an `i64` of seconds since 1970.

use std::fmt;
use std::ops::{Add, Div, Mul, Sub};

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
pub struct Seconds(pub f64);

/// A rate in messages a second.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
pub struct Rate(pub f64);

pub const MINUTE: Seconds = Seconds(60.0);
pub const HOUR: Seconds = Seconds(3600.0);
pub const DAY: Seconds = Seconds(86_400.0);

/// Gives a unit its arithmetic.
macro_rules! quantity {
    ($unit:ident) => {
        impl $unit {
            pub const ZERO: Self = Self(0.0);

            pub fn max(self, other: Self) -> Self {
                Self(self.0.max(other.0))
            }
        }

        impl Add for $unit {
            type Output = Self;
            fn add(self, other: Self) -> Self {
                Self(self.0 + other.0)
            }
        }

        impl Sub for $unit {
            type Output = Self;
            fn sub(self, other: Self) -> Self {
                Self(self.0 - other.0)
            }
        }

        impl Mul<f64> for $unit {
            type Output = Self;
            fn mul(self, factor: f64) -> Self {
                Self(self.0 * factor)
            }
        }

        impl Div for $unit {
            type Output = f64;
            fn div(self, other: Self) -> f64 {
                self.0 / other.0
            }
        }
    };
}

quantity!(Seconds);
quantity!(Rate);

impl Seconds {
    pub fn min(self, other: Self) -> Self {
        Self(self.0.min(other.0))
    }

    pub fn between(from: i64, to: i64) -> Self {
        Self((to - from) as f64)
    }

    /// Returns the whole seconds of this duration, which can be added to a moment.
    pub const fn whole(self) -> i64 {
        self.0 as i64
    }

    /// Returns the share that is left after this duration of something that decays with the time constant `lifetime`.
    pub fn decay(self, lifetime: Self) -> f64 {
        (-self.0 / lifetime.0).exp()
    }
}

impl Rate {
    /// Returns the rate at which so many messages come in `span`.
    pub fn of(messages: f64, span: Seconds) -> Self {
        Self(messages / span.0)
    }
}

impl Mul<Seconds> for Rate {
    type Output = f64;
    fn mul(self, span: Seconds) -> f64 {
        self.0 * span.0
    }
}

/// Writes a duration as people do: `250ms`, `1.5s`, `1m 30s`.
impl fmt::Display for Seconds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            seconds if seconds > 0.0 && seconds < 1.0 => write!(f, "{:.0}ms", seconds * 1000.0),
            seconds if seconds < 10.0 => write!(f, "{}s", (seconds * 10.0).round() / 10.0),
            seconds => write!(
                f,
                "{:#}",
                jiff::SignedDuration::from_secs(seconds.round() as i64)
            ),
        }
    }
}

/// Returns the start of the `period` in which a moment falls, such as that of its minute.
pub fn start_of(period: Seconds, at: i64) -> i64 {
    at - at.rem_euclid(period.whole())
}

/// Returns the median. Of two middle values, that is the lower one.
pub fn median(mut values: Vec<f64>) -> Option<f64> {
    let middle = values.len().checked_sub(1)? / 2;
    Some(*values.select_nth_unstable_by(middle, f64::total_cmp).1)
}

pub fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut count = 0.0;
    let mut sum = 0.0;
    for value in values {
        count += 1.0;
        sum += value;
    }
    (count > 0.0).then(|| sum / count)
}

/// Returns an exponentially smoothed `level` after it has followed `value` for the time `elapsed`.
pub fn follow(level: f64, value: f64, elapsed: Seconds, smoothing: Seconds) -> f64 {
    value + (level - value) * elapsed.decay(smoothing)
}
