//! What recurs on a fixed day of the month, or on its last.
//!
//! CloudWatch keeps five-minute points for 63 days, which holds two earlier months. Only those days are read,
//! and a rise is expected only if it stood out on both. Days are those of UTC.

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

use super::series::Series;
use crate::control::tuning::Tuning;
use crate::units::{Rate, Seconds};

const DAY: i64 = 86_400;
const STEP: i64 = 300;
/// What is read of the days on either side, for a rush at midnight.
const MARGIN: i64 = 3600;

#[derive(Clone, Debug, Default)]
pub struct Months {
    /// The start of the day that they are for.
    day: Option<i64>,
    /// In pairs: how long before that day each earlier one was, and its counts.
    earlier: Vec<(i64, Series)>,
}

impl Months {
    pub const STEP: i64 = STEP;

    pub fn is_for(&self, now: i64) -> bool {
        self.day == Some(now - now.rem_euclid(DAY))
    }

    /// The (start, end) of each stretch to read for the day of `now`.
    pub fn stretches(now: i64) -> Vec<(i64, i64)> {
        let Ok(today) =
            Timestamp::from_second(now).map(|time| TimeZone::UTC.to_datetime(time).date())
        else {
            return Vec::new();
        };
        let back = [1, 2].map(|months: i32| today.saturating_sub(months.months()));
        let same_day = back
            .iter()
            .all(|date| date.day() == today.day())
            .then_some(back);
        let last_day = (today == today.last_of_month()).then(|| back.map(Date::last_of_month));
        let start = |date: Date| now - now.rem_euclid(DAY) - today.duration_since(date).as_secs();
        same_day
            .into_iter()
            .chain(last_day)
            .flatten()
            .map(|date| (start(date) - MARGIN, start(date) + DAY + MARGIN))
            .collect()
    }

    /// From the (start, messages sent) of each of the [`Months::stretches`].
    pub fn new(now: i64, counts: &[Vec<(i64, f64)>]) -> Self {
        let day = now - now.rem_euclid(DAY);
        let earlier = Self::stretches(now)
            .into_iter()
            .zip(counts)
            .map(|((start, end), counts)| {
                // A queue that slept reported nothing, so the series is made to span the whole stretch.
                let edges = [(start, 0.0), (end - STEP, 0.0)];
                (
                    day - start - MARGIN,
                    Series::new((end - start, STEP), &[&edges, &counts[..]].concat()),
                )
            });
        Self {
            day: Some(day),
            earlier: earlier.collect(),
        }
    }

    /// The largest rise between just before `now` and any time up to `until`.
    pub fn rise(&self, now: i64, until: i64, tuning: &Tuning) -> Rate {
        let rise = |(back, series): &(i64, Series)| {
            let bin = |at: i64| usize::try_from(series.index(at - back)).ok();
            let (&level, later) = series
                .counts()
                .get(bin(now - 60)?..=bin(until)?)?
                .split_first()?;
            let (level, rise) = (
                f64::from(level),
                f64::from(later.iter().copied().fold(level, f32::max) - level),
            );
            (rise >= level.max(tuning.chance_in(level + rise))).then_some(rise)
        };
        let of_both = self
            .earlier
            .chunks(2)
            .filter_map(|pair| Some(rise(&pair[0])?.min(rise(pair.get(1)?)?)));
        Rate::of(of_both.fold(0.0, f64::max), Seconds(STEP as f64))
    }
}
