//! Stage 3: what the queue's own past says about the next few minutes.
//!
//! The forecast only ever adds to the measured rate. So when it is wrong it costs spare tasks, and can
//! never hold back a scale-out.

mod cycle;
mod months;
mod rush;
mod series;

use super::observation::{Minute, Outlook};
use super::rules::Promise;
use super::size::LONGEST_LINGER;
use super::tuning::Tuning;
use super::workload::SLOW_START;
use crate::units::{Rate, Seconds};
use cycle::Cycle;
pub use months::Months;
use series::Series;

const DAY: i64 = 86_400;
/// (seconds kept, seconds a bin) for days and weeks, and for rushes and cycles of up to two hours.
pub const COARSE: (i64, i64) = (21 * DAY + 3600, 300);
pub const FINE: (i64, i64) = (4 * DAY, 60);
/// Seconds between looks at which cycle fits.
const REFIT: i64 = 1800;
/// The skill from which a short cycle is taken to foresee the rushes.
const FORESEEN: f64 = 0.4;
/// Fewer wakings than this in a day are no pattern.
const HABIT: f64 = 3.0;

#[derive(Clone, Debug)]
pub struct History {
    pub months: Months,
    coarse: Series,
    fine: Series,
    fitted_at: Option<i64>,
    long_cycle: Option<Cycle>,
    short_cycle: Option<Cycle>,
    waking_share: f64,
    /// The reserve for rushes, when it was found, and for which promise and reaction time.
    rush: Option<(Rate, i64, Promise, Seconds)>,
}

impl History {
    /// From (start, messages sent) at the resolutions of [`COARSE`] and [`FINE`], oldest first.
    pub fn new(coarse: &[(i64, f64)], fine: &[(i64, f64)]) -> Self {
        Self {
            months: Months::default(),
            coarse: Series::new(COARSE, coarse),
            fine: Series::new(FINE, fine),
            fitted_at: None,
            long_cycle: None,
            short_cycle: None,
            waking_share: 0.0,
            rush: None,
        }
    }

    /// Grows by the minutes that every tick reads anyway, so history is read only once in a process.
    pub fn learn(&mut self, now: i64, traffic: &[Minute]) {
        let known = self.fine.end().unwrap_or(i64::MIN);
        for minute in traffic.iter().filter(|minute| minute.end() > known.saturating_sub(COARSE.1)) {
            let Some(sent) = minute.sent else { continue };
            self.fine.set(minute.start, sent);
            let bin = minute.end() - COARSE.1;
            if let Some(total) = self.fine.total(bin, minute.end()).filter(|_| bin % COARSE.1 == 0) {
                self.coarse.set(bin, total);
            }
        }
        if self.fitted_at.is_none_or(|at| (now - at).abs() >= REFIT) {
            self.fitted_at = Some(now);
            self.refit();
        }
    }

    fn refit(&mut self) {
        let day = (DAY / COARSE.1) as usize;
        self.long_cycle = Cycle::best(&self.coarse, [(day, 7), (7 * day, 3)], 7 * day);
        self.short_cycle = Cycle::best(&self.fine, (5..=120).map(|minutes| (minutes, 5)), 180);

        let counts = self.coarse.counts();
        let silence = (LONGEST_LINGER.0 as i64 / COARSE.1) as usize;
        let last_day = &counts[counts.len().saturating_sub(day)..];
        let woke = |bins: &&[f32]| bins[silence] > 0.0 && bins[..silence].iter().all(|&count| count == 0.0);
        let wakings = last_day.windows(silence + 1).filter(woke).count() as f64;
        let messages: f64 = last_day.iter().copied().map(f64::from).sum();
        self.waking_share = if wakings >= HABIT { wakings / messages } else { 0.0 };
    }

    pub fn outlook(
        &mut self,
        promise: &Promise,
        tuning: &Tuning,
        tick: Seconds,
        startup_time: Seconds,
        now: i64,
    ) -> Outlook {
        let reaction_time = tick + startup_time * SLOW_START;
        // As far as the next tick's tasks cannot reach, and a tick more unless the queue bridges it.
        let ahead = reaction_time + (tick - promise.max_wait).max(Seconds::ZERO);
        let cycles = [(&self.long_cycle, &self.coarse), (&self.short_cycle, &self.fine)];
        let rises = cycles.into_iter().filter_map(|(cycle, series)| {
            let cycle = cycle.as_ref()?;
            Some((cycle.rise(series, now, now + ahead.0 as i64), cycle.period(series)))
        });
        let monthly = (self.months.rise(now, now + ahead.0 as i64).0, (30 * DAY) as f64);
        let highest = rises.chain([monthly]).filter(|&(rise, _)| rise > 0.0).max_by(|a, b| a.0.total_cmp(&b.0));
        Outlook {
            rise: Rate(highest.map_or(0.0, |(rise, _)| rise)),
            period: highest.map(|(_, period)| Seconds(period)),
            waking_share: self.waking_share,
            rush: self.rush(promise, reaction_time, tuning, now),
        }
    }

    /// Playing the days again is the dearest thing in a tick, so its result is kept while it applies.
    fn rush(&mut self, promise: &Promise, reaction_time: Seconds, tuning: &Tuning, now: i64) -> Rate {
        // Rushes that come by the clock are foreseen, and need no reserve.
        if self.short_cycle.is_some_and(|cycle| cycle.skill > FORESEEN) {
            return Rate::ZERO;
        }
        match &self.rush {
            Some((reserve, at, promised, reaction))
                if (now - at).abs() < DAY / 4
                    && promised == promise
                    && (*reaction / reaction_time).ln().abs() < 0.2 =>
            {
                *reserve
            }
            _ => {
                let reserve = rush::reserve(self.fine.counts(), promise, reaction_time, tuning);
                self.rush.insert((reserve, now, promise.clone(), reaction_time)).0
            }
        }
    }
}
