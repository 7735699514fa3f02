//! Finds what one task gets done, for a replay: how many jobs it runs at once, and how long each takes.
//!
//! The figures that the scaler stored come first. Its estimators need the readings of its own ticks, which a history
//! lacks, so without stored figures their two rules are applied to whole minutes. Under a backlog every task is full, so
//! the messages in flight for each task are its concurrency. Without a backlog they are only a lower bound.

use std::collections::BTreeMap;

use super::past::{Past, by_the_minute};
use crate::cloudwatch::counters::Origin;
use crate::control::{MAX_CONCURRENCY, Minute, Rules};
use crate::failure::Answer;
use crate::formats::state;
use crate::metrics::Metrics;
use crate::series::{Range, Series};
use crate::units::{MINUTE, Seconds, mean, median};

/// Stored figures count once there are this many minutes of them. The newest so many give the concurrency.
const STORED_MINUTES: usize = 60;
/// The lower bound is this quantile of the minutes with work, so that a stray count does not set it.
const BOUND_QUANTILE: f64 = 0.99;
/// SQS's counts are approximate, so up to this fraction above a whole number of jobs is rounded down.
const COUNTING_ERROR: f64 = 0.25;

/// What one task gets done.
pub struct Capacity {
    pub concurrency: u32,
    pub basis: Basis,
    /// The mean length of a job, or `None` if no work was seen.
    pub service_time: Option<Seconds>,
    /// True if the service time is the one that the scaler stored.
    pub is_stored: bool,
}

/// How the concurrency is known.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Basis {
    /// The entry, a flag or the workers state it.
    Stated,
    /// The tasks were full under a backlog.
    Backlog,
    /// The tasks were never seen full, so they may run more.
    NeverFull,
    /// No task counts were recorded, so one job at a time is assumed.
    NoTaskCounts,
}

impl Basis {
    /// Returns true if a task may run more jobs than were found.
    pub fn is_lower_bound(self) -> bool {
        matches!(self, Self::NeverFull | Self::NoTaskCounts)
    }
}

/// The figures that the scaler stored for a service, live or in a dry run.
#[derive(Default)]
pub struct Stored {
    service_time: Series,
    concurrency: Series,
    startup_time: Series,
}

impl Stored {
    /// Reads the figures of both modes, and returns those of the mode with more minutes.
    pub async fn read(cloud: &impl Metrics, origin: Origin<'_>, range: Range) -> Answer<Self> {
        let names = [state::SERVICE_TIME, state::CONCURRENCY, state::STARTUP_TIME];
        let mut queries = Vec::new();
        for dry_run in [true, false] {
            let metrics = names.map(|name| state::metric_of_mode(origin.tier, name, dry_run));
            queries.extend(metrics.map(|metric| state::query(origin.namespace, metric, range)));
        }
        let mut series = by_the_minute(cloud, queries).await?;
        for points in &mut series {
            points.retain(|&(_, value)| state::is_sane(value));
        }
        let modes = series.chunks(names.len()).map(|mode| Self {
            service_time: mode[0].clone(),
            concurrency: mode[1].clone(),
            startup_time: mode[2].clone(),
        });
        let usable = modes.filter(|mode| mode.service_time.len() >= STORED_MINUTES);
        Ok(usable
            .max_by_key(|mode| mode.service_time.len())
            .unwrap_or_default())
    }

    pub fn startup_time(&self) -> Option<Seconds> {
        newest(&self.startup_time).map(Seconds)
    }

    /// Returns the stored service time, with each minute weighed by the messages done in it.
    fn service_time(&self, past: &Past) -> Option<Seconds> {
        let mut seconds = 0.0;
        let mut jobs = 0.0;
        for &(start, service_time) in &self.service_time {
            let done = Minute::at(&past.minutes, start).and_then(|minute| minute.done);
            seconds += service_time * done.unwrap_or(0.0);
            jobs += done.unwrap_or(0.0);
        }
        Some(seconds / jobs)
            .filter(|mean| mean.is_normal())
            .map(Seconds)
    }
}

/// Returns the median of a stored figure's newest minutes.
fn newest(series: &Series) -> Option<f64> {
    let values = series.iter().rev().map(|&(_, value)| value);
    median(values.take(STORED_MINUTES).collect())
}

/// A minute in which messages were done by a known number of tasks.
struct WorkedMinute {
    /// The most tasks of this minute and its neighbours, since a stopped task may still be finishing its jobs.
    tasks: f64,
    in_flight: f64,
    done: f64,
    /// True if the count of tasks was steady, and a backlog stood from the minute before to the minute after.
    is_full: bool,
}

fn worked_minutes(past: &Past, tasks: &BTreeMap<i64, f64>, rules: &Rules) -> Vec<WorkedMinute> {
    let worked = |minute: &Minute| {
        let around = [minute.start - MINUTE.whole(), minute.start, minute.end()];
        let [before, during, after] = around.map(|start| tasks.get(&start).copied());
        let most = before?.max(during?).max(after?);
        let fewest = before?.min(during?).min(after?);
        let in_flight = minute.in_flight?;
        let has_backlog = |start: &i64| past.waiting(*start) > in_flight.max(most);
        Some(WorkedMinute {
            tasks: most,
            in_flight,
            done: minute.done?,
            is_full: around.iter().all(has_backlog)
                && fewest >= most * (1.0 - rules.tuning.tolerance),
        })
    };
    let minutes = past.minutes.iter().filter_map(worked);
    minutes
        .filter(|minute| minute.done > 0.0 && minute.tasks >= 1.0)
        .collect()
}

/// Returns the jobs that each task was seen to run in the busiest minutes. Messages in flight count only as far as the
/// throughput explains them, since the others may be waiting for their next delivery.
fn lower_bound(minutes: &[WorkedMinute], service_time: Seconds) -> f64 {
    let jobs_a_task = |minute: &WorkedMinute| {
        minute.in_flight.min(minute.done * (service_time / MINUTE)) / minute.tasks
    };
    let mut jobs: Vec<f64> = minutes.iter().map(jobs_a_task).collect();
    jobs.sort_by(f64::total_cmp);
    let index = (jobs.len().saturating_sub(1) as f64 * BOUND_QUANTILE) as usize;
    jobs.get(index).copied().unwrap_or(0.0)
}

/// What the tasks did while they were full.
struct FullTasks {
    /// The jobs that each task ran at once.
    jobs: f64,
    /// The task-seconds that a message took.
    cost: Seconds,
}

impl FullTasks {
    /// Returns `None` if the backlogs hold too few jobs to say anything. `job_share` is the share of the messages in
    /// flight that were being worked on.
    fn measure(minutes: &[WorkedMinute], job_share: f64, rules: &Rules) -> Option<Self> {
        let full = minutes.iter().filter(|minute| minute.is_full);
        let done: f64 = full.clone().map(|minute| minute.done).sum();
        let task_minutes: f64 = full.clone().map(|minute| minute.tasks).sum();
        let in_flight = mean(full.map(|minute| minute.in_flight / minute.tasks))?;
        (done >= rules.tuning.least_jobs).then_some(Self {
            jobs: in_flight * job_share,
            cost: MINUTE * (task_minutes / done),
        })
    }
}

impl Capacity {
    pub fn find(past: &Past, stored: &Stored, rules: &Rules, visibility_timeout: u32) -> Self {
        let mut capacity = Self::from_history(past, rules, visibility_timeout);
        if let Some(service_time) = stored.service_time(past) {
            capacity.service_time = Some(service_time);
            capacity.is_stored = true;
            if let Some(learnt) = newest(&stored.concurrency).filter(|_| rules.finds_concurrency) {
                // Without a backlog, the scaler's figure is a lower bound too, and the higher of two bounds holds.
                let floor = if capacity.basis.is_lower_bound() {
                    capacity.concurrency
                } else {
                    1
                };
                capacity.concurrency = whole_jobs(learnt).max(floor);
                if capacity.basis == Basis::NoTaskCounts {
                    capacity.basis = Basis::NeverFull;
                }
            }
        }
        capacity
    }

    fn from_history(past: &Past, rules: &Rules, visibility_timeout: u32) -> Self {
        let mut capacity = Self {
            concurrency: rules.concurrency,
            basis: Basis::Stated,
            service_time: past.service_time(MAX_CONCURRENCY, visibility_timeout),
            is_stored: false,
        };
        if !rules.finds_concurrency {
            capacity.service_time = past.service_time(rules.concurrency, visibility_timeout);
            return capacity;
        }
        let Some((tasks, _)) = &past.tasks else {
            capacity.basis = Basis::NoTaskCounts;
            return capacity;
        };
        let minutes = worked_minutes(past, tasks, rules);
        let job_time = capacity.service_time.unwrap_or(Seconds(0.0));
        let time_in_flight = past.service_time(MAX_CONCURRENCY, 0);
        let job_share = time_in_flight.map_or(1.0, |time| job_time / time);
        let bound = lower_bound(&minutes, job_time);
        // Tasks that held clearly more at other times were not full, but held back by something else.
        let full = FullTasks::measure(&minutes, job_share, rules)
            .filter(|full| full.jobs.max(1.0) * rules.tuning.clear_factor > bound);
        let Some(full) = full else {
            capacity.concurrency = whole_jobs(bound);
            capacity.basis = Basis::NeverFull;
            return capacity;
        };
        capacity.concurrency = whole_jobs(full.jobs.round());
        capacity.basis = Basis::Backlog;
        // A worker that rests between jobs, or deletes a message on receipt, takes longer than its message is in flight.
        let filled_share = full.jobs / f64::from(capacity.concurrency);
        capacity.service_time = Some(if filled_share < rules.tuning.tolerance {
            full.cost
        } else {
            job_time * filled_share.recip()
        });
        capacity
    }

    /// Returns a sentence about a concurrency that nobody stated.
    pub fn assumption(&self) -> Option<String> {
        let jobs = jobs_in_words(self.concurrency);
        let finding = match self.basis {
            Basis::Stated => return None,
            Basis::Backlog => {
                format!("A task runs {jobs} at once, as the tasks did under a backlog")
            }
            Basis::NeverFull => format!(
                "A task runs at least {jobs} at once. The tasks were never seen full, so fewer of them may do"
            ),
            Basis::NoTaskCounts => format!(
                "A task runs at least {jobs} at once. No task counts were found to show more, so fewer tasks may do"
            ),
        };
        Some(format!("{finding}; --concurrency replaces it."))
    }
}

fn whole_jobs(jobs: f64) -> u32 {
    ((jobs - COUNTING_ERROR).ceil() as u32).clamp(1, MAX_CONCURRENCY)
}

/// Returns "1 job" or "20 jobs".
pub fn jobs_in_words(jobs: u32) -> String {
    format!("{jobs} job{}", if jobs == 1 { "" } else { "s" })
}
