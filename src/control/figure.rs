//! A number, with how sure its source is of it.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Figure {
    Exact(f64),
    AtLeast(f64),
    AtMost(f64),
    #[default]
    Unknown,
}

impl Figure {
    pub const ZERO: Self = Self::Exact(0.0);

    pub fn count(things: u64) -> Self {
        Self::Exact(things as f64)
    }

    pub fn if_known(value: Option<f64>) -> Self {
        value.map_or(Self::Unknown, Self::Exact)
    }

    /// Returns the number, whether it is exact or a bound.
    pub fn value(self) -> Option<f64> {
        match self {
            Self::Exact(value) | Self::AtLeast(value) | Self::AtMost(value) => Some(value),
            Self::Unknown => None,
        }
    }

    pub fn or_zero(self) -> f64 {
        self.value().unwrap_or(0.0)
    }

    pub fn exact(self) -> Option<f64> {
        match self {
            Self::Exact(value) => Some(value),
            _ => None,
        }
    }

    /// Returns the number if the truth cannot be higher.
    pub fn upper_bound(self) -> Option<f64> {
        match self {
            Self::Exact(value) | Self::AtMost(value) => Some(value),
            Self::AtLeast(_) | Self::Unknown => None,
        }
    }

    /// Returns another number, of which the source is just as sure.
    pub fn map(self, change: impl Fn(f64) -> f64) -> Self {
        match self {
            Self::Exact(value) => Self::Exact(change(value)),
            Self::AtLeast(value) => Self::AtLeast(change(value)),
            Self::AtMost(value) => Self::AtMost(change(value)),
            Self::Unknown => Self::Unknown,
        }
    }

    pub fn plus(self, other: Self) -> Self {
        self.combined(other, |a, b| a + b)
    }

    pub fn max(self, other: Self) -> Self {
        self.combined(other, f64::max)
    }

    /// Combines two figures. The result is a bound if either is one, and unknown if their bounds are opposite.
    fn combined(self, other: Self, combine: fn(f64, f64) -> f64) -> Self {
        use Figure::{AtLeast, AtMost, Exact, Unknown};
        match (self, other) {
            (Exact(a), Exact(b)) => Exact(combine(a, b)),
            (Exact(a) | AtLeast(a), Exact(b) | AtLeast(b)) => AtLeast(combine(a, b)),
            (Exact(a) | AtMost(a), Exact(b) | AtMost(b)) => AtMost(combine(a, b)),
            _ => Unknown,
        }
    }
}
