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

/// The times at which a schedule's window opens.
#[derive(Clone, Debug)]
pub enum Opening {
    /// A cron expression, with its text as the entry has it.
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
                let next = cron.find_next_occurrence(&after, false).ok()?;
                Some(next.timestamp().as_second())
            }
        }
    }

    /// Returns true if a window is open at any time from now to `lead` ahead.
    pub fn open_within(&self, now: i64, lead: Seconds) -> bool {
        self.next_opening(now - self.duration.whole())
            .is_some_and(|opening| opening <= now + lead.whole())
    }
}

/// Returns `base`, narrowed by the schedules that are open. Where a minimum and a maximum clash, the maximum wins.
///
/// A minimum applies `lead` early, so that its tasks are running when the window opens.
pub fn bounds_at(base: Bounds, schedules: &[Schedule], now: i64, lead: Seconds) -> Bounds {
    let Bounds { mut min, mut max } = base;
    for schedule in schedules {
        if let Some(tasks) = schedule.min_tasks
            && schedule.open_within(now, lead)
        {
            min = min.max(tasks);
        }
        if let Some(tasks) = schedule.max_tasks
            && schedule.open_within(now, Seconds::ZERO)
        {
            max = max.min(tasks);
        }
    }
    Bounds {
        min: min.min(max),
        max,
    }
}
