//! The metric `State`, which holds many values of each minute. This is a stored format.
//!
//! CloudWatch bills by the metric, and keeps a high-resolution one by the second for three hours. So each value
//! of a minute stands in a second of its own. The first seconds stand in for the state's other metrics under
//! `metrics: essential`, and always for the margin. The later ones hold what has no metric of its own, and a value that
//! says nothing is left out.

use crate::control::{
    Backlog, Bottleneck, Cohort, MAX_CONCURRENCY, MAX_TASKS, Memory, Phase, Point, UsualLoad,
};
use crate::series::Series;
use crate::units::{DAY, HOUR, MINUTE, Rate, Seconds, start_of};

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
    BottleneckUntil,
    BottleneckThroughput,
    BottleneckTasks,
    BottleneckCost,
    BottleneckPhase,
    BottleneckSetAt,
    BottleneckTrialAt,
    BottleneckPause,
    JobBeganAt,
    PromisedWait,
    PromisedPercent,
    CutWrites,
}

/// From this second on stand the messages, the oldest age and the youngest age of each cohort of the old backlog.
const OLD_BACKLOG: usize = 30;
const VALUES_PER_COHORT: usize = 3;
const MOST_COHORTS: usize = 10;
/// No message is believed to be older than this, which is the longest that SQS keeps one.
const OLDEST_MESSAGE: Seconds = Seconds(14.0 * DAY.0);
/// A bottleneck's phase is stored as its index here.
const PHASES: [Phase; 4] = [
    Phase::Suspected,
    Phase::TakenBack,
    Phase::Retreating,
    Phase::Settled,
];

/// Returns the moment at which this second's value is kept, in the minute of the moment `at`.
pub fn slot(at: i64, second: usize) -> i64 {
    start_of(MINUTE, at) + second as i64
}

/// Returns the series `by_minute`, with the minutes that only this `second` of `packed` has. So the setting `metrics` can
/// change either way.
pub fn merge(by_minute: &Series, packed: &Series, second: usize) -> Series {
    let mut merged = by_minute.clone();
    for &(at, value) in packed {
        if at == slot(at, second) {
            merged.push((start_of(MINUTE, at), value));
        }
    }
    merged.sort_by_key(|&(minute, _)| minute);
    merged.dedup_by_key(|&mut (minute, _)| minute);
    merged
}

/// Returns the values that have no metric of their own, each with its second.
pub fn values(minute: &Point, memory: &Memory) -> Vec<(usize, f64)> {
    let mut values = vec![
        (Second::Concurrency as usize, minute.concurrency.0),
        (Second::RunningTasks as usize, minute.running.into()),
    ];
    let stated_concurrency = memory.stated_concurrency.unwrap_or(0);
    let bottleneck_until = memory.bottleneck_until.unwrap_or(0);
    for (second, value) in [
        (Second::InFlight, minute.in_flight),
        (Second::Saturated, minute.saturated),
        (Second::UsualLoad, memory.usual_load.workers),
        (Second::UsualLoadSpan, memory.usual_load.span.0),
        (Second::BootTime, memory.boot_time.0),
        (Second::StatedConcurrency, stated_concurrency.into()),
        (Second::Parked, memory.excess.parked),
        (Second::BottleneckUntil, bottleneck_until as f64),
        (Second::JobBeganAt, memory.job_began_at.unwrap_or(0) as f64),
    ] {
        if value != 0.0 {
            values.push((second as usize, value));
        }
    }
    if let Some(bottleneck) = memory.bottleneck {
        let phase = PHASES.iter().position(|&phase| phase == bottleneck.phase);
        let named = [
            (Second::BottleneckThroughput, bottleneck.throughput.0),
            (Second::BottleneckTasks, bottleneck.tasks),
            (Second::BottleneckCost, bottleneck.cost.0),
            (Second::BottleneckPhase, phase.unwrap_or(0) as f64),
            (Second::BottleneckSetAt, bottleneck.set_at as f64),
            (Second::BottleneckTrialAt, bottleneck.trial_at as f64),
            (Second::BottleneckPause, bottleneck.pause.0),
        ];
        values.extend(named.map(|(second, value)| (second as usize, value)));
    }

    let cohorts = memory.old_backlog.0.iter().take(MOST_COHORTS);
    let figures = cohorts.flat_map(|cohort| [cohort.messages, cohort.oldest.0, cohort.youngest.0]);
    values.extend((OLD_BACKLOG..).zip(figures));
    values
}

/// One minute of the metric, with the whole series that it is part of.
pub struct PackedMinute<'a> {
    pub series: &'a Series,
    pub start: i64,
}

impl PackedMinute<'_> {
    /// Returns a second's value. Anyone can write to a metric, so a value above `most` is left out.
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
        memory.usual_load = self.usual_load(most_busy).unwrap_or_default();
        memory.boot_time = Seconds(self.value(Second::BootTime, HOUR.0).unwrap_or(0.0));
        memory.stated_concurrency = self
            .value(Second::StatedConcurrency, MAX_CONCURRENCY.into())
            .map(|jobs| jobs as u32);
        memory.excess.parked = self.value(Second::Parked, most_waiting).unwrap_or(0.0);
        memory.bottleneck_until = self.moment(Second::BottleneckUntil);
        memory.job_began_at = self.moment(Second::JobBeganAt);
        memory.bottleneck = self.bottleneck(most_waiting);
        let cohorts = (0..MOST_COHORTS).map_while(|index| self.cohort(index, most_waiting));
        memory.old_backlog = Backlog(cohorts.collect());
    }

    fn usual_load(&self, most_busy: f64) -> Option<UsualLoad> {
        Some(UsualLoad {
            workers: self.value(Second::UsualLoad, most_busy).unwrap_or(0.0),
            span: Seconds(self.value(Second::UsualLoadSpan, DAY.0)?),
        })
    }

    /// Returns the old backlog's cohort with this index.
    fn cohort(&self, index: usize, most_waiting: f64) -> Option<Cohort> {
        let second = OLD_BACKLOG + index * VALUES_PER_COHORT;
        let oldest = self.at(second + 1, OLDEST_MESSAGE.0)?;
        Some(Cohort {
            messages: self.at(second, most_waiting)?,
            oldest: Seconds(oldest),
            youngest: Seconds(self.at(second + 2, oldest)?),
        })
    }

    /// Returns a value that is a moment. None lies more than a day ahead.
    fn moment(&self, second: Second) -> Option<i64> {
        self.value(second, self.start as f64 + DAY.0)
            .map(|at| at as i64)
    }

    fn bottleneck(&self, most_waiting: f64) -> Option<Bottleneck> {
        Some(Bottleneck {
            throughput: Rate(self.value(Second::BottleneckThroughput, most_waiting)?),
            tasks: self.value(Second::BottleneckTasks, MAX_TASKS.into())?,
            cost: Seconds(self.value(Second::BottleneckCost, DAY.0)?),
            phase: *PHASES.get(self.value(Second::BottleneckPhase, f64::MAX)? as usize)?,
            set_at: self.moment(Second::BottleneckSetAt)?,
            trial_at: self.moment(Second::BottleneckTrialAt)?,
            pause: Seconds(self.value(Second::BottleneckPause, DAY.0)?),
        })
    }
}
