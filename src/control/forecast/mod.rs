//! What the queue's own past says about the next few minutes.
//!
//! The forecast only ever adds to the measured rate. So when it is wrong it costs spare tasks, and can
//! never hold back a scale-out.

mod cycle;
mod months;
mod series;

use serde::{Deserialize, Serialize};

use super::minute::Minute;
use super::pace::Pace;
use super::rules::Promise;
use super::tuning::{Mechanism, Tuning};
use crate::units::{DAY, HOUR, MINUTE, Rate, Seconds};
use cycle::Cycle;
pub use months::Months;
pub use series::Resolution;
use series::Series;

/// The history that shows days and weeks.
pub const COARSE: Resolution = Resolution {
    span: 21 * DAY.whole() + HOUR.whole(),
    step: 300,
};
/// The history that shows cycles of up to two hours.
pub const FINE: Resolution = Resolution {
    span: 13 * HOUR.whole(),
    step: MINUTE.whole(),
};
/// The lengths that a short cycle may have, in minutes.
const SHORT_CYCLES: std::ops::RangeInclusive<usize> = 5..=120;
/// The coarse bins of a day, a week, and the half hour after which a queue counts as silent.
const DAY_BINS: usize = (DAY.whole() / COARSE.step) as usize;
const WEEK_BINS: usize = 7 * DAY_BINS;
const SILENT_BINS: usize = (1800 / COARSE.step) as usize;
/// The earlier days that the daily cycle consults, and the earlier weeks that the weekly one does.
const EARLIER_DAYS: usize = 7;
const EARLIER_WEEKS: usize = 3;
/// The seconds after which the cycles are chosen anew.
const REFIT_AFTER: i64 = 1800;
/// The period that is reported for a monthly rise.
const MONTH: Seconds = Seconds(30.0 * DAY.0);

/// What a queue's history comes to for one tick.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Outlook {
    /// The arrivals that recurring traffic is about to add.
    pub rise: Rate,
    /// The period of the cycle that expects the rise.
    pub period: Option<Seconds>,
    /// The mean arrival rate of the last day.
    pub usual: Option<Rate>,
    /// The share of the last day's messages that came after half an hour of silence.
    pub waking_share: f64,
}

/// The messages sent in the last weeks, and the patterns that have been found in them.
#[derive(Clone, Debug)]
pub struct History {
    pub months: Months,
    coarse: Series,
    fine: Series,
    /// The moment at which the fields below were worked out.
    fitted_at: Option<i64>,
    long_cycle: Option<Cycle>,
    short_cycle: Option<Cycle>,
    usual: Option<Rate>,
    waking_share: f64,
}

impl History {
    /// Returns true once a minute has been counted.
    pub fn has_minutes(&self) -> bool {
        self.fine.end().is_some()
    }

    /// Takes in the bins of [`COARSE`] and of [`FINE`], oldest first: each one's start, and the messages sent in it.
    pub fn new(coarse: &[(i64, f64)], fine: &[(i64, f64)]) -> Self {
        Self {
            months: Months::default(),
            coarse: Series::new(COARSE, coarse),
            fine: Series::new(FINE, fine),
            fitted_at: None,
            long_cycle: None,
            short_cycle: None,
            usual: None,
            waking_share: 0.0,
        }
    }

    /// Returns the coarse and the fine bins, as [`History::new`] takes them.
    pub fn bins(&self) -> [Vec<(i64, f64)>; 2] {
        [self.coarse.bins(), self.fine.bins()]
    }

    /// Takes in the minutes that every tick reads anyway, so that a process reads the history only once.
    pub fn learn(&mut self, now: i64, minutes: &[Minute], tuning: &Tuning) {
        let step = self.coarse.step;
        // The newest known minutes are taken in again, since their counts may have been incomplete.
        let settled_until = self.fine.end().map(|end| end - step);
        for minute in minutes {
            let Some(sent) = minute.sent else { continue };
            if Some(minute.end()) <= settled_until {
                continue;
            }
            self.fine.set(minute.start, sent);
            let ends_a_bin = minute.end() % step == 0;
            let start = minute.end() - step;
            if ends_a_bin && let Some(total) = self.fine.total(start, minute.end()) {
                self.coarse.set(start, total);
            }
        }
        if self
            .fitted_at
            .is_none_or(|at| (now - at).abs() >= REFIT_AFTER)
        {
            self.fitted_at = Some(now);
            self.fit_cycles(tuning);
            self.measure_last_day(tuning);
        }
    }

    fn fit_cycles(&mut self, tuning: &Tuning) {
        let long = [
            Cycle::candidate(DAY_BINS, EARLIER_DAYS),
            Cycle::candidate(WEEK_BINS, EARLIER_WEEKS),
        ];
        self.long_cycle = Cycle::best(&self.coarse, long, WEEK_BINS, tuning.least_skill);
        let short = SHORT_CYCLES.map(|minutes| Cycle::candidate(minutes, tuning.short_repeats));
        self.short_cycle = Cycle::best(
            &self.fine,
            short,
            tuning.short_validation,
            tuning.least_skill,
        );
    }

    /// Works out the last day's mean rate, and the share of its messages that found the queue silent.
    fn measure_last_day(&mut self, tuning: &Tuning) {
        let counts = self.coarse.counts();
        let last_day = &counts[counts.len().saturating_sub(DAY_BINS)..];
        let messages: f64 = last_day.iter().copied().map(f64::from).sum();
        let ends_a_silence = |bins: &&[f32]| {
            bins[SILENT_BINS] > 0.0 && bins[..SILENT_BINS].iter().all(|&count| count == 0.0)
        };
        let wakings = last_day
            .windows(SILENT_BINS + 1)
            .filter(ends_a_silence)
            .count();
        self.waking_share = if wakings >= tuning.least_cases {
            (wakings as f64 / messages).min(1.0)
        } else {
            0.0
        };
        // Less than an hour is no better than what the ticks remember.
        let span = Seconds((last_day.len() as i64 * self.coarse.step) as f64);
        self.usual = (span >= HOUR).then(|| Rate::of(messages, span));
    }

    /// Returns the outlook, with the highest rise that any pattern expects before new tasks could be ready.
    pub fn outlook(&self, promise: &Promise, pace: Pace, tuning: &Tuning, now: i64) -> Outlook {
        let mut outlook = Outlook {
            usual: self.usual,
            waking_share: self.waking_share,
            ..Outlook::default()
        };
        if !promise.forecast || !tuning.has(Mechanism::Forecast) {
            return outlook;
        }
        // A rise that begins between two ticks cannot wait for the second, unless the promise allows it.
        let between_ticks = (pace.tick - promise.max_wait).max(Seconds::ZERO);
        let until =
            now + (pace.tick + pace.startup_time * tuning.forecast_lead + between_ticks).whole();
        let mut expect = |rise: Rate, period: Seconds| {
            if rise > Rate::ZERO && rise >= outlook.rise {
                outlook.rise = rise;
                outlook.period = Some(period);
            }
        };
        for (cycle, series) in [
            (self.long_cycle, &self.coarse),
            (self.short_cycle, &self.fine),
        ] {
            if let Some(cycle) = cycle {
                let rise = cycle.rise(series, now, until, promise.max_wait, pace.startup_time);
                expect(rise, cycle.period(series));
            }
        }
        expect(self.months.rise(now, until, tuning), MONTH);
        outlook
    }
}
