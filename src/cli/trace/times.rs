//! The ways in which people and spreadsheets write a time. Without a zone it is UTC.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::fmt::strtime;
use jiff::tz::Offset;

/// From 1973 to 2100. Outside of it, a number or a year has been misread.
const PLAUSIBLE: std::ops::Range<f64> = 1e8..4.1e9;
/// Spreadsheets count days from the end of 1899, and reached 1970 on this one.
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
    /// The one that matched last comes first.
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

    /// Seconds since 1970.
    pub fn parse(&mut self, text: &str) -> Option<i64> {
        let text = text.trim();
        if !text.contains(|letter: char| letter.is_ascii_digit()) {
            return None;
        }
        if let Ok(number) = text.replacen(',', ".", 1).parse::<f64>() {
            let from_serial = ((number - SERIAL_EPOCH) * 86_400.0).round();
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
        let at = |time: DateTime, offset: Option<Offset>| {
            plausible(
                offset
                    .unwrap_or(Offset::UTC)
                    .to_timestamp(time)
                    .ok()?
                    .as_second() as f64,
            )
        };
        let (index, time) = self
            .formats
            .iter()
            .enumerate()
            .find_map(|(index, format)| {
                let parsed = strtime::parse(format, text).ok()?;
                Some((index, at(parsed.to_datetime().ok()?, parsed.offset())?))
            })
            .or_else(|| Some((0, at(text.parse().ok()?, None)?)))?;
        self.formats.swap(0, index);
        Some(time)
    }
}

fn plausible(seconds: f64) -> Option<i64> {
    PLAUSIBLE.contains(&seconds).then_some(seconds as i64)
}
