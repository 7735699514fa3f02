//! A number, with how sure its source is of it.

#[derive(Clone, Copy, Debug, Default, PartialEq)]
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

    /// The number, however sure it is.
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
        if let Self::Exact(value) = self {
            Some(value)
        } else {
            None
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
        self.with(other, |a, b| a + b)
    }

    pub fn max(self, other: Self) -> Self {
        self.with(other, f64::max)
    }

    fn with(self, other: Self, combine: fn(f64, f64) -> f64) -> Self {
        use Figure::{AtLeast, AtMost, Exact, Unknown};
        match (self, other) {
            (Exact(a), Exact(b)) => Exact(combine(a, b)),
            (Exact(a) | AtLeast(a), Exact(b) | AtLeast(b)) => AtLeast(combine(a, b)),
            (Exact(a) | AtMost(a), Exact(b) | AtMost(b)) => AtMost(combine(a, b)),
            _ => Unknown,
        }
    }
}
