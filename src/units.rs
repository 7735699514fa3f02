//! Durations and rates. Instants are plain seconds since 1970.

use std::fmt;
use std::ops::{Add, Div, Mul, Sub};

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
pub struct Seconds(pub f64);

/// Messages a second.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
pub struct Rate(pub f64);

pub const MINUTE: Seconds = Seconds(60.0);
pub const DAY: Seconds = Seconds(86_400.0);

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

    /// What is left after this long of something that fades with the time constant `lifetime`.
    pub fn fading(self, lifetime: Self) -> f64 {
        (-self.0 / lifetime.0).exp()
    }
}

impl Rate {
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

/// As people write them: `250ms`, `1.5s`, `1m 30s`.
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

/// The lower of the two middle values, where there are two.
pub fn median(mut values: Vec<f64>) -> Option<f64> {
    let middle = values.len().checked_sub(1)? / 2;
    Some(*values.select_nth_unstable_by(middle, f64::total_cmp).1)
}

pub fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (count, sum) = values
        .into_iter()
        .fold((0.0, 0.0), |(count, sum), value| (count + 1.0, sum + value));
    (count > 0.0).then(|| sum / count)
}

/// Returns where a smoothed level stands, after it has followed a value for a while.
pub fn follow(level: f64, value: f64, elapsed: Seconds, smoothing: Seconds) -> f64 {
    value + (level - value) * elapsed.fading(smoothing)
}
