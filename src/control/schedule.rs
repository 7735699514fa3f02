//! Bounds that apply at set times.

use croner::Cron;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::rules::Bounds;
use crate::units::Seconds;

/// A window that opens by the local clock and lasts `duration` of real time.
#[derive(Clone, Debug)]
pub struct Schedule {
    pub opening: Opening,
    pub time_zone: TimeZone,
    pub duration: Seconds,
    pub min_tasks: Option<u32>,
    pub max_tasks: Option<u32>,
}

#[derive(Clone, Debug)]
pub enum Opening {
    /// With its text as it was written.
    Cron(Box<Cron>, String),
    Once(Timestamp),
}

impl Schedule {
    pub fn next_opening(&self, after: i64) -> Option<i64> {
        match &self.opening {
            Opening::Once(at) => Some(at.as_second()).filter(|&at| at > after),
            Opening::Cron(cron, _) => {
                let after = Timestamp::from_second(after)
                    .ok()?
                    .to_zoned_datetime(self.time_zone.clone());
                Some(
                    cron.find_next_occurrence(&after, false)
                        .ok()?
                        .timestamp()
                        .as_second(),
                )
            }
        }
    }

    /// Whether a window is open at any time from now to `lead` ahead.
    pub fn open_within(&self, now: i64, lead: Seconds) -> bool {
        self.next_opening(now - self.duration.0 as i64)
            .is_some_and(|opening| opening <= now + lead.0 as i64)
    }
}

/// The highest active minimum and the lowest active maximum; the maximum wins. A minimum applies
/// `lead` early, so that its tasks are running when the window opens.
pub fn bounds_at(base: Bounds, schedules: &[Schedule], now: i64, lead: Seconds) -> Bounds {
    let active = |limit: fn(&Schedule) -> Option<u32>, lead| {
        schedules
            .iter()
            .filter_map(move |schedule| limit(schedule).filter(|_| schedule.open_within(now, lead)))
    };
    let max = active(|schedule| schedule.max_tasks, Seconds::ZERO).fold(base.max, u32::min);
    let min = active(|schedule| schedule.min_tasks, lead).fold(base.min, u32::max);
    Bounds {
        min: min.min(max),
        max,
    }
}
