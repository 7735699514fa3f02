//! The metric `State`, which holds many values of each minute. This is a stored format.
//!
//! CloudWatch bills by the metric, and keeps a high-resolution one by the second for three hours. So each value
//! of a minute stands in a second of its own. The first seconds stand in for the state's other metrics under
//! `metrics: essential`, and always for the margin. The later ones hold what has no metric of its own, and a value that says nothing is left out.

use crate::control::{
    Backlog, Cohort, Limit, MAX_CONCURRENCY, MAX_TASKS, Memory, Phase, Point, UsualLoad,
};
use crate::series::Series;
use crate::units::{DAY, Rate, Seconds};

pub const NAME: &str = "State";

/// The second of a minute in which each value stands.
#[derive(Clone, Copy)]
pub enum Second {
    Concurrency = 7,
    RunningTasks,
    InFlight,
    Saturated,
    UsualLoad,
    UsualLoadSpan,
    BootTime,
    StatedConcurrency,
    Parked,
    LimitedUntil,
    LimitThroughput,
    LimitTasks,
    LimitCost,
    LimitPhase,
    LimitSetAt,
    LimitTrialAt,
    LimitPause,
    JobBeganAt,
}

/// From this second on stand the messages, the oldest age and the youngest age of each cohort of the old backlog.
const OLD_BACKLOG: usize = 30;
const MOST_COHORTS: usize = 10;
/// A limit's phase is stored as its index here.
const PHASES: [Phase; 4] = [
    Phase::Suspected,
    Phase::TakenBack,
    Phase::Retreating,
    Phase::Settled,
];

/// Returns the time at which the value with this index is kept.
pub fn slot(at: i64, index: usize) -> i64 {
    at - at.rem_euclid(60) + index as i64
}

/// Returns `by_minute` with the minutes that only `packed` has, so that the setting can change either way.
pub fn merge(by_minute: &Series, packed: &Series, index: usize) -> Series {
    let own = packed
        .iter()
        .filter(|&&(at, _)| at == slot(at, index))
        .map(|&(at, value)| (slot(at, 0), value));
    let mut merged: Series = by_minute.iter().copied().chain(own).collect();
    merged.sort_by_key(|&(minute, _)| minute);
    merged.dedup_by_key(|&mut (minute, _)| minute);
    merged
}

/// Returns the values that have no metric of their own, each with its second.
pub fn values(minute: &Point, memory: &Memory) -> Vec<(usize, f64)> {
    let mut values = vec![
        (Second::Concurrency, minute.concurrency.0),
        (Second::RunningTasks, minute.running.into()),
    ];
    let mut unless_zero = vec![
        (Second::InFlight, minute.in_flight),
        (Second::Saturated, minute.saturated),
        (Second::UsualLoad, memory.usual_load.workers),
        (Second::UsualLoadSpan, memory.usual_load.span.0),
        (Second::BootTime, memory.boot_time.0),
        (
            Second::StatedConcurrency,
            memory.stated_concurrency.unwrap_or(0).into(),
        ),
        (Second::Parked, memory.excess.parked),
        (
            Second::LimitedUntil,
            memory.limited_until.unwrap_or(0) as f64,
        ),
        (Second::JobBeganAt, memory.job_began_at.unwrap_or(0) as f64),
    ];
    unless_zero.retain(|&(_, value)| value != 0.0);
    values.extend(unless_zero);
    if let Some(limit) = memory.limit {
        values.extend([
            (Second::LimitThroughput, limit.throughput.0),
            (Second::LimitTasks, limit.tasks),
            (
                Second::LimitPhase,
                PHASES
                    .iter()
                    .position(|&phase| phase == limit.phase)
                    .unwrap_or(0) as f64,
            ),
            (Second::LimitCost, limit.cost.0),
            (Second::LimitSetAt, limit.set_at as f64),
            (Second::LimitTrialAt, limit.trial_at as f64),
            (Second::LimitPause, limit.pause.0),
        ]);
    }

    let cohorts = memory.old_backlog.0.iter().take(MOST_COHORTS);
    let ages = cohorts.flat_map(|cohort| [cohort.messages, cohort.oldest.0, cohort.youngest.0]);
    let named = values
        .into_iter()
        .map(|(second, value)| (second as usize, value));
    named.chain((OLD_BACKLOG..).zip(ages)).collect()
}

/// One minute of the metric.
pub struct PackedMinute<'a> {
    pub series: &'a Series,
    pub start: i64,
}

impl PackedMinute<'_> {
    /// Anyone can write to a metric, so a value above `most` is left out.
    pub fn value(&self, second: Second, most: f64) -> Option<f64> {
        self.at(second as usize, most)
    }

    fn at(&self, second: usize, most: f64) -> Option<f64> {
        let time = slot(self.start, second);
        let index = self
            .series
            .binary_search_by_key(&time, |&(at, _)| at)
            .ok()?;
        Some(self.series[index].1).filter(|value| (0.0..=most).contains(value))
    }

    /// Sets what the memory has learnt, as of this minute. `most_busy` and `most_waiting` bound what is believed.
    pub fn recall(&self, memory: &mut Memory, most_busy: f64, most_waiting: f64) {
        let usual = self
            .value(Second::UsualLoadSpan, DAY.0)
            .map(|span| UsualLoad {
                workers: self.value(Second::UsualLoad, most_busy).unwrap_or(0.0),
                span: Seconds(span),
            });
        memory.usual_load = usual.unwrap_or_default();
        memory.boot_time = Seconds(self.value(Second::BootTime, 3600.0).unwrap_or(0.0));
        memory.stated_concurrency = self
            .value(Second::StatedConcurrency, MAX_CONCURRENCY.into())
            .map(|jobs| jobs as u32);
        memory.excess.parked = self.value(Second::Parked, most_waiting).unwrap_or(0.0);
        memory.limited_until = self.time(Second::LimitedUntil);
        memory.job_began_at = self.time(Second::JobBeganAt);
        memory.limit = self.limit(most_waiting);
        let cohort = |second: usize| {
            let longest = (DAY * 14.0).0;
            let oldest = self.at(second + 1, longest)?;
            Some(Cohort {
                messages: self.at(second, most_waiting)?,
                oldest: Seconds(oldest),
                youngest: Seconds(self.at(second + 2, oldest)?),
            })
        };
        memory.old_backlog = Backlog((OLD_BACKLOG..60).step_by(3).map_while(cohort).collect());
    }

    fn time(&self, second: Second) -> Option<i64> {
        self.value(second, self.start as f64 + DAY.0)
            .map(|at| at as i64)
    }

    fn limit(&self, most_waiting: f64) -> Option<Limit> {
        Some(Limit {
            throughput: Rate(self.value(Second::LimitThroughput, most_waiting)?),
            tasks: self.value(Second::LimitTasks, MAX_TASKS.into())?,
            cost: Seconds(self.value(Second::LimitCost, DAY.0)?),
            phase: *PHASES.get(self.value(Second::LimitPhase, f64::MAX)? as usize)?,
            set_at: self.time(Second::LimitSetAt)?,
            trial_at: self.time(Second::LimitTrialAt)?,
            pause: Seconds(self.value(Second::LimitPause, DAY.0)?),
        })
    }
}
