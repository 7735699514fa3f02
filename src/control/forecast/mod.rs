//! What the queue's own past says about the next few minutes.
//!
//! The forecast only ever adds to the measured rate. So when it is wrong it costs spare tasks, and can
//! never hold back a scale-out.

mod cycle;
mod months;
mod series;

use super::minute::Minute;
use super::observation::Outlook;
use super::pace::Pace;
use super::rules::Promise;
use super::tuning::{Mechanism, Tuning};
use crate::units::{Rate, Seconds};
use cycle::Cycle;
pub use months::Months;
use series::Series;

const DAY: i64 = 86_400;
/// (seconds kept, seconds a bin) for days and weeks, and for cycles of up to two hours.
pub const COARSE: (i64, i64) = (21 * DAY + 3600, 300);
pub const FINE: (i64, i64) = (13 * 3600, 60);
/// Seconds between looks at which cycle fits.
const REFIT: i64 = 1800;

#[derive(Clone, Debug)]
pub struct History {
    pub months: Months,
    coarse: Series,
    fine: Series,
    fitted_at: Option<i64>,
    long_cycle: Option<Cycle>,
    short_cycle: Option<Cycle>,
    usual: Option<Rate>,
    waking_share: f64,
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
            usual: None,
            waking_share: 0.0,
        }
    }

    /// Grows by the minutes that every tick reads anyway, so history is read only once in a process.
    pub fn learn(&mut self, now: i64, traffic: &[Minute], tuning: &Tuning) {
        let known = self.fine.end().unwrap_or(i64::MIN);
        for minute in traffic
            .iter()
            .filter(|minute| minute.end() > known.saturating_sub(COARSE.1))
        {
            let Some(sent) = minute.sent else { continue };
            self.fine.set(minute.start, sent);
            let bin = minute.end() - COARSE.1;
            if let Some(total) = self
                .fine
                .total(bin, minute.end())
                .filter(|_| bin % COARSE.1 == 0)
            {
                self.coarse.set(bin, total);
            }
        }
        if self.fitted_at.is_none_or(|at| (now - at).abs() >= REFIT) {
            self.fitted_at = Some(now);
            self.refit(tuning);
        }
    }

    fn refit(&mut self, tuning: &Tuning) {
        let day = (DAY / COARSE.1) as usize;
        self.long_cycle = Cycle::best(
            &self.coarse,
            [(day, 7), (7 * day, 3)],
            7 * day,
            tuning.least_skill,
        );
        let short_cycles = (5..=120).map(|minutes| (minutes, tuning.short_repeats));
        self.short_cycle = Cycle::best(
            &self.fine,
            short_cycles,
            tuning.short_trial,
            tuning.least_skill,
        );

        let counts = self.coarse.counts();
        let last_day = &counts[counts.len().saturating_sub(day)..];
        let messages: f64 = last_day.iter().copied().map(f64::from).sum();
        let wakes = |bins: &&[f32]| matches!(bins, [silence @ .., next] if *next > 0.0 && silence.iter().all(|&count| count == 0.0));
        let wakings = last_day.windows(7).filter(wakes).count();
        self.waking_share = if wakings >= tuning.habit {
            (wakings as f64 / messages).min(1.0)
        } else {
            0.0
        };
        // Less than an hour is no better than what the ticks remember.
        self.usual = (last_day.len() >= day / 24)
            .then(|| Rate::of(messages, Seconds((last_day.len() as i64 * COARSE.1) as f64)));
    }

    pub fn outlook(&self, promise: &Promise, pace: Pace, tuning: &Tuning, now: i64) -> Outlook {
        let (tick, lead) = (pace.tick, pace.startup_time * tuning.forecast_lead);
        // A rise that begins between two ticks cannot wait for the second, unless the promise allows it.
        let until = now + (tick + lead + (tick - promise.max_wait).max(Seconds::ZERO)).0 as i64;
        let cycles = [
            (&self.long_cycle, &self.coarse),
            (&self.short_cycle, &self.fine),
        ];
        let rises = cycles.into_iter().filter_map(|(cycle, series)| {
            let cycle = cycle.as_ref()?;
            Some((
                cycle.rise(series, now, until, promise.max_wait, pace.startup_time),
                cycle.period(series),
            ))
        });
        let monthly = (self.months.rise(now, until, tuning).0, (30 * DAY) as f64);
        let rises = rises
            .chain([monthly])
            .filter(|&(rise, _)| promise.forecast && tuning.has(Mechanism::Forecast) && rise > 0.0);
        let highest = rises.max_by(|a, b| a.0.total_cmp(&b.0));
        Outlook {
            rise: Rate(highest.map_or(0.0, |(rise, _)| rise)),
            period: highest.map(|(_, period)| Seconds(period)),
            usual: self.usual,
            waking_share: self.waking_share,
        }
    }
}
