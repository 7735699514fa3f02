//! A time of day by which every message that was sent before it must have begun.

use std::fmt;

use jiff::Timestamp;
use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use crate::units::{DAY, Seconds};

#[derive(Clone, Debug, PartialEq)]
pub struct StartBy {
    pub time: Time,
    pub zone: TimeZone,
}

/// The occurrences of a [`StartBy`] on either side of a moment, in elapsed time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cutoff {
    /// The time since the last occurrence, which is zero at the very moment of one.
    pub since: Seconds,
    /// The time until the next occurrence, which is never zero.
    pub until: Seconds,
}

impl Cutoff {
    /// Returns the time from the sending of a message of this age to the first occurrence after that.
    pub fn allowed_wait(self, age: Seconds) -> Seconds {
        if age > self.since {
            age - self.since
        } else {
            age + self.until
        }
    }

    /// Returns the age from which a waiting message is overdue.
    pub fn overdue_from(cutoff: Option<Self>, max_wait: Seconds) -> Seconds {
        cutoff.map_or(max_wait, |cutoff| max_wait.min(cutoff.since))
    }
}

impl StartBy {
    /// The `max_wait` of an entry that states only the time of day.
    pub const MAX_WAIT: Seconds = DAY;

    /// Returns the occurrences on either side of `now`.
    pub fn around(&self, now: i64) -> Cutoff {
        let day = DAY.whole();
        // Two days each way hold both neighbours, however long the local days are.
        let occurrences = (-2..=2).filter_map(|days| {
            let moment = Timestamp::from_second(now + days * day).ok()?;
            self.occurrence_on(TimeZone::UTC.to_datetime(moment).date())
        });
        let (past, future): (Vec<_>, Vec<_>) = occurrences.partition(|&at| at <= now);
        Cutoff {
            since: Seconds::between(past.last().copied().unwrap_or(now - day), now),
            until: Seconds::between(now, future.first().copied().unwrap_or(now + day)),
        }
    }

    /// Returns the moment at which this time of day comes on a date.
    ///
    /// As in a schedule, a time that the clocks skip comes right after the gap, and a time that they repeat comes once.
    fn occurrence_on(&self, date: Date) -> Option<i64> {
        let local = date.to_datetime(self.time);
        let first = self.zone.to_ambiguous_timestamp(local).earlier().ok()?;
        let at = if self.zone.to_datetime(first) == local {
            first
        } else {
            self.zone.following(first).next()?.timestamp()
        };
        Some(at.as_second())
    }
}

impl fmt::Display for StartBy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:02}:{:02}", self.time.hour(), self.time.minute())?;
        if self.time.second() > 0 {
            write!(f, ":{:02}", self.time.second())?;
        }
        write!(f, " {}", self.zone.iana_name().unwrap_or("UTC"))
    }
}

#[test]
fn a_cutoff_follows_the_local_clock_through_its_changes() {
    for (time, zone, now, hours) in [
        ("06:00", "UTC", "2027-01-02T05:00Z", (23.0, 1.0)),
        ("06:00", "UTC", "2027-01-02T06:00Z", (0.0, 24.0)),
        (
            "00:00",
            "Pacific/Kiritimati",
            "2027-01-02T23:00Z",
            (13.0, 11.0),
        ),
        (
            "23:00",
            "Pacific/Pago_Pago",
            "2027-01-02T01:00Z",
            (15.0, 9.0),
        ),
        // The clocks go forward at 01:00 UTC on 28 March, and back at 01:00 UTC on 31 October.
        ("06:00", "Europe/Berlin", "2027-03-28T00:00Z", (19.0, 4.0)),
        ("06:00", "Europe/Berlin", "2027-10-31T00:00Z", (20.0, 5.0)),
        ("02:30", "Europe/Berlin", "2027-03-28T00:00Z", (22.5, 1.0)),
        ("02:30", "Europe/Berlin", "2027-10-31T01:00Z", (0.5, 24.5)),
    ] {
        let start_by = StartBy {
            time: time.parse().unwrap(),
            zone: TimeZone::get(zone).unwrap(),
        };
        let Cutoff { since, until } =
            start_by.around(now.parse::<Timestamp>().unwrap().as_second());
        assert_eq!(
            (since.0 / 3600.0, until.0 / 3600.0),
            hours,
            "{start_by} at {now}"
        );
    }
}
