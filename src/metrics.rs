//! Time series, as the store of state keeps them.

use std::borrow::Cow;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Metric {
    pub name: Cow<'static, str>,
    pub dimensions: Vec<(Cow<'static, str>, String)>,
}

impl Metric {
    pub fn new(
        name: &'static str,
        dimensions: impl IntoIterator<Item = (&'static str, String)>,
    ) -> Self {
        Self {
            name: name.into(),
            dimensions: dimensions
                .into_iter()
                .map(|(name, value)| (name.into(), value))
                .collect(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Statistic {
    Sum,
    Average,
    Maximum,
    SampleCount,
    /// Of a count for each minute that may have been written twice: its average, times the period's minutes.
    Total,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Range {
    pub start: i64,
    pub end: i64,
    pub period: i64,
}

impl Range {
    /// The last `span` seconds, in whole periods, with the period that is under way.
    pub fn last(span: i64, period: i64, now: i64) -> Self {
        let floor = |time: i64| time - time.rem_euclid(period);
        Self {
            start: floor(now - span),
            end: floor(now) + period,
            period,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Query {
    pub namespace: String,
    pub metric: Metric,
    pub statistic: Statistic,
    pub range: Range,
    /// Set for a metric of another account.
    pub account: Option<String>,
}

/// (start of the period, value), oldest first.
pub type Series = Vec<(i64, f64)>;

#[derive(Clone, Debug, PartialEq)]
pub struct Datum {
    pub metric: Metric,
    pub at: i64,
    pub value: f64,
    /// It is kept by the second, and not by the minute.
    pub fine: bool,
}
