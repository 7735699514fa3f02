//! What recurs on a fixed day of the month, or on its last.
//!
//! CloudWatch keeps five-minute points for 63 days, which holds two earlier months. Only those days are read,
//! and a rise is expected only if it stood out on both. Days are those of UTC.

use std::ops::Range;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

use super::series::{Resolution, Series};
use crate::control::tuning::Tuning;
use crate::units::{DAY, HOUR, MINUTE, Rate, Seconds, start_of};

/// The seconds that are read of the days on either side, for a rush at midnight.
const OVERLAP: i64 = HOUR.whole();
/// The earlier months that are consulted, by how far back they lie.
const MONTHS_BACK: [i32; 2] = [1, 2];

/// The days of earlier months that correspond to one day.
#[derive(Clone, Debug, Default)]
pub struct Months {
    /// The start of the day that they correspond to.
    day: Option<i64>,
    /// The same day of each earlier month, followed by each month's last day if this day is a last one.
    earlier: Vec<EarlierDay>,
}

#[derive(Clone, Debug)]
struct EarlierDay {
    /// The seconds by which this day came before the one that it corresponds to.
    offset: i64,
    sent: Series,
}

impl Months {
    /// The seconds that each count holds.
    pub const STEP: i64 = 300;

    /// Returns true if these are the days that correspond to the day of `now`.
    pub fn is_for(&self, now: i64) -> bool {
        self.day == Some(start_of(DAY, now))
    }

    /// Returns each stretch of time to read for the day of `now`.
    pub fn stretches(now: i64) -> Vec<Range<i64>> {
        let Ok(time) = Timestamp::from_second(now) else {
            return Vec::new();
        };
        let today = TimeZone::UTC.to_datetime(time).date();
        let months_ago = MONTHS_BACK.map(|months| today.saturating_sub(months.months()));
        let mut dates = Vec::new();
        if months_ago.iter().all(|date| date.day() == today.day()) {
            dates.extend(months_ago);
        }
        if today == today.last_of_month() {
            dates.extend(months_ago.map(Date::last_of_month));
        }
        let stretch = |date: Date| {
            let start = start_of(DAY, now) - today.duration_since(date).as_secs();
            start - OVERLAP..start + DAY.whole() + OVERLAP
        };
        dates.into_iter().map(stretch).collect()
    }

    /// Takes in what was read for each of the [`Months::stretches`]: each bin's start, and the messages sent in it.
    pub fn new(now: i64, counts: &[Vec<(i64, f64)>]) -> Self {
        let day = start_of(DAY, now);
        let mut earlier = Vec::new();
        for (Range { start, end }, counts) in Self::stretches(now).into_iter().zip(counts) {
            // A queue that slept reported nothing, so the series is made to span the whole stretch.
            let edges = [(start, 0.0), (end - Self::STEP, 0.0)];
            let resolution = Resolution {
                span: end - start,
                step: Self::STEP,
            };
            earlier.push(EarlierDay {
                offset: day - start - OVERLAP,
                sent: Series::new(resolution, &[&edges, &counts[..]].concat()),
            });
        }
        Self {
            day: Some(day),
            earlier,
        }
    }

    /// Returns the largest rise that came in both months, between just before `now` and any time up to `until`.
    pub fn rise(&self, now: i64, until: i64, tuning: &Tuning) -> Rate {
        let rise_in_all = |days: &[EarlierDay]| {
            let rises = days
                .iter()
                .map(|day| day.rise(now, until, tuning).unwrap_or(0.0));
            rises.fold(f64::INFINITY, f64::min)
        };
        let rises = self
            .earlier
            .chunks_exact(MONTHS_BACK.len())
            .map(rise_in_all);
        Rate::of(rises.fold(0.0, f64::max), Seconds(Self::STEP as f64))
    }
}

impl EarlierDay {
    /// Returns the messages by which a bin rose at this time of day, if that doubled the traffic and was beyond chance.
    fn rise(&self, now: i64, until: i64, tuning: &Tuning) -> Option<f64> {
        let from = self.sent.bin(now - MINUTE.whole() - self.offset)?;
        let to = self.sent.bin(until - self.offset)?;
        let (&before, later) = self.sent.counts().get(from..=to)?.split_first()?;
        let rise = f64::from(later.iter().copied().fold(before, f32::max) - before);
        let level = f64::from(before);
        (rise >= level.max(tuning.noise(level + rise))).then_some(rise)
    }
}
