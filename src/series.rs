//! Values over time.

/// The start of each period with its value, oldest first.
pub type Series = Vec<(i64, f64)>;

/// A stretch of time, cut into periods. All three are in seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Range {
    pub start: i64,
    pub end: i64,
    pub period: i64,
}

impl Range {
    /// Returns the last `span` seconds in whole periods, with the period that is under way.
    pub fn last(span: i64, period: i64, now: i64) -> Self {
        let floor = |time: i64| time - time.rem_euclid(period);
        Self {
            start: floor(now - span),
            end: floor(now) + period,
            period,
        }
    }
}
