//! Parses a time in any of the ways in which people and spreadsheets write one. A time without a zone is in UTC.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::fmt::strtime;
use jiff::tz::Offset;

use crate::units::DAY;

/// The seconds since 1970 of the years from 1973 to 2100. A time outside them means that a number or a year was
/// misread.
const PLAUSIBLE: std::ops::Range<f64> = 1e8..4.1e9;
/// The first day of 1970 in the count of spreadsheets, which begins at the end of 1899.
const SERIAL_EPOCH: f64 = 25_569.0;

const DATES: [&str; 12] = [
    "%Y/%m/%d",
    "%Y-%m-%d",
    "%Y.%m.%d",
    "%d.%m.%Y",
    "%d.%m.%y",
    "%d-%b-%Y",
    "%d-%b-%y",
    "%d %b %Y",
    "%d %B %Y",
    "%b %d, %Y",
    "%B %d, %Y",
    "%a, %d %b %Y",
];
const CLOCKS: [&str; 7] = [
    " %H:%M:%S%.f",
    " %H:%M",
    " %I:%M:%S%.f %p",
    " %I:%M %p",
    "T%H:%M:%S%.f",
    ", %H:%M:%S%.f",
    "",
];
const ZONES: [&str; 3] = ["", " %z", " %:z"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum DateOrder {
    /// Day first
    Dmy,
    /// Month first
    Mdy,
}

pub struct TimeParser {
    /// Every combination of a date, a clock and a zone. The format that matched last is tried first.
    formats: Vec<String>,
}

impl TimeParser {
    pub fn new(order: DateOrder) -> Self {
        let ordered = match order {
            DateOrder::Dmy => ["%d/%m/%Y", "%d/%m/%y", "%d-%m-%Y"],
            DateOrder::Mdy => ["%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y"],
        };
        let with_clock = DATES
            .iter()
            .chain(&ordered)
            .flat_map(|date| CLOCKS.map(|clock| format!("{date}{clock}")));
        Self {
            formats: with_clock
                .flat_map(|format| ZONES.map(|zone| format!("{format}{zone}")))
                .collect(),
        }
    }

    /// Returns the time in seconds since 1970. A number may be in seconds, milliseconds, microseconds or a
    /// spreadsheet's days.
    pub fn parse(&mut self, text: &str) -> Option<i64> {
        let text = text.trim();
        if !text.contains(|letter: char| letter.is_ascii_digit()) {
            return None;
        }
        if let Ok(number) = text.replacen(',', ".", 1).parse::<f64>() {
            let from_serial = ((number - SERIAL_EPOCH) * DAY.0).round();
            return [number, number / 1e3, number / 1e6, from_serial]
                .into_iter()
                .find_map(plausible);
        }
        if let Ok(time) = text.parse::<Timestamp>() {
            return plausible(time.as_second() as f64);
        }
        let text = ["UTC", "GMT", "Z"]
            .iter()
            .find_map(|zone| text.strip_suffix(zone))
            .unwrap_or(text)
            .trim_end();
        self.parse_by_format(text)
            .or_else(|| to_seconds(text.parse().ok()?, None))
    }

    /// Tries each format in turn, and moves the one that matches to the front.
    fn parse_by_format(&mut self, text: &str) -> Option<i64> {
        let (index, time) = self
            .formats
            .iter()
            .enumerate()
            .find_map(|(index, format)| {
                let parsed = strtime::parse(format, text).ok()?;
                Some((
                    index,
                    to_seconds(parsed.to_datetime().ok()?, parsed.offset())?,
                ))
            })?;
        self.formats.swap(0, index);
        Some(time)
    }
}

/// Returns a date and time in seconds since 1970, if that is plausible.
fn to_seconds(time: DateTime, offset: Option<Offset>) -> Option<i64> {
    let timestamp = offset.unwrap_or(Offset::UTC).to_timestamp(time).ok()?;
    plausible(timestamp.as_second() as f64)
}

fn plausible(seconds: f64) -> Option<i64> {
    PLAUSIBLE.contains(&seconds).then_some(seconds as i64)
}
